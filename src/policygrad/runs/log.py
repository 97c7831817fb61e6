"""`metrics.jsonl`: one line per update, written as it happens."""

import itertools
import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from policygrad.errors import import_extra, log
from policygrad.runs.files import writing

Callback = Callable[..., bool | None]
"""Gets each line of metrics, and a `Training` if it has a second parameter. It stops the run by returning False."""


class MetricsLog:
    def __init__(self, folder: Path, keep: int = 0, tensorboard_from: int | None = None) -> None:
        """Keeps the first `keep` lines. Any later ones describe updates that a resumed run is about to redo."""
        self.path = folder / "metrics.jsonl"
        with writing(self.path):
            self.path.touch()
            with self.path.open("rb+") as file:
                lengths = [len(line) for line in itertools.islice(file, keep) if line.endswith(b"\n")]
                file.truncate(sum(lengths))
            self._file = self.path.open("rb+", buffering=0)
        self.lines, self._board = len(lengths), None
        if self.lines < keep:
            log.warning(f"{self.path} has lost {keep - self.lines} lines. Training goes on without them.")
        self._last: dict[str, Any] = {}
        if tensorboard_from is not None:
            writer = import_extra("tensorboardX", "tensorboard").SummaryWriter
            self._board = writer(str(folder / "tensorboard"), purge_step=tensorboard_from + 1)

    def write(self, row: dict[str, Any]) -> None:
        self._last, self._last_start = {}, self._file.seek(0, os.SEEK_END)
        self.amend(row)
        self.lines += 1

    def amend(self, figures: dict[str, Any]) -> None:
        """Add to the last line. It is written over in place, so that a kill cannot take the update's own metrics."""
        figures = {name: None if isinstance(x, float) and not math.isfinite(x) else x for name, x in figures.items()}
        self._last |= figures
        line = (json.dumps(self._last, separators=(",", ":")) + "\n").encode()
        with writing(self.path):
            is_shorter = self._last_start + len(line) < self._file.tell()
            self._file.seek(self._last_start)
            while line:  # a nearly full disk takes only a part
                line = line[self._file.write(line) :]
            if is_shorter:
                self._file.truncate()
        if self._board:
            for name, value in figures.items():
                if value is not None:
                    self._board.add_scalar(name, value, self._last["steps"])

    def sync(self) -> None:
        with writing(self.path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
        if self._board:
            self._board.close()
