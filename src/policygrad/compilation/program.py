"""Compiled programs, kept for later runs in the same process."""

import functools
import time
from collections.abc import Callable, Hashable
from typing import Any

import jax

from policygrad import runtime
from policygrad.compilation import cpu_rules
from policygrad.compilation.rewriting import rewritten


class Program:
    """`function(*static, *arguments)`, compiled ahead of its first call so that the time for that is known.

    Programs with equal `static` values share their compiled code. So a user's object, which may have changed since,
    belongs there only inside something that is equal to itself alone.
    """

    def __init__(self, function: Callable[..., Any], *static: Hashable, x64: bool = False) -> None:
        self.compile_seconds = 0.0
        self._compile = functools.partial(_compile, function, static, x64)
        self._variants: dict[Hashable, Any] = {}

    def __call__(self, *arguments: Any, variant: Hashable = None) -> Any:
        """Arguments of other shapes than before need a new `variant`."""
        if variant not in self._variants:
            started = time.perf_counter()
            leaves, tree = jax.tree.flatten(arguments)
            shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
            self._variants[variant] = self._compile(tree, shapes, runtime.matmul_precision())
            self.compile_seconds += time.perf_counter() - started
        return self._variants[variant](*arguments)


@functools.lru_cache(maxsize=48)
def _compile(
    function: Callable[..., Any],
    static: tuple[Hashable, ...],
    x64: bool,
    tree: Any,
    shapes: Any,
    _precision: str,  # only for the key, since the user may change it between runs
) -> Any:
    whole: Callable[..., Any] = functools.partial(function, *static)
    whole = rewritten(whole, cpu_rules.RULES) if runtime.platform() == "cpu" else whole
    with jax.enable_x64(x64), runtime.caching():
        leaves = [jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in shapes]
        return runtime.jit(whole).lower(*jax.tree.unflatten(tree, leaves)).compile()
