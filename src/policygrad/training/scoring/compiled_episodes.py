"""Greedy episodes of a compiled environment, played side by side in one call."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Array
from policygrad.collect.compiled import empty_memory
from policygrad.compilation.program import Program
from policygrad.envs.adapters.jax_vector import JaxEnvs, compiling
from policygrad.errors import EnvironmentFault
from policygrad.evaluation.evaluate import Episodes
from policygrad.inference.noise import no_noise
from policygrad.networks.actor_critic import Agent


class CompiledEpisodes:
    def __init__(self, algorithm: Algorithm, envs: JaxEnvs) -> None:
        self._name, self._program = envs.name, Program(_play, algorithm, envs, x64=envs.x64)

    @property
    def compile_seconds(self) -> float:
        return self._program.compile_seconds

    def play(self, agent: Agent, episodes: int, cap: int, seed: int) -> Episodes:
        seeds = np.random.default_rng(seed).integers(2**32, size=(episodes, 2), dtype=np.uint32)
        returns, were_cut, steps = jax.device_get(self._program(agent, seeds, np.int32(cap), variant=episodes))
        if not np.isfinite(returns).all():
            raise EnvironmentFault(f"{self._name} failed in an evaluation: the reward is not finite.")
        return Episodes(returns.astype(np.float64), [], int(steps) * episodes, were_cut, [])


def _play(algorithm: Algorithm, envs: JaxEnvs, agent: Agent, seeds: Array, cap: Array) -> tuple[Any, ...]:
    """The returns, which episodes the cap cut off, and the steps of the longest."""
    count = len(seeds)

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        returns, playing, time, env, memory = carry
        inputs, step_seeds = envs.observe(env) | memory, seeds + (time + 1).astype(jnp.uint32)
        with jax.enable_x64(False):
            actions, memory, _ = algorithm.act(agent, inputs, dict(no_noise(envs.actions, count)))
        env, rewards, terminated, truncated = envs.step(env, envs.actions.decode(actions, jnp), step_seeds)
        return returns + jnp.where(playing, rewards, 0), playing & ~(terminated | truncated), time + 1, env, memory

    with compiling(envs.name):
        scores = np.zeros(count, np.float32), np.ones(count, bool), np.int32(0)
        start = *scores, envs.reset(seeds), empty_memory(algorithm, count)
        return jax.lax.while_loop(lambda carry: carry[1].any() & (carry[2] < cap), step, start)[:3]
