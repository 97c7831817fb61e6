"""What tracing gave, kept between processes. JAX keeps compiled code too, but must trace before it can look that up."""

import contextlib
import os
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from policygrad import runtime
from policygrad.programs.fingerprints import fingerprint

Result = TypeVar("Result")
MOST_KEPT = 1000


def place_for(*parts: Any) -> Path | None:
    """The file for what follows from these parts, if that can be kept."""
    key = None if runtime.user_governs_cache() else fingerprint(*parts)
    return runtime.cache_folder() / "traces" / key if key else None


def kept(file: Path | None, make: Callable[[], Result]) -> Result:
    """What the file holds, or else `make()`. A cache that is damaged or cannot be written only costs time."""
    if file is None:
        return make()
    with contextlib.suppress(OSError, zlib.error):
        return pickle.loads(zlib.decompress(file.read_bytes()))
    result = make()
    with contextlib.suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = file.with_suffix(f".{os.getpid()}")
        partial.write_bytes(zlib.compress(pickle.dumps(result), level=1))
        partial.replace(file)
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-MOST_KEPT]:
            old.unlink()
    return result
