"""One run while it trains: do an update, log it, and save."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from policygrad.envs.task import Task
from policygrad.envs.workers import AnyPool, open_pool
from policygrad.errors import RunFailed
from policygrad.learn.state import Agent, Knobs, Recipe
from policygrad.metrics.episodes import Ledger
from policygrad.policy.network import Network
from policygrad.policy.policy import Policy
from policygrad.runs import checkpoints
from policygrad.runs.checkpoints import Saved
from policygrad.runs.folder import RunFolder
from policygrad.runs.log import Callback, MetricsLog
from policygrad.settings import Settings
from policygrad.training import agents, draws, rows
from policygrad.training.backends import Compiled, Outcome, Stepped
from policygrad.training.progress import Arrays, Progress, named_leaves

SNAPSHOTS = 4


class Trainer:
    def __init__(
        self, run: RunFolder, task: Task, settings: Settings, pool: AnyPool | None, saved: Saved | None
    ) -> None:
        self.run, self.task, self.settings, self.pool = run, task, settings, pool
        self.callbacks: Sequence[Callback] = ()
        self.network = Network.of(settings, task.observations.size, task.actions)
        self.recipe = Recipe.of(settings, self.network)
        self.backend: Compiled | Stepped
        origin, copies = np.zeros(self.network.inputs), None
        if pool is None:
            self.backend = Compiled(task, settings, self.recipe)
            copies = self.backend.initial_copies()
        else:
            self.backend = Stepped(pool, settings, self.recipe, saved[1]["updates"] if saved else 0)
            if settings.normalize_observations:
                origin = self.backend.collector.frame.observations[0].copy()
        fresh = settings.model_copy(update={"start_from": None}) if saved else settings
        learner = agents.initial_learner(fresh, self.network, origin)
        self.progress = Progress(Arrays(learner, copies, origin, *[learner.agent] * 2), Ledger.start(settings.num_envs))
        if saved:
            self.progress = self.progress.restored(saved)
            Policy.from_tensors(*saved).check_fits(task.observations, task.actions, task.name)
            if pool is not None:
                self.progress.ledger.restart_episodes()
        self.resumed_from = self._saved_steps = self.progress.steps
        self.log = MetricsLog(run.path, self.progress.lines, self.progress.steps if settings.tensorboard else None)
        self._saved_at, self._stop_asked = time.monotonic(), False

    @classmethod
    @contextlib.contextmanager
    def open(cls, run: RunFolder, task: Task, settings: Settings, saved: Saved | None = None) -> Iterator["Trainer"]:
        stepped = run.info["backend"] == "gymnasium"
        with open_pool(task, settings.num_envs, settings) if stepped else contextlib.nullcontext() as pool:
            trainer = cls(run, task, settings, pool, saved)
            with contextlib.closing(trainer.log):
                yield trainer

    @property
    def stop_reason(self) -> str | None:
        target, recent = self.settings.target_return, self.progress.ledger.recent_return
        if target is not None and recent is not None and recent >= target:
            return "target_return"
        if self.progress.steps >= self.settings.steps:
            return "steps"
        return "callback" if self._stop_asked else None

    def inputs(self) -> tuple[np.ndarray, draws.Draws]:
        progress = self.progress
        self._knobs = Knobs.at(self.settings, min(progress.steps / self.settings.steps, 1))
        drawn = draws.draw(self.settings, self.network, progress.updates, progress.steps, compiled=self.pool is None)
        return np.array(self._knobs, np.float32), drawn

    def attempt(self) -> Outcome:
        """Collect and learn. Nothing is kept until `accept`, so this may be interrupted anywhere."""
        arrays = self.progress.arrays
        if isinstance(self.backend, Compiled):
            return self.backend.advance(arrays.learner, arrays.copies, *self.inputs())
        return self.backend.advance(arrays.learner, self.policy(), arrays.origin, *self.inputs())

    def accept(self, outcome: Outcome) -> dict[str, Any]:
        """Keep an update, unless it is not finite, and log it."""
        progress, rollout, scalars = self.progress, outcome.rollout, rows.scalars_of(outcome)
        finite = bool(scalars.pop("finite"))
        if isinstance(self.backend, Compiled):
            self.backend.check(rollout, progress.steps, finite)
        if not finite:
            raise RunFailed(
                f"Update {progress.updates + 1} on {self.task.name}, at step {progress.steps:,}, gave numbers that are "
                "not finite, and was dropped. Lower the learning rates, and keep the normalisers on."
            )
        rewards, terminated, truncated, valid = (
            np.asarray(part) for part in (rollout.rewards, rollout.terminated, rollout.truncated, rollout.valid)
        )
        steps = progress.steps + int(np.count_nonzero(valid))
        episodes = progress.ledger.add(progress.updates, rewards, terminated | truncated, valid)
        row = {"update": progress.updates + 1, "steps": steps, **episodes, **scalars}
        row |= rows.describe_batch(outcome, self._knobs, self.task.actions)
        if self.settings.algo == "dqn":
            row["epsilon"] = draws.epsilon(self.settings, progress.steps)
        self.log.write(row)

        progress.arrays = progress.arrays._replace(learner=outcome.learner, copies=outcome.copies)
        progress.steps, progress.updates, progress.lines = steps, row["update"], self.log.lines
        progress.uses_masks |= rollout.action_masks is not None
        progress.judge_candidate(episodes["episodes"])
        self._save_if_due()
        return row

    def tell(self, row: dict[str, Any]) -> None:
        for callback in self.callbacks:
            answer = callback(row)
            self._stop_asked |= isinstance(answer, bool | np.bool_) and not answer

    def policy(self, agent: Agent | None = None) -> Policy:
        arrays, task = self.progress.arrays, self.task
        policy = agents.as_policy(
            agent or arrays.learner.agent, arrays.origin, self.settings, self.network, task.observations, task.actions
        )
        policy.uses_masks = self.progress.uses_masks
        return policy

    def save(self) -> None:
        progress = self.progress
        last = self._saved_policy(progress.arrays.learner.agent)
        tensors, header = progress.to_saved()
        self.log.sync()
        checkpoints.write_checkpoint(self.run.path, progress.steps, last[0] | tensors, last[1] | header)
        checkpoints.write_policy(self.run.path, last)
        best = last if progress.best_return is None else self._saved_policy(progress.arrays.best)
        checkpoints.write_policy(self.run.path, best, best=True)
        self._saved_at, self._saved_steps = time.monotonic(), progress.steps

    def _save_if_due(self) -> None:
        steps, total = self.progress.steps, self.settings.steps
        milestone = steps < total and SNAPSHOTS * steps // total > SNAPSHOTS * self._saved_steps // total
        if milestone:
            checkpoints.write_snapshot(self.run.path, steps, self._saved_policy(self.progress.arrays.learner.agent))
        if milestone or time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds:
            self.save()

    def _saved_policy(self, agent: Agent) -> Saved:
        """With the running statistics, which a run that starts from it carries on."""
        tensors, header = self.policy(agent).to_tensors()
        statistics = named_leaves(agent[1:], "moments") | {"origin": self.progress.arrays.origin}
        return tensors | statistics, header | {"steps": self.progress.steps}
