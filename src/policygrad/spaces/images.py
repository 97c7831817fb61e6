"""Which arrays are images, and which of their axes are the height and the width."""

import math

import numpy as np
from gymnasium import spaces

MIN_SIDE = 5
# More values than this are too many for a perceptron.
MAX_TABLE_VALUES = 16_384
# A table has the axes of a grey image, and a CNN may learn nothing from it. So real numbers need clear signs.
PIXEL_RANGES, MIN_GREY_SIDE = ((0, 1), (-1, 1), (0, 255)), 32


def spatial_axes(shape: tuple[int, ...]) -> tuple[int, int] | None:
    """The axes of height and width. All others are channels, and of four axes the first counts stacked frames."""
    if len(shape) == 2:
        return 0, 1
    if len(shape) not in (3, 4):
        return None
    first, middle, last = shape[-3:]
    channels_first = middle == last != first or (first != middle and first < last)
    height = len(shape) - 3 + channels_first
    return height, height + 1


def could_be_image(space: spaces.Space) -> bool:
    shape, is_array = space.shape or (), isinstance(space, spaces.Box | spaces.MultiBinary)
    axes = spatial_axes(shape)
    return is_array and axes is not None and min(shape[axis] for axis in axes) >= MIN_SIDE


def looks_like_image(space: spaces.Space) -> bool:
    shape = space.shape or ()
    if not could_be_image(space):
        return False
    if not isinstance(space, spaces.Box) or math.prod(shape) > MAX_TABLE_VALUES:
        return True
    has_pixel_range = any((space.low == low).all() and (space.high == high).all() for low, high in PIXEL_RANGES)
    if len(shape) > 2:
        return has_pixel_range or fits_a_byte(space)
    if space.dtype in (np.uint8, np.bool_):
        return bool((space.high == space.high.flat[0]).all())
    return has_pixel_range and shape[0] == shape[1] >= MIN_GREY_SIDE


def fits_a_byte(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box):
        return True
    return not np.issubdtype(space.dtype, np.floating) and space.low.min() >= 0 and space.high.max() <= 255
