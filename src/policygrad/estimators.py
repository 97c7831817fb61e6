"""The weights of a policy gradient, as pure functions of arrays.

Every array has the same shape, with time as the first axis. NumPy, PyTorch or JAX arrays go in, and the same kind
comes out. `next_values[t]` is the value of the observation that step t led to, before any reset. It is ignored where
the step terminated, and bootstrapped from at a time limit and at the end of the window.
"""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from array_api_compat import array_namespace, device, is_array_api_obj, is_jax_namespace, is_numpy_array

Array = TypeVar("Array", bound=Any)
"""Of any library that follows the array API standard."""
Fraction = float | Any
"""A number, which may be a traced one."""


class Span(NamedTuple, Generic[Array]):
    """Up to n steps from each start: the n-step return is `reward + discount * next_values[last]`."""

    reward: Array
    discount: Array
    last: Array
    open: Array
    """Whether the episode and the window both go on after `last`."""


def whole_return(rewards: Array, terminated: Array, truncated: Array) -> Array:
    """The undiscounted total of each step's episode, as far as it lies in the window."""
    xp, (rewards,), terminated, ended = _prepare([rewards], terminated, truncated)
    goes_on = xp.astype(~ended, rewards.dtype)
    future = _sum_backwards(xp, rewards, goes_on)
    went_on = xp.roll(goes_on, 1, axis=0)
    past = xp.flip(_sum_backwards(xp, xp.flip(rewards, axis=0), xp.flip(went_on, axis=0)), axis=0)
    return future + (past - rewards)


def reward_to_go(
    rewards: Array, terminated: Array, truncated: Array, gamma: Fraction = 0.99, next_values: Array | None = None
) -> Array:
    """The discounted rewards from each step on. With `next_values`, cut-off episodes are bootstrapped."""
    _check_fractions(gamma=gamma)
    numbers = [rewards] if next_values is None else [rewards, next_values]
    xp, (rewards, *bootstrap), terminated, ended = _prepare(numbers, terminated, truncated)
    if bootstrap:
        cut_off = _stops(xp, ended) & ~terminated
        rewards = rewards + gamma * xp.where(cut_off, bootstrap[0], xp.zeros_like(rewards))
    return _sum_backwards(xp, rewards, gamma * xp.astype(~ended, rewards.dtype))


def td(
    rewards: Array, values: Array, next_values: Array, terminated: Array, truncated: Array, gamma: Fraction = 0.99
) -> Array:
    """The one-step error `r + gamma V(s') - V(s)`."""
    _check_fractions(gamma=gamma)
    xp, (rewards, values, next_values), terminated, _ = _prepare([rewards, values, next_values], terminated, truncated)
    return rewards + gamma * xp.where(terminated, xp.zeros_like(next_values), next_values) - values


def n_step(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    gamma: Fraction = 0.99,
    n: int = 5,
) -> Array:
    """n rewards, then the critic, minus `V(s)`. Fewer rewards where the episode or the window ends sooner."""
    xp, (rewards, values, next_values), terminated, ended = _prepare(
        [rewards, values, next_values], terminated, truncated
    )
    span = n_step_spans(rewards, terminated, ended, gamma, n)
    next_values = xp.where(terminated, xp.zeros_like(next_values), next_values)
    return span.reward + span.discount * xp.take_along_axis(next_values, span.last, axis=0) - values


def gae(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    gamma: Fraction = 0.99,
    lam: Fraction = 0.95,
) -> Array:
    """Generalised advantage estimation: one-step errors summed at a rate of `gamma * lam`."""
    _check_fractions(lam=lam)
    errors = td(rewards, values, next_values, terminated, truncated, gamma)
    xp, (errors,), _, ended = _prepare([errors], terminated, truncated)
    return _sum_backwards(xp, errors, gamma * lam * xp.astype(~ended, errors.dtype))


def n_step_spans(rewards: Array, terminated: Array, truncated: Array, gamma: Fraction, n: int) -> Span:
    """The parts of an n-step return that need no critic, so that a replay buffer can store them."""
    _check_fractions(gamma=gamma)
    if n < 1 or n != int(n):
        raise ValueError(f"n must be a whole number from 1 up, not {n}.")
    xp, (rewards,), terminated, ended = _prepare([rewards], terminated, truncated)

    def join(head: Span, tail: Span, head_length: int) -> Span:
        tail = Span(*(xp.roll(part, -head_length, axis=0) for part in tail))
        joined = Span(head.reward + head.discount * tail.reward, head.discount * tail.discount, tail.last, tail.open)
        return Span(*(xp.where(head.open, longer, same) for longer, same in zip(joined, head)))

    discount = gamma * xp.astype(~terminated, rewards.dtype)
    one = Span(rewards, discount, _times(xp, rewards), ~_stops(xp, ended))
    span, length = one, 1
    for bit in bin(min(int(n), rewards.shape[0]))[3:]:  # doubling: log n passes over the window, not n
        span, length = join(span, span, length), 2 * length
        if bit == "1":
            span, length = join(span, one, length), length + 1
    return span


def _prepare(numbers: list[Array], terminated: Array, truncated: Array) -> tuple[Any, list[Array], Array, Array]:
    """The arrays' namespace, the numbers in one floating type, and boolean `terminated` and `ended`."""
    given = [*numbers, terminated, truncated]
    foreign = [array for array in given if is_array_api_obj(array) and not is_numpy_array(array)]
    xp = array_namespace(*foreign) if foreign else array_namespace(np.empty(0))
    arrays = [
        array if any(array is other for other in foreign) else xp.asarray(array, device=_device(foreign))
        for array in given
    ]
    shapes = [tuple(array.shape) for array in arrays]
    if len(set(shapes)) > 1 or not shapes[0]:
        raise ValueError(f"The arrays must share one shape, with time first, but their shapes are {shapes}.")
    *numbers, terminated, truncated = arrays
    floating = [array.dtype for array in numbers if xp.isdtype(array.dtype, "real floating")]
    dtype = xp.result_type(*floating) if floating else xp.asarray(0.0).dtype
    terminated = xp.astype(terminated, xp.bool)
    return xp, [xp.astype(array, dtype) for array in numbers], terminated, terminated | xp.astype(truncated, xp.bool)


def _device(arrays: list[Array]) -> Any:
    return device(arrays[0]) if arrays else None


def _check_fractions(**fractions: Fraction) -> None:
    for name, value in fractions.items():
        if isinstance(value, int | float) and not 0 <= value <= 1:
            raise ValueError(f"{name} must lie between 0 and 1, not {value}.")


def _times(xp: Any, like: Array) -> Array:
    steps = xp.arange(like.shape[0], device=device(like))
    return xp.broadcast_to(xp.reshape(steps, (like.shape[0],) + (1,) * (like.ndim - 1)), like.shape)


def _stops(xp: Any, ended: Array) -> Array:
    """Where an episode or the window ends."""
    return ended | (_times(xp, ended) == ended.shape[0] - 1)


def _sum_backwards(xp: Any, terms: Array, factors: Array) -> Array:
    """`out[t] = terms[t] + factors[t] * out[t + 1]`, with nothing after the last step."""
    if terms.shape[0] == 0:
        return terms

    def step(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        total = now[0] + now[1] * later
        return total, total

    running = xp.zeros_like(terms[0])
    if is_jax_namespace(xp):
        from jax import lax

        return lax.scan(step, running, (terms, xp.astype(factors, terms.dtype)), reverse=True)[1]
    sums = []
    for t in reversed(range(terms.shape[0])):
        running, _ = step(running, (terms[t], factors[t]))
        sums.append(running)
    return xp.stack(sums[::-1])
