"""The compiled back end: a whole rollout of a `JaxEnv` as one `lax.scan`."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import Agent
from policygrad.arrays import Array, Arrays
from policygrad.collect.runner import Collected
from policygrad.compilation.program import Program
from policygrad.envs.adapters.jax_vector import EnvState, JaxEnvs, compiling, select, wants_x64
from policygrad.envs.task import Task
from policygrad.errors import EnvironmentFault
from policygrad.inference.noise import Noise
from policygrad.rollout import GOES_ON, Rollout, all_flat
from policygrad.spaces.masks import MASK

UNSTARTED = -1
_twin_copies = functools.cache(JaxEnvs)


class CompiledState(NamedTuple):
    env: EnvState
    memory: Arrays


class CompiledRunner:
    def __init__(self, algorithm: Algorithm, task: Task, num_envs: int) -> None:
        self.origin = np.zeros(task.observations.vector_size)
        self._algorithm, self._task, self._num_envs = algorithm, task, num_envs
        # Our twins never change, so their programs serve later runs. A user's environment may, so it is traced anew.
        make = JaxEnvs if task.is_jax else _twin_copies
        self.copies = make(task.compiled(), task.limit, task.observations, task.actions)
        self._x64 = task.is_jax and wants_x64()
        self._program = self.program(collect)

    @property
    def compile_seconds(self) -> float:
        return self._program.compile_seconds

    def program(self, function: Any) -> Program:
        return Program(function, self._algorithm, self.copies, x64=self._x64)

    @functools.cached_property
    def initial_state(self) -> CompiledState:
        """Placeholders that the first rollout resets, which saves compiling a second program."""
        with compiling(self._task.name), jax.enable_x64(self._x64):
            shapes = jax.eval_shape(self.copies.reset, np.zeros((self._num_envs, 2), np.uint32))
        states = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes.states)
        memory: Arrays = {
            name: np.zeros((self._num_envs, *like.shape), like.dtype)
            for name, like in self._algorithm.network.initial_memory().items()
        }
        return CompiledState(EnvState(states, np.full(self._num_envs, UNSTARTED, np.int32)), memory)

    def collect(self, agent: Agent, state: CompiledState | None, noise: Noise, rng: np.random.Generator) -> Collected:
        with compiling(self._task.name):
            rollout, state = self._program(agent, state, noise, draw_seeds(noise, rng))
        return Collected(rollout, state, {})

    def greedy_return(self, agent: Agent, like: Noise, episodes: int, cap: int, seed: int) -> tuple[float, int]:
        """The mean over each copy's first few episodes, and the steps that took. It reuses training's program."""
        each, rng = math.ceil(episodes / self._num_envs), np.random.default_rng(seed)
        greedy, steps = jax.tree.map(np.zeros_like, like), like.steps
        state, finished, total, played = self.initial_state, np.zeros(self._num_envs, int), 0.0, 0
        while finished.min() < each and played < each * cap:
            rollout, state, _ = self.collect(agent, state, greedy, rng)
            rewards, ended, _ = rollout.outcomes_on_host()
            counts = (finished + ended.cumsum(axis=0) - ended < each) & (
                played + np.arange(steps)[:, None] < each * cap
            )
            total += float(rewards[counts].sum(dtype=np.float64))
            finished, played = finished + ended.sum(axis=0), played + steps
        return total / (each * self._num_envs), played * self._num_envs


def draw_seeds(noise: Noise, rng: np.random.Generator) -> np.ndarray:
    """`[time + 1, env, 2, 2]`: two random words for a reset, and two for a step."""
    steps, num_envs = noise.steps, noise.num_envs
    return rng.bit_generator.random_raw((steps + 1, num_envs, 2)).view(np.uint32).reshape(steps + 1, num_envs, 2, 2)


def collect(
    algorithm: Algorithm, copies: JaxEnvs, agent: Agent, state: CompiledState, noise: Noise, seeds: Array
) -> tuple[Rollout, CompiledState]:
    weights, whole_episodes = algorithm.weights(agent), algorithm.traits.whole_episodes
    starts = jax.vmap(copies.reset)(seeds[:, :, 0])  # all at once is far cheaper than in the loop
    first = select(state.env.episode_steps == UNSTARTED, jax.tree.map(lambda leaf: leaf[-1], starts), state.env)

    def step(carry: tuple[CompiledState, Any], given: tuple[Any, EnvState, Array]) -> tuple[Any, Rollout]:
        (state, active), (draws, start, seed) = carry, given
        inputs = copies.observe(state.env) | state.memory
        with jax.enable_x64(False):
            actions, memory, extras = algorithm.act(weights, inputs, draws)
        after, rewards, terminated, truncated = copies.step(state.env, copies.actions.decode(actions, jnp), seed)
        ended = terminated | truncated
        fresh = CompiledState(start, jax.tree.map(jnp.zeros_like, memory))
        moved = select(ended, fresh, CompiledState(after, memory))
        if whole_episodes:
            rewards, terminated = jnp.where(active, rewards, 0), terminated | ~active
            moved = select(active, moved, state)
        record = Rollout(
            inputs, actions, extras, rewards, terminated, truncated, active, copies.observe(after) | memory, ended
        )
        return (moved, active & ~ended if whole_episodes else None), record

    active = jnp.ones(len(first.episode_steps), bool) if whole_episodes else None
    given = noise.draws, jax.tree.map(lambda leaf: leaf[:-1], starts), seeds[:-1, :, 1]
    (state, _), steps = jax.lax.scan(step, (state._replace(env=first), active), given)
    rollout = steps._replace(
        extras=steps.extras | noise.given, valid=steps.valid if whole_episodes else jnp.ones_like(steps.terminated)
    )
    return _with_final_slots(rollout, copies.limit, algorithm.traits.on_policy), state


def _with_final_slots(rollout: Rollout, limit: int | None, only_bootstrapped: bool) -> Rollout:
    """`final_inputs` come for every step. Keeping few of them spares the critic a second pass over the rollout."""
    (steps, num_envs), finals = rollout.rewards.shape, all_flat(rollout.final_inputs)
    if not only_bootstrapped:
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


def check_rollout(rollout: Rollout, name: str, steps_before: int, finite: bool) -> None:
    """A compiled environment cannot raise, so its faults are looked for afterwards."""
    faults: dict[str, Any] = {}
    if MASK in rollout.inputs:
        faults["the action mask leaves no legal action"] = ~np.asarray(rollout.inputs[MASK]).any(axis=-1).all(axis=-1)
    if not finite:
        faults["the observation is not finite"] = rollout.following(
            _not_finite(rollout.inputs, 2), _not_finite(rollout.final_inputs, 1)
        ) | _not_finite(rollout.inputs, 2)
        faults["the reward is not finite"] = ~np.isfinite(rollout.rewards)
    if found := [(tuple(np.argwhere(where)[0]), cause) for cause, where in faults.items() if where.any()]:
        (time, env), cause = min(found)
        step = steps_before // rollout.rewards.shape[1] + time + 1
        raise EnvironmentFault(f"{name} failed at step {step} (copy {env}): {cause}.")


def _not_finite(inputs: Arrays, batch_axes: int) -> np.ndarray:
    observed = [np.asarray(array) for name, array in inputs.items() if not name.startswith("memory.")]
    return np.any([~np.isfinite(x).reshape(*x.shape[:batch_axes], -1).all(axis=-1) for x in observed], axis=0)
