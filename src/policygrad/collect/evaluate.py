"""Scores on the real environment. Each episode has its own seed and runs to its end, so short ones gain nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from policygrad.envs.pool import Frame
from policygrad.envs.workers import AnyPool
from policygrad.policy.actions import ActionCodec, Choices
from policygrad.policy.distributions import ILLEGAL
from policygrad.policy.policy import Policy
from policygrad.settings import FIRST_EVAL_SEED

STEP_CAP = 10_000
MAX_COPIES = 20

Actor = Callable[[Frame], np.ndarray]


class Episodes(NamedTuple):
    returns: np.ndarray
    cut: int
    """How many had not ended at the step cap."""


def evaluate(
    pool: AnyPool, policy: Policy, episodes: int, cap: int, first_seed: int = FIRST_EVAL_SEED
) -> dict[str, Any]:
    """The mean returns of the greedy, the sampled and a random policy, on the same starts."""
    rng = np.random.default_rng(first_seed)
    actors: dict[str, Actor] = {
        "greedy": greedy(policy),
        "sampled": lambda frame: policy.actions.decode(
            policy.draw(frame.observations, frame.legal, policy.noise(rng, 1, pool.size)[0])
        ),
        "random": lambda frame: _random_actions(policy.actions, rng, pool.size, frame.legal),
    }
    results = {name: play(pool, actor, episodes, cap, first_seed) for name, actor in actors.items()}
    return {
        **{name: float(result.returns.mean()) for name, result in results.items()},
        **{f"{name}_std": float(result.returns.std()) for name, result in results.items()},
        "episodes": episodes,
        "cut_episodes": sum(result.cut for result in results.values()),
        "step_cap": cap,
    }


def greedy(policy: Policy) -> Actor:
    return lambda frame: policy.actions.decode(policy.draw(frame.observations, frame.legal, None))


def play(pool: AnyPool, actor: Actor, episodes: int, cap: int, first_seed: int = FIRST_EVAL_SEED) -> Episodes:
    returns, cut = np.zeros(episodes), 0
    for start in range(0, episodes, pool.size):
        active = list(range(min(pool.size, episodes - start)))
        frame = pool.reset([first_seed + start + index for index in active])
        for _ in range(cap):
            frame = pool.step(actor(frame), active)
            outcomes = frame.table[:, -3:].tolist()
            for index in active:
                returns[start + index] += outcomes[index][0]
            if not (active := [index for index in active if not any(outcomes[index][1:])]):
                break
        cut += len(active)
    return Episodes(returns, cut)


def _random_actions(actions: ActionCodec, rng: np.random.Generator, size: int, legal: np.ndarray | None) -> np.ndarray:
    if isinstance(actions, Choices):
        draws = np.where(
            actions.all_legal if legal is None else legal, rng.random((size, actions.all_legal.size)), ILLEGAL
        )
        return actions.decode(draws.reshape(size, actions.entries, -1).argmax(axis=2))
    shape = (size, actions.entries)
    return actions.decode(np.where(actions.bounded, rng.uniform(-1, 1, shape), rng.standard_normal(shape)))
