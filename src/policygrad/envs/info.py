"""The user's own metrics: the numbers and flags in `info`."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

MAX_INFO_METRICS, MOST_KEYS_READ, DEEPEST, LONGEST_NAME = 32, 256, 3, 60
LARGEST = 1e100


def info_metrics_of(info: Any) -> dict[str, float]:
    """Nested names are joined by dots. Whatever is no finite number, or lies past the limits, is left out."""
    info_metrics: dict[str, float] = {}
    with contextlib.suppress(Exception):  # a mapping of the user's may fail half way
        info_metrics.update(itertools.islice(_metrics(info, "", DEEPEST), MAX_INFO_METRICS))
    return info_metrics


def _metrics(info: Any, prefix: str, depth: int) -> Iterator[tuple[str, float]]:
    if not isinstance(info, Mapping) or not depth:
        return
    entries = [(f"{prefix}{key}", value) for key, value in itertools.islice(info.items(), MOST_KEYS_READ)]
    for name, value in entries:
        if (number := _number(value)) is not None and len(name) <= LONGEST_NAME and name.isprintable():
            yield name, number
    for name, value in entries:  # after the top level, so that a large table cannot crowd that out
        yield from _metrics(value, f"{name}.", depth - 1)


def _number(value: Any) -> float | None:
    try:
        if hasattr(value, "item") and math.prod(value.shape) == 1:
            value = value.item()
        number = float(value) if isinstance(value, Real | Decimal) else math.nan
    except Exception:  # it may be any object, such as a proxy whose simulator has gone
        return None
    return number if abs(number) < LARGEST else None  # NaN fails too
