"""One run while it trains: attempt some updates, then accept them, log them and save."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from policygrad.algorithms.buffers.hindsight import HindsightReplay
from policygrad.algorithms.buffers.replay import Replay
from policygrad.collect.compiled import CompiledRunner
from policygrad.collect.host import HostRunner
from policygrad.collect.runner import Runner
from policygrad.envs.vector import VectorEnv
from policygrad.envs.vectorize import open_vector_env
from policygrad.inference.policy import Policy, Saved
from policygrad.networks.actor_critic import Agent
from policygrad.runs.folder import RunFolder
from policygrad.runs.log import Callback, MetricsLog
from policygrad.runs.policies import made_with
from policygrad.settings import Decision
from policygrad.spaces.masks import MASK
from policygrad.to_policy.convert import as_policy
from policygrad.training import seeding
from policygrad.training.callbacks import Training, bound
from policygrad.training.checkpointing.progress import Attempt, Progress
from policygrad.training.checkpointing.replay_store import ReplayStore
from policygrad.training.checkpointing.save_schedule import Saver
from policygrad.training.planning.plan import Plan
from policygrad.training.replay import open_replay
from policygrad.training.scoring.best_policy import Best, Evaluation, Selector
from policygrad.training.starting import cloning, first_agent
from policygrad.training.updaters import updater_for

Row = dict[str, Any]


class Reviewed(NamedTuple):
    attempt: Attempt
    evaluation: Evaluation | None
    """Of the policy after its last update."""


class Trainer:
    def __init__(
        self, run: RunFolder, plan: Plan, envs: VectorEnv | None, replay: Replay | None, saved: Saved | None
    ) -> None:
        """`envs` are the Python environments, on the Gymnasium back end."""
        self.run, self.plan, self.envs, self.replay = run, plan, envs, replay
        self.task, self.settings, self.algorithm = plan.task, plan.settings, plan.algorithm
        self.runner = self._open_runner(saved)
        self.updater = updater_for(plan, self.runner, replay)
        self._replay_store = ReplayStore(run.path, replay) if replay else None
        self.progress = self._restore(saved) if saved else self._begin()
        self.selector = Selector(plan, self.policy, envs)
        self.resumed_from = self.progress.steps
        self.log = MetricsLog(run.path, self.progress.lines, self.progress.steps if self.settings.tensorboard else None)
        self.saver = Saver(run.path, self.settings, self.progress, self.policy, self._checkpoint)
        self.on_closing_episodes: Callable[[int, int], None] = lambda done, total: None
        self._callbacks: list[Callable[[Row], Any]] = []
        self._may_stop_at_any_update = self.settings.target_return is not None
        self._stop_asked, self._cloning_compile_seconds, self._update_seconds = False, 0.0, 0.0

    @classmethod
    @contextlib.contextmanager
    def open(cls, run: RunFolder, plan: Plan, saved: Saved | None = None) -> Iterator["Trainer"]:
        with contextlib.ExitStack() as stack:
            envs = None
            if plan.backend == "gymnasium":
                on_host = plan.settings.model_copy(update={"backend": "gymnasium"})
                envs = stack.enter_context(open_vector_env(plan.task, plan.settings.num_envs, on_host))
            trainer = cls(run, plan, envs, stack.enter_context(open_replay(plan, envs)), saved)
            stack.callback(trainer.log.close)
            stack.callback(trainer.selector.close)
            yield trainer

    # The loop calls these in turn

    def attempt(self) -> Attempt:
        """Collect and learn. Nothing is kept until `accept`, so this may be interrupted anywhere."""
        started = time.perf_counter() - self.compile_seconds
        attempt = self.updater.attempt(self.progress, self.next_pause)
        self._update_seconds += time.perf_counter() - self.compile_seconds - started
        return attempt

    def review(self, attempt: Attempt) -> Reviewed:
        """Evaluate the new policy, if that is due."""
        progress, records = self.progress, attempt.records
        steps = progress.steps + sum(record.steps for record in records)
        longest = max(progress.episodes.longest, *(record.episodes.longest for record in records))
        last_update = range(steps - records[-1].steps, steps)
        if not self.selector.is_due(progress.schedule, last_update, longest, is_first=not progress.updates):
            return Reviewed(attempt, None)
        # Borrowed training environments may restart once each has ended an episode since the last evaluation.
        tally, since = records[-1].episodes, (steps - progress.schedule.last_step) // self.settings.num_envs
        may_restart = bool(tally.ended) and all(length < since for _, length in tally.running.values())
        given = attempt.state.agent, steps, progress.best, progress.schedule, longest
        return Reviewed(attempt, self.selector.judge(*given, steps >= self.settings.steps, may_restart))

    def accept(self, reviewed: Reviewed) -> list[Row]:
        """Keep the updates, and log them."""
        progress, (attempt, evaluation) = self.progress, reviewed
        rows = progress.advance(attempt)
        rows[-1] |= evaluation.metrics if evaluation else {}
        for row in rows:
            self.log.write(row)
        progress.lines = self.log.lines
        if any(row.get("novelty_weight") for row in rows):
            reason = "the first rewards showed no way, so the run began with a search for new states"
            self.decide(Decision("novelty_coef", self.settings.novelty_coef, reason))
        if evaluation:
            progress.best, progress.schedule = evaluation.best, evaluation.schedule
        if evaluation and self.selector.disturbs_training:
            self.runner.restart(seeding.reset_seeds(self.settings, progress.updates))
            progress.episodes.waiting.clear()
            reason = "no further copy was to be had, so evaluations waited for the training episodes to end"
            self.decide(Decision("eval_env", "the training copies", reason))
        self.saver.save_if_due()
        return rows

    def run_callbacks(self, rows: list[Row]) -> None:
        with self.saver.up_to_date_on_request():
            for row in rows:
                for callback in self._callbacks:
                    answer = callback(row)
                    self._stop_asked |= isinstance(answer, bool | np.bool_) and not answer

    @property
    def stop_reason(self) -> str | None:
        target, recent = self.settings.target_return, self.progress.episodes.recent_return
        if target is not None and recent is not None and recent >= target:
            return "target_return"
        if self.progress.steps >= self.settings.steps and self.progress.updates:
            return "steps"
        return "callback" if self._stop_asked else None

    @property
    def next_pause(self) -> int:
        """The step by which the host must have its say again."""
        steps = self.progress.steps
        return steps + 1 if self._may_stop_at_any_update else self.selector.next_check(steps)

    # Before the first update

    def watch(
        self,
        observers: Sequence[Callback],
        on_closing_episodes: Callable[[int, int], None],
        callback: Callback | None = None,
    ) -> None:
        """`observers` may get an update's metrics some updates later. A `callback` gets them before the next one."""
        training = Training(self.policy, self.log)
        self._callbacks = [bound(each, training) for each in (*observers, callback) if each]
        self.on_closing_episodes = on_closing_episodes
        self._may_stop_at_any_update |= callback is not None

    def take_up(self, rehearsed_steps: int) -> None:
        """If the environment has changed since the checkpoint, the rewards so far may no longer hold."""
        progress = self.progress
        progress.scoring_steps += rehearsed_steps
        has_changed = self.run.info.get("env_changed_at", -1) >= progress.steps
        if progress.best and (has_changed or self.envs or self.plan.held_out):  # a Python one may change unseen
            progress.best = progress.best._replace(terms=None)
        if not has_changed:
            return
        progress.episodes.recent = []
        if self.replay and self.replay.held:
            self.replay.held = range(progress.steps, progress.steps)
            reason = f"the environment changed at step {progress.steps:,}, and earlier rewards may no longer hold"
            progress.decided = [each for each in progress.decided if each.setting != "replay"]
            self.decide(Decision("replay", "emptied", reason))

    def imitate_if_due(self) -> None:
        """The teacher's steps count as the run's, and enter any replay."""
        progress, settings = self.progress, self.settings
        if not settings.imitate or progress.steps:
            return
        clone = cloning.clone(self.plan, progress.state.agent, self.envs, self.runner.origin)
        self.runner.restart(seeding.reset_seeds(settings, 0))
        if self.replay:
            self.replay.add(clone.demonstrations, 0)
        progress.state = first_agent.first_state(self.algorithm, clone.agent, settings.num_envs)
        progress.uses_masks |= MASK in clone.demonstrations.inputs
        progress.steps = progress.demonstrated = clone.demonstrations.rewards.size
        progress.episodes.longest, progress.best = clone.longest_episode, Best(clone.agent, progress.steps)
        self._cloning_compile_seconds = clone.compile_seconds
        if progress.steps > settings.imitate_steps:
            self.decide(Decision("imitate_steps", progress.steps, "the rule should show a whole episode"))

    # What others ask of it

    def policy(self, agent: Agent | None = None) -> Policy:
        epsilon = self.settings.epsilon if "epsilon" in self.algorithm.traits.uses else None
        policy = as_policy(self.algorithm, agent or self.progress.state.agent, self.runner.origin, epsilon)
        policy.examples = {name: np.asarray(array) for name, array in self.progress.examples.items()}
        policy.uses_masks, policy.made_with = self.progress.uses_masks, made_with(self.settings)
        policy.run = self.run.path.absolute()
        return policy

    def decide(self, decision: Decision) -> None:
        """Only the first for each setting is kept."""
        if all(each.setting != decision.setting for each in self.progress.decided):
            self.progress.decided.append(decision)

    @property
    def decided(self) -> list[Decision]:
        """Before training, and since."""
        decided = [*self.plan.decided, *self.progress.decided]
        if isinstance(self.replay, HindsightReplay) and (reason := self.replay.relation.reason):
            decided.append(Decision("hindsight", bool(self.replay.relation.scale), reason))
        return decided

    @property
    def compile_seconds(self) -> float:
        return self.updater.compile_seconds + self.selector.compile_seconds + self._cloning_compile_seconds

    @property
    def env_time_share(self) -> float | None:
        """Of collecting and learning. Compiling is left out, so that a short run speaks for a long one."""
        return min(self.runner.env_seconds / self._update_seconds, 1) if self.runner.env_seconds else None

    def _open_runner(self, saved: Saved | None) -> Runner:
        if self.envs is None:
            return CompiledRunner(self.algorithm, self.task, self.settings.num_envs)
        is_centred = self.settings.normalize_observations and not self.plan.uses_hindsight
        origin = None if is_centred else np.zeros(self.task.observations.vector_size)
        seeds = seeding.reset_seeds(self.settings, saved[1]["updates"] if saved else 0)
        return HostRunner(self.algorithm, self.envs, seeds, saved[0]["origin"] if saved else origin)

    def _progress_of(self, agent: Agent) -> Progress:
        state = first_agent.first_state(self.algorithm, agent, self.settings.num_envs)
        return Progress(state, self.runner.initial_state, dict(self.task.observations.empty(1)))

    def _begin(self) -> Progress:
        earlier = first_agent.kept_policy(self.run.path, self.settings)
        agent = first_agent.first_agent(self.algorithm, self.settings, self.runner.origin, earlier)
        progress = self._progress_of(agent)
        progress.best = Best(agent, 0) if earlier else None  # it is scored beside the first candidate
        return progress

    def _restore(self, saved: Saved) -> Progress:
        fresh = self._progress_of(first_agent.fresh_agent(self.algorithm, self.settings))
        progress = fresh.restored(saved, self.algorithm)
        if self._replay_store:
            self._replay_store.restore(saved)
        if self.envs is not None:  # a Python environment's state cannot be saved safely, so its episodes restart
            progress.episodes.waiting.clear()
        return progress

    def _checkpoint(self) -> Saved:
        self.log.sync()
        tensors, header = self.progress.to_saved()
        latest_steps, segments = self._replay_store.save(self.progress.steps) if self._replay_store else ({}, {})
        return tensors | latest_steps, header | segments
