"""A controller at play, recorded for a policy to learn from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.envs.vector import EpisodeEnd, TimeStep, VectorEnv, acting_envs
from policygrad.evaluation.controller import Controller
from policygrad.spaces.actions import CONTINUOUS, DISCRETE, ContinuousLeaf
from policygrad.spaces.masks import MASK

STEPS_PER_NOISE_SCALE = 1000


class Move(NamedTuple):
    """One step of one copy. Its actions are as a policy would have drawn them."""

    seen: HostArrays
    wanted: HostArrays
    taken: HostArrays
    reward: float
    end: EpisodeEnd | None


class Demonstrator:
    """The copies take turns to play an episode each, since a function may keep state.

    A vector environment's copies cannot rest, so they all play at once.

    The actions are disturbed, in each episode by another amount. So they also show how to recover from the slips that a
    clone will make, and the critic sees returns like those of a clone that explores.
    """

    def __init__(
        self, envs: VectorEnv, controller: Controller, rng: np.random.Generator, slip_chance: float, spread: float
    ) -> None:
        """On average, `slip_chance` of the actions have a random choice, and ranges get noise of this `spread`."""
        self._envs, self._controller, self._actions = envs, controller, controller.actions
        self._rng, self._slip_chance, self._spread = rng, slip_chance, spread
        leaves = [leaf for leaf in self._actions.leaves if isinstance(leaf, ContinuousLeaf)]
        self._bounded = np.array([flag for leaf in leaves for flag in leaf.bounded])
        self._observations = envs.reset(rng.integers(2**31, size=envs.num_envs).tolist()).observations
        self._turn, self._noise_scale = 0, np.ones((envs.num_envs, 1))
        self._whole: list[Move] = []
        """The episodes that have ended, one after another."""
        self._open: dict[int, list[Move]] = {}
        """The episodes under way by their copy, the oldest first."""
        self._rules: dict[int, Callable[[HostArrays, int], Any]] = {}

    def play(self, sizes: Sequence[int], most_rounds: int) -> tuple[list[Move], HostArrays]:
        """Moves and what the last led to: as many as the first of `sizes` to hold a whole episode, or as the last.

        Where a vector environment's episodes do not all fit, the latest are given up so that the others can end. That
        stops once it has been stepped `most_rounds` times.
        """
        rounds = 0
        for size in sizes:
            while self._recorded < size:
                self._step()
                rounds += 1
                while rounds < most_rounds and len(self._open) > 1 and self._recorded >= size:
                    self._open.popitem()
            if self._whole or rounds >= most_rounds:
                break
        moves, after = self._whole, _row(self._observations, 0)
        for env, unfinished in self._open.items():
            if moves and not moves[-1].end:
                moves[-1] = moves[-1]._replace(end=EpisodeEnd(0, False, True, after, {}))
            moves, after = moves + unfinished, _row(self._observations, env)
        return moves[:size], moves[size].seen if len(moves) > size else after

    @property
    def _recorded(self) -> int:
        return len(self._whole) + sum(map(len, self._open.values()))

    def _step(self) -> None:
        envs, observations = self._envs, self._observations
        active = range(envs.num_envs) if envs.steps_together else [self._turn]
        for env in sorted({*active} & {*acting_envs(envs)} - self._rules.keys()):
            self._rules[env], self._open[env] = self._controller.begin(), []
        wanted, seen = self._idle(), {env: _row(observations, env) for env in self._open}
        for env, moves in self._open.items():
            for name, rows in self._actions.encode([self._rules[env](observations, env)]).items():
                wanted[name][env] = rows[0]
            if len(moves) % STEPS_PER_NOISE_SCALE == 0:
                self._noise_scale[env] = self._rng.uniform(0, 2)
        taken = self._disturbed(wanted, observations.get(MASK, self._actions.all_legal))

        self._observations, rewards, ends = envs.step(self._actions.members(taken), active)
        ended = {end.env: end for end in ends}
        for env, moves in self._open.items():
            moves.append(Move(seen[env], _row(wanted, env), _row(taken, env), float(rewards[env]), ended.get(env)))
        for env in ended:
            self._whole += self._open.pop(env, [])
            self._turn = (env + 1) % envs.num_envs
            del self._rules[env]

    def _idle(self) -> HostArrays:
        kinds = {
            DISCRETE: (len(self._actions.counts), np.int32),
            CONTINUOUS: (self._actions.continuous_size, np.float32),
        }
        return {name: np.zeros((self._envs.num_envs, size), dtype) for name, (size, dtype) in kinds.items() if size}

    def _disturbed(self, wanted: HostArrays, legal: np.ndarray) -> HostArrays:
        taken, rng = {}, self._rng
        if DISCRETE in wanted:
            slip_chance = self._slip_chance * self._noise_scale / len(self._actions.counts)
            holds = rng.random(wanted[DISCRETE].shape) >= slip_chance
            is_kept = (wanted[DISCRETE][..., None] == np.arange(self._actions.widest)) & holds[..., None]
            # A slip, or a choice that the mask forbids, becomes any legal one.
            taken[DISCRETE] = ((1 + rng.random(is_kept.shape) + is_kept) * legal).argmax(axis=2).astype(np.int32)
        if CONTINUOUS in wanted:
            noise = self._spread * self._noise_scale * rng.standard_normal(wanted[CONTINUOUS].shape)
            noisy = wanted[CONTINUOUS] + noise
            taken[CONTINUOUS] = np.where(self._bounded, noisy.clip(-1, 1), noisy).astype(np.float32)
        return taken


class Playback:
    """Moves as one environment that ignores its actions, so that a runner can add the policy's memory to them."""

    num_envs, steps_together = 1, False

    def __init__(self, moves: Sequence[Move], after: HostArrays, all_legal: np.ndarray) -> None:
        seen = [*(move.seen for move in moves), after]
        # Only a mask can be missing: from before the environment gave its first.
        no_mask = {MASK: all_legal} if any(MASK in row for row in seen) else {}
        self._moves = iter(moves)
        self._observations = ({name: array[None] for name, array in (no_mask | row).items()} for row in seen)

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        return TimeStep(next(self._observations), np.zeros(1), ())

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        *_, reward, end = next(self._moves)
        return TimeStep(next(self._observations), np.array([reward]), [end._replace(env=0)] if end else [])

    def close(self) -> None:
        pass


def _row(arrays: HostArrays, env: int) -> HostArrays:
    return {name: array[env].copy() for name, array in arrays.items()}
