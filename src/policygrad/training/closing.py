"""The closing evaluation, on the real environment and on episodes that chose nothing."""

import contextlib
from typing import Any

from policygrad.collect import evaluate
from policygrad.collect.controller import Controller, ControllerFault
from policygrad.envs.opening import open_vector_env
from policygrad.envs.task import Task
from policygrad.envs.vector import VectorEnv
from policygrad.errors import log
from policygrad.metrics.episodes import mean_figures
from policygrad.training.plan import Plan
from policygrad.training.selection import UNKNOWN_LENGTH, Best, step_cap
from policygrad.training.trainer import Trainer

CONTINUING_EPISODES = 3
REHEARSAL_STEPS = 4000


def rehearse(plan: Plan) -> None:
    """Let the controller play some of its closing episodes now, so that a fault in it does not wait for the end."""
    if "controller" not in plan.code:
        return
    settings, steps = plan.settings, min(REHEARSAL_STEPS, max(plan.settings.steps // 10, UNKNOWN_LENGTH))
    for task in filter(None, (plan.task, plan.held_out)):
        cap = min(task.limit or UNKNOWN_LENGTH, steps)
        episodes, controller = min(steps // cap, settings.eval_episodes), Controller(plan.code["controller"], task)
        with open_vector_env(task, 1, settings) as envs:
            evaluate.play_controller(envs, controller, episodes, cap)


def settle_best(trainer: Trainer) -> None:
    """The last policy is a candidate too, also where the run stopped between two evaluations."""
    progress = trainer.progress
    if progress.best is None:
        progress.best = Best(progress.state.agent, progress.steps)
    elif progress.schedule.last_step != progress.steps != progress.best.steps:
        arguments = progress.state.agent, progress.steps, progress.best, progress.schedule, progress.episodes.longest
        progress.best = trainer.selector.judge(*arguments).best


def closing_scores(trainer: Trainer) -> dict[str, Any]:
    """`evaluation` on the training environment, and `held_out` on the evaluation one if there is another."""
    trainer.selector.close()
    tasks = {"evaluation": trainer.task, "held_out": trainer.plan.held_out}
    return {name: _score(trainer, task) for name, task in tasks.items() if task}


def _score(trainer: Trainer, task: Task) -> dict[str, Any]:
    progress, settings, policy = trainer.progress, trainer.settings, trainer.policy()
    best = progress.best if progress.best and progress.best.steps != progress.steps else None
    controller = trainer.plan.code.get("controller") and Controller(trainer.plan.code["controller"], task)
    with contextlib.ExitStack() as stack:
        envs = trainer.envs if task is trainer.task else None
        most_copies = evaluate.MAX_COPIES if trainer.envs is None else settings.num_envs
        envs = envs or stack.enter_context(open_vector_env(task, min(settings.eval_episodes, most_copies), settings))
        longest = task.limit or progress.episodes.longest or _probe_length(trainer, envs)
        episodes = settings.eval_episodes if longest else min(settings.eval_episodes, CONTINUING_EPISODES)
        cap, done = step_cap(task.limit, progress.steps, longest), 0

        def count(ended: int) -> None:
            nonlocal done
            done += ended
            trainer.on_closing_episodes(done, episodes * (3 + bool(best) + bool(controller)))

        results = evaluate.play_policies(envs, policy, episodes, cap, on_progress=count)
        by_best = results["greedy"]
        if best:
            player = evaluate.policy_player(trainer.policy(best.agent))
            by_best = evaluate.play(envs, player, episodes, cap, on_progress=count)
        try:
            if controller:
                results["controller"] = evaluate.play_controller(envs, controller, episodes, cap, on_progress=count)
        except ControllerFault as fault:  # which must not cost the run its own scores
            log.warning(f"{fault} Once it is mended, eval --controller scores it.")
    return evaluate.describe(results, cap) | {
        "best_greedy": float(by_best.returns.mean()),
        "best_info": mean_figures(by_best.figures),
        "best_step": best.steps if best else progress.steps,
        **evaluate.lead_over(results.get("controller"), by_best, "best_"),
    }


def _probe_length(trainer: Trainer, envs: VectorEnv) -> int:
    """No episode has ended. If the run was merely too short for one, this is its length, and otherwise 0."""
    steps = trainer.progress.steps
    cap = min(max(steps // 2, UNKNOWN_LENGTH), evaluate.STEP_CAP)
    if cap <= steps // trainer.settings.num_envs:
        return 0
    probe = evaluate.play(envs, evaluate.policy_player(trainer.policy(), greedy=False), 1, cap)
    return 0 if probe.cut else probe.steps
