"""The Gymnasium back end: Python environments, stepped from the host."""

import math
from collections.abc import Sequence

import numpy as np

from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import Agent
from policygrad.arrays import Arrays, HostArrays
from policygrad.collect.acting import EXTRA, HostActing
from policygrad.collect.backlog import Backlog, Step
from policygrad.collect.recording import Recording
from policygrad.collect.runner import Collected
from policygrad.envs.adapters.gymnasium_vector import LockstepVectorEnv
from policygrad.envs.vector import VectorEnv
from policygrad.inference.noise import Noise
from policygrad.rollout import GOES_ON, Rollout
from policygrad.spaces.actions import CONTINUOUS, DISCRETE
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR, centred

# Each new shape compiles anew. So final inputs get room for one step in this many, or else for every step.
STEPS_PER_FINAL = 8
SHORTEST_PADDING, PADDING_GROWTH = 64, 4


class HostRunner:
    initial_state = None

    def __init__(self, algorithm: Algorithm, envs: VectorEnv, seeds: Sequence[int], origin: np.ndarray | None) -> None:
        """Without an `origin`, the first observation becomes it."""
        self._algorithm, self._envs, self._acting = algorithm, envs, HostActing(algorithm)
        self._spec, self._actions = algorithm.network.observations, algorithm.network.actions
        self._roomy = False
        self.restart(seeds)
        self.origin = self._observations.get(VECTOR, np.zeros((1, 0)))[0].copy() if origin is None else origin

    @property
    def compile_seconds(self) -> float:
        return self._acting.program.compile_seconds if self._acting.program else 0.0

    def restart(self, seeds: Sequence[int]) -> None:
        """Begin new episodes in the first `len(seeds)` copies, and let the others rest."""
        self._observations, self._playing = self._envs.reset(seeds).observations, range(len(seeds))
        self._backlog = Backlog(self._envs.num_envs, self._actions.all_legal)
        empty = self._algorithm.network.initial_memory()
        self._memory = {name: np.zeros((self._envs.num_envs, *like.shape), like.dtype) for name, like in empty.items()}

    def collect(self, agent: Agent, state: object, noise: Noise, rng: np.random.Generator) -> Collected:
        whole_episodes = self._algorithm.traits.whole_episodes
        if whole_episodes and isinstance(self._envs, LockstepVectorEnv):
            return self._play_from_reset(agent, noise, rng)
        return self.play(agent, noise, whole_episodes)

    def play(self, agent: Agent, noise: Noise, whole_episodes: bool) -> Collected:
        """With `whole_episodes`, each copy rests once its episode ends, and the rollout is padded."""
        if isinstance(self._envs, LockstepVectorEnv) and self._envs.resets_late and not whole_episodes:
            return self._play_around_resets(self._envs, agent, noise)
        record = self._recording(noise)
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
            observations, record.rewards[time], ends = step(members(outputs), active)
            if memory:
                memory = {name: outputs[name].copy() for name in memory}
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
        return Collected(self._rollout(record, noise, whole_episodes), None, record.info_metrics)

    def _play_from_reset(self, agent: Agent, noise: Noise, rng: np.random.Generator) -> Collected:
        """Whole episodes of copies that cannot rest. One that outlasts the window is truncated there."""
        self.restart(rng.integers(2**31, size=noise.num_envs).tolist())
        collected = self.play(agent, noise, whole_episodes=True)
        rollout = collected.rollout
        truncated = np.array(rollout.truncated)
        truncated[-1] |= ~rollout.terminated[-1]
        return collected._replace(rollout=rollout._replace(truncated=truncated))

    def _play_around_resets(self, envs: LockstepVectorEnv, agent: Agent, noise: Noise) -> Collected:
        """Step until every copy has enough real steps. Those that a copy has over go into the next rollout."""
        backlog, everyone, masked = self._backlog, range(noise.num_envs), None
        played, before = np.zeros(noise.num_envs, int), _copied(self._observations) | self._memory
        while backlog.shortest < noise.steps:
            if masked != (MASK in before):
                masked = MASK in before
                act = self._acting.bind(agent, masked, envs.num_envs)
            own_noise, is_real = _noise_after(played, noise), ~envs.resetting
            outputs = act(centred(before, self.origin) | own_noise.draws)
            self._observations, rewards, ends = envs.step(self._actions.members(outputs), everyone)
            self._memory = {name: outputs[name].copy() for name in self._memory}
            finals = {end.env: end._replace(final_obs=end.final_obs | _rows(self._memory, end.env)) for end in ends}
            for part in self._memory.values():
                part[~is_real] = part[list(finals)] = 0
            after = _copied(self._observations) | self._memory
            backlog.add(Step(before, outputs, own_noise.given, rewards, after, finals, is_real), noise.steps)
            played, before = played + is_real, after
        record = self._recording(noise)
        given = backlog.move_to(record, self.origin)
        return Collected(self._rollout(record, noise._replace(given=given), False), None, record.info_metrics)

    def _recording(self, noise: Noise) -> Recording:
        return Recording(
            self._spec.empty(vector_dtype=np.float32) | _rows(self._memory, 0), noise.steps, noise.num_envs
        )

    def _rollout(self, record: Recording, noise: Noise, whole_episodes: bool) -> Rollout:
        steps, num_envs = record.rewards.shape
        valid = np.ones((steps, num_envs), bool)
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


def _copied(arrays: HostArrays) -> HostArrays:
    return {name: array.copy() for name, array in arrays.items()}


def _noise_after(played: np.ndarray, noise: Noise) -> Noise:
    """`[env, ...]`: each copy's next row. One that has used up its column goes on with its neighbour's."""
    laps, times = np.divmod(played, noise.steps)
    envs = (np.arange(noise.num_envs) + laps) % noise.num_envs
    return Noise(*({name: array[times, envs] for name, array in part.items()} for part in noise))


def padded_length(steps: int) -> int:
    length = SHORTEST_PADDING
    while length < steps:
        length *= PADDING_GROWTH
    return length
