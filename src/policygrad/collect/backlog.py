"""Dense rollouts from copies that step together, and spend a step on each reset.

Such copies drift apart in their real steps. A rollout takes the oldest real steps of each, so that its columns are what
single environments would give, and the rest wait for the next one. A copy that gets far ahead sits out an episode. That
is decided before the episode begins, so it favours none.
"""

from typing import NamedTuple

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.collect.recording import Recording
from policygrad.envs.vector import EpisodeEnd
from policygrad.errors import log
from policygrad.spaces.masks import MASK

# A copy may lead by this share of a rollout, or by its longest episode, so that the others need not wait for it.
SHORTEST_ALLOWANCE = 0.25
ALARMING_ROLLOUTS, ALARMING_STEPS = 8, 1000


class Step(NamedTuple):
    """One step of all the copies, in arrays `[env, ...]`."""

    before: HostArrays
    """Observations and memory."""
    outputs: HostArrays
    given: HostArrays
    rewards: np.ndarray
    after: HostArrays
    ends: dict[int, EpisodeEnd]
    is_real: np.ndarray


class Backlog:
    def __init__(self, num_envs: int, all_legal: np.ndarray) -> None:
        self._all_legal, self._envs = all_legal, np.arange(num_envs)
        self._steps: list[Step] = []
        self._waiting: list[np.ndarray] = []
        """For each of those steps, the copies whose part has yet to go into a rollout."""
        self._counts, self._episode_steps, self._longest = np.zeros((3, num_envs), int)
        self._sits_out, self._has_warned = np.zeros(num_envs, bool), False

    @property
    def shortest(self) -> int:
        return int(self._counts.min())

    def add(self, step: Step, rollout_steps: int) -> None:
        kept, begins = step.is_real & ~self._sits_out, ~step.is_real
        self._steps.append(step)
        self._waiting.append(kept)
        self._counts += kept
        self._episode_steps = np.where(begins, 0, self._episode_steps + 1)
        self._longest = np.maximum(self._longest, self._episode_steps)
        is_far_ahead = self._counts - self.shortest > np.maximum(self._longest, SHORTEST_ALLOWANCE * rollout_steps)
        self._sits_out = np.where(begins, is_far_ahead, self._sits_out)

    def move_to(self, record: Recording, origin: np.ndarray) -> HostArrays:
        """Fill a recording with each copy's oldest steps. Gives the `Noise.given` that goes with them."""
        length, waiting = len(record.rewards), np.array(self._waiting)
        rows = np.argsort(~waiting, axis=0, kind="stable")[:length]  # `[time, env]`: where each lies in `_steps`
        steps = self._steps[: rows.max() + 1]
        before = self._gathered([step.before for step in steps], rows)
        outputs = self._gathered([step.outputs for step in steps], rows)
        given = self._gathered([step.given for step in steps], rows)

        if MASK in steps[-1].after:
            record.expect_masks(self._all_legal)
            before.setdefault(MASK, record.inputs[MASK])
        record.rewards[:] = np.array([step.rewards for step in steps])[rows, self._envs]
        for time in range(length):
            record.keep_inputs(time, {name: array[time] for name, array in before.items()}, {}, origin)
            record.outputs.append({name: array[time] for name, array in outputs.items()})
        self._keep_finals(record, steps, rows)

        waiting[rows, self._envs] = False
        done = int(waiting.any(axis=1).argmax()) if waiting.any() else len(waiting)
        self._steps, self._waiting = self._steps[done:], list(waiting[done:])
        self._counts -= length
        self._warn_of_drift(length)
        return given

    def _keep_finals(self, record: Recording, steps: list[Step], rows: np.ndarray) -> None:
        stops = np.zeros((len(steps), len(self._envs)), bool)
        for row, step in enumerate(steps):
            stops[row, list(step.ends)] = True
        stops[rows[-1], self._envs] = True
        for time, env in np.argwhere(stops[rows, self._envs]).tolist():
            step = steps[rows[time, env]]
            if end := step.ends.get(env):
                record.terminated[time, env], record.truncated[time, env] = end.terminated, end.truncated
                record.keep_final(time, env, end.final_obs, end.info_metrics)
            else:
                record.keep_final(time, env, {name: array[env] for name, array in step.after.items()}, {})

    def _gathered(self, parts: list[HostArrays], rows: np.ndarray) -> HostArrays:
        # Only a mask can be missing: from before the environment gave its first.
        no_mask = np.broadcast_to(self._all_legal, (len(self._envs), *self._all_legal.shape))
        return {name: np.array([part.get(name, no_mask) for part in parts])[rows, self._envs] for name in parts[-1]}

    def _warn_of_drift(self, rollout_steps: int) -> None:
        lead = int(self._counts.max())
        if lead > max(ALARMING_ROLLOUTS * rollout_steps, ALARMING_STEPS) and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"Copy {self._counts.argmax()} of the vector environment is {lead:,} steps ahead of the others, which "
                "reset more often, so its steps are learned from late. The SAME_STEP autoreset mode avoids that."
            )
