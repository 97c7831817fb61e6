"""Pick the best policy, by greedy episodes that training never sees. Every candidate meets the same seeds."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from policygrad.envs.adapters.jax_vector import JaxEnvs
from policygrad.envs.vector import VectorEnv
from policygrad.envs.vectorize import open_vector_env
from policygrad.errors import PolicygradError, RunFailed, suggestion
from policygrad.evaluation import evaluate
from policygrad.evaluation.evaluate import Episodes
from policygrad.inference.policy import Policy
from policygrad.metrics.episodes import mean_info
from policygrad.networks.actor_critic import Agent
from policygrad.settings import EVAL_EPISODES
from policygrad.training.planning.plan import Plan
from policygrad.training.scoring import step_budget
from policygrad.training.scoring.compiled_episodes import CompiledEpisodes

# Far from the closing evaluation's seeds, so that the closing score of the best comes from other episodes.
FIRST_SEED = 2**31
EPISODES = 8
# The share of the run's steps that evaluations may add, by default and where the user asks for their results.
USUAL_SHARE, WANTED_SHARE = 0.02, 0.09
FEWEST_EVALUATIONS, MOST_EVALUATIONS = 3, 48  # with 48, the checks fall on the quarters of a run too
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


class EvaluationSchedule(NamedTuple):
    """It counts steps and reads no clock, so a seed always gives the same evaluations."""

    last_step: int = 0
    last_cost: float = 0.0
    total_cost: float = 0.0
    env_steps: int = 0


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    """Empty if it ran out of steps."""
    best: Best | None
    schedule: EvaluationSchedule


def step_cap(limit: int | None, steps: int, longest: int) -> int:
    """Where an episode is scored if it has not ended. With no time limit, that keeps a stuck one cheap."""
    return limit or max(min(steps // 100, evaluate.STEP_CAP), SHORTEST_CAP, 2 * longest)


def merit(played: Episodes, best_by: str) -> float:
    """The figure that picks the best policy, such that higher is better. Episodes that lack it lose to any."""
    value = _metrics(played).get(f"eval_{best_by.removeprefix('-')}", math.nan)
    return -math.inf if math.isnan(value) else -value if best_by.startswith("-") else value


def _metrics(played: Episodes) -> dict[str, float]:
    info_metrics = {f"eval_info/{name}": value for name, value in mean_info(played.info_metrics).items()}
    return info_metrics | {"eval_return": float(played.returns.mean())}


class Selector:
    def __init__(self, plan: Plan, as_policy: Callable[[Agent], Policy], training: VectorEnv | None) -> None:
        """`training` are the Python environments, on the Gymnasium back end."""
        self._plan, self._settings, self._task = plan, plan.settings, plan.held_out or plan.task
        self._as_policy, self._training = as_policy, training
        self._wanted = plan.held_out is not None or plan.settings.best_by != "return"
        self._limit = evaluate.reachable_limit(self._task.limit, plan.settings.steps)
        self._compiled = None if training or plan.held_out else CompiledEpisodes(plan.algorithm, JaxEnvs.of(plan.task))
        self._opened = contextlib.ExitStack()
        self._envs: VectorEnv | None = None

    @property
    def disturbs_training(self) -> bool:
        """Whether it has had to borrow the training environments, which ends their episodes."""
        return self._envs is not None and self._envs is self._training

    @property
    def compile_seconds(self) -> float:
        return self._compiled.compile_seconds if self._compiled else 0.0

    def next_check(self, steps: int) -> int:
        """The next step at which an evaluation may be due. It depends on nothing that the updates until then show."""
        total, every = self._settings.steps, self._settings.eval_every
        on_grid = -(-(steps * MOST_EVALUATIONS // total + 1) * total // MOST_EVALUATIONS)
        return min(on_grid, (steps // every + 1) * every) if every else on_grid

    def is_due(self, schedule: EvaluationSchedule, update: range, longest: int, is_first: bool) -> bool:
        """After the update that made these steps."""
        settings, steps = self._settings, update.stop
        if is_first and self._wanted and not settings.eval_every:
            return True  # a missing info metric should not wait
        # An evaluation that borrows the training environments may be waiting for their episodes to end.
        if steps < self.next_check(schedule.last_step if self.disturbs_training else update.start):
            return False
        if steps >= settings.steps and (self._wanted or settings.eval_every):
            return True
        if settings.eval_every:
            return steps // settings.eval_every > schedule.last_step // settings.eval_every
        if self._wanted and not schedule.last_step:
            return True
        length = longest or step_cap(self._limit, settings.steps, longest)
        cost = schedule.last_cost or self._size(longest)[0] * length * (COMPILED_STEP_COST if self._compiled else 1)
        return schedule.total_cost + cost <= steps * (WANTED_SHARE if self._wanted else USUAL_SHARE)

    def judge(
        self,
        agent: Agent,
        steps: int,
        best: Best | None,
        schedule: EvaluationSchedule,
        longest: int,
        is_last: bool,
        may_restart_training: bool = True,
    ) -> Evaluation | None:
        """None if it must wait: for the run to afford it, or for the end of the episodes that it would cut short."""
        settings, (episodes, cap, usual_steps) = self._settings, self._size(longest)
        terms = [settings.best_by, settings.eval_env, settings.eval_env_args, episodes, cap]
        agents = [agent, *([best.agent] if best and best.terms != terms else [])]
        left = step_budget.for_selection(steps if is_last else settings.steps) - schedule.env_steps
        most_steps = math.inf if settings.eval_every else left
        if (len(agents) + (not is_last)) * usual_steps > most_steps:  # enough is kept for the last policy
            return None
        self._envs = self._envs or (None if self._compiled else self._open())
        if self.disturbs_training and not (is_last or may_restart_training):
            return None

        played = [self._play(each, episodes, cap, most_steps / len(agents)) for each in agents]
        costs = [each.steps * COMPILED_STEP_COST if self._compiled else each.steps + SETUP_COST for each in played]
        env_steps = schedule.env_steps + sum(each.steps for each in played)
        schedule = EvaluationSchedule(schedule.last_step, costs[0], schedule.total_cost + sum(costs), env_steps)
        if any(len(each.returns) < episodes for each in played):
            return Evaluation({}, best, schedule)
        if best and best.terms != terms:
            best = best._replace(score=self._score(played[1]), terms=terms)
        candidate = Best(agent, steps, self._score(played[0]), terms)
        keeps = best is not None and (best.score or 0) > (candidate.score or 0)
        return Evaluation(_metrics(played[0]), best if keeps else candidate, schedule._replace(last_step=steps))

    def close(self) -> None:
        self._opened.close()

    def _size(self, longest: int) -> tuple[int, int, int]:
        """The episodes of an evaluation, their step cap, and the steps that they should take."""
        settings = self._settings
        if not longest and not self._limit and (self._wanted or settings.eval_every):
            longest = UNKNOWN_LENGTH // 2
        # Powers of two seldom change, and each change means scoring the best again.
        cap = self._limit or _power_of_two(step_cap(None, settings.steps, longest))
        length, episodes = min(_power_of_two(longest or cap), cap), settings.eval_episodes or EVAL_EPISODES
        if not settings.eval_every:
            affordable = step_budget.for_selection(settings.steps) // (FEWEST_EVALUATIONS * length)
            episodes = min(episodes, EPISODES, max(affordable, 1))
        least = self._task.num_envs or 1  # these copies all step
        return episodes, cap, max(episodes, least) * min(longest or cap, cap)

    def _play(self, agent: Agent, episodes: int, cap: int, most_steps: float) -> Episodes:
        if self._compiled:
            return self._compiled.play(agent, episodes, cap, FIRST_SEED)
        assert self._envs
        player = evaluate.policy_player(self._as_policy(agent))
        return evaluate.play(self._envs, player, episodes, cap, FIRST_SEED, most_steps=most_steps)

    def _score(self, played: Episodes) -> float:
        name = self._settings.best_by.removeprefix("-")
        known = [each.removeprefix("eval_") for each in _metrics(played)]
        if name not in known and not played.were_cut.all():
            raise RunFailed(
                f"best_by is {name}, but no evaluation episode of {self._task.name} ended with that figure. "
                f"{suggestion(name, known)}".strip()
            )
        return merit(played, self._settings.best_by)

    def _open(self) -> VectorEnv:
        """Copies of its own, unless the simulator allows no more. A single copy may well be a real machine."""
        lender = None if self._plan.held_out else self._training
        wants_second = self._settings.eval_every and "num_envs" not in self._plan.chosen and self._task.copyable
        if lender and lender.num_envs == 1 and not wants_second:
            return lender
        try:
            copies = min(EPISODES, self._settings.eval_episodes or EPISODES, self._settings.num_envs)
            envs = self._opened.enter_context(open_vector_env(self._task, copies, self._settings))
            envs.reset([FIRST_SEED])  # workers make their copies only now
        except PolicygradError:
            self._opened.close()
            if lender is None:
                raise
            return lender
        return envs


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
