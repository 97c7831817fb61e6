"""What may appear in a page or a file that is made to be shared.

Any argument may be a secret, whatever its name, so values are shown only where their kind makes them harmless.
"""

import ast
import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from policygrad.errors import shell

HIDDEN = "(hidden)"
# Shorter texts are words such as "train", which also occur in our own sentences.
SHORTEST_SECRET = 6
ROOT = r"(?:file://)?(?:[A-Za-z]:[\\/]|\\\\|/|~/)"
FOLDER = r"[^\\/\s:]+(?: (?!-[-\w>])[^\\/\s:]+){0,4}[\\/]+"
FOLDERS_OF_ABSOLUTE_PATH = re.compile(rf"(?<![\w./\\])(?!/- ){ROOT}(?:{FOLDER})+")  # "+/- " begins none
ERROR_TEXT = re.compile(r"(it raised \w+).*, line \d+\)", re.DOTALL)
HELD_VALUE = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?<![\w.=])\d{6,}""")


def value(given: Any) -> Any:
    """Switches, and numbers too short to be a PIN or an account. Text and mappings may hold anything."""
    if isinstance(given, list | tuple):
        return [value(item) for item in given]
    is_short_number = isinstance(given, int | float) and abs(given) < 1e100 and float(f"{given:.3g}") == given
    return given if given is None or isinstance(given, bool) or is_short_number else HIDDEN


def arguments(given: Any) -> Any:
    return {name: value(item) for name, item in given.items()} if isinstance(given, dict) else value(given)


def secrets_in(given: Any) -> Iterator[str]:
    """The hidden values, to take out of any sentence that quotes them."""
    if isinstance(given, dict | list | tuple):
        for item in given.values() if isinstance(given, dict) else given:
            yield from secrets_in(item)
    elif value(given) == HIDDEN and len(str(given)) >= SHORTEST_SECRET:
        yield str(given)


def path(given: Path | str) -> str:
    """From the working folder if it lies there, and otherwise by its last name."""
    spelled, here = PureWindowsPath(given), Path.cwd()  # this reads either kind of slash
    if Path(given).is_relative_to(here) and here not in Path.home().parents:
        spelled = PureWindowsPath(Path(given).relative_to(here))
    parts = spelled.parts
    if spelled.anchor or ".." in parts:
        parts = parts[-2:] if spelled.name.startswith("seed-") or spelled.suffix == ".json" else parts[-1:]
    return "/".join(map(_folder_name, parts)) or "."


def without_folder(name: str) -> str:
    """A user's `FOLDER/FILE.py:name` as `FILE.py:name`. Any other name stays as it is."""
    return re.split(r"[\\/]", name)[-1] if ".py:" in name else name


def command(line: str, secrets: Iterable[str] = ()) -> str:
    if not line.startswith("policygrad "):  # a line of code for another trainer
        return text(line, secrets)
    words = (path(word) if re.search(r"[\\/]|_args=", word) else word for word in shlex.split(line))
    return shell(*(_without(word, secrets) for word in words))


def text(sentence: str, secrets: Iterable[str] = ()) -> str:
    """Without the secrets, and with each absolute path cut to its last name."""
    sentence = _without(sentence, secrets)
    if len(Path.home().parts) > 1:
        sentence = re.sub(rf"(?<![\w.]){re.escape(str(Path.home()))}\b", "~", sentence)
    return FOLDERS_OF_ABSOLUTE_PATH.sub("", sentence)


def evidence(sentence: str, secrets: Iterable[str] = ()) -> str:
    """A finding's words. The audit quotes what an environment holds, which may be a token or an account."""
    return text(HELD_VALUE.sub(HIDDEN, ERROR_TEXT.sub(r"\1", sentence)), secrets)


def change(sentence: str) -> tuple[str, list[str]]:
    """A journal's `env_args {...} -> {...}` with the values hidden, and the secrets that it held."""
    before, brace, rest = sentence.partition("{")
    if not brace:
        return text(sentence), []
    for closing in re.finditer("}", rest):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            given = ast.literal_eval(brace + rest[: closing.end()])
            after, secrets = change(rest[closing.end() :])
            return f"{text(before)}{arguments(given)}{after}", [*secrets_in(given), *secrets]
    return text(before) + HIDDEN, []


def _without(sentence: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        sentence = sentence.replace(secret, HIDDEN)
    return sentence


def _folder_name(name: str) -> str:
    """`try` and `sweep` name a folder after its settings, with a dash for each brace, quote or slash."""
    return re.sub(r"(?<=_args=).*|(?<==)(-[^\d.]|\w--).*", "...", name)
