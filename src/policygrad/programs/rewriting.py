"""Swap some operations of a traced function for others, also inside its loops and branches."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.extend import core

Rule = Callable[..., Callable[..., jax.Array] | None]
"""From an operation's abstract operands and its parameters to a function that replaces it, or None to keep it."""


def rewritten(function: Callable[..., Any], rules: Mapping[str, Rule]) -> Callable[..., Any]:
    """`rules` go by the names of JAX's primitives."""

    def inside(part: Any) -> Any:
        if hasattr(part, "eqns") and hasattr(part, "invars"):
            inner = getattr(part, "jaxpr", part)
            replaced = inner.replace(eqns=[equation(each) for each in inner.eqns])
            return replaced if inner is part else part.replace(jaxpr=replaced)
        return tuple(map(inside, part)) if type(part) is tuple else part

    def equation(old: Any) -> Any:
        operands, rule = [variable.aval for variable in old.invars], rules.get(old.primitive.name)
        if rule and (replacement := rule(*operands, **old.params)):
            (call,) = jax.make_jaxpr(jax.jit(replacement))(*operands).eqns
            return old.replace(primitive=call.primitive, params=call.params)
        return old.replace(params={name: inside(value) for name, value in old.params.items()})

    def run(*arguments: Any) -> Any:
        traced, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
        return jax.tree.unflatten(
            jax.tree.structure(results), core.jaxpr_as_fun(inside(traced))(*jax.tree.leaves(arguments))
        )

    return run
