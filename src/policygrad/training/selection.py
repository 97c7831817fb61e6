"""Pick the best policy, by greedy episodes that training never sees. Every candidate meets the same seeds."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from policygrad.algorithms.state import Agent
from policygrad.collect import evaluate
from policygrad.collect.compiled import CompiledRunner
from policygrad.envs.opening import open_vector_env
from policygrad.envs.vector import VectorEnv
from policygrad.errors import PolicygradError, RunFailed, suggestion
from policygrad.inference.noise import Noise
from policygrad.inference.policy import Policy
from policygrad.metrics.episodes import mean_figures
from policygrad.training.plan import Plan

# Far from the closing evaluation's seeds, so that the closing score of the best comes from other episodes.
FIRST_SEED = 2**31
EPISODES = 8
# The share of the run's steps that evaluations may add, by default and where the user asks for their results.
USUAL_SHARE, WANTED_SHARE = 0.02, 0.09
MOST_EVALUATIONS = 50
COMPILED_STEP_COST = 0.25  # of a step that is also learned from
SETUP_COST = 500  # in steps: binding the weights and seeding the copies
SHORTEST_CAP = 50
# What an episode is given where none has ended yet, and its score is wanted.
UNKNOWN_LENGTH = 1000


class Best(NamedTuple):
    agent: Agent
    steps: int
    score: float | None = None
    terms: list[Any] | None = None
    """What the score was measured by. Under other terms it is measured again."""


class Schedule(NamedTuple):
    """It counts steps and reads no clock, so a seed always gives the same evaluations."""

    last_step: int = 0
    last_cost: float = 0.0
    total_cost: float = 0.0


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    best: Best
    schedule: Schedule


def step_cap(limit: int | None, steps: int, longest: int) -> int:
    """Where an episode is scored if it has not ended. With no time limit, that keeps a stuck one cheap."""
    return limit or max(min(steps // 100, evaluate.STEP_CAP), SHORTEST_CAP, 2 * longest)


class Selector:
    def __init__(
        self,
        plan: Plan,
        as_policy: Callable[[Agent], Policy],
        training: VectorEnv | CompiledRunner,
        noise_like: Callable[[], Noise],
    ) -> None:
        self._plan, self._settings, self._task = plan, plan.settings, plan.held_out or plan.task
        self._as_policy, self._training, self._noise_like = as_policy, training, noise_like
        self._wanted = plan.held_out is not None or plan.settings.best_by != "return"
        self._episodes = (
            plan.settings.eval_episodes if plan.settings.eval_every else min(plan.settings.eval_episodes, EPISODES)
        )
        self._opened = contextlib.ExitStack()
        self._envs: VectorEnv | None = None

    @property
    def disturbs_training(self) -> bool:
        """Whether it has had to borrow the training environments, which ends their episodes."""
        return self._envs is self._training

    def is_due(self, schedule: Schedule, steps: int, longest: int) -> bool:
        settings = self._settings
        if steps >= settings.steps and (self._wanted or settings.eval_every):
            return True
        if settings.eval_every:
            return steps // settings.eval_every > schedule.last_step // settings.eval_every
        if (self._wanted or settings.imitate) and not schedule.last_step:
            return True  # a figure that is missing should not wait, and a clone may stay the best
        if steps - schedule.last_step < settings.steps / MOST_EVALUATIONS:
            return False
        length = longest or step_cap(self._task.limit, settings.steps, longest)
        cost = schedule.last_cost or self._episodes * length * (COMPILED_STEP_COST if self._is_compiled else 1)
        return schedule.total_cost + cost <= steps * (WANTED_SHARE if self._wanted else USUAL_SHARE)

    def judge(self, agent: Agent, steps: int, best: Best | None, schedule: Schedule, longest: int) -> Evaluation:
        settings = self._settings
        if not longest and (self._wanted or settings.eval_every):
            longest = UNKNOWN_LENGTH // 2
        cap = step_cap(self._task.limit, settings.steps, longest)
        cap = self._task.limit or 2 ** math.ceil(math.log2(cap))  # so it seldom changes
        terms = [settings.best_by, settings.eval_env, settings.eval_env_args, self._episodes, cap]
        metrics, cost = self._play(agent, cap)
        extra_cost = 0.0
        if best and best.terms != terms:
            earlier, extra_cost = self._play(best.agent, cap)
            best = best._replace(score=self._score(earlier), terms=terms)
        candidate = Best(agent, steps, self._score(metrics), terms)
        wins = best is None or best.score is None or (candidate.score or 0) >= best.score
        return Evaluation(
            metrics,
            best if best and not wins else candidate,
            Schedule(steps, cost, schedule.total_cost + cost + extra_cost),
        )

    def close(self) -> None:
        self._opened.close()

    @property
    def _is_compiled(self) -> bool:
        return isinstance(self._training, CompiledRunner) and self._plan.held_out is None

    def _play(self, agent: Agent, cap: int) -> tuple[dict[str, float], float]:
        """The metrics, and their cost in steps."""
        if isinstance(self._training, CompiledRunner) and self._is_compiled:
            mean, steps = self._training.greedy_return(agent, self._noise_like(), self._episodes, cap, FIRST_SEED)
            return {"eval_return": mean}, steps * COMPILED_STEP_COST
        self._envs = self._envs or self._open()
        played = evaluate.play(
            self._envs, evaluate.policy_player(self._as_policy(agent)), self._episodes, cap, FIRST_SEED
        )
        figures = {f"eval_info/{name}": value for name, value in mean_figures(played.figures).items()}
        if played.cut == self._episodes:  # it has no figures, and loses to any policy that has
            figures = {self._figure: math.nan}
        # The copies of a user's vector environment all step, also those that play no episode.
        cost = played.steps * max(1, self._envs.num_envs / self._episodes if self._task.num_envs else 1)
        return figures | {"eval_return": float(played.returns.mean())}, cost + SETUP_COST

    @property
    def _figure(self) -> str:
        return f"eval_{self._settings.best_by.removeprefix('-')}"

    def _score(self, metrics: dict[str, float]) -> float:
        if self._figure not in metrics:
            name, known = self._figure.removeprefix("eval_"), [known.removeprefix("eval_") for known in metrics]
            raise RunFailed(
                f"best_by is {name}, but no evaluation episode of {self._task.name} ended with that figure. "
                f"{suggestion(name, known)}".strip()
            )
        value = -metrics[self._figure] if self._settings.best_by.startswith("-") else metrics[self._figure]
        return -math.inf if math.isnan(value) else value

    def _open(self) -> VectorEnv:
        """Copies of its own, unless the simulator allows no more. With one copy, it may well be a real machine."""
        lender = None if self._plan.held_out or isinstance(self._training, CompiledRunner) else self._training
        if lender and lender.num_envs == 1:
            return lender
        try:
            copies = min(EPISODES, self._episodes, self._settings.num_envs)
            envs = self._opened.enter_context(open_vector_env(self._task, copies, self._settings))
            envs.reset([FIRST_SEED])  # workers make their copies only now
        except PolicygradError:
            self._opened.close()
            if lender is None:
                raise
            return lender
        return envs
