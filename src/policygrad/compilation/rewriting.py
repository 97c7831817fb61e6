"""Swap some operations of a traced function for others, also inside its loops and branches."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
from jax.extend import core

Rule = Callable[..., Callable[..., jax.Array] | None]
"""From an operation's abstract operands and its parameters to a function that replaces it, or None to keep it."""


def rewritten(function: Callable[..., Any], rules: Mapping[str, Rule]) -> Callable[..., Any]:
    """`rules` go by the names of JAX's primitives."""

    def inside(part: Any) -> Any:
        """What needs no change stays the same object, so that JAX still lowers a shared function once."""
        if type(part) is tuple:
            members = tuple(map(inside, part))
            return part if _same(members, part) else members
        if not isinstance(part, core.Jaxpr | core.ClosedJaxpr):
            return part
        inner: Any = getattr(part, "jaxpr", part)
        if _same(equations := [equation(each) for each in inner.eqns], inner.eqns):
            return part
        replaced = inner.replace(eqns=equations)
        return replaced if inner is part else part.replace(jaxpr=replaced)

    def equation(old: Any) -> Any:
        operands, rule = [variable.aval for variable in old.invars], rules.get(old.primitive.name)
        if rule and (replacement := rule(*operands, **old.params)):
            (call,) = jax.make_jaxpr(jax.jit(replacement))(*operands).eqns
            return old.replace(primitive=call.primitive, params=call.params)
        params = {name: inside(value) for name, value in old.params.items()}
        return old if _same(params.values(), old.params.values()) else old.replace(params=params)

    def run(*arguments: Any) -> Any:
        # As one call, it is not traced a second time below.
        traced, shapes = jax.make_jaxpr(jax.jit(function), return_shape=True)(*arguments)
        results = core.jaxpr_as_fun(inside(traced))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return run


def _same(these: Iterable[Any], those: Iterable[Any]) -> bool:
    return all(map(operator.is_, these, those))
