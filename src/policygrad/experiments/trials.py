"""A trial is a run folder that has yet to finish. Whoever executes it simply resumes it."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from policygrad.envs.source import Source
from policygrad.errors import BadInput, PolicygradError
from policygrad.runs.folder import RunFolder, is_run
from policygrad.training.plan import Plan

MAX_TRIALS = 10_000


@dataclasses.dataclass(frozen=True)
class Trial:
    path: Path
    source: Source
    plot: bool = True

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.path)

    @property
    def finished(self) -> bool:
        return self.run.summary.get("status") == "finished"

    def execute(self) -> None:
        from policygrad.training import jobs

        try:
            jobs.resume(self.run, self.source, {})
        except PolicygradError as error:
            if self.run.summary.get("status") != "failed":
                self.fail(str(error))
        self.draw()

    def draw(self) -> None:
        if self.plot:
            from policygrad.report.curve import write_curve

            write_curve(self.run)

    def fail(self, cause: str) -> None:
        self.run.write_summary({"status": "failed", "error": cause})


def seed_trials(plan: Plan, folder: Path, seeds: Iterable[int], plot: bool = True) -> list[Trial]:
    """One run folder per seed. Those that exist are kept, as long as they are the same experiment."""
    trials = []
    for seed in seeds:
        path = folder.resolve() / f"seed-{seed}"
        seeded = dataclasses.replace(plan, settings=plan.settings.changed(seed=seed))
        run = RunFolder(path) if is_run(path) else seeded.create(path)
        old, new = run.settings.model_dump(), seeded.settings.model_dump()
        differing = [name for name in new if old[name] != new[name]]
        if any(run.info["env"][key] != plan.task.source.record()[key] for key in ("name", "sha256")):
            differing.append("environment")
        if differing:
            raise BadInput(f"{folder} holds runs with another {differing[0]}, and they are kept. Choose another --out.")
        trials.append(Trial(path, plan.task.source, plot))
    return trials


def check_count(seeds: int, groups: int = 1) -> None:
    if not 1 <= seeds * groups <= MAX_TRIALS:
        raise BadInput(f"That makes {seeds * groups:,} runs, and the limit is 1 to {MAX_TRIALS:,}. Change --seeds.")


def fingerprint(plan: Plan) -> str:
    """A short name for an experiment, whatever its seed."""
    facts = plan.settings.model_dump(exclude={"seed"}), plan.task.name, plan.task.source.record()["sha256"]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:6]


def label(changes: Mapping[str, Any]) -> str:
    spelled = {
        name: "x".join(map(str, value)) if isinstance(value, tuple) else value for name, value in changes.items()
    }
    return ",".join(f"{name}={value}" for name, value in spelled.items())


def folder_name(text: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "=,._-" else "-" for letter in text)[:200]
