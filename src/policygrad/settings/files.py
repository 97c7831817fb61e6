"""TOML, YAML and JSON files that people type."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput, describe
from policygrad.settings.literals import read_yaml

MAX_BYTES = 8 * 2**20


def read_mapping(path: Path) -> dict[str, Any]:
    readers: dict[str, Any] = {".toml": tomllib.loads, ".yaml": read_yaml, ".yml": read_yaml, ".json": _json}
    if path.suffix.lower() not in readers:
        raise BadInput(f"{path} must be a .toml, .yaml or .json file.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB. Check the path.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not text.strip():
        raise BadInput(f"{path} is empty. Check that it was saved.")
    try:
        content = readers[path.suffix.lower()](text)
    except (ValueError, RecursionError) as error:
        problem = describe(error).partition(": ")[2]
        raise BadInput(f"Cannot read {path}: {problem}. {_cure(text, problem)}") from None
    if not isinstance(content, dict):
        raise BadInput(f"{path} must hold names with their values, one to a line.")
    return content


def _cure(text: str, problem: str) -> str:
    if "\N{NO-BREAK SPACE}" in text:
        return "It holds a no-break space, as pasted text often does. Replace that with a plain one."
    found = re.search(r"line (\d+)", problem)
    line = text.split("\n")[int(found[1]) - 1 :][:1] if found else []
    return f"Mend it at or before {line[0].strip()[:60]!r}." if line else "Mend the file."


def _json(text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for name, value in pairs:
            if name in mapping:
                raise ValueError(f"{name} is given twice")
            mapping[name] = value
        return mapping

    return json.loads(text, object_pairs_hook=without_repeats)
