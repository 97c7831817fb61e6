"""The Gymnasium back end: Python environments, stepped from the host."""

import math
from collections.abc import Sequence
from time import perf_counter

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.arrays import Arrays, HostArrays
from policygrad.collect.acting import EXTRA, HostActing
from policygrad.collect.recording import Recording
from policygrad.collect.runner import Collected
from policygrad.envs.vector import VectorEnv, acting_envs
from policygrad.inference.noise import Noise
from policygrad.metrics.episodes import EpisodeCounter, InfoMetrics
from policygrad.networks.actor_critic import Agent
from policygrad.rollout import GOES_ON, Rollout
from policygrad.spaces.actions import CONTINUOUS, DISCRETE
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR

# Each new shape compiles anew. So final inputs get room for one step in this many, or else for every step.
STEPS_PER_FINAL = 8
SHORTEST_PADDING, PADDING_GROWTH = 64, 4


class HostRunner:
    initial_state = None

    def __init__(self, algorithm: Algorithm, envs: VectorEnv, seeds: Sequence[int], origin: np.ndarray | None) -> None:
        """Without an `origin`, the first observation becomes it."""
        self._algorithm, self._envs, self._acting = algorithm, envs, HostActing(algorithm)
        self._spec, self._actions = algorithm.network.observations, algorithm.network.actions
        self._roomy, self.env_seconds = False, 0.0
        self.restart(seeds)
        self.origin = self._observations.get(VECTOR, np.zeros((1, 0)))[0].copy() if origin is None else origin

    @property
    def compile_seconds(self) -> float:
        return self._acting.program.compile_seconds if self._acting.program else 0.0

    def restart(self, seeds: Sequence[int]) -> None:
        """Begin new episodes in the first `len(seeds)` copies, and let the others rest."""
        self._observations, self._playing = self._envs.reset(seeds).observations, range(len(seeds))
        self._episodes = EpisodeCounter(self._envs.num_envs)
        empty = self._algorithm.network.initial_memory()
        self._memory = {name: np.zeros((self._envs.num_envs, *like.shape), like.dtype) for name, like in empty.items()}

    def collect(self, agent: Agent, env_state: None, noise: Noise, rng: np.random.Generator) -> Collected:
        whole_episodes = self._algorithm.traits.whole_episodes
        # Environments that step together cannot rest. So each rollout resets them, and truncates what outlasts it.
        from_reset = whole_episodes and self._envs.steps_together
        if from_reset:
            self.restart(rng.integers(2**31, size=noise.num_envs).tolist())
        rollout, info_metrics = self.play(agent, noise, whole_episodes)
        if from_reset:
            np.asarray(rollout.truncated)[-1] |= ~rollout.terminated[-1]
        return Collected(rollout, None, self._episodes.tally(*rollout.outcomes_on_host(), info_metrics))

    def check(self, rollout: Rollout, steps_before: int) -> None:
        """Each step was checked as it came."""

    def play(self, agent: Agent, noise: Noise, whole_episodes: bool) -> tuple[Rollout, InfoMetrics]:
        """With `whole_episodes`, each copy rests once its episode ends, and the rollout is padded."""
        like = self._spec.empty(vector_dtype=np.float32) | _rows(self._memory, 0)
        record = Recording(like, noise.steps, noise.num_envs)
        may_reset_late = self._envs.steps_together
        observations, memory, active = self._observations, self._memory, list(self._playing)
        members, step, origin, masked = self._actions.members, self._envs.step, self.origin, None
        for time in range(noise.steps):
            if masked != (MASK in observations):  # at the first step, and when a first mask comes late
                masked = MASK in observations
                act = self._acting.bind(agent, masked, self._envs.num_envs)
                if masked:
                    record.expect_masks(self._actions.all_legal)
            inputs = record.keep_inputs(time, observations, memory, origin)
            for name, draws in noise.draws.items():
                inputs[name] = draws[time]
            outputs = act(inputs)
            record.outputs.append(outputs)
            if may_reset_late:
                record.valid[time] = False
                record.valid[time, acting_envs(self._envs)] = True
            actions, started = members(outputs), perf_counter()
            observations, record.rewards[time], ends = step(actions, active)
            self.env_seconds += perf_counter() - started
            if memory:
                memory = {name: outputs[name].copy() for name in memory}
            for part in memory.values() if may_reset_late else ():
                part[~record.valid[time]] = 0
            for end in ends:
                record.terminated[time, end.env], record.truncated[time, end.env] = end.terminated, end.truncated
                record.keep_final(time, end.env, end.final_obs | _rows(memory, end.env), end.info_metrics)
                for part in memory.values():
                    part[end.env] = 0
                if whole_episodes:
                    active.remove(end.env)
            if not active:
                break
        self._observations, self._memory = observations, memory
        for env in active:
            if record.final_slot[time, env] == GOES_ON:
                record.keep_final(time, env, _rows(observations | memory, env), {})
        return self._rollout(record, noise, whole_episodes), record.info_metrics

    def _rollout(self, record: Recording, noise: Noise, whole_episodes: bool) -> Rollout:
        steps, num_envs = record.rewards.shape
        valid = record.valid
        if whole_episodes:
            steps = min(steps, padded_length(len(record.outputs)))
            ended = (record.terminated | record.truncated)[:steps]
            valid = (ended.cumsum(axis=0) - ended == 0) & (np.arange(num_envs) < len(self._playing))
        last = record.outputs[-1]
        rows = record.outputs + [last] * (steps - len(record.outputs))
        actions = {name: np.array([row[name] for row in rows]) for name in (DISCRETE, CONTINUOUS) if name in last}
        extras: Arrays = {
            name.removeprefix(EXTRA): np.array([row[name] for row in rows]) for name in last if name.startswith(EXTRA)
        }
        usual_slots = num_envs + (0 if whole_episodes else math.ceil(steps * num_envs / STEPS_PER_FINAL))
        self._roomy |= len(record.finals) > usual_slots
        finals = record.final_inputs(
            steps * num_envs if self._roomy else usual_slots, self._actions.all_legal, self.origin
        )
        return Rollout(
            {name: array[:steps] for name, array in record.inputs.items()},
            dict(actions),
            {**extras, **{name: array[:steps] for name, array in noise.given.items()}},
            record.rewards[:steps] * valid,
            record.terminated[:steps] | ~valid,
            record.truncated[:steps],
            valid,
            dict(finals),
            record.final_slot[:steps],
        )


def _rows(arrays: HostArrays, index: int) -> HostArrays:
    return {name: array[index].copy() for name, array in arrays.items()}


def padded_length(steps: int) -> int:
    length = SHORTEST_PADDING
    while length < steps:
        length *= PADDING_GROWTH
    return length
