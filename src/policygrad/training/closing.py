"""The closing evaluation, on the real environment and on episodes that chose nothing."""

import contextlib
from typing import Any

from policygrad.collect import evaluate
from policygrad.envs.opening import open_vector_env
from policygrad.envs.task import Task
from policygrad.envs.vector import VectorEnv
from policygrad.training.selection import UNKNOWN_LENGTH, Best, step_cap
from policygrad.training.trainer import Trainer

CONTINUING_EPISODES = 3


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
            trainer.on_closing_episodes(done, episodes * (4 if best else 3))

        scores = evaluate.evaluate(envs, policy, episodes, cap, on_progress=count)
        if best is None:
            return scores | {"best_greedy": scores["greedy"], "best_step": progress.steps}
        played = evaluate.play(
            envs, evaluate.policy_player(trainer.policy(best.agent)), episodes, cap, on_progress=count
        )
    return scores | {"best_greedy": float(played.returns.mean()), "best_step": best.steps}


def _probe_length(trainer: Trainer, envs: VectorEnv) -> int:
    """No episode has ended. If the run was merely too short for one, this is its length, and otherwise 0."""
    steps = trainer.progress.steps
    cap = min(max(steps // 2, UNKNOWN_LENGTH), evaluate.STEP_CAP)
    if cap <= steps // trainer.settings.num_envs:
        return 0
    probe = evaluate.play(envs, evaluate.policy_player(trainer.policy(), greedy=False), 1, cap)
    return 0 if probe.cut else probe.steps
