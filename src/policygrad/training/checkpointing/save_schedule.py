"""When a run writes its checkpoints and policies."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from policygrad.inference.policy import Policy, Saved
from policygrad.networks.actor_critic import Agent
from policygrad.runs import checkpoints
from policygrad.settings import Settings
from policygrad.training.checkpointing.progress import Progress

SNAPSHOTS = 4
# Between checkpoints, the policy alone is written as often as this share of the time allows.
PUBLISHING_SHARE = 0.005


class Saver:
    def __init__(
        self,
        path: Path,
        settings: Settings,
        progress: Progress,
        as_policy: Callable[[Agent], Policy],
        rest_of_checkpoint: Callable[[], Saved],
    ) -> None:
        self._path, self._settings, self._progress = path, settings, progress
        self._as_policy, self._rest_of_checkpoint = as_policy, rest_of_checkpoint
        self._saved_at, self._saved_steps = time.monotonic(), progress.steps
        self._publish_at = 0.0

    def save(self) -> None:
        progress, last = self._progress, self._last_policy()
        tensors, header = self._rest_of_checkpoint()
        checkpoints.write_checkpoint(self._path, progress.steps, last[0] | tensors, last[1] | header)
        self._saved_at, self._saved_steps = time.monotonic(), progress.steps
        self._publish()

    def save_if_due(self) -> None:
        steps, total, now = self._progress.steps, self._settings.steps, time.monotonic()
        milestone = steps < total and SNAPSHOTS * steps // total > SNAPSHOTS * self._saved_steps // total
        if milestone:
            checkpoints.write_snapshot(self._path, steps, self._last_policy())
        # The first comes at once, since a policy with no checkpoint beside it looks like a damaged run.
        if milestone or not self._saved_steps or now - self._saved_at >= self._settings.checkpoint_seconds:
            self.save()
        elif now >= self._publish_at:
            self._publish()

    @contextlib.contextmanager
    def up_to_date_on_request(self) -> Iterator[None]:
        """In here, reading the run's policy gives that of the latest update."""
        checkpoints.PUBLISHERS[self._path] = self._publish
        try:
            yield
        finally:
            del checkpoints.PUBLISHERS[self._path]

    def _publish(self) -> None:
        started, best, last = time.monotonic(), self._progress.best, self._last_policy()
        checkpoints.write_policy(self._path, last)
        checkpoints.write_policy(self._path, self._saved(best.agent, best.steps) if best else last, best=True)
        self._publish_at = started + (time.monotonic() - started) / PUBLISHING_SHARE

    def _last_policy(self) -> Saved:
        return self._saved(self._progress.state.agent, self._progress.steps)

    def _saved(self, agent: Agent, steps: int) -> Saved:
        tensors, header = self._as_policy(agent).to_saved()
        return tensors, header | {"steps": steps}
