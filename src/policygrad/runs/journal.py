"""The journal: three lines per experiment. It is kept in `runs/`, and beside each run that an entry is about."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from policygrad.runs import sharing
from policygrad.runs.files import read_json_lines, writing
from policygrad.runs.folder import RUNS

FILE = "journal.jsonl"


class Entry(NamedTuple):
    time: str
    task: str
    change: str
    why: str
    result: str

    @property
    def lines(self) -> dict[str, str]:
        return {"Task": self.task, "Change": f"{self.change}, because: {self.why}", "Result": self.result}

    def shareable(self, secrets: Iterable[str] = ()) -> "Entry":
        change, quoted = sharing.change(self.change)
        secrets = [*secrets, *quoted]
        task = re.sub(r"(?<= seeds \().*(?=\)$)", lambda run: sharing.path(run[0]), self.task)
        task, why, result = (sharing.text(line, secrets) for line in (task, self.why, self.result))
        return Entry(self.time, task, change, why, result)


def append(entry: Entry, folders: Iterable[Path]) -> None:
    for folder in {folder.resolve() for folder in (RUNS, *folders)}:
        with writing(folder / FILE):
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / FILE).open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry._asdict()) + "\n")


def read(folders: Iterable[Path]) -> list[Entry]:
    rows = (row for folder in folders for row in read_json_lines(folder / FILE, set(Entry._fields)))
    entries = [Entry(*(str(row[name]) for name in Entry._fields)) for row in rows]
    return sorted(dict.fromkeys(entries), key=lambda entry: entry.time)


def to_markdown(entries: Iterable[Entry]) -> str:
    """Markdown is for sharing, so it leaves out secrets and absolute paths."""
    sections = (
        f"## {_literal(entry.time)}\n\n"
        + "".join(f"- **{name}:** {_literal(text)}\n" for name, text in entry.lines.items())
        for entry in map(Entry.shareable, entries)
    )
    return "\n".join(["# Journal\n", *sections])


def _literal(text: str) -> str:
    """The user's words stay words: no markup, HTML or new blocks."""
    text = re.sub(r"([\\`*\[\]|~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
