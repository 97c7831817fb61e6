"""A run's metrics as columns, in bounded memory."""

import array
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_ROWS = 1024
PER_EPISODE = {"return", "return_std", "episode_length"}
NUMBERS = float, int


class History:
    """Past `MAX_ROWS`, neighbouring updates are averaged into one row. A value that was not logged is NaN."""

    def __init__(self, rows: Iterable[dict[str, Any]] = ()) -> None:
        self.updates, self._stride = 0, 1
        self._columns: dict[str, array.array] = {}
        """Each row's weighted sum and its weight, in turn. Python's arrays take single numbers faster than NumPy's."""
        for row in rows:
            self.add(row)

    def add(self, row: dict[str, Any]) -> None:
        if self.updates == MAX_ROWS * self._stride:
            for table in map(self._table, self._columns):
                table[:] = np.pad(table[::2] + table[1::2], ((0, MAX_ROWS // 2), (0, 0)))
            self._stride *= 2
        slot, episodes = 2 * (self.updates // self._stride), row.get("episodes") or 1
        for name, value in row.items():
            if isinstance(value, NUMBERS) and math.isfinite(value):
                column = self._columns.get(name) or self._columns.setdefault(name, _zeros())
                weight = episodes if name in PER_EPISODE else 1.0
                column[slot] += weight * value
                column[slot + 1] += weight
        self.updates += 1

    def __len__(self) -> int:
        return math.ceil(self.updates / self._stride)

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> np.ndarray:
        sums, weights = self._table(name)[: len(self)].T
        return np.divide(sums, weights, out=np.full(len(self), np.nan), where=weights > 0)

    def names(self) -> list[str]:
        return list(self._columns)

    def episode_counts(self) -> np.ndarray:
        """How many episodes stand behind each row's `return`."""
        return self._table("return")[: len(self), 1]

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

    def _table(self, name: str) -> np.ndarray:
        """A view of a column, as `[row, 2]`."""
        return np.asarray(self._columns.get(name) or _zeros()).reshape(MAX_ROWS, 2)


def _zeros() -> array.array:
    return array.array("d", [0, 0]) * MAX_ROWS
