"""What a trace depends on, as a hash. Only policygrad's own code has one, since a user's may read anything."""

import dataclasses
import hashlib
import os
import platform
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import jaxlib
import numpy as np

from policygrad import runtime
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.observations import ObservationSpec

PACKAGE = Path(__file__).parents[1]
# Read as the package loads, so that a later edit is not taken for the code that runs.
SOURCE = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(PACKAGE.rglob("*.py")))).hexdigest()
TRACED = "algorithms", "collect.acting", "collect.compiled", "envs.jax_", "envs.twins", "estimators", "networks"
TRACED_MODULES = tuple(f"policygrad.{name}" for name in (*TRACED, "programs", "rollout", "spaces"))
INSTALLED = "<frozen", f"{PACKAGE}{os.sep}", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
PLAIN = int | float | str | None


class _Foreign(Exception):
    """A user's code takes part."""


def fingerprint(*parts: Any) -> str | None:
    """Of functions, settings and shapes, with the code and the options of JAX that they are traced under."""
    versions = jax.__version__, jaxlib.__version__, np.__version__
    # Machine code fits one processor, and a home folder may serve many.
    machine = platform.node(), np.show_config("dicts").get("SIMD Extensions"), runtime.cores()
    options = runtime.CPU_OPTIONS, os.environ.get("XLA_FLAGS"), sorted(jax.config.values.items())
    try:
        facts = SOURCE, versions, machine, options, list(_constants()), _described(parts)
    except _Foreign:
        return None
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _described(value: Any) -> Any:
    if isinstance(value, PLAIN | ObservationSpec | ActionSpec | jax.ShapeDtypeStruct | jax.tree_util.PyTreeDef):
        return value
    if isinstance(value, tuple):
        return tuple(map(_described, value))
    maker = value if isinstance(value, FunctionType) else type(value)
    if not maker.__module__.startswith(TRACED_MODULES) or "<" in maker.__qualname__:
        raise _Foreign
    names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else vars(value)
    return maker.__module__, maker.__qualname__, [_described(getattr(value, name)) for name in names]


def _constants() -> Iterator[Any]:
    """As they are in memory, where a script may have replaced one, or a function."""
    modules = [sys.modules[name] for name in sorted(sys.modules) if name.startswith(TRACED_MODULES)]
    for module in modules:
        classes = [x for x in vars(module).values() if isinstance(x, type) and x.__module__ == module.__name__]
        for name, value in (pair for holder in (module, *classes) for pair in vars(holder).items()):
            is_written = isinstance(value, FunctionType) and not name.startswith("__")  # dataclasses generate those
            if is_written and not value.__code__.co_filename.startswith(INSTALLED):
                raise _Foreign
            if name.isupper() and isinstance(value, PLAIN | tuple):
                yield name, value
