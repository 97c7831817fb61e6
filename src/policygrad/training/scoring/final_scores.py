"""The closing evaluation, on the real environment and on held-out seeds."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from policygrad.envs.task import Task
from policygrad.envs.vector import VectorEnv
from policygrad.envs.vectorize import open_vector_env
from policygrad.errors import log
from policygrad.evaluation import evaluate
from policygrad.evaluation.controller import Controller, ControllerFault
from policygrad.evaluation.evaluate import Episodes
from policygrad.metrics.episodes import mean_info
from policygrad.settings import EVAL_EPISODES, Decision
from policygrad.training.auditing import audit_steps, is_stock
from policygrad.training.planning.plan import Plan
from policygrad.training.scoring import step_budget
from policygrad.training.scoring.best_policy import UNKNOWN_LENGTH, Best, merit, step_cap
from policygrad.training.trainer import Trainer

CONTINUING_EPISODES = 3


class Closing(NamedTuple):
    scores: dict[str, Any]
    """`evaluation` on the training environment, and `held_out` on the evaluation one if there is another."""
    decided: list[Decision]


def rehearse(plan: Plan, steps_before: int = 0) -> int:
    """Let the controller play for a while now, so that a fault in it does not wait for the end. Gives the steps."""
    tasks = [task for task in (plan.task, plan.held_out) if task and "controller" in plan.code]
    played = 0
    for task in tasks:
        steps = max(step_budget.for_rehearsal(plan.settings.steps - steps_before) // len(tasks), 1)
        controller, cap = Controller(plan.code["controller"], task), min(task.limit or UNKNOWN_LENGTH, steps)
        with open_vector_env(task, 1, plan.settings) as envs:
            played += evaluate.play_controller(envs, controller, EVAL_EPISODES, cap, most_steps=steps).steps
    return played


def settle_best(trainer: Trainer) -> bool:
    """The last policy is a candidate too. False if the run cannot afford to compare it with the best so far."""
    progress = trainer.progress
    if progress.best is None:
        progress.best = Best(progress.state.agent, progress.steps)
    if progress.steps in (progress.best.steps, progress.schedule.last_step):
        return True
    arguments = progress.state.agent, progress.steps, progress.best, progress.schedule, progress.episodes.longest
    if evaluation := trainer.selector.judge(*arguments, is_last=True):
        progress.best, progress.schedule = evaluation.best, evaluation.schedule
    return bool(evaluation and evaluation.metrics)


def closing_scores(trainer: Trainer, best_is_settled: bool) -> Closing:
    trainer.selector.close()
    progress, decided = trainer.progress, []
    tasks = {"evaluation": trainer.task} | ({"held_out": trainer.plan.held_out} if trainer.plan.held_out else {})
    played = {name: _play(trainer, task, len(tasks) - place) for place, (name, task) in enumerate(tasks.items())}
    if not best_is_settled:
        choosing, _ = played.get("held_out", played["evaluation"])
        if merit(choosing["greedy"], trainer.settings.best_by) >= merit(choosing["best"], trainer.settings.best_by):
            progress.best = Best(progress.state.agent, progress.steps)
        assert progress.best
        reason = "the run was too short for other episodes than the closing ones to pick the best policy"
        decided.append(Decision("best_step", progress.best.steps, reason))
    scores = {name: _described(trainer, task, *played[name]) for name, task in tasks.items()}
    episodes, cap, limit = scores["evaluation"]["episodes"], scores["evaluation"]["step_cap"], trainer.task.limit
    if episodes < EVAL_EPISODES and not trainer.settings.eval_episodes:
        decided.append(Decision("eval_episodes", episodes, "scoring should take no more steps than training"))
    if limit and limit != cap:
        decided.append(Decision("step_cap", cap, f"the time limit, {limit:,} steps, is far longer than the run"))
    return Closing(scores, decided)


def _described(trainer: Trainer, task: Task, results: dict[str, Episodes], cap: int) -> dict[str, Any]:
    best = trainer.progress.best
    assert best
    by_best = results["greedy" if best.steps == trainer.progress.steps else "best"]
    return evaluate.describe({name: each for name, each in results.items() if name != "best"}, cap) | {
        "best_greedy": float(by_best.returns.mean()),
        "best_info": mean_info(by_best.info_metrics),
        "best_step": best.steps,
        **evaluate.lead_over(results.get("controller"), by_best, "best_"),
        "env_args": task.arguments,
    }


def _play(trainer: Trainer, task: Task, tasks_left: int) -> tuple[dict[str, Episodes], int]:
    """The same episodes for each player, and their step cap."""
    progress, settings = trainer.progress, trainer.settings
    wanted, limit = settings.eval_episodes or EVAL_EPISODES, evaluate.reachable_limit(task.limit, settings.steps)
    with contextlib.ExitStack() as stack:
        envs = trainer.envs if task is trainer.task else None
        most_envs = evaluate.MAX_ENVS if trainer.envs is None else settings.num_envs
        envs = envs or stack.enter_context(open_vector_env(task, min(wanted, most_envs), settings))
        longest = progress.episodes.longest or limit or _probe_length(trainer, envs, tasks_left)
        cap, plays = step_cap(limit, progress.steps, longest), _plays(trainer, task, envs)
        # One round is an episode, or one for each copy where they can only step together.
        width, spare = evaluate.envs_per_step(envs), _spare_steps(trainer) / tasks_left
        round_steps = width * min(longest or cap, cap)
        episodes = wanted if longest else min(wanted, CONTINUING_EPISODES)
        episodes, done = min(episodes, width * int(min(1 + spare / (len(plays) * round_steps), episodes))), 0

        def count(ended: int) -> None:
            nonlocal done
            done += ended
            trainer.on_closing_episodes(done, episodes * len(plays))

        results: dict[str, Episodes] = {}
        for place, (name, play) in enumerate(plays.items()):
            try:
                result = play(episodes, cap, on_progress=count, most_steps=round_steps + spare / (len(plays) - place))
                progress.scoring_steps += result.steps
                spare -= max(result.steps - round_steps, 0)
                if not len(result.returns):  # its episodes are longer than training's were
                    result = play(1, cap)
                    progress.scoring_steps += result.steps
            except ControllerFault as fault:  # which must not cost the run its own scores
                log.warning(f"{fault} Once it is mended, eval --controller scores it.")
            else:
                results[name], episodes = result, len(result.returns)
    return {name: result.first(episodes) for name, result in results.items()}, cap


def _plays(trainer: Trainer, task: Task, envs: VectorEnv) -> dict[str, Callable[..., Episodes]]:
    players, best = evaluate.players(trainer.policy()), trainer.progress.best
    if best and best.steps != trainer.progress.steps:
        players["best"] = evaluate.policy_player(trainer.policy(best.agent))
    plays = {name: functools.partial(evaluate.play, envs, player) for name, player in players.items()}
    if source := trainer.plan.code.get("controller"):
        plays["controller"] = functools.partial(evaluate.play_controller, envs, Controller(source, task))
    return dict(plays)


def _spare_steps(trainer: Trainer) -> float:
    progress, settings = trainer.progress, trainer.settings
    if settings.eval_episodes:
        return math.inf
    # The audit's whole part counts as spent, so that the scores do not depend on whether or how fast it ran.
    audit = max(audit_steps(trainer.run), 0 if is_stock(trainer.task) else step_budget.for_audit(progress.steps))
    selection = 0 if settings.eval_every else progress.schedule.env_steps
    return max(progress.steps - audit - selection - progress.scoring_steps, 0)


def _probe_length(trainer: Trainer, envs: VectorEnv, tasks_left: int) -> int:
    """No episode has ended. If the run was merely too short for one, this is its length, and otherwise 0."""
    steps, affordable = trainer.progress.steps, _spare_steps(trainer) / tasks_left / evaluate.envs_per_step(envs)
    cap = int(min(max(steps // 2, UNKNOWN_LENGTH), evaluate.STEP_CAP, affordable))
    if cap <= steps // trainer.settings.num_envs:
        return 0
    probe = evaluate.play(envs, evaluate.policy_player(trainer.policy(), greedy=False), 1, cap)
    trainer.progress.scoring_steps += probe.steps
    return 0 if probe.cut else probe.steps // evaluate.envs_per_step(envs)
