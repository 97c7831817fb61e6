"""A trial is a run folder that has yet to finish. Whoever executes it simply resumes it."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from policygrad.envs.identity import file_sha256
from policygrad.envs.named_code import NamedCode
from policygrad.envs.source import Source
from policygrad.errors import BadInput, PolicygradError
from policygrad.runs.folder import Busy, RunFolder, is_run
from policygrad.training.plan import Plan

MAX_TRIALS = 10_000


@dataclasses.dataclass(frozen=True)
class Trial:
    path: Path
    source: Source
    plot: bool = True
    code: Mapping[Path, str] = dataclasses.field(default_factory=dict)
    """The hash of each file that the trial's process will import, as it was when the trial was planned."""
    named_code: NamedCode = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, path: Path, plan: Plan, plot: bool = True) -> "Trial":
        source, files = plan.task.source, set(plan.task.identity.modules.values())
        if getattr(source.given, "__module__", None) == "__main__":
            files -= {source.file}  # a script's classes travel by value
        return cls(path, source, plot, {file: file_sha256(file) for file in files}, plan.code)

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.path)

    @property
    def finished(self) -> bool:
        return self.run.summary.get("status") == "finished"

    def check_unedited(self) -> None:
        if edited := [file for file, digest in self.code.items() if file_sha256(file) != digest]:
            raise BadInput(f"{edited[0]} was edited while this run waited for its turn. Start again.")

    def execute(self) -> None:
        try:
            self.check_unedited()
            self.train()
        except PolicygradError as error:
            if self.run.summary.get("status") != "failed":
                self.fail(str(error))
        self.draw()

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
            if not self.finished:
                self.run.write_summary({"status": "failed", "error": cause})


def seed_trials(plan: Plan, folder: Path, seeds: Iterable[int], plot: bool = True) -> list[Trial]:
    """One run folder per seed. Those that exist are kept, as long as they are the same experiment."""
    trial, trials = Trial.of(folder, plan, plot), []
    for seed in seeds:
        path = folder.resolve() / f"seed-{seed}"
        seeded = dataclasses.replace(plan, settings=plan.settings.changed(seed=seed))
        if is_run(path) and _never_began(failed := RunFolder(path)):
            failed.remove()
        run = RunFolder(path) if is_run(path) else seeded.create(path)
        old, new = run.settings.model_dump(), seeded.settings.model_dump()
        differing = [name for name in new if old[name] != new[name]]
        if not same_environment(run, plan):
            differing.append("environment")
        if differing:
            raise BadInput(f"{folder} holds runs with another {differing[0]}, and they are kept. Choose another --out.")
        trials.append(dataclasses.replace(trial, path=path))
    return trials


def same_environment(run: RunFolder, plan: Plan) -> bool:
    """Whether a run is known to have trained, from its first step, in the plan's environment."""
    record, switched = run.info["env"], any("env" in change["settings"] for change in run.info["changes"])
    recorded = record["name"], record["sha256"], run.info["code_sha256"]
    return not switched and recorded == (plan.task.name, plan.task.identity.sha256, plan.code_sha256)


def _never_began(run: RunFolder) -> bool:
    return run.summary.get("status") == "failed" and not (run.path / "checkpoints").exists() and not any(run.metrics())


def check_count(seeds: int, groups: int = 1) -> None:
    if not 1 <= seeds * groups <= MAX_TRIALS:
        raise BadInput(f"That makes {seeds * groups:,} runs, and the limit is 1 to {MAX_TRIALS:,}. Change --seeds.")


def fingerprint(plan: Plan, *others: Plan) -> str:
    """A short name for an experiment, whatever its seed. Other plans add their environments to it."""
    environments = sorted({each.task.identity.sha256 + each.code_sha256 for each in (plan, *others)})
    facts = plan.settings.model_dump(exclude={"seed"}), plan.task.name, environments
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:6]


def label(changes: Mapping[str, Any]) -> str:
    spelled = {
        name: "x".join(map(str, value)) if isinstance(value, tuple) else value for name, value in changes.items()
    }
    return ",".join(f"{name}={value}" for name, value in spelled.items())


def folder_name(text: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "=,._-" else "-" for letter in text)[:200]
