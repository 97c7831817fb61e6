"""A controller at play, recorded for a policy to learn from."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.collect.controller import Controller, acting_copies
from policygrad.envs.vector import EpisodeEnd, TimeStep, VectorEnv
from policygrad.spaces.actions import CHOICES, RANGES, ActionSpec, Ranges
from policygrad.spaces.masks import MASK


class Move(NamedTuple):
    """One step of one copy. Its actions are as a policy would have drawn them."""

    wanted: HostArrays
    taken: HostArrays
    reward: float
    end: EpisodeEnd | None


class Overruled:
    """Environments in which a controller acts, whatever actions they are given. A runner records them as any others.

    Its actions are disturbed on their way, in each episode by another amount. So it also shows how to recover from
    the slips that a clone will make, and the critic sees returns like those of a clone that explores.

    A copy of a vector environment may spend a step on its reset. Moves wait in queues, so that none of those shows.
    """

    def __init__(
        self,
        envs: VectorEnv,
        controller: Controller,
        actions: ActionSpec,
        rng: np.random.Generator,
        slip_chance: float,
        spread: float,
    ) -> None:
        """On average, `slip_chance` of the actions have a random choice, and ranges get noise of this `spread`."""
        self.num_envs, self._envs, self._controller, self._actions = envs.num_envs, envs, controller, actions
        self._rng, self._slip_chance, self._spread = rng, slip_chance, spread
        self._bounded = np.array([flag for leaf in actions.leaves if isinstance(leaf, Ranges) for flag in leaf.bounded])
        self._wanted: list[HostArrays] = []
        self._taken: list[HostArrays] = []

    @property
    def wanted(self) -> HostArrays:
        """`[time, env, entry]`: the controller's actions."""
        return self._stacked(self._wanted)

    @property
    def taken(self) -> HostArrays:
        """The same after the disturbance."""
        return self._stacked(self._taken)

    def reset(self, seeds: Sequence[int]) -> TimeStep:
        self._rules = [self._controller.begin() for _ in range(self.num_envs)]
        self._shakiness = self._rng.uniform(0, 2, (self.num_envs, 1))
        self._moves: list[deque[Move]] = [deque() for _ in range(self.num_envs)]
        self._seen: list[deque[HostArrays]] = [deque() for _ in range(self.num_envs)]
        self._see(self._envs.reset(seeds).observations)
        return TimeStep(self._stacked([seen.popleft() for seen in self._seen]), np.zeros(self.num_envs), ())

    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        while not all(self._seen):
            self._advance()
        moves = [waiting.popleft() for waiting in self._moves]
        self._wanted.append(self._stacked([move.wanted for move in moves]))
        self._taken.append(self._stacked([move.taken for move in moves]))
        observations = self._stacked([seen.popleft() for seen in self._seen])
        return TimeStep(
            observations, np.array([move.reward for move in moves]), [move.end for move in moves if move.end]
        )

    def close(self) -> None:
        """The environments are only borrowed."""

    def _advance(self) -> None:
        observations, acting = self._observations, acting_copies(self._envs)
        answers = [self._rules[env](observations, env) for env in acting]
        wanted = self._idle()
        for name, rows in (self._actions.encode(answers) if acting else {}).items():
            wanted[name][acting] = rows
        taken = self._disturbed(wanted, observations.get(MASK, self._actions.all_legal))

        observations, rewards, ends = self._envs.step(self._actions.members(taken), range(self.num_envs))
        ended = {end.env: end for end in ends}
        for env in acting:
            self._moves[env].append(Move(_row(wanted, env), _row(taken, env), float(rewards[env]), ended.get(env)))
        for env in ended:
            self._rules[env], self._shakiness[env] = self._controller.begin(), self._rng.uniform(0, 2)
        self._see(observations)

    def _see(self, observations: HostArrays) -> None:
        self._observations = observations
        for env in acting_copies(self._envs):
            self._seen[env].append(_row(observations, env))

    def _idle(self) -> HostArrays:
        kinds = {CHOICES: (len(self._actions.counts), np.int32), RANGES: (self._actions.ranges, np.float32)}
        return {name: np.zeros((self.num_envs, size), dtype) for name, (size, dtype) in kinds.items() if size}

    def _disturbed(self, wanted: HostArrays, legal: np.ndarray) -> HostArrays:
        taken, rng = {}, self._rng
        if CHOICES in wanted:
            holds = rng.random(wanted[CHOICES].shape) >= self._slip_chance * self._shakiness / len(self._actions.counts)
            is_kept = (wanted[CHOICES][..., None] == np.arange(self._actions.widest)) & holds[..., None]
            # A slip, or a choice that the mask forbids, becomes any legal one.
            taken[CHOICES] = ((1 + rng.random(is_kept.shape) + is_kept) * legal).argmax(axis=2).astype(np.int32)
        if RANGES in wanted:
            noisy = wanted[RANGES] + self._spread * self._shakiness * rng.standard_normal(wanted[RANGES].shape)
            taken[RANGES] = np.where(self._bounded, noisy.clip(-1, 1), noisy).astype(np.float32)
        return taken

    def _stacked(self, rows: list[HostArrays]) -> HostArrays:
        # Only a mask can be missing: from before the environment gave its first.
        names = max(rows, key=len)
        return {name: np.array([row.get(name, self._actions.all_legal) for row in rows]) for name in names}


def _row(arrays: HostArrays, env: int) -> HostArrays:
    return {name: array[env].copy() for name, array in arrays.items()}
