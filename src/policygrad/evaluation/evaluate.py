"""Scores on the real environment. Each episode has its own seed and runs to its end, so short ones gain nothing."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from policygrad import stats
from policygrad.arrays import HostArrays
from policygrad.envs.vector import VectorEnv, acting_envs
from policygrad.errors import EnvironmentFault
from policygrad.evaluation.controller import Controller, ControllerFault
from policygrad.inference.policy import Policy
from policygrad.metrics.episodes import mean_info
from policygrad.settings import FIRST_EVAL_SEED
from policygrad.spaces.actions import CONTINUOUS, DISCRETE, ActionSpec, ContinuousLeaf
from policygrad.spaces.masks import MASK

STEP_CAP = 10_000
# A time limit that is longer than this, and than the whole run, stands for none.
LONGEST_LIMIT = 100_000
MAX_ENVS = 20

Act = Callable[[HostArrays], Sequence[Any]]
"""From the copies' observations to their actions, within episodes that began together."""


class Player(Protocol):
    def __call__(self, num_envs: int) -> Act:
        """Begin new episodes."""


class Episodes(NamedTuple):
    returns: np.ndarray
    info_metrics: list[dict[str, float]]
    """Of each episode's last `info`."""
    steps: int
    """All that the environment took, also in episodes that were given up."""
    were_cut: np.ndarray
    """Whether each had not ended at the step cap."""
    starts: list[int]
    """A checksum of each episode's first observation."""

    def first(self, count: int) -> "Episodes":
        return Episodes(
            self.returns[:count], self.info_metrics[:count], self.steps, self.were_cut[:count], self.starts[:count]
        )

    @property
    def cut(self) -> int:
        return int(self.were_cut.sum())

    @property
    def distinct(self) -> int:
        """Episodes with the same start and the same return are taken to be one. Few distinct ones mean little data."""
        return len(set(zip(self.starts, self.returns.tolist())))


OnProgress = Callable[[int], None]
"""Gets the number of episodes that have just ended."""


def reachable_limit(limit: int | None, run_steps: int) -> int | None:
    return limit if limit and limit <= max(run_steps, LONGEST_LIMIT) else None


def envs_per_step(envs: VectorEnv) -> int:
    """The copies of a user's vector environment all step, also those that play no episode."""
    return envs.num_envs if envs.steps_together else 1


def players(policy: Policy, first_seed: int = FIRST_EVAL_SEED) -> dict[str, Player]:
    """The greedy, the sampled and a random policy."""
    policy.seed(first_seed)
    return {
        "greedy": policy_player(policy),
        "sampled": policy_player(policy, greedy=False),
        "random": random_player(policy.actions, np.random.default_rng(first_seed)),
    }


def play_controller(
    envs: VectorEnv,
    controller: Controller,
    episodes: int,
    cap: int,
    first_seed: int = FIRST_EVAL_SEED,
    on_progress: OnProgress = lambda _: None,
    most_steps: float = math.inf,
) -> Episodes:
    """One episode at a time, since a function may keep state. But a vector environment's copies cannot rest."""
    at_once = envs_per_step(envs)

    def begin(num_envs: int) -> Act:
        rules = [controller.begin() for _ in range(at_once)]
        any_legal = random_player(controller.actions, np.random.default_rng(0))(num_envs)

        def act(observations: HostArrays) -> Sequence[Any]:
            if at_once == 1:
                return [rules[0](observations, 0)] * num_envs
            actions = list(any_legal(observations))
            for env in acting_envs(envs):
                actions[env] = rules[env](observations, env)
            return actions

        return act

    try:
        played = play(envs, begin, episodes, cap, first_seed, on_progress, most_steps, at_once)
    except EnvironmentFault as fault:
        raise ControllerFault(f"While the controller {controller.name} played, {fault}") from fault
    controller.check_nothing_carried_over()
    return played


def describe(results: dict[str, Episodes], cap: int) -> dict[str, Any]:
    """The episodes of the `players`, and of any `controller`, under the keys of `docs/evaluation.md`."""
    others = {
        f"{name}_info": mean_info(results[name].info_metrics) for name in ("random", "controller") if name in results
    }
    return {
        **{name: float(result.returns.mean()) for name, result in results.items()},
        **{f"{name}_std": float(result.returns.std()) for name, result in results.items()},
        "info": mean_info(results["greedy"].info_metrics),
        **others,
        **lead_over(results.get("controller"), results["greedy"]),
        "episodes": len(results["greedy"].returns),
        "distinct_episodes": results["greedy"].distinct,
        "cut_episodes": sum(result.cut for result in results.values()),
        "cut_greedy_episodes": results["greedy"].cut,
        "step_cap": cap,
    }


def lead_over(controller: Episodes | None, policy: Episodes, prefix: str = "") -> dict[str, Any]:
    """Episode by episode, so that luck which both shared drops out of the interval."""
    if controller is None:
        return {}
    mean, low, high = stats.mean_interval((policy.returns - controller.returns).tolist())
    return {f"{prefix}difference": mean, f"{prefix}interval": [low, high] if math.isfinite(low) else None}


def play(
    envs: VectorEnv,
    player: Player,
    episodes: int,
    cap: int,
    first_seed: int = FIRST_EVAL_SEED,
    on_progress: OnProgress = lambda _: None,
    most_steps: float = math.inf,
    at_once: int | None = None,
) -> Episodes:
    """At `most_steps`, all the episodes that began together are given up, since the finished ones are the shortest."""
    at_once, least_per_step = at_once or envs.num_envs, envs_per_step(envs)
    returns, steps, were_cut, starts = np.zeros(episodes), 0, np.zeros(episodes, bool), []
    info_metrics: list[dict[str, float]] = [{} for _ in range(episodes)]
    for first in range(0, episodes, at_once):
        active = list(range(min(at_once, episodes - first)))
        observations, act = envs.reset([first_seed + first + env for env in active]).observations, player(envs.num_envs)
        starts += [zlib.crc32(b"".join(array[env].tobytes() for array in observations.values())) for env in active]
        for _ in range(cap):
            if steps + max(len(active), least_per_step) > most_steps:
                return Episodes(returns, info_metrics, steps, were_cut, starts).first(first)
            observations, rewards, ends = envs.step(act(observations), active)
            returns[first:][active] += rewards[active]
            steps += max(len(active), least_per_step)
            for end in ends:
                info_metrics[first + end.env] = end.info_metrics
                active.remove(end.env)
                on_progress(1)
            if not active:
                break
        were_cut[first:][active] = True
        on_progress(len(active))
    return Episodes(returns, info_metrics, steps, were_cut, starts)


def policy_player(policy: Policy, greedy: bool = True) -> Player:
    def begin(num_envs: int) -> Act:
        memory = policy.initial_memory(num_envs)

        def act(observations: HostArrays) -> Sequence[Any]:
            outputs = policy.step(observations, memory, greedy)
            memory.update({name: outputs[name] for name in memory})
            return policy.actions.members(outputs)

        return act

    return begin


def random_player(actions: ActionSpec, rng: np.random.Generator) -> Player:
    """Legal choices with equal chances, and continuous actions uniform where they are bounded."""
    bounded = [flag for leaf in actions.leaves if isinstance(leaf, ContinuousLeaf) for flag in leaf.bounded]

    def begin(num_envs: int) -> Act:
        def act(observations: HostArrays) -> Sequence[Any]:
            drawn = {}
            if actions.counts:
                draws = 1 + rng.random((num_envs, *actions.all_legal.shape))
                drawn[DISCRETE] = (draws * observations.get(MASK, actions.all_legal)).argmax(axis=2)
            if actions.continuous_size:
                shape = num_envs, actions.continuous_size
                drawn[CONTINUOUS] = np.where(bounded, rng.uniform(-1, 1, shape), rng.standard_normal(shape))
            return actions.members(drawn)

        return act

    return begin
