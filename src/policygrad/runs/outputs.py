"""The files that commands write on request. Each shows who wrote it, so that none replaces a user's own."""

import re
from pathlib import Path

from policygrad.errors import BadInput

MAKER = "policygrad"
HEAD_BYTES = 16 * 2**20
# How each kind of output begins. A journal must match to its end, since people add notes to one.
SIGNATURES = {
    ".html": rb"<!doctype html>.{0,500}<title>policygrad report</title>",
    ".md": rb"# Journal\r?\n(\r?\n## [^\n]*\n\r?\n(- \*\*(Task|Change|Result):\*\* [^\n]*\n){3})*\Z",
    ".onnx": rb"\x08.\x12\x0apolicygrad",
    # Plots from version 0.1 name no software, and are known by their height and their 110 dots per inch.
    ".png": rb"\x89PNG(.{33}tEXtSoftware\x00policygrad|.{18}\x01[\xe4\xce].{13}pHYs(\x00\x00\x10\xeb){2})",
    ".gif": rb"GIF89a.{0,900}\x21\xfe\x0apolicygrad\x00",
    ".json": rb'\{\n(?=.*\n  "(recommended_lam|confirmation)": )(?=.*\n  "(estimators|cells)": )',
}
SIGNATURES[".htm"] = SIGNATURES[".html"]


def check_output(path: Path | str, *suffixes: str, force: bool = False) -> Path:
    """Where an output may go. Even with `force` the name must fit, so a slip cannot cost a run's file."""
    path = Path(path).expanduser()
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise BadInput(f"{path} must be the name of a {suffixes[0]} file, such as out{suffixes[0]}.")
    if not force:
        check_replaceable(path, "Choose another --out, or replace it with --force.")
    return path


def check_replaceable(path: Path, cure: str = "Move it, or choose another --out.") -> None:
    if path.exists() and not _is_ours(path):
        raise BadInput(f"{path} exists and is not as policygrad writes it, so it is kept. {cure}")


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        return False
    # Videos from version 0.1 have no signature, and are known by their place in a run.
    is_runs_video = path.name == "episode.gif" and path.with_name("run.json").exists() and b"NETSCAPE2.0" in head
    return not head or is_runs_video or bool(re.match(SIGNATURES[path.suffix.lower()], head, re.DOTALL))
