"""A run's policy and critic, frozen, as something to measure."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators, runtime
from policygrad.collect.stepped import Collector, noise_stream
from policygrad.envs.workers import AnyPool
from policygrad.policy.policy import Policy
from policygrad.rollout import Rollout

CHUNK = 128
MAX_SIZE = 32_768
STEP_BUDGET, FEWEST_EPISODES, MOST_EPISODES = 250_000, 64, 4000


class FrozenRun:
    def __init__(self, policy: Policy, pool: AnyPool, gamma: float, cap: int, episodes: int | None, seed: int) -> None:
        self.gamma, self._policy, self._pool, self._cap = gamma, policy, pool, cap
        self._rng = np.random.default_rng(seed)
        self._pilot = self._wave(pool.size)  # sets the budget and the time baseline, and is not scored
        affordable = round(STEP_BUDGET * pool.size / self._pilot.valid.sum())
        self._episodes = episodes or min(max(affordable, FEWEST_EPISODES), MOST_EPISODES)

        network, parameters = policy.network, policy.network.pack(policy.weights)
        self.size = min(len(parameters.actor), MAX_SIZE)
        # A larger gradient is folded with random signs, which keeps inner products unbiased and memory bounded.
        signs = self._rng.choice(np.array([-1, 1], np.float32), len(parameters.actor))

        def gradients(parameters: Any, signs: Any, features: Any, actions: Any, masks: Any, weights: Any) -> Any:
            def log_probs(actor: Any) -> Any:
                unpacked = network.unpack(parameters._replace(actor=actor))
                return network.distribution(unpacked, features, masks, jnp).log_prob(actions)

            (rows,) = jax.vmap(jax.vjp(log_probs, parameters.actor)[1])(weights)
            if len(signs) == self.size:
                return rows
            folded = jnp.pad(rows * signs, ((0, 0), (0, -len(signs) % self.size)))
            return folded.reshape(len(rows), -1, self.size).sum(axis=1)

        self._gradients, self._constants = runtime.jit(gradients), jax.device_put((parameters, signs))

    def waves(self) -> Iterator[Rollout]:
        for start in range(0, self._episodes, self._pool.size):
            yield self._wave(min(self._pool.size, self._episodes - start))

    def values(self, observations: np.ndarray) -> np.ndarray:
        return self._policy.values(observations.reshape(-1, observations.shape[-1])).reshape(observations.shape[:2])

    def gradients(self, episodes: Rollout, weights: np.ndarray) -> Iterator[np.ndarray]:
        unit = self._policy.reward_unit
        for copy, length in enumerate(episodes.valid.sum(axis=0)):
            total = np.zeros((len(weights), self.size))
            for start in range(0, length, CHUNK):  # one shape, so one compilation
                real = np.arange(start, start + CHUNK) < length
                times = np.minimum(np.arange(start, start + CHUNK), length - 1)
                features = self._policy.normalizer(episodes.observations[times, copy])
                masks = None if episodes.action_masks is None else episodes.action_masks[times, copy]
                scaled = (weights[:, times, copy] * real / unit).astype(np.float32)
                total += np.asarray(
                    self._gradients(*self._constants, features, episodes.actions[times, copy], masks, scaled)
                )
            yield unit * total[None]

    def time_baseline(self, gamma: float, steps: int) -> np.ndarray:
        pilot = self._pilot
        returns = estimators.reward_to_go(pilot.rewards, pilot.terminated, pilot.truncated, gamma)
        means = (returns * pilot.valid).sum(axis=1) / pilot.valid.sum(axis=1)
        return means.take(np.arange(steps), mode="clip")[:, None]

    def _wave(self, count: int) -> Rollout:
        collector = Collector(self._pool, self._rng.integers(2**31, size=count).tolist())
        noise = noise_stream(self._policy, self._rng, self._pool.size, self._cap)
        rollout = collector.collect(self._policy, noise, whole_episodes=True)
        return Rollout(*(None if part is None else part[:, :count] for part in rollout))
