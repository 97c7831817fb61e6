"""The types of arrays, for code that must not import JAX."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import jax

    Array: TypeAlias = np.ndarray | jax.Array
else:
    Array = np.ndarray  # only annotations use it

Arrays: TypeAlias = dict[str, Array]
"""Named arrays, which share their leading axes where they describe steps."""
HostArrays: TypeAlias = dict[str, np.ndarray]
Shape: TypeAlias = tuple[int, ...]
