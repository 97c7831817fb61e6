"""Values as people type them, on a command line or in a file."""

import datetime
import json
import math
import os
from typing import Annotated, Any

from pydantic import BeforeValidator

from policygrad.settings import schedule
from policygrad.settings.literals import literal

SUFFIXES = {"k": "e3", "m": "e6"}


def number(value: Any) -> float:
    try:
        return float(str(value))
    except ValueError:
        hint = " with a decimal point and no commas" if "," in str(value) else ""
        raise ValueError(f"give a number{hint}") from None


def count(value: Any) -> int:
    """100000, 100_000, 1e5 and 100k are all the same."""
    text = str(value).strip().lower()
    if text.isdecimal():
        return int(text)
    amount = number(text[:-1] + SUFFIXES[text[-1]] if text[-1:] in SUFFIXES else text)
    if not amount.is_integer():
        raise ValueError("give a whole number")
    return int(amount)


def widths(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip("[]() ").replace("x", ",").replace(",", " ").split()
    return [value] if isinstance(value, int | float) else value


def word(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def nothing(value: Any) -> Any:
    return None if word(value) in ("none", "null", "off") else value


def lam(value: Any) -> float | str:
    return "auto" if word(value) == "auto" else schedule.parse(value, 0, 1)


def plain_data(value: Any) -> Any:
    """As JSON gives it back, so that a stored run makes the very same environment again."""

    def convert(item: Any) -> Any:
        if isinstance(item, os.PathLike | datetime.date):
            return str(item)
        if getattr(item, "shape", None) == ():
            return item.item()
        raise ValueError(f"a {type(item).__name__} cannot be stored. Pass a function that makes the environment")

    value = literal(value) if isinstance(value, str) else value
    return json.loads(json.dumps(value or {}, default=convert))


Arguments = Annotated[dict[str, Any], BeforeValidator(plain_data)]
Number = Annotated[float, BeforeValidator(number)]
Count = Annotated[int, BeforeValidator(count)]
Lam = Annotated[float | str, BeforeValidator(lam)]
Scheduled = Annotated[float | str, BeforeValidator(lambda value: schedule.parse(value, 0, math.inf))]
Folder = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, os.PathLike) else value)]
AnyCase = BeforeValidator(word)
OrNone = BeforeValidator(nothing)
Widths = BeforeValidator(widths)
