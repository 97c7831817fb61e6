"""One run while it trains: attempt an update, then accept it, log it and save."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from policygrad.algorithms import imitation
from policygrad.algorithms.buffers.base import Buffer
from policygrad.algorithms.buffers.goal_rewards import Relation
from policygrad.algorithms.buffers.hindsight import HindsightReplay
from policygrad.algorithms.state import RATES, Agent, Hyperparams, Report, TrainState
from policygrad.collect.acting import as_policy
from policygrad.collect.compiled import CompiledRunner, check_rollout
from policygrad.collect.host import HostRunner
from policygrad.collect.runner import Collected
from policygrad.envs.vector import VectorEnv
from policygrad.envs.vectorize import open_vector_env
from policygrad.errors import RunFailed
from policygrad.inference.noise import Noise
from policygrad.inference.policy import Policy, Saved
from policygrad.metrics.episodes import EpisodeTracker
from policygrad.runs.folder import RunFolder
from policygrad.runs.log import Callback, MetricsLog
from policygrad.runs.policies import made_with
from policygrad.settings import Decision
from policygrad.spaces.masks import MASK
from policygrad.training import rows, seeding
from policygrad.training.buffering import open_buffer
from policygrad.training.callbacks import Training, bound
from policygrad.training.checkpointing.progress import Progress
from policygrad.training.checkpointing.replay_store import ReplayStore
from policygrad.training.checkpointing.saver import Saver
from policygrad.training.learner import Learner
from policygrad.training.planning.plan import Plan
from policygrad.training.scoring.best_policy import Best, Evaluation, Selector
from policygrad.training.starting import cloning, first_agent, warm_start
from policygrad.training.timing import Stopwatch


class Outcome(NamedTuple):
    """An update that has been checked, and not yet kept."""

    collected: Collected
    state: TrainState
    steps: int
    metrics: dict[str, Any]
    evaluation: Evaluation | None


class Trainer:
    def __init__(self, run: RunFolder, plan: Plan, envs: VectorEnv | None, buffer: Buffer, saved: Saved | None) -> None:
        """`envs` are the Python environments, on the Gymnasium back end."""
        self.run, self.plan, self.envs = run, plan, envs
        self.task, self.settings, self.algorithm = plan.task, plan.settings, plan.algorithm
        self._callbacks: list[Callable[[dict[str, Any]], Any]] = []
        self.stopwatch = Stopwatch(envs)
        self.on_closing_episodes: Callable[[int, int], None] = lambda done, total: None
        self.runner = self._open_runner(saved)
        self.learner, self.buffer = Learner(self.algorithm, self.settings), buffer
        self._replay_store = ReplayStore(run.path, buffer)
        self.progress = self._restore(saved) if saved else self._begin()
        training = self.runner if isinstance(self.runner, CompiledRunner) else envs
        assert training is not None
        self.selector = Selector(plan, self.policy, training, lambda: self.draw()[0])
        self.resumed_from = self.progress.steps
        self.log = MetricsLog(run.path, self.progress.lines, self.progress.steps if self.settings.tensorboard else None)
        self.saver = Saver(run.path, self.settings, self.progress, self.policy, self._checkpoint)
        self._stop_asked, self._cloning_compile_seconds = False, 0.0

    @classmethod
    @contextlib.contextmanager
    def open(cls, run: RunFolder, plan: Plan, saved: Saved | None = None) -> Iterator["Trainer"]:
        with contextlib.ExitStack() as stack:
            envs = None
            if plan.backend == "gymnasium":
                on_host = plan.settings.model_copy(update={"backend": "gymnasium"})
                envs = stack.enter_context(open_vector_env(plan.task, plan.settings.num_envs, on_host))
            trainer = cls(run, plan, envs, stack.enter_context(open_buffer(plan, envs)), saved)
            stack.callback(trainer.log.close)
            stack.callback(trainer.selector.close)
            yield trainer

    @property
    def stop_reason(self) -> str | None:
        target, recent = self.settings.target_return, self.progress.episodes.recent_return
        if target is not None and recent is not None and recent >= target:
            return "target_return"
        if self.progress.steps >= self.settings.steps and self.progress.updates:
            return "steps"
        return "callback" if self._stop_asked else None

    @property
    def compile_seconds(self) -> float:
        return self.runner.compile_seconds + self.learner.compile_seconds + self._cloning_compile_seconds

    @property
    def decided(self) -> list[Decision]:
        """Before training, and since."""
        relation = self.buffer.relation if isinstance(self.buffer, HindsightReplay) else Relation()
        measured = [Decision("hindsight", bool(relation.scale), relation.reason)] if relation.reason else []
        return [*self.plan.decided, *self.progress.decided, *measured]

    def watch(self, callbacks: Sequence[Callback], on_closing_episodes: Callable[[int, int], None]) -> None:
        self._callbacks = [bound(callback, Training(self.policy, self.log)) for callback in callbacks]
        self.on_closing_episodes = on_closing_episodes

    def imitate_if_due(self) -> None:
        """Before the first update. The controller's steps count as the run's, and enter any replay."""
        progress, settings = self.progress, self.settings
        if not settings.imitate or progress.steps:
            return
        agent, shown, self._cloning_compile_seconds = cloning.clone(
            self.plan, progress.state, self.envs, self.runner.origin
        )
        if isinstance(self.runner, HostRunner):
            self.runner.restart(seeding.reset_seeds(settings, 0))
        self.buffer.add(shown, 0)
        progress.state = self.algorithm.init(agent, settings.num_envs)
        progress.uses_masks |= MASK in shown.inputs
        progress.episodes.longest = rows.longest_episode(shown, progress.episodes)
        progress.steps = progress.demonstrated = shown.rewards.size
        progress.best = Best(agent, progress.steps)
        if progress.steps > settings.imitate_steps:
            self.decide(Decision("imitate_steps", progress.steps, "the rule should show a whole episode"))

    def attempt(self) -> Outcome:
        """Collect and learn. Nothing is kept until `accept`, so this may be interrupted anywhere."""
        with self.stopwatch.running(lambda: self.compile_seconds):
            noise, rng = self.draw()
            collected = self.runner.collect(self.progress.state.agent, self.progress.runner_state, noise, rng)
            samples, state = self.sample(collected, rng), self.state_for(collected)
            state, report = self.learner.learn(state, collected.rollout, samples, self.hyperparams())
            jax.block_until_ready(report.series)
        return self.review(collected, state, report)

    def state_for(self, collected: Collected) -> TrainState:
        state = self.progress.state
        if self.progress.updates or not self.settings.start_from:
            return state
        return state._replace(agent=warm_start.acquainted(state.agent, self.task.observations, collected.rollout))

    def draw(self) -> tuple[Noise, np.random.Generator]:
        """This update's noise, and the generator of the rest of its randomness."""
        rng = seeding.generator(self.settings, seeding.UPDATE, self.progress.updates)
        return self.algorithm.noise(self.settings, self._share_done, rng), rng

    def sample(self, collected: Collected, rng: np.random.Generator) -> Any:
        self.buffer.add(collected.rollout, self.progress.steps)
        return self.algorithm.sample(self.buffer, rng)

    def hyperparams(self) -> Hyperparams:
        self._hyperparams = self.algorithm.hyperparams(self.settings, self._share_done)
        if demonstrated := self.progress.demonstrated:
            since = self.progress.steps / demonstrated - 1
            self._hyperparams = imitation.eased(self.algorithm, self._hyperparams, since)
        return Hyperparams.of(self._hyperparams)

    def review(self, collected: Collected, state: TrainState, report: Report) -> Outcome:
        """Refuse an update that is not finite, describe any other, and evaluate it if that is due."""
        progress, rollout, metrics = self.progress, collected.rollout, report.scalars.to_dict()
        finite = bool(metrics.pop("finite"))
        if self.envs is None:
            check_rollout(rollout, self.task.name, progress.steps, finite)
        if not finite:
            raise RunFailed(
                f"Update {progress.updates + 1} on {self.task.name}, at step {progress.steps:,}, gave numbers that are "
                "not finite, and was dropped. Lower the learning rates, and keep the normalisers on."
            )
        metrics |= rows.describe_batch(rollout, report, self.algorithm.network, state.agent.statistics)
        metrics |= {rate: self._hyperparams[rate] for rate in RATES if rate not in metrics}
        if (epsilon := self._epsilon()) is not None:
            metrics["epsilon"] = epsilon
        steps, longest = progress.steps + int(np.count_nonzero(np.asarray(rollout.valid))), progress.episodes.longest
        evaluation = None
        if self.selector.is_due(progress.schedule, steps, longest):
            longest = max(longest, rows.longest_episode(rollout, progress.episodes))
            since = (progress.steps - progress.schedule.last_step) // self.settings.num_envs
            moment = steps >= self.settings.steps, rows.all_have_ended(rollout, progress.episodes, since)
            evaluation = self.selector.judge(state.agent, steps, progress.best, progress.schedule, longest, *moment)
        return Outcome(collected, state, steps, metrics, evaluation)

    def accept(self, outcome: Outcome) -> dict[str, Any]:
        """Keep an update, and log it."""
        progress, (rollout, runner_state, info_metrics) = self.progress, outcome.collected
        episodes = progress.episodes.add(progress.updates, *rollout.outcomes_on_host(), info_metrics)
        row = {"update": progress.updates + 1, "steps": outcome.steps, **episodes, **outcome.metrics}
        row |= outcome.evaluation.metrics if outcome.evaluation else {}
        self.log.write(row)

        progress.state, progress.runner_state = outcome.state, runner_state
        progress.steps, progress.updates, progress.lines = outcome.steps, row["update"], self.log.lines
        progress.uses_masks |= MASK in rollout.inputs
        if progress.updates % rows.UPDATES_PER_EXAMPLES == 1 or outcome.steps >= self.settings.steps:
            progress.examples = rows.some_observations(rollout, self.task.observations, self.runner.origin)
        if row.get("novelty_weight"):
            reason = "the first rewards showed no way, so the run began with a search for new states"
            self.decide(Decision("novelty_coef", self.settings.novelty_coef, reason))
        if outcome.evaluation:
            progress.best, progress.schedule = outcome.evaluation.best, outcome.evaluation.schedule
            self._restart_if_disturbed()
        self.saver.save_if_due()
        return row

    def decide(self, decision: Decision) -> None:
        """Only the first for each setting is kept."""
        if all(each.setting != decision.setting for each in self.progress.decided):
            self.progress.decided.append(decision)

    def take_up(self, rehearsed_steps: int) -> None:
        """Before the first update here. If the environment has changed, the rewards so far may no longer hold."""
        progress = self.progress
        progress.scoring_steps += rehearsed_steps
        has_changed = self.run.info.get("env_changed_at", -1) >= progress.steps
        if progress.best and (has_changed or self.envs or self.plan.held_out):  # a Python one may change unseen
            progress.best = progress.best._replace(terms=None)
        if not has_changed:
            return
        progress.episodes.recent = []
        if self.buffer.held:
            self.buffer.held = range(progress.steps, progress.steps)
            reason = f"the environment changed at step {progress.steps:,}, and earlier rewards may no longer hold"
            progress.decided = [each for each in progress.decided if each.setting != "replay"]
            self.decide(Decision("replay", "emptied", reason))

    def tell(self, row: dict[str, Any]) -> None:
        with self.saver.up_to_date_on_request():
            for callback in self._callbacks:
                answer = callback(row)
                self._stop_asked |= isinstance(answer, bool | np.bool_) and not answer

    def policy(self, agent: Agent | None = None) -> Policy:
        epsilon = self.algorithm.epsilon(self.settings, 1)
        policy = as_policy(self.algorithm, agent or self.progress.state.agent, self.runner.origin, epsilon)
        policy.uses_masks, policy.examples = self.progress.uses_masks, self.progress.examples
        policy.made_with, policy.run = made_with(self.settings), self.run.path.absolute()
        return policy

    @property
    def _share_done(self) -> float:
        return min(self.progress.steps / self.settings.steps, 1)

    def _epsilon(self) -> float | None:
        return self.algorithm.epsilon(self.settings, self._share_done)

    def _open_runner(self, saved: Saved | None) -> HostRunner | CompiledRunner:
        if self.envs is None:
            return CompiledRunner(self.algorithm, self.task, self.settings.num_envs)
        is_centred = self.settings.normalize_observations and not self.plan.uses_hindsight
        origin = None if is_centred else np.zeros(self.task.observations.vector_size)
        seeds = seeding.reset_seeds(self.settings, saved[1]["updates"] if saved else 0)
        return HostRunner(self.algorithm, self.envs, seeds, saved[0]["origin"] if saved else origin)

    def _progress_of(self, agent: Agent) -> Progress:
        state, episodes = (
            self.algorithm.init(agent, self.settings.num_envs),
            EpisodeTracker.start(self.settings.num_envs),
        )
        return Progress(state, self.runner.initial_state, episodes, self.task.observations.empty(1))

    def _begin(self) -> Progress:
        earlier = first_agent.kept_policy(self.run.path, self.settings)
        progress = self._progress_of(
            first_agent.first_agent(self.algorithm, self.settings, self.runner.origin, earlier)
        )
        progress.best = Best(progress.state.agent, 0) if earlier else None  # it is scored beside the first candidate
        return progress

    def _restore(self, saved: Saved) -> Progress:
        progress = self._progress_of(first_agent.fresh_agent(self.algorithm, self.settings)).restored(
            saved, self.algorithm
        )
        self._replay_store.restore(saved)
        if self.envs is not None:  # a Python environment's state cannot be saved safely
            progress.episodes.restart_episodes()
        return progress

    def _checkpoint(self) -> Saved:
        self.log.sync()
        tensors, header = self.progress.to_saved(self.algorithm)
        latest_steps, segments = self._replay_store.save(self.progress.steps)
        return tensors | latest_steps, header | segments

    def _restart_if_disturbed(self) -> None:
        if isinstance(self.runner, HostRunner) and self.selector.disturbs_training:
            self.runner.restart(seeding.reset_seeds(self.settings, self.progress.updates))
            self.progress.episodes.restart_episodes()
            reason = "no further copy was to be had, so evaluations waited for the training episodes to end"
            self.decide(Decision("eval_env", "the training copies", reason))
