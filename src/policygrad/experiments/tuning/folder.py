"""A search's folder: Optuna's log, from which a killed search goes on, and the little that is kept beside it."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from pydantic import BaseModel

from policygrad.errors import BadInput
from policygrad.experiments.tuning.study import TuningStudy
from policygrad.runs.files import Damaged, read_json, write_atomically, write_json, writing
from policygrad.runs.folder import Busy, check_free

STATE, LOG, TRIALS = "search.json", "study.log", "trials"
AMPLE_RUNS, FEWEST_ROUNDS = 30, 8


class SearchState(BaseModel):
    experiment: str
    """The fingerprint of the environment and of the user's settings."""
    minutes: float
    steps: int
    slots: int = 1
    """How many trials train at once."""
    seconds_spent: float = 0.0
    attempt: int = 1
    """It counts up when a finished search is given more time. Each attempt has its own verdict."""
    finished: bool = False

    @property
    def ample_rounds(self) -> float:
        """The runs per worker of a full search. On a cluster too, later trials must learn from earlier ones."""
        return max(AMPLE_RUNS / self.slots, FEWEST_ROUNDS)


class SearchFolder:
    def __init__(self, path: Path, lock: filelock.BaseFileLock) -> None:
        self.path, self._lock = path, lock
        try:
            self.state = SearchState(**read_json(path / STATE))
            self._open_studies()
        except (ValueError, KeyError):
            raise Damaged(f"The search in {path} is damaged. Choose another --out.") from None

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path, fresh: SearchState, has_same_data: bool) -> Iterator["SearchFolder"]:
        """Locked. Its state is `fresh`, unless the same search began there before."""
        if not ((path / LOG).exists() and (path / STATE).exists()):
            check_free(path)
            write_atomically(path / LOG, b"")
            write_json(path / STATE, fresh.model_dump())
        lock = filelock.FileLock(path / ".lock", timeout=0)
        with writing(path):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise Busy(f"Another process is searching in {path}. Wait for it, or stop it first.") from None
        try:
            folder = cls(path, lock)
            folder._take_up(fresh, has_same_data)
            yield folder
        finally:
            lock.release()

    @property
    def verdict_runs(self) -> Path:
        return self.path / f"verdict-{self.state.attempt}"

    def save(self, **changes: object) -> None:
        self.state = self.state.model_copy(update=changes)
        studies = {"trials": self.study, "verdict": self.verdict}
        listed = {name: [trial.user_attrs for trial in study.trials()] for name, study in studies.items()}
        write_json(self.path / STATE, self.state.model_dump() | listed)

    def start_over(self, steps: int) -> None:
        (self.path / LOG).write_bytes(b"")
        shutil.rmtree(self.path / TRIALS, ignore_errors=True)
        self._open_studies()
        self.save(steps=steps)

    def _open_studies(self) -> None:
        log = self.path / LOG
        with log.open("rb+") as file:  # Optuna would append to a half-written line, and then refuse the log
            file.truncate(file.read().rfind(b"\n") + 1)
        # Optuna's own lock would outlast a killed process by 30 seconds.
        storage = JournalStorage(JournalFileBackend(str(log), self._lock))  # type: ignore[arg-type]
        seed = log.stat().st_size  # so a resumed search does not repeat its draws
        self.study, self.verdict = (TuningStudy(storage, name, seed) for name in ("search", self.verdict_runs.name))

    def _take_up(self, fresh: SearchState, has_same_data: bool) -> None:
        is_same = self.state.experiment == fresh.experiment and has_same_data
        results = self.study.results
        if all(result.status == "failed" for result in results) and (results or not is_same):  # it may be mended now
            shutil.rmtree(self.path / "inputs", ignore_errors=True)
            self.state = fresh.model_copy(update={"attempt": self.state.attempt})
            self.start_over(fresh.steps)
        elif not is_same:
            raise BadInput(
                f"{self.path} holds a search with another environment or other settings, and it is kept. "
                "Choose another --out."
            )
        if self.state.finished and fresh.minutes > self.state.minutes:
            self.state.finished, self.state.attempt = False, self.state.attempt + 1
            self._open_studies()
            first = self.study.first_of_defaults
            if self.state.steps != fresh.steps or not first or first.status == "too_slow":  # the runs were too long
                self.start_over(fresh.steps)
        if not self.state.finished and fresh.minutes != self.state.minutes:
            self.state.minutes, self.state.seconds_spent = fresh.minutes, 0
        self.save()
