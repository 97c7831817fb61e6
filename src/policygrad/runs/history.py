"""A run's metrics as columns, in bounded memory."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_ROWS = 1024
PER_EPISODE = ("return", "return_std", "episode_length")


class History:
    """Past `MAX_ROWS`, neighbouring updates are averaged into one row. A value that was not logged is NaN."""

    def __init__(self, rows: Iterable[dict[str, Any]] = ()) -> None:
        self.updates, self._stride = 0, 1
        self._columns: dict[str, int] = {}
        self._sums, self._weights = np.zeros((MAX_ROWS, 0)), np.zeros((MAX_ROWS, 0))
        self._pending: list[dict[str, Any]] = []
        for row in rows:
            self.add(row)

    def add(self, row: dict[str, Any]) -> None:
        self._pending.append(row)
        if len(self._pending) == 256:
            self._absorb()

    def __len__(self) -> int:
        self._absorb()
        return math.ceil(self.updates / self._stride)

    def __contains__(self, name: str) -> bool:
        return bool(np.isfinite(self[name]).any())

    def __getitem__(self, name: str) -> np.ndarray:
        rows = len(self)
        if name not in self._columns:
            return np.full(rows, np.nan)
        sums, weights = (table[:rows, self._columns[name]] for table in (self._sums, self._weights))
        return np.divide(sums, weights, out=np.full(rows, np.nan), where=weights > 0)

    def names(self) -> list[str]:
        self._absorb()
        return [name for name in self._columns if name in self]

    def episode_counts(self) -> np.ndarray:
        """How many episodes stand behind each row's `return`."""
        rows = len(self)
        return self._weights[:rows, self._columns["return"]] if "return" in self._columns else np.zeros(rows)

    def curve(self, name: str, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Steps and means, in up to `points` equal stretches of the run."""
        values, steps = self[name], self["steps"]
        known = np.isfinite(values)
        if not known.any():
            return np.zeros(0), np.zeros(0)
        weights = (self.episode_counts() if name in PER_EPISODE else np.ones(len(values)))[known]
        bins = np.minimum(steps[known] / steps.max() * points, points - 1).astype(int)
        totals, x, y = (np.bincount(bins, weights * factor) for factor in (1, steps[known], values[known]))
        return x[totals > 0] / totals[totals > 0], y[totals > 0] / totals[totals > 0]

    def _absorb(self) -> None:
        rows, self._pending = self._pending, []
        if not rows:
            return
        for name in dict.fromkeys(name for row in rows for name in row):
            self._columns.setdefault(name, len(self._columns))
        more = ((0, 0), (0, len(self._columns) - self._sums.shape[1]))
        self._sums, self._weights = np.pad(self._sums, more), np.pad(self._weights, more)
        while self.updates + len(rows) > MAX_ROWS * self._stride:
            self._sums, self._weights = (
                np.pad(table[::2] + table[1::2], ((0, MAX_ROWS // 2), (0, 0))) for table in (self._sums, self._weights)
            )
            self._stride *= 2
        values = np.array([[_number(row.get(name)) for name in self._columns] for row in rows])
        weights = np.isfinite(values).astype(float)
        for name in self._columns.keys() & PER_EPISODE:
            weights[:, self._columns[name]] *= [row.get("episodes") or 1 for row in rows]
        slots = (self.updates + np.arange(len(rows))) // self._stride
        np.add.at(self._sums, slots, np.where(weights > 0, values, 0) * weights)
        np.add.at(self._weights, slots, weights)
        self.updates += len(rows)


def _number(value: Any) -> float:
    return value if isinstance(value, float | int) else math.nan
