"""Copies of a `JaxEnv` as pure functions of their states, and those functions as a `VectorEnv`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.arrays import Array, Arrays
from policygrad.compilation.program import Program
from policygrad.envs.jax_env import JaxEnv, key_from
from policygrad.envs.task import Task
from policygrad.envs.vector import EpisodeEnd, TimeStep
from policygrad.errors import EnvironmentFault, PolicygradError, describe
from policygrad.spaces import masks
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import ObservationSpec

State = Any


class EnvState(NamedTuple):
    """The running copies, batch first."""

    states: State
    episode_steps: Array


class Transition(NamedTuple):
    env_state: EnvState
    """Before any reset."""
    rewards: Array
    terminated: Array
    truncated: Array


@dataclass(frozen=True, eq=False)
class JaxEnvs:
    """A random key in a state travels as its plain words, so that states can be selected, stacked and stored."""

    env: JaxEnv
    limit: int | None
    observations: ObservationSpec
    actions: ActionSpec

    @classmethod
    def of(cls, task: Task) -> "JaxEnvs":
        return cls(task.compiled(), task.limit, task.observations, task.actions)

    def reset(self, seeds: Array) -> EnvState:
        """`seeds` are two random words for each copy."""
        return EnvState(jax.vmap(self._reset)(seeds), jnp.zeros(len(seeds), jnp.int32))

    def step(self, env_state: EnvState, actions: Any, seeds: Array) -> Transition:
        states, rewards, terminated = jax.vmap(self._step)(env_state.states, actions, seeds)
        episode_steps = env_state.episode_steps + 1
        return Transition(EnvState(states, episode_steps), rewards, terminated, episode_steps == (self.limit or 0))

    def observe(self, env_state: EnvState) -> Arrays:
        """With the action mask, if there is one."""
        return jax.vmap(self._observe)(env_state.states)

    def _reset(self, seed: Array) -> State:
        return jax.tree.map(_plain, self.env.reset(key_from(seed)))

    def _step(self, state: State, action: Any, seed: Array) -> tuple[State, Array, Array]:
        after, reward, terminated = self.env.step(self._with_keys(state), action, key_from(seed))
        after = jax.tree.map(lambda new, old: _plain(new).astype(old.dtype), after, state)
        return after, jnp.asarray(reward, jnp.float32).reshape(()), jnp.asarray(terminated, bool).reshape(())

    def _observe(self, state: State) -> Arrays:
        state = self._with_keys(state)
        observation, mask = self.env.observe(state), self.env.action_mask(state)
        if mask is None and masks.in_observation(self.observations.space, self.actions):
            mask = observation[MASK]
        arrays = self.observations.trace(observation, jnp)
        if mask is not None and self.actions.counts:
            arrays[MASK] = masks.padded(masks.mask_flags(mask, self.actions, jnp) != 0, self.actions)
        return arrays

    def _with_keys(self, state: State) -> State:
        def restore(leaf: jax.Array, like: Any) -> Array:
            return jax.random.wrap_key_data(leaf, dtype=like.dtype) if _is_key(like) else leaf

        return jax.tree.map(restore, state, self._state_types)

    @cached_property
    def _state_types(self) -> State:
        return jax.eval_shape(lambda seed: self.env.reset(key_from(seed)), np.zeros(2, np.uint32))


class JaxVectorEnv:
    """One compiled call steps every copy. Each has a generator of its own, so an episode follows from its seed."""

    steps_together = False

    def __init__(self, task: Task, num_envs: int) -> None:
        self.task, self.num_envs, copies = task, num_envs, JaxEnvs.of(task)
        self._reset, self._step = (Program(method, copies, x64=wants_x64()) for method in (_reset_all, _step_all))

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        words = np.zeros((self.num_envs, 2), np.uint32)
        words[: len(seeds)] = [np.random.SeedSequence(seed).generate_state(2) for seed in seeds]
        with compiling(self.task.name):
            self._env_state, self._seeds, observations = self._reset(words)
        return TimeStep(jax.device_get(observations), np.zeros(self.num_envs), ())

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        batch = actions if isinstance(actions, np.ndarray) else jax.tree.map(lambda *parts: np.stack(parts), *actions)
        with compiling(self.task.name):
            self._env_state, self._seeds, results = self._step(self._env_state, self._seeds, batch)
        observations, finals, rewards, terminated, truncated = jax.tree.map(np.asarray, results)
        if not np.isfinite(rewards[active]).all():
            raise EnvironmentFault(f"{self.task.name} failed in an evaluation: the reward is not finite.")
        ends = [
            EpisodeEnd(
                index, bool(terminated[index]), bool(truncated[index]), {k: x[index] for k, x in finals.items()}, {}
            )
            for index in np.flatnonzero(terminated | truncated).tolist()
            if index in active
        ]
        return TimeStep(observations, rewards.astype(np.float64), ends)

    def close(self) -> None:
        pass


def _reset_all(copies: JaxEnvs, seeds: Array) -> tuple[EnvState, Array, Arrays]:
    env_state = copies.reset(seeds)
    return env_state, seeds, copies.observe(env_state)


def _step_all(copies: JaxEnvs, env_state: EnvState, seeds: Array, actions: Any) -> tuple[Any, ...]:
    seeds, for_step, for_reset = jax.vmap(_three_seeds, out_axes=1)(seeds)
    after, rewards, terminated, truncated = copies.step(env_state, actions, for_step)
    env_state = select(terminated | truncated, copies.reset(for_reset), after)
    return env_state, seeds, (copies.observe(env_state), copies.observe(after), rewards, terminated, truncated)


def wants_x64() -> bool:
    """A user's environment keeps the precision that they chose. Networks are always float32."""
    return bool(jax.config.values["jax_enable_x64"])


def select(flags: Array, chosen: Any, otherwise: Any) -> Any:
    """Row by row, in two trees of the same shape."""
    return jax.tree.map(lambda a, b: jnp.where(flags.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, otherwise)


@contextlib.contextmanager
def compiling(name: str) -> Iterator[None]:
    """The user's methods run, and may raise, only while they are traced."""
    try:
        yield
    except PolicygradError as error:
        raise EnvironmentFault(f"{name} cannot be compiled: {error}.") from None
    except Exception as error:
        raise EnvironmentFault(f"{name} cannot be compiled: {describe(error)}") from error


def _three_seeds(seed: Array) -> Array:
    return jax.random.key_data(jax.random.split(key_from(seed), 3))


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> Array:
    return jax.random.key_data(leaf) if _is_key(leaf) else jnp.asarray(leaf)
