"""One run on disk."""

import contextlib
import importlib.metadata
import itertools
import os
import platform
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock

from policygrad.errors import BadInput, did_you_mean, shell
from policygrad.runs import format_1, format_2, format_3
from policygrad.runs.checkpoints import FORMAT
from policygrad.runs.files import Damaged, delete, read_json, read_json_lines, write_json, writing
from policygrad.runs.sharing import without_folder
from policygrad.settings import Settings, Traits, validate

LIBRARIES = ("policygrad", "jax", "jaxlib", "gymnasium", "numpy")
RUNS = Path("runs")

RunPath = str | os.PathLike[str]
"""A run folder's path, or the `Run` that stands for it."""


class Busy(BadInput):
    """Another process is training the run."""


class RunFolder:
    def __init__(self, path: RunPath) -> None:
        self.path = Path(path).expanduser()
        if not is_run(self.path):
            raise _not_a_run(self.path)
        self.info = read_json(self.path / "run.json")
        if not isinstance(self.info.get("format"), int) or not self.info.keys() >= {"env", "trainer"}:
            raise Damaged(f"{self.path / 'run.json'} is not a policygrad run's. Check the folder.")
        if self.info["format"] > FORMAT:
            raise BadInput(f"{path} has format {self.info['format']}, from a later policygrad. Upgrade to open it.")
        self._stored_format = self.info["format"]
        if self._stored_format == 1:
            self.info = format_1.upgrade_info(self.info, self.path)
        if self._stored_format <= 2:
            self.info = format_2.upgrade_info(self.info, self.path)
        if self._stored_format <= 3:
            self.info = format_3.upgrade_info(self.info)

    @classmethod
    def create(cls, path: Path, info: dict[str, Any], settings: dict[str, Any]) -> "RunFolder":
        """The folder appears with its settings in it, so a run killed at any moment can resume."""
        check_free(path)
        versions = {"python": platform.python_version()} | {name: _version(name) for name in LIBRARIES}
        info = {"format": FORMAT, **info, "versions": versions | info.get("versions", {}), "changes": []}
        draft = path if path.is_dir() else path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
        try:
            draft.mkdir(parents=True, exist_ok=True)
            (draft / "settings.json").touch(exist_ok=False)  # of two processes, one fails here or at the rename
            write_json(draft / "settings.json", settings)
            write_json(draft / "run.json", info)
            if draft != path:
                draft.rename(path)
        except OSError as error:
            check_free(path)
            raise BadInput(f"Cannot make the folder {path}: {error.strerror}. Choose another --out.") from None
        finally:
            if draft != path:
                shutil.rmtree(draft, ignore_errors=True)
        return cls(path)

    @property
    def is_ours(self) -> bool:
        """False for a run that another trainer recorded, which has metrics but no policy."""
        return bool(self.info["trainer"] == "policygrad")

    @cached_property
    def recorded_settings(self) -> dict[str, Any]:
        settings = read_json(self.path / "settings.json")
        if self._stored_format == 1 and self.is_ours:
            settings = format_1.upgrade_settings(settings, self.path)
        if self._stored_format <= 2 and self.is_ours:
            settings = format_2.upgrade_settings(settings, self.path)
        return format_3.upgrade_settings(settings) if self._stored_format <= 3 and self.is_ours else settings

    @cached_property
    def traits(self) -> Traits | None:
        """Of its algorithm. Another trainer's may be unknown."""
        return Traits.from_data(self.info["traits"]) if self.info.get("traits") else None

    def why_unused(self, name: str, settings: Settings | None = None) -> str | None:
        return self.traits.why_unused(name, settings or self.settings) if self.traits else None

    @cached_property
    def settings(self) -> Settings:
        if not self.is_ours:
            raise BadInput(
                f"{self.path} was trained by {self.info['trainer']}. Only doctor, compare and report read it."
            )
        return validate(self.recorded_settings)

    @property
    def summary(self) -> dict[str, Any]:
        """How the run ended. Empty while it trains, and after a kill."""
        file = self.path / "summary.json"
        summary = read_json(file) if file.exists() else {}
        return format_3.upgrade_summary(summary) if self._stored_format <= 3 else summary

    @property
    def is_finished(self) -> bool:
        return self.summary.get("status") == "finished"

    def write_summary(self, summary: dict[str, Any] | None) -> None:
        if summary is None:
            delete(self.path / "summary.json")
        else:
            write_json(self.path / "summary.json", summary)

    def change(self, settings: Settings, env: dict[str, Any], at_step: int, code: dict[str, Any] | None = None) -> None:
        """Record what a resumed run does differently from here on."""
        old, new = self.settings.model_dump(mode="json"), settings.model_dump(mode="json")
        changes = {name: {"from": old[name], "to": new[name]} for name in new if new[name] != old[name]}
        if env["sha256"] != self.info["env"]["sha256"]:
            changes["env"] = {"from": self.info["env"], "to": env}
        if changes:
            self.info["changes"].append({"step": at_step, "settings": changes})
        before, self.info = self.info, self.info | {"env": env} | (code or {})
        if changes or self.info != before or self._stored_format != FORMAT:
            write_json(self.path / "settings.json", new)
            write_json(self.path / "run.json", self.info)
            self.settings, self.recorded_settings = settings, new

    def remove(self) -> None:
        """For a run that never took a step. The folder itself stays if the user is in it."""
        for part in self.path.iterdir():
            shutil.rmtree(part) if part.is_dir() else part.unlink()
        if self.path.resolve() != Path.cwd() and not self.path.is_symlink():
            self.path.rmdir()

    def metrics(self) -> Iterator[dict[str, Any]]:
        return read_json_lines(self.path / "metrics.jsonl", {"steps"})

    @contextlib.contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """The system frees the lock when its process dies, so a killed run never stays locked."""
        lock = filelock.FileLock(self.path / ".lock", timeout=-1 if wait else 0)
        with writing(self.path):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise Busy(f"Another process is training {self.path}. Wait for it, or stop it first.") from None
        try:
            yield
        finally:
            lock.release()


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()


def runs_in(path: RunPath | Sequence[RunPath]) -> list[RunFolder]:
    """The run itself, or each run of a folder of seeds or of a list."""
    if not isinstance(path, str) and isinstance(path, Sequence):
        return [RunFolder(member) for member in path]
    path = Path(path).expanduser()
    members = [path] if is_run(path) else sorted(_members(path), key=lambda member: (len(member.name), member.name))
    if not members:
        raise _not_a_run(path)
    return [RunFolder(member) for member in members]


def check_free(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        cure = f"Go on with `policygrad resume {shell(path)}`, or choose" if is_run(path) else "Choose"
        raise BadInput(f"{path} already exists, and is never overwritten. {cure} another --out.")


def fresh_path(*words: str) -> Path:
    """A new, empty folder. Making it is what claims its name, so two commands never get the same."""
    stem = re.sub(r"[^\w.=]+", "-", "-".join(map(without_folder, words)))[:120]
    paths = (RUNS / f"{stem}-{number}" for number in itertools.count(1))
    try:
        RUNS.mkdir(exist_ok=True)
        while True:
            with contextlib.suppress(FileExistsError):
                (path := next(paths)).mkdir()
                return path
    except OSError as error:
        raise BadInput(f"Cannot make a folder under {RUNS}: {error.strerror}. Give another with --out.") from None


def _members(path: Path) -> list[Path]:
    return [file.parent for file in path.glob("[!.]*/run.json")]


def _not_a_run(path: Path) -> BadInput:
    if members := _members(path):
        return BadInput(f"{path} holds several runs. Name one, such as {min(members)}.")
    if path.exists():
        return BadInput(f"{path} is not a run folder: it has no run.json. Give the folder that train wrote.")
    hint = did_you_mean(str(path), [str(other) for other in path.parent.glob("[!.]*/")])
    return BadInput(f"There is no run at {path}. {hint or 'Check the path.'}")


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None
