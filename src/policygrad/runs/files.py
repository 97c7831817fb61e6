"""Files that are whole or absent, and tensors that know when they are damaged."""

import contextlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from policygrad.errors import BadInput, RunFailed, log

Tensors = dict[str, np.ndarray]
PATIENCE_SECONDS = 5


class Damaged(BadInput):
    """A file that is missing, or is not what was written."""


class WriteFailed(RunFailed):
    """The disk is full, or refuses."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteFailed(
            f"Cannot write {path}: {error.strerror}. Free some disk space, or check the folder."
        ) from None


def write_atomically(path: Path, content: bytes, durable: bool = False) -> None:
    """Safe against a killed process; if `durable`, against a power cut too."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            _retrying(lambda: partial.replace(path), f"replace {path}", PATIENCE_SECONDS)
            if durable:
                _sync_folder(path.parent)
        finally:
            partial.unlink(missing_ok=True)


def delete(path: Path, patience: float = PATIENCE_SECONDS) -> None:
    with writing(path):
        _retrying(lambda: path.unlink(missing_ok=True), f"delete {path}", patience)


def delete_if_possible(path: Path) -> None:
    """For an outdated file, which does no harm until the next save tries again."""
    with contextlib.suppress(WriteFailed):
        delete(path, patience=0.5)


def _retrying(change: Callable[[], object], what: str, patience: float) -> None:
    """Windows refuses while another program has the file open, which a reader or a virus scanner does briefly."""
    deadline = time.monotonic() + patience
    while True:
        try:
            change()
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise WriteFailed(f"Cannot {what}. Close any program that has it open.") from None
            time.sleep(0.05)


def _sync_folder(folder: Path) -> None:
    """A new name survives a power cut only once its folder is on disk. Windows and some shares cannot be asked."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode(), durable=True)


def strict_json(content: Any) -> str:
    """JSON that any parser reads: null stands for NaN and infinity."""
    return json.dumps(json.loads(json.dumps(content, default=str), parse_constant=lambda _: None), indent=2)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Damaged(f"{path} is damaged or missing ({error}). Restore it from a copy.") from None
    if not isinstance(content, dict):
        raise Damaged(f"{path} is damaged. Restore it from a copy.")
    return content


def read_json_lines(path: Path, keys: set[str]) -> Iterator[dict[str, Any]]:
    """Each line that is an object with these keys. A missing file has none."""
    if not path.exists():
        return
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, start=1):
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if isinstance(row, dict) and row.keys() >= keys:
                yield row
            elif line.endswith("\n") and line.strip():  # a kill may cut the last line short, which is no damage
                log.warning(f"Line {number} of {path} is damaged, and is left out.")


def write_tensors(path: Path, tensors: Tensors, header: dict[str, Any], durable: bool = False) -> None:
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    text = json.dumps(header)
    # One entry, because safetensors writes several in a random order, and equal runs should give equal files.
    metadata = {"policygrad": f"{_checksum(tensors, text)} {text}"}
    write_atomically(path, safetensors.numpy.save(tensors, metadata), durable)


def read_tensors(path: Path) -> tuple[Tensors, dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            checksum, _, text = (file.metadata() or {}).get("policygrad", "").partition(" ")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, TypeError, safetensors.SafetensorError):
        raise Damaged(f"{path} is {'damaged' if path.exists() else 'missing'}") from None
    if checksum != _checksum(tensors, text):
        raise Damaged(f"{path} is damaged")
    return tensors, json.loads(text)


def _checksum(tensors: Tensors, text: str) -> str:
    checksum = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(tensor.tobytes(), zlib.crc32(f"{name}{tensor.dtype}{tensor.shape}".encode(), checksum))
    return f"{checksum:08x}"
