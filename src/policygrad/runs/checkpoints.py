"""Checkpoints and saved policies. A checkpoint holds its policy too, so it can stand in for a damaged one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput, log, shell
from policygrad.inference.policy import Saved
from policygrad.runs import format_1, format_2, format_3
from policygrad.runs.files import Damaged, Tensors, delete_if_possible, read_tensors, write_tensors, writing

FORMAT = 4
KEEP = 2
PUBLISHERS: dict[Path, Callable[[], None]] = {}
"""For a run whose callback this process is in: what writes its current policy."""


def write_checkpoint(run: Path, steps: int, tensors: Tensors, header: dict[str, Any]) -> None:
    """Older checkpoints go only once the new one is safely on disk."""
    write_tensors(run / "checkpoints" / _name(steps), tensors, header | {"format": FORMAT}, durable=True)
    for old in _stored(run / "checkpoints")[:-KEEP]:
        delete_if_possible(old)


def latest_checkpoint(run: Path, set_aside: bool = False) -> Saved | None:
    """The newest checkpoint that is whole. `set_aside` renames damaged ones, so that they displace no good one."""
    damaged = []
    for file in reversed(_stored(run / "checkpoints")):
        try:
            saved = _read(file)
        except Damaged:
            damaged.append(file)
            continue
        for bad in damaged:
            log.warning(f"{bad} is damaged. Falling back to the previous checkpoint, at step {saved[1]['steps']:,}.")
            if set_aside:
                with writing(bad):
                    bad.replace(bad.with_suffix(".damaged"))
        return saved
    if damaged or (run / "policy.safetensors").exists():
        raise Damaged(f"Every checkpoint of {run} is damaged or missing. Use train --start-from {shell(run)}.")
    return None


def write_policy(run: Path, saved: Saved, best: bool = False) -> None:
    write_tensors(_policy_file(run, best), saved[0], saved[1] | {"format": FORMAT})


def write_snapshot(run: Path, steps: int, saved: Saved) -> None:
    write_tensors(run / "snapshots" / _name(steps), saved[0], saved[1] | {"format": FORMAT})


def read_policy(run: Path, best: bool = False, step: int | None = None) -> Saved:
    """The last policy, the best, or the stored one nearest to `step`."""
    for path, publish in list(PUBLISHERS.items()):
        if path.resolve() == run.resolve():
            publish()
    if step is not None and (files := _stored(run / "snapshots") + _stored(run / "checkpoints")):
        return _read(min(files, key=lambda file: abs(int(file.stem) - step)))
    try:
        return _read(_policy_file(run, best))
    except Damaged as damage:
        resume = shell("policygrad", "resume", run)
        if not _stored(run / "checkpoints") and not _policy_file(run, best).exists():
            raise BadInput(f"{run} has no policy yet. Wait for a checkpoint, or run: {resume}") from None
        if best:
            raise Damaged(f"{damage}. To write it again from a checkpoint, run: {resume}") from None
        try:
            saved = latest_checkpoint(run)
        except Damaged:
            saved = None
        if saved is None:
            raise Damaged(f"{damage}, and no whole checkpoint is left. Restore it from a copy.") from None
        log.warning(f"{damage}. Using the checkpoint at step {saved[1]['steps']:,}.")
        return saved


def upgraded(saved: Saved, file: Path) -> Saved:
    """Each file has its own format, since a resumed run keeps its earlier snapshots."""
    stored = saved[1].get("format", 1)
    if stored == 1:
        saved = format_1.upgrade_saved(saved, file.parents[1] if file.stem.isdecimal() else file.parent)
    if stored == 2:
        saved = format_2.upgrade_saved(saved)
    return format_3.upgrade_saved(saved) if stored <= 3 else saved


def _read(file: Path) -> Saved:
    return upgraded(read_tensors(file), file)


def _policy_file(run: Path, best: bool) -> Path:
    return run / ("best.safetensors" if best else "policy.safetensors")


def _name(steps: int) -> str:
    return f"{steps:013d}.safetensors"


def _stored(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.safetensors") if file.stem.isdecimal())
