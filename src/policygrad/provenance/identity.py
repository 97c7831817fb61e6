"""What an environment consists of: the user's code by its files, a package by its version, and the rest by value."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import sys
import uuid
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from policygrad.provenance import source_files
from policygrad.provenance.hash_values import ValueHasher
from policygrad.provenance.importing import file_of
from policygrad.provenance.patches import Patch, against_text, in_entry_point

# Bytecode and pickles can be compared only between equal versions.
VERSIONS = f"{sys.implementation.cache_tag} numpy-{np.__version__} gymnasium-{gym.__version__}"
TARGET = f"the target, {VERSIONS}"


class Identity:
    """Everything that a class, function, instance or registered id leads to."""

    def __init__(self, target: Any, file: Path | None = None, project: Path | None = None) -> None:
        self.modules: dict[str, Path] = {}
        self.patches: list[Patch] = []
        self._values, self._facts = ValueHasher(), set[str]()
        self._counted = {"__main__"}  # a script's definitions count by value
        self.texts = self._values.texts
        """Those among its values, some of which may name files."""
        if file:
            self._add_file(file, project)
        self._add_value("the target", target)
        for env_id in sorted(self.texts & gym.registry.keys()):
            self.patches += in_entry_point(gym.registry[env_id])
        self._add_value("the patches", tuple(patch[1:] for patch in self.patches))
        self._add_variables(self._values.words, self.texts)
        if not self._values.is_complete:
            self._facts.add(uuid.uuid4().hex)  # sameness cannot be shown, so this equals no other identity

        values = self._values.digests
        sources = {f"module {name}": source_files.source_digest(file) for name, file in self.modules.items()}
        facts = sorted(sources.values()), values, sorted(self._facts)
        self.sha256 = hashlib.sha256(repr(facts).encode()).hexdigest()
        """Equal only for the same code, values, versions and environment variables."""
        self.parts = sources | {f"{name}, {VERSIONS}": values[name] for name in values.keys() - self._values.state}
        """Digests by name, of what stays the same while the environment is used."""

    def _add_value(self, name: str, value: Any) -> None:
        self._values.add(name, value)
        for module in sorted(self._values.modules | source_files.entry_point_modules(self.texts)):
            self._add_module(module)

    def _add_module(self, name: str) -> None:
        if name in self._counted:
            return
        self._counted.add(name)
        self._facts.add(_installed_version(name.partition(".")[0]))
        file = file_of(sys.modules.get(name)) or source_files.find_module(name, source_files.import_path())
        if file is None:  # it may be a package with no file of its own
            for inner in sorted(other for other in sys.modules if other.startswith(f"{name}.")):
                self._add_module(inner)
        elif not source_files.is_installed(file):
            self._add_file(file)

    def _add_file(self, file: Path, project: Path | None = None) -> None:
        if file in self.modules.values():
            return
        found = source_files.user_modules(file, source_files.home_folders(file, project))
        new = {name: other for name, other in found.items() if other not in self.modules.values()}
        self.modules |= {name if name not in self.modules else str(other): other for name, other in new.items()}
        self.patches += against_text(new)
        for other in new.values():
            tree = source_files.syntax(other)
            self._add_variables(source_files.words(tree), source_files.texts(tree))
            packages = {name.partition(".")[0] for dots, name in source_files.imports(other) if not dots}
            self._facts.update(map(_installed_version, packages))
            for env_id in sorted(source_files.texts(tree) & gym.registry.keys()):
                self._add_value(env_id, env_id)

    def _add_variables(self, words: set[str], texts: set[str]) -> None:
        """Reading an environment variable raises no audit event."""
        if words & {"environ", "getenv"}:
            self._facts |= {f"{name}={os.environ[name]}" for name in texts & os.environ.keys()}


@functools.cache
def _installed_version(package: str) -> str:
    if package in sys.stdlib_module_names:
        return ""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, ValueError):
        return f"{package} {importlib.metadata.version(package)}"
    file = source_files.find_module(package, source_files.import_path())
    if file is None or not source_files.is_installed(file):
        return ""
    # Its distribution has another name, and the search for that is slow.
    distributions = importlib.metadata.packages_distributions().get(package, [])
    return f"{package} {sorted(map(importlib.metadata.version, distributions))}"
