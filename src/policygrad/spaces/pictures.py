"""Which arrays are pictures, and which of their axes are the height and the width."""

import math

import numpy as np
from gymnasium import spaces

MIN_SIDE = 5
# Real numbers in a table, such as a window of prices, look like a grey picture. These tell the two apart.
MIN_UNEQUAL_SIDE, MAX_TABLE_VALUES = 16, 16_384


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


def looks_like_picture(space: spaces.Space) -> bool:
    shape = space.shape or ()
    if (axes := spatial_axes(shape)) is None:
        return False
    height, width = (shape[axis] for axis in axes)
    if min(height, width) < MIN_SIDE:
        return False
    if not isinstance(space, spaces.Box) or space.dtype in (np.uint8, np.bool_) or math.prod(shape) > MAX_TABLE_VALUES:
        return True
    one_range = space.is_bounded() and np.ptp(space.low) == 0 == np.ptp(space.high)
    return bool(one_range and (height == width or len(shape) > 2 or min(height, width) >= MIN_UNEQUAL_SIDE))


def fits_a_byte(space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Box):
        return True
    return not np.issubdtype(space.dtype, np.floating) and space.low.min() >= 0 and space.high.max() <= 255
