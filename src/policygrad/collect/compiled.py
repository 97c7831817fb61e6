"""The compiled back end: a whole rollout of a `JaxEnv` as one `lax.scan`."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Array, Arrays
from policygrad.collect.runner import Collected
from policygrad.compilation.program import Program
from policygrad.envs.adapters.jax_vector import EnvState, JaxEnvs, compiling, select
from policygrad.envs.task import Task
from policygrad.errors import EnvironmentFault
from policygrad.inference.noise import Noise
from policygrad.metrics.device_episodes import OpenEpisodes, TallyTable, tally
from policygrad.networks.actor_critic import Agent
from policygrad.rollout import GOES_ON, Rollout, all_flat
from policygrad.spaces.masks import MASK

UNSTARTED = -1
# For a state up to this size, making a reset for every step at once is far cheaper than a branch in the loop.
SMALL_STATE_BYTES = 256


class CompiledState(NamedTuple):
    env: EnvState
    memory: Arrays
    episodes: OpenEpisodes


class CompiledRunner:
    env_seconds = 0.0

    def __init__(self, algorithm: Algorithm, task: Task, num_envs: int) -> None:
        self.origin, self.envs = np.zeros(task.observations.vector_size), JaxEnvs.of(task)
        self._algorithm, self._num_envs = algorithm, num_envs
        self._program = Program(collect, algorithm, self.envs, x64=self.envs.x64)

    @property
    def compile_seconds(self) -> float:
        return self._program.compile_seconds

    @functools.cached_property
    def initial_state(self) -> CompiledState:
        """Placeholders that the first rollout resets, which saves compiling a second program."""
        count = self._num_envs
        with compiling(self.envs.name), jax.enable_x64(self.envs.x64):
            shapes = jax.eval_shape(self.envs.reset, np.zeros((count, 2), np.uint32))
        states = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes.states)
        memory = empty_memory(self._algorithm, count)
        return CompiledState(EnvState(states, np.full(count, UNSTARTED, np.int32)), memory, OpenEpisodes.none(count))

    def collect(self, agent: Agent, env_state: CompiledState, noise: Noise, rng: np.random.Generator) -> Collected:
        seeds = rng.integers(2**32, size=seeds_shape(noise), dtype=np.uint32)
        rollout, env_state, table = self._program(agent, env_state, noise, seeds)
        rollout, table = jax.tree.map(np.asarray, (rollout, table))
        return Collected(rollout, env_state, table.to_tally())

    def check(self, rollout: Rollout, steps_before: int) -> None:
        """A compiled environment cannot raise, so its faults are looked for afterwards."""
        seen = _not_finite(rollout.inputs, 2)
        faults = {
            "the observation is not finite": seen | rollout.following(seen, _not_finite(rollout.final_inputs, 1)),
            "the reward is not finite": ~np.isfinite(rollout.rewards),
            "the action mask leaves no legal action": has_no_legal_action(rollout),
        }
        if found := [(tuple(np.argwhere(where)[0]), cause) for cause, where in faults.items() if where.any()]:
            (time, env), cause = min(found)
            step = steps_before // self._num_envs + time + 1
            message = f"{self.envs.name} failed at step {step} (copy {env}): {cause}."
            raise EnvironmentFault(message, at_first_step=step == 1)

    def restart(self, seeds: Sequence[int]) -> None:
        """Nothing else can have used these environments."""


def seeds_shape(noise: Noise) -> tuple[int, ...]:
    """`[time + 1, env, 2, 2]`: two random words for a reset, and two for a step."""
    return noise.steps + 1, noise.num_envs, 2, 2


def empty_memory(algorithm: Algorithm, num_envs: int) -> Arrays:
    return {name: np.zeros((num_envs, *x.shape), x.dtype) for name, x in algorithm.network.initial_memory().items()}


def has_no_legal_action(rollout: Rollout) -> Any:
    """`[time, env]`."""
    mask = rollout.inputs.get(MASK)
    return np.zeros(rollout.valid.shape, bool) if mask is None else ~mask.any(axis=-1).all(axis=-1)


def collect(
    algorithm: Algorithm, envs: JaxEnvs, agent: Agent, state: CompiledState, noise: Noise, seeds: Array
) -> tuple[Rollout, CompiledState, TallyTable]:
    with compiling(envs.name):
        steps, env, memory = _play(algorithm, envs, agent, state, noise, seeds)
    with jax.enable_x64(False):
        rollout = _with_final_slots(steps._replace(extras=steps.extras | noise.given), envs.limit, algorithm)
        episodes, table = tally(state.episodes, rollout.rewards, rollout.ended, rollout.valid, envs.limit)
    return rollout, CompiledState(env, memory, episodes), table


def _play(
    algorithm: Algorithm, envs: JaxEnvs, agent: Agent, state: CompiledState, noise: Noise, seeds: Array
) -> tuple[Rollout, EnvState, Arrays]:
    """The rollout has `final_inputs` for every step."""
    whole_episodes, reset_seeds, step_seeds = algorithm.traits.whole_episodes, seeds[:, :, 0], seeds[:-1, :, 1]

    def reset_where(flags: Array, env: EnvState, start: Any) -> EnvState:
        if resets_ahead:
            return select(flags, start, env)
        return jax.lax.cond(flags.any(), lambda: select(flags, envs.reset(start), env), lambda: env)

    def step(carry: tuple[EnvState, Arrays, Any], given: tuple[Any, Any, Array]) -> tuple[Any, Rollout]:
        (env, memory, active), (draws, start, seed) = carry, given
        inputs = envs.observe(env) | memory
        with jax.enable_x64(False):
            actions, next_memory, extras = algorithm.act(agent, inputs, draws)
        after, rewards, terminated, truncated = envs.step(env, envs.actions.decode(actions, jnp), seed)
        ended, finals = terminated | truncated, envs.observe(after) | next_memory
        moved = reset_where(ended, after, start), select(ended, jax.tree.map(jnp.zeros_like, memory), next_memory)
        if whole_episodes:  # an environment rests once its episode has ended
            rewards, terminated = jnp.where(active, rewards, 0), terminated | ~active
            moved = select(active, moved, (env, memory))
        record = Rollout(inputs, actions, extras, rewards, terminated, truncated, active, finals, ended)
        return (*moved, active & ~ended if whole_episodes else None), record

    resets_ahead = sum(leaf.nbytes for leaf in jax.tree.leaves(state.env)) <= SMALL_STATE_BYTES * noise.num_envs
    starts = jax.vmap(envs.reset)(reset_seeds) if resets_ahead else reset_seeds
    first = reset_where(state.env.episode_steps == UNSTARTED, state.env, jax.tree.map(lambda x: x[-1], starts))
    active = jnp.ones(noise.num_envs, bool) if whole_episodes else None
    given = noise.draws, jax.tree.map(lambda x: x[:-1], starts), step_seeds
    (env, memory, _), steps = jax.lax.scan(step, (first, state.memory, active), given)
    return steps._replace(valid=steps.valid if whole_episodes else jnp.ones_like(steps.terminated)), env, memory


def _with_final_slots(rollout: Rollout, limit: int | None, algorithm: Algorithm) -> Rollout:
    """Keeping only the `final_inputs` that are bootstrapped from spares the critic a second pass over the rollout."""
    (steps, num_envs), finals = rollout.rewards.shape, all_flat(rollout.final_inputs)
    if not algorithm.traits.on_policy:
        slots = np.arange(steps * num_envs, dtype=np.int32).reshape(steps, num_envs)
        return rollout._replace(final_inputs=finals, final_slot=slots)
    # Each environment has a slot for the window's end, and for as many time limits as fit into the window.
    per_env = 1 + (-(-steps // limit) if limit else 0)
    cut_off = (rollout.truncated & rollout.valid) | (np.arange(steps)[:, None] == steps - 1)
    rank = jnp.cumsum(cut_off, axis=0, dtype=jnp.int32) - 1
    times = (cut_off & (rank == np.arange(per_env)[:, None, None])).argmax(axis=1)
    envs = np.arange(num_envs, dtype=np.int32)
    kept: Arrays = {name: array[(times * num_envs + envs).ravel()] for name, array in finals.items()}
    return rollout._replace(final_inputs=kept, final_slot=jnp.where(cut_off, rank * num_envs + envs, GOES_ON))


def _not_finite(inputs: Arrays, batch_axes: int) -> np.ndarray:
    observed = [array for name, array in inputs.items() if not name.startswith("memory.")]
    return np.any([~np.isfinite(x).reshape(*x.shape[:batch_axes], -1).all(axis=-1) for x in observed], axis=0)
