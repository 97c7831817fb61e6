"""One of Gymnasium's vector environments as ours, through its wrappers, with every result checked and copied."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from policygrad.arrays import HostArrays
from policygrad.envs import step_checks
from policygrad.envs.adapters import vector_inspection
from policygrad.envs.adapters.vector_inspection import MODES, PartialReset, entry_of, info_of, row_of
from policygrad.envs.copying import layers
from policygrad.envs.global_rng import Generators, seed_own_generators
from policygrad.envs.info import info_metrics_of
from policygrad.envs.task import Task
from policygrad.envs.vector import EpisodeEnd, TimeStep
from policygrad.envs.watchdog import Watchdog
from policygrad.errors import BadInput, EnvironmentFault
from policygrad.provenance.file_access import watched
from policygrad.spaces import masks
from policygrad.spaces.actions import CONTINUOUS, DISCRETE
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR

MOST_TRIES = 100
# So many different final observations in a row cannot all equal the next episode's first by chance.
OVERWRITTEN_FINALS = 5
FINAL_OBSERVATION = "final_obs", "final_observation"


class LockstepVectorEnv:
    """No copy can rest: one that is not active is stepped too, and what it does is not reported."""

    steps_together = True

    def __init__(self, task: Task, env: Any, timeout: float) -> None:
        self.task, self.env, self.num_envs = task, env, int(env.num_envs)
        self.resetting = np.zeros(self.num_envs, bool)
        """The copies whose next step is none: it ignores the action, and gives the first observation."""
        self._mode, self._steps = _mode_to_follow(env), 0
        self._reset_keys: set[str] = set()
        self._finals_like_starts: set[bytes] = set()
        self._observations = task.observations.empty(self.num_envs)
        self._mask_in_observation = masks.in_observation(task.observations.space, task.actions)
        self._mask_method = _mask_method(env) if task.actions.counts else None
        self._generators, self._watchdog = Generators(1, 0), Watchdog(task.name, timeout)
        self._generators.expect_from(env)

    @property
    def resets_late(self) -> bool:
        """Whether a copy may spend a step on its reset."""
        return self._mode in (AutoresetMode.NEXT_STEP, None)

    @watched
    def reset(self, seeds: Sequence[int]) -> TimeStep:
        """All copies are reset. Unless they are single environments, they share the first seed."""
        each = [*seeds, *range(seeds[-1] + 1, seeds[-1] + 1 + self.num_envs - len(seeds))]
        if self.resets_late and _forgets_resets(self.env.unwrapped):
            self._use_up_resets(each)
        self._reset(each)
        return TimeStep(self._observations, np.zeros(self.num_envs), ())

    @watched
    def step(self, actions: Sequence[Any], active: Sequence[int]) -> TimeStep:
        self._steps += 1
        with self._calling():
            observations, rewards, terminated, truncated, infos = self.env.step(self._batch(actions))
            rewards = self._checked_rewards(rewards)
            terminated, truncated = (self._per_copy(flags, "flags") != 0 for flags in (terminated, truncated))
            ended = terminated | truncated
            if self._mode is None:
                self._infer_mode(rewards, ended, infos)
            rewards[self.resetting], ended = 0, ended & ~self.resetting
            is_reset = self._mode is AutoresetMode.SAME_STEP
            self._read(observations, infos, np.arange(self.num_envs), over=ended & (not is_reset))
            ends = [
                self._end(index, bool(terminated[index]), bool(truncated[index]), infos)
                for index in np.flatnonzero(ended).tolist()
                if index in active
            ]
            if self._mode is AutoresetMode.DISABLED and ended.any():
                self._reset_some(ended)
            self.resetting = ended & self.resets_late
        self._generators.count_step()
        return TimeStep(self._observations, rewards, ends)

    def close(self) -> None:
        self._watchdog.close()

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        with self._generators:
            self._generators.hand_to(0)
            self._watchdog.call, self._watchdog.is_first_reset = object(), not self._steps
            try:
                yield
            except BaseException as error:
                cause = step_checks.cause_of(error, self._watchdog)
                moment = f"step {self._steps}" if self._steps else "its first reset"
                message = f"{self.task.name} failed at {moment}: {cause}."
                raise EnvironmentFault(message, at_first_step=self._steps <= 1) from error
            finally:
                self._watchdog.call = None

    def _reset(self, seeds: list[int]) -> None:
        with self._generators:
            self._generators.seed(0, seeds[0])
        with self._calling():
            seed_own_generators(self.env, seeds[0])
            result = self.env.reset(seed=seeds if vector_inspection.holds_single_envs(self.env) else seeds[0])
            if not (isinstance(result, tuple) and len(result) == 2):
                raise BadInput(step_checks.OLD_API)
            self.resetting = np.zeros(self.num_envs, bool)
            self._read(result[0], result[1], np.arange(self.num_envs), over=self.resetting)
            self._reset_keys |= info_of(result[1], 0).keys()

    def _reset_some(self, ended: np.ndarray) -> None:
        options = PartialReset(ended.copy())
        observations, infos = self.env.reset(options=options)
        if not (options.was_read or ended.all()):
            raise BadInput(
                "its autoreset_mode is DISABLED, but reset ignores options['reset_mask']. Reset only those copies"
            )
        self._read(observations, infos, np.flatnonzero(ended), over=~ended)

    def _use_up_resets(self, seeds: list[int]) -> None:
        """Step until no worker has a reset left to make."""
        actions = self.task.actions
        for attempt in range(MOST_TRIES):
            self._reset([seed + attempt for seed in seeds])
            legal = self._observations.get(MASK, masks.all_legal(actions, self.num_envs))
            drawn = {DISCRETE: legal.argmax(axis=2)} if actions.counts else {}
            self.step(actions.members(drawn | {CONTINUOUS: np.zeros((self.num_envs, actions.continuous_size))}), ())
            if not self.resetting.any():
                return
        raise BadInput(f"{self.task.name} cannot be reset cleanly. Make it with shared_memory=True.")

    def _infer_mode(self, rewards: np.ndarray, ended: np.ndarray, infos: Any) -> None:
        """Without a declared mode Gymnasium's default holds, unless the steps show otherwise."""
        if ended.any() and _final_observation(infos, int(ended.argmax())) is not None:
            self._mode = AutoresetMode.SAME_STEP
        elif rewards[self.resetting].any() or ended[self.resetting].any():
            raise BadInput(
                "the step after an episode's end was no reset, as Gymnasium's default has it. Set its "
                f"metadata['autoreset_mode'] to what it does: {MODES}"
            )

    def _end(self, index: int, terminated: bool, truncated: bool, infos: Any) -> EpisodeEnd:
        info = info_of(infos, index)
        final = {name: array[index : index + 1].copy() for name, array in self._observations.items()}
        if self._mode is AutoresetMode.SAME_STEP:
            observation = _final_observation(infos, index)
            last_info = info.pop("final_info", None)
            if observation is not None:
                start = self._bytes_of(final)
                self._write_final(final, observation, None if terminated else last_info)
                self._check_not_overwritten(self._bytes_of(final), start)
            elif not terminated:
                raise BadInput("an episode was truncated and reset in one step, and info has no final_obs. Add it")
            # Beside `final_info` lie the reset's metrics, and those that vector wrappers add to the step.
            others = {*FINAL_OBSERVATION, *(() if last_info is None else self._reset_keys)}
            info = {key: value for key, value in info.items() if key not in others} | dict(last_info or {})
        return EpisodeEnd(
            index, terminated, truncated, {name: row[0] for name, row in final.items()}, info_metrics_of(info)
        )

    def _check_not_overwritten(self, final: bytes, start: bytes) -> None:
        """Gymnasium keeps no copy of a final observation, so a `reset` that reuses the array destroys it."""
        self._finals_like_starts = self._finals_like_starts | {final} if final == start else set()
        if len(self._finals_like_starts) == OVERWRITTEN_FINALS:
            raise BadInput("its reset overwrites the array that step returned, and so final_obs. Return a copy")

    def _bytes_of(self, observation: HostArrays) -> bytes:
        return b"".join(array.tobytes() for name, array in observation.items() if name != MASK)

    def _write_final(self, final: HostArrays, observation: Any, info: Any) -> None:
        self.task.observations.writer(final, 0)(observation)
        self._check_numbers(final)
        mask = masks.find_mask(observation, info, (lambda seen: seen[MASK]) if self._mask_in_observation else None)
        step_checks.write_mask(final, 0, mask, self.task.actions, must_act=False)

    def _read(self, observations: Any, infos: Any, indices: np.ndarray, over: np.ndarray) -> None:
        """Take those copies' observations and masks. Where an episode is `over`, a mask may rule out everything."""
        for leaf in (leaf for leaf in self.task.observations.leaves if leaf.size):
            batch, rows = np.asarray(leaf.pick(observations)), self._observations[leaf.group]
            if batch.shape[:1] != (self.num_envs,):
                raise BadInput(f"the {leaf.label} has shape {batch.shape}, and must have a row for each copy")
            if leaf.group == VECTOR:
                leaf.check_shape(batch.shape[1:])
                rows[indices, leaf.columns] = batch[indices].reshape(len(indices), -1)
            else:
                for index in indices:
                    leaf.write(batch[index], rows[index])
        self._check_numbers(self._observations)

        others = observations[MASK] if self._mask_in_observation else self._mask_method and self._mask_method()
        if others is not None or MASK in self._observations or isinstance(infos, list) or MASK in (infos or ()):
            for index in indices.tolist():
                mask = entry_of(infos, MASK, index)
                mask = row_of(others, index) if mask is None else mask
                step_checks.write_mask(self._observations, index, mask, self.task.actions, must_act=not over[index])

    def _check_numbers(self, observations: HostArrays) -> None:
        if VECTOR in observations and not abs(observations[VECTOR]).max() < step_checks.LARGEST:  # NaN fails too
            raise step_checks.worst_number(self.task.observations, observations[VECTOR])[1]

    def _checked_rewards(self, rewards: Any) -> np.ndarray:
        rewards = self._per_copy(rewards, "rewards")
        step_checks.checked_reward(rewards[abs(rewards).argmax()])
        return rewards

    def _per_copy(self, values: Any, what: str) -> np.ndarray:
        array = np.asarray(values).astype(np.float64)
        if array.size != self.num_envs:
            raise BadInput(f"its {what} have shape {array.shape}, and must be one for each of {self.num_envs} copies")
        return array.ravel()

    def _batch(self, actions: Sequence[Any]) -> Any:
        if isinstance(actions, np.ndarray):
            return actions
        space = self.task.actions.space
        batch: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, actions, batch)


def _mode_to_follow(env: Any) -> AutoresetMode | None:
    mode = vector_inspection.autoreset_mode(env)
    # A reset that is asked for takes the place of the late one. Wrappers that keep a state do not expect that.
    if mode is AutoresetMode.NEXT_STEP and type(env) is AsyncVectorEnv and not _forgets_resets(env):
        return AutoresetMode.DISABLED
    return mode


def _forgets_resets(env: Any) -> bool:
    """Without shared memory, a worker whose episode has ended resets at its next step, even after `reset`."""
    return isinstance(env, AsyncVectorEnv) and not env.shared_memory


def _mask_method(env: Any) -> Any:
    """sb3-contrib's `action_masks`, for the whole batch."""
    if vector_inspection.copies_have(env, "action_masks"):
        return lambda: list(env.unwrapped.call("action_masks"))
    return next((layer.action_masks for layer in layers(env) if hasattr(layer, "action_masks")), None)


def _final_observation(infos: Any, index: int) -> Any:
    return next((found for key in FINAL_OBSERVATION if (found := entry_of(infos, key, index)) is not None), None)
