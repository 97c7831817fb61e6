"""The most floating-point operations a second that XLA's matrix product reaches on this core."""

import json
import timeit

import jax
import jax.numpy as jnp

from policygrad import runtime

SIZE, REPEATS = 256, 500
chain = runtime.jit(lambda a: jax.lax.fori_loop(0, REPEATS, lambda _, x: x @ a, a))
matrix = jnp.eye(SIZE)
seconds = min(timeit.repeat(lambda: chain(matrix).block_until_ready(), number=1, repeat=8))
print(json.dumps({"flops": 2 * SIZE**3 * REPEATS / seconds}))
