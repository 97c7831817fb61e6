"""Settings that move during a run. A schedule is written `START:END` or `cosine:START:END`."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

CURVES = ("linear", "cosine")


class Ramp(NamedTuple):
    """From one value to another, in a straight line or along half a cosine."""

    start: float
    end: float
    is_cosine: bool = False
    duration: float = 1.0
    """As a share of the run."""

    @classmethod
    def of(cls, setting: float | str) -> "Ramp":
        if not isinstance(setting, str):
            return cls(setting, setting)
        *curve, start, end = setting.split(":")
        return cls(float(start), float(end), curve == ["cosine"])

    @classmethod
    def decaying(cls, start: float, curve: str) -> "Ramp":
        return cls(start, start if curve == "constant" else 0, curve == "cosine")

    def at(self, progress: Any, xp: ModuleType = np) -> Any:
        """`progress` goes from 0 to 1 over the run. The fields may be arrays of `xp`."""
        share = xp.minimum(progress / self.duration, 1)
        return self.end + (self.start - self.end) * xp.where(self.is_cosine, (1 + xp.cos(np.pi * share)) / 2, 1 - share)


def parse(value: Any, low: float, high: float) -> float | str:
    """A number, or a schedule in its standard spelling, with every value from `low` to `high`."""
    parts = [str(part).strip() for part in (value if isinstance(value, list | tuple) else str(value).split(":"))]
    curve = parts.pop(0) if len(parts) == 3 and parts[0] in CURVES else "linear"
    try:
        numbers = [float(part) for part in parts]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, 2):
        raise ValueError("give a number, or a schedule such as 0.9:0.5")
    if not all(math.isfinite(number) and low <= number <= high for number in numbers):
        raise ValueError(f"it must be at least {low:g}" + (f" and at most {high:g}" if high < math.inf else ""))
    if len(numbers) == 1:
        return numbers[0]
    return f"{'' if curve == 'linear' else curve + ':'}{numbers[0]}:{numbers[1]}"
