"""`inputs/`: what a run's environment consisted of and read, as lines of `[kind, name, digest]`.

Lines are only appended, so workers can add theirs, and a killed run keeps what it had.
"""

import contextlib
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # importing it would double the time that a worker takes to start
    from policygrad.runs.folder import RunFolder

Key = tuple[str, str]
Entries = dict[Key, str | None]
"""None withdraws an entry that turned out to be the environment's own state or output."""
ABSENT, UNSTEADY = "absent", "unsteady"
"""In place of a digest: the file was not there, or its content kept changing."""


def journal_of(run: "RunFolder", role: str) -> Path:
    """A run that goes on in a changed environment gets a new `sha256`, and with it new journals."""
    return run.path / "inputs" / (re.sub(r"\W", "", f"{role}_{run.info['env']['sha256']!s:.8}") + ".jsonl")


def append(journal: Path, entries: Entries) -> None:
    lines = "".join(json.dumps([*key, digest]) + "\n" for key, digest in entries.items())
    if lines:
        journal.parent.mkdir(exist_ok=True)
        with journal.open("ab", buffering=0) as file:
            file.write(lines.encode())


def read(journal: Path) -> dict[Key, str]:
    return parse(journal.read_bytes()) if journal.is_file() else {}


def parse(content: bytes) -> dict[Key, str]:
    """Of several digests for one name, the first counts."""
    first: dict[Key, str] = {}
    entries, withdrawn = {}, set()
    for line in content.splitlines():
        with contextlib.suppress(ValueError, TypeError):  # a kill may cut a line short
            kind, name, digest = json.loads(line)
            key = str(kind), str(name)
            if digest is None:
                withdrawn.add(key)
            entries[key] = digest if digest in (ABSENT, UNSTEADY) else first.setdefault(key, str(digest))
    return {key: digest for key, digest in entries.items() if key not in withdrawn}


def differ(before: str, now: str) -> bool:
    """Whether two digests show a change. A file that is gone may have moved, and a date may be that of a copy."""
    return UNSTEADY not in (before, now) and now != ABSENT and before.partition("@")[0] != now.partition("@")[0]


def read_other_data(first: "RunFolder", second: "RunFolder") -> bool:
    """Whether the environments of two runs found different content in one file or folder."""
    a, b = (read(journal_of(run, "env")) for run in (first, second))
    return any(differ(a[key], b[key]) for key in a.keys() & b.keys() if key[0] != "part")
