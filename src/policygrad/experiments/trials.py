"""A trial is a run folder that has yet to finish. Whoever executes it simply resumes it."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from policygrad.envs.records import reads_of
from policygrad.errors import BadInput, PolicygradError
from policygrad.experiments.reuse import plan_tasks, record_trace, same_environment, traced_reads
from policygrad.provenance.file_access import Reads, file_digest
from policygrad.provenance.named_code import NamedCode
from policygrad.provenance.source import Source
from policygrad.runs.folder import Busy, RunFolder, is_run
from policygrad.runs.inputs import journal_of
from policygrad.training.planning.plan import Plan

MAX_TRIALS = 10_000


@dataclasses.dataclass(frozen=True)
class SeedTrial:
    path: Path
    source: Source
    plot: bool = True
    code: Mapping[Path, str | None] = dataclasses.field(default_factory=dict)
    """The hash of each file that the trial's process will import, as it was when the trial was planned."""
    named_code: NamedCode = dataclasses.field(default_factory=dict)
    data: frozenset[str] = frozenset()
    """The files and patterns that its environments are known to read."""

    @classmethod
    def of(cls, path: Path, plan: Plan, plot: bool = True) -> "SeedTrial":
        source, files = plan.task.source, set[Path]()
        for each, identity in [(source, plan.task.identity), *((each, each.identity()) for each in plan.code.values())]:
            in_script = {each.file} if each.is_in_script else set()  # a script's classes travel by value
            files |= set(identity.modules.values()) - in_script
        known = (reads_of(task).entries | traced_reads(task) for task in plan_tasks(plan))
        data = frozenset(name for entries in known for (_, name), digest in entries.items() if digest)
        return cls(path, source, plot, {file: file_digest(str(file)) for file in files}, plan.code, data)

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.path)

    def check_unedited(self) -> None:
        if edited := [file for file, digest in self.code.items() if file_digest(str(file)) != digest]:
            raise BadInput(f"{edited[0]} was edited while this run waited for its turn. Start again.")

    def execute(self) -> None:
        try:
            self.check_unedited()
            self.train()
        except PolicygradError as error:
            if self.run.summary.get("status") != "failed":
                self.fail(str(error))
        self.draw()

    def execute_with(self, reads: Reads) -> None:
        """`reads` has all that the user's code has read in this process, of which a module may have kept anything."""
        reads.keep_in(journal_of(self.run, "process"), self.source.home)
        try:
            self.execute()
        finally:
            reads.settle()
            reads.journal = None

    def train(self) -> None:
        from policygrad.training import jobs

        jobs.resume(self.run, self.source, {}, wait=True, code=self.named_code)

    def draw(self) -> None:
        if self.plot:
            from policygrad.report.curve import write_curve

            write_curve(self.run)

    def fail(self, cause: str) -> None:
        """Has no effect on a run that another process is training, or has finished."""
        with contextlib.suppress(Busy), self.run.locked():
            if not self.run.is_finished:
                self.run.write_summary({"status": "failed", "error": cause})


def seed_trials(plan: Plan, folder: Path, seeds: Iterable[int], plot: bool = True) -> list[SeedTrial]:
    """One run folder per seed. Those that exist are kept, as long as they are the same experiment."""
    paths = []
    for seed in seeds:
        path = folder.resolve() / f"seed-{seed}"
        seeded = dataclasses.replace(plan, settings=plan.settings.changed(seed=seed))
        if is_run(path) and _never_began(failed := RunFolder(path)):
            failed.remove()
        if is_run(path):
            _check_same(RunFolder(path), seeded, folder)
        else:
            record_trace(seeded.create(path), plan)
        paths.append(path)
    trial = SeedTrial.of(folder, plan, plot)
    return [dataclasses.replace(trial, path=path) for path in paths]


def _check_same(run: RunFolder, plan: Plan, folder: Path) -> None:
    old, new = run.settings.model_dump(), plan.settings.model_dump()
    differing = [name for name in new if old[name] != new[name]]
    if differing or not same_environment(run, plan):
        what = differing[0] if differing else "environment, or one whose data or seeded steps differ"
        if not differing and plan.code and run.info["code_sha256"] != plan.code_sha256:
            what = f"version of the code of {' or '.join(plan.code)}"
        raise BadInput(f"{folder} holds runs with another {what}, and they are kept. Choose another --out.")


def _never_began(run: RunFolder) -> bool:
    return run.summary.get("status") == "failed" and not (run.path / "checkpoints").exists() and not any(run.metrics())


def check_count(seeds: int, groups: int = 1) -> None:
    if not 1 <= seeds * groups <= MAX_TRIALS:
        raise BadInput(f"That makes {seeds * groups:,} runs, and the limit is 1 to {MAX_TRIALS:,}. Change --seeds.")


def label(changes: Mapping[str, Any]) -> str:
    def spelled(value: Any) -> Any:
        return (
            label(value)
            if isinstance(value, dict)
            else "x".join(map(str, value))
            if isinstance(value, tuple)
            else value
        )

    return ",".join(f"{name}={spelled(value)}" for name, value in changes.items())


def folder_name(text: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "=,._-" else "-" for letter in text)[:200]
