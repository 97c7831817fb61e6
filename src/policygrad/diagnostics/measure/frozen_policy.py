"""A run's policy and critic, frozen, as something to measure. It explores just as it did in training."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from policygrad import estimators
from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Array, Arrays
from policygrad.collect.host import HostRunner
from policygrad.compilation.program import Program
from policygrad.envs.vector import VectorEnv
from policygrad.inference.noise import draw_noise
from policygrad.inference.policy import Policy
from policygrad.networks.actor_critic import Agent
from policygrad.rollout import Rollout
from policygrad.settings import Settings
from policygrad.to_policy.convert import agent_from

CHUNK = 128
MAX_SIZE = 32_768
STEP_BUDGET, FEWEST_EPISODES, MOST_EPISODES = 250_000, 64, 4000
# What a step of a small perceptron takes. A larger network gets fewer steps.
USUAL_ACTIVATIONS = 1000


class FrozenRun:
    def __init__(
        self,
        algorithm: Algorithm,
        policy: Policy,
        envs: VectorEnv,
        settings: Settings,
        cap: int,
        episodes: int | None,
        seed: int,
    ) -> None:
        self.gamma, self._settings, self._algorithm, self._envs, self._cap = (
            settings.gamma,
            settings,
            algorithm,
            envs,
            cap,
        )
        self._agent, self._rng = agent_from(algorithm, policy.weights), np.random.default_rng(seed)
        self._runner = HostRunner(algorithm, envs, [0], policy.origin)
        self._unit = float(Program(_unit, algorithm)(self._agent))
        self._pilot = self._wave(envs.num_envs)  # sets the budget and the time baseline, and is not scored
        budget = STEP_BUDGET * min(1, USUAL_ACTIVATIONS / algorithm.network.activations)
        affordable = round(budget * envs.num_envs / int(self._pilot.valid.sum()))
        self._episodes = episodes or min(max(affordable, FEWEST_EPISODES), MOST_EPISODES)

        parameters = sum(array.size for array in algorithm.network.by_group(self._agent.params)["actor"].values())
        self.size = min(parameters, MAX_SIZE)
        # A larger gradient is folded with random signs, which keeps inner products unbiased and memory bounded.
        signs = self._rng.choice(np.array([-1, 1], np.float32), parameters)
        self._agent, self._signs = jax.device_put((self._agent, signs))
        self._gradients, self._values = Program(_gradients, algorithm), Program(_values, algorithm)

    def waves(self) -> Iterator[Rollout]:
        for start in range(0, self._episodes, self._envs.num_envs):
            yield self._wave(min(self._envs.num_envs, self._episodes - start))

    def values(self, episodes: Rollout) -> tuple[np.ndarray, np.ndarray]:
        steps: Arrays = {name: np.reshape(array, (-1, *array.shape[2:])) for name, array in episodes.inputs.items()}
        values = self._value_of(steps).reshape(episodes.rewards.shape)
        return values, np.asarray(episodes.following(values, self._value_of(episodes.final_inputs)))

    def gradients(self, episodes: Rollout, weights: np.ndarray) -> Iterator[np.ndarray]:
        """With memory, the gradient reaches back to the start of each chunk."""
        for env, length in enumerate(np.asarray(episodes.valid).sum(axis=0)):
            total = np.zeros((len(weights), self.size))
            for start in range(0, length, CHUNK):  # one shape, so one compilation
                real = np.arange(start, start + CHUNK) < length
                times = np.minimum(np.arange(start, start + CHUNK), length - 1)
                chunk = jax.tree.map(functools.partial(_steps_of, times, env), episodes[:3])
                scaled = (weights[:, times, env] * real / self._unit).astype(np.float32)
                total += np.asarray(self._gradients(self._agent, self._signs, *chunk, scaled, variant=len(chunk[0])))
            yield self._unit * total[None]

    def time_baseline(self, gamma: float, steps: int) -> np.ndarray:
        pilot = self._pilot
        returns = estimators.reward_to_go(pilot.rewards, pilot.terminated, pilot.truncated, gamma)
        means = np.asarray((returns * pilot.valid).sum(axis=1) / pilot.valid.sum(axis=1))
        return means.take(np.arange(steps), mode="clip")[:, None]

    def _wave(self, count: int) -> Rollout:
        self._runner.restart(self._rng.integers(2**31, size=count).tolist())
        actions, correlation = self._algorithm.network.actions, self._settings.noise_correlation
        noise = draw_noise(self._rng, actions, self._cap, self._envs.num_envs, None, correlation)
        rollout = self._runner.play(self._agent, noise, whole_episodes=True)[0]
        length = int(rollout.valid.sum(axis=0).max())
        trimmed = jax.tree.map(lambda array: array[:length, :count], rollout._replace(final_inputs={}))
        return trimmed._replace(final_inputs=rollout.final_inputs)

    def _value_of(self, inputs: Arrays) -> np.ndarray:
        count, pieces = len(next(iter(inputs.values()))), []
        for start in range(0, count, CHUNK):
            rows = np.minimum(np.arange(start, start + CHUNK), count - 1)
            piece = {name: array[rows] for name, array in inputs.items()}
            pieces.append(np.asarray(self._values(self._agent, piece, variant=len(piece))))
        return self._unit * np.concatenate(pieces)[:count].astype(np.float64)


def _steps_of(times: np.ndarray, env: int, array: np.ndarray) -> np.ndarray:
    return array[times, env]


def _unit(algorithm: Algorithm, agent: Agent) -> Array:
    return jnp.asarray(algorithm.reward_scale(agent.statistics))


def _values(algorithm: Algorithm, agent: Agent, inputs: Arrays) -> Array:
    return algorithm.value(agent, inputs)


def _gradients(
    algorithm: Algorithm, agent: Agent, signs: Array, inputs: Arrays, actions: Arrays, extras: Arrays, weights: Array
) -> Array:
    """For weights `[estimator, time]` along one episode: `[estimator, parameter]`."""

    flat_actor, unravel = ravel_pytree(algorithm.network.by_group(agent.params)["actor"])

    def log_probs(actor: jax.Array) -> Array:
        moved = agent._replace(params=agent.params | unravel(actor))
        return algorithm.network.apply(moved, inputs, CHUNK).distribution.given(extras).log_prob(actions)

    (rows,) = jax.vmap(jax.vjp(log_probs, flat_actor)[1])(weights)
    if len(signs) <= MAX_SIZE:
        return rows
    folded = jnp.pad(rows * signs, ((0, 0), (0, -len(signs) % MAX_SIZE)))
    return folded.reshape(len(rows), -1, MAX_SIZE).sum(axis=1)
