"""What a user's module holds besides its parameters. Flax and Equinox are asked only if they are imported."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np


class Trial(NamedTuple):
    output: Any
    """Its shape and type."""
    changed: list[str]
    """What the call wrote to, as BatchNorm does to its statistics."""
    constants: set[str]
    """The leaves that the module's library does not count as parameters."""


def try_once(structure: Any, leaves: dict[str, Any], observation: Any) -> Trial:
    """Trace one call of the module that has these leaves."""
    nnx, equinox = sys.modules.get("flax.nnx"), sys.modules.get("equinox.nn")

    def is_state(node: Any) -> bool:
        if nnx and isinstance(node, nnx.Variable):
            return not isinstance(node, nnx.Param)
        return bool(equinox and isinstance(node, equinox.State | equinox.StateIndex))

    def names_within(is_wanted: Callable[[Any], bool]) -> set[str]:
        nodes, names = jax.tree.leaves(jax.tree.unflatten(structure, leaves.values()), is_leaf=is_wanted), iter(leaves)
        return {name for node in nodes for _, name in zip(jax.tree.leaves(node), names) if is_wanted(node)}

    # A count of random draws may move. Whether the output depends on a draw is for the tracer to see.
    counts = names_within(lambda node: bool(nnx and isinstance(node, nnx.RngState)))

    def call(observation: Any) -> tuple[Any, dict[str, Any]]:
        module = jax.tree.unflatten(structure, leaves.values())
        before, output = jax.tree.leaves_with_path(module), module(observation)
        after = dict(jax.tree.leaves_with_path(module))
        written = {name: after[path] for name, (path, old) in zip(leaves, before) if after.get(path, old) is not old}
        return output, {name: leaf for name, leaf in written.items() if name not in counts}

    with _linen_collections() as collections:
        output, written = jax.eval_shape(call, observation)
    if written:  # `nnx.jit` writes back what is unchanged too, so only the values tell
        written = jax.jit(call)(observation)[1]
    changed = [name for name, leaf in written.items() if not np.allclose(np.float32(leaf), np.float32(leaves[name]))]
    in_collections = {name for name in leaves if any(f"[{collection!r}]" in name for collection in collections)}
    changed += [name for name, is_mutable in collections.items() if is_mutable]
    return Trial(output, changed, names_within(is_state) | in_collections)


@contextlib.contextmanager
def _linen_collections() -> Iterator[dict[str, bool]]:
    """The collections of state that Flax linen modules are given in here, and whether each may change."""
    collections: dict[str, bool] = {}

    def watch(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if (module := context.module).scope is not None:
            names = module.variables.keys() - {"params", "intermediates"}
            collections.update({name: module.is_mutable_collection(name) for name in names})
        return method(*args, **kwargs)

    linen = sys.modules.get("flax.linen")
    with linen.intercept_methods(watch) if linen else contextlib.nullcontext():
        yield collections
