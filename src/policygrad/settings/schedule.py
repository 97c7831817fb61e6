"""Settings that move during a run. A schedule is written `START:END` or `cosine:START:END`."""

import math
from typing import Any

CURVES = ("linear", "cosine")


def decay(curve: str, progress: float) -> float:
    """A factor that falls from 1 to 0 as progress goes from 0 to 1, or stays at 1 for `constant`."""
    if curve == "constant":
        return 1.0
    return 1 - progress if curve == "linear" else (1 + math.cos(math.pi * progress)) / 2


def value_at(setting: float | str, progress: float) -> float:
    if not isinstance(setting, str):
        return setting
    *curve, start, end = setting.split(":")
    return float(end) + (float(start) - float(end)) * decay(curve[0] if curve else "linear", progress)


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
