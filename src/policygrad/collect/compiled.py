"""The compiled back end: a whole rollout of a `JaxEnv` as one `lax.scan`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.envs.jax_env import JaxEnv
from policygrad.policy.actions import ActionCodec, Choices
from policygrad.policy.observations import ObservationCodec
from policygrad.rollout import Rollout

Array = Any
UNSTARTED = -1


class Copies(NamedTuple):
    """The running environments, batch first."""

    states: Any
    ages: Array


@dataclass(frozen=True)
class CompiledCollector:
    env: JaxEnv
    limit: int | None
    whole_episodes: bool
    observations: ObservationCodec = field(compare=False)
    actions: ActionCodec = field(compare=False)

    def initial(self, copies: int) -> Copies:
        """Placeholders that the first rollout resets, which saves compiling a second program."""
        shapes = jax.eval_shape(self._reset, np.zeros(2, np.uint32))
        states = jax.tree.map(lambda leaf: np.zeros((copies, *leaf.shape), leaf.dtype), shapes)
        return Copies(states, np.full(copies, UNSTARTED, np.int32))

    def collect(
        self, copies: Copies, sample: Callable[[Array, Array, Array], Array], noise: Array, seeds: Array
    ) -> tuple[Copies, Rollout]:
        """`sample(observations, masks, noise)` draws actions. `seeds` is `[time + 1, copy, 2, 2]` random words."""
        starts = jax.vmap(jax.vmap(self._reset))(seeds[:, :, 0])  # all at once is far cheaper than in the loop
        states = _select(copies.ages == UNSTARTED, jax.tree.map(lambda leaf: leaf[-1], starts), copies.states)

        def step(carry: tuple[Copies, Array], given: tuple[Array, Any, Array]) -> tuple[tuple[Copies, Array], Rollout]:
            (copies, active), (noise, start, seed) = carry, given
            observations, masks = jax.vmap(self._observe)(copies.states)
            actions = sample(observations, masks, noise)
            states, rewards, terminated = jax.vmap(self._step)(copies.states, self.actions.decode(actions, jnp), seed)
            arrivals, arrival_masks = jax.vmap(self._observe)(states)
            truncated = copies.ages + 1 == (self.limit or 0)
            ended = terminated | truncated
            moved = Copies(_select(ended, start, states), jnp.where(ended, 0, copies.ages + 1))
            record = Rollout(
                observations, actions, rewards, terminated, truncated, arrivals, None, masks, arrival_masks
            )
            if not self.whole_episodes:
                return (moved, None), record
            record = record._replace(rewards=jnp.where(active, rewards, 0), terminated=terminated | ~active)
            return (_select(active, moved, copies), active & ~ended), record._replace(valid=active)

        first = Copies(states, jnp.maximum(copies.ages, 0))
        active = jnp.ones(len(first.ages), bool) if self.whole_episodes else None
        given = noise, jax.tree.map(lambda leaf: leaf[:-1], starts), seeds[:-1, :, 1]
        (copies, _), rollout = jax.lax.scan(step, (first, active), given)
        return copies, rollout if self.whole_episodes else rollout._replace(valid=jnp.ones_like(rollout.terminated))

    def _reset(self, seed: Array) -> Any:
        return jax.tree.map(jnp.asarray, self.env.reset(_key(seed)))

    def _step(self, state: Any, action: Array, seed: Array) -> tuple[Any, Array, Array]:
        state, reward, terminated = self.env.step(state, action, _key(seed))
        return state, jnp.asarray(reward, jnp.float32).reshape(()), jnp.asarray(terminated, bool).reshape(())

    def _observe(self, state: Any) -> tuple[Array, Array | None]:
        row, mask = self.observations.trace(self.env.observe(state), jnp), self.env.action_mask(state)
        if mask is None or not isinstance(self.actions, Choices):
            return row, None
        flags = jnp.asarray(mask, bool).reshape(int(self.actions.counts.sum()))
        return row, flags[np.cumsum(self.actions.all_legal) - 1] & self.actions.all_legal


def _key(seed: Array) -> Array:
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def _select(flags: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(flags.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, otherwise)
