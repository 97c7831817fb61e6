"""The Gymnasium back end: Python environments, and a policy that acts in NumPy."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from policygrad.envs.pool import Frame
from policygrad.envs.workers import AnyPool
from policygrad.policy.policy import Policy
from policygrad.rollout import Rollout


class Collector:
    def __init__(self, pool: AnyPool, seeds: Sequence[int]) -> None:
        self.pool, self.frame = pool, pool.reset(seeds)
        self._copies = len(seeds)

    def collect(self, policy: Policy, noise: Iterable[np.ndarray], whole_episodes: bool = False) -> Rollout:
        """One step per row of noise, in float64. With `whole_episodes`, each copy rests once its episode ends."""
        frame, decode, draw, step = self.frame, policy.actions.decode, policy.draw, self.pool.step
        tables, masks, actions = [frame.table.copy()], [_copy(frame.masks)], []
        observations = frame.observations
        lengths = np.zeros(self.pool.size, int)
        active: Sequence[int] = range(self._copies)
        for row in noise:
            actions.append(draw(observations, frame.legal, row))
            if (after := step(decode(actions[-1]), active)) is not frame:  # a pool mostly refills the same frame
                frame, observations = after, after.observations
            tables.append(frame.table.copy())
            masks.append(_copy(frame.masks))
            if whole_episodes:
                lengths[active] += 1
                ended = (frame.table[:, -2] + frame.table[:, -1]).tolist()
                if not (active := [index for index in active if not ended[index]]):
                    break
        self.frame = frame

        history = Frame(np.array(tables), None)
        valid = np.arange(len(actions))[:, None] < (lengths if whole_episodes else lengths + len(actions))
        rollout = Rollout(
            history.observations[:-1],
            np.array(actions),
            history.rewards[1:] * valid,
            history.terminated[1:] | ~valid,
            history.truncated[1:],
            history.arrivals[1:],
            valid,
        )
        if frame.masks is None:
            return rollout
        free = np.broadcast_to(policy.actions.all_legal, frame.masks.shape)  # type: ignore[union-attr]
        legal = np.array([free if mask is None else mask for mask in masks])
        return rollout._replace(action_masks=legal[:-1, :, 1], next_action_masks=legal[1:, :, 0])


def noise_stream(policy: Policy, rng: np.random.Generator, copies: int, steps: int) -> Iterable[np.ndarray]:
    """Noise drawn as it is needed, for episodes that mostly end long before `steps`."""
    blocks = (policy.noise(rng, 64, copies) for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(blocks), steps)


def _copy(array: np.ndarray | None) -> np.ndarray | None:
    return None if array is None else array.copy()
