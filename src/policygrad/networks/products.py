"""The matrix product of a layer, written so that its weight gradient is quick on a CPU.

That gradient is `inputs.T @ gradient`. XLA hands a product with a transposed left side to a slower library, which takes
1.2 to 8 times as long. Writing one side out transposed first costs less than that.
"""

import jax
from jax.lax import optimization_barrier as written_out

from policygrad import runtime
from policygrad.arrays import Array


def product(inputs: Array, weight: Array) -> Array:
    """`[batch, input] @ [input, output]`."""
    return _product(inputs, weight) if runtime.platform() == "cpu" and min(weight.shape) > 1 else inputs @ weight


@jax.custom_jvp
def _product(inputs: Array, weight: Array) -> Array:
    return inputs @ weight


_product.defjvps(
    lambda change, _, inputs, weight: change @ weight, lambda change, _, inputs, weight: along_weight(inputs, change)
)


def along_weight(inputs: Array, change: Array) -> Array:
    """`inputs @ change`, for a change of the weight. Run backwards, it transposes whichever side has fewer numbers."""
    batch, (width, outputs) = len(inputs), change.shape
    if batch * width <= (batch + width) * outputs:
        return written_out(inputs.T).T @ change
    return written_out(written_out(change.T) @ inputs.T).T
