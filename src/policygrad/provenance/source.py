"""The code that the user named: an id, `module:Name`, `file.py:Name`, a class, a factory or an instance."""

import dataclasses
import inspect
import re
import weakref
from dataclasses import dataclass, field
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from policygrad import runtime
from policygrad.errors import BadInput, did_you_mean
from policygrad.provenance import source_files
from policygrad.provenance.hash_values import held_by
from policygrad.provenance.identity import Identity
from policygrad.provenance.importing import file_of, forget_edited, import_member, import_place
from policygrad.provenance.patches import Patch

_outdated: weakref.WeakKeyDictionary[Any, Path] = weakref.WeakKeyDictionary()
"""Classes and functions that the user still holds, though their file has changed."""


@dataclass(frozen=True)
class Source:
    name: str
    address: str | None
    """Text that finds the environment again in another process, if any does."""
    file: Path | None = None
    given: Any = field(default=None, compare=False)
    """The class, factory or instance, where the user passed one."""
    spec: EnvSpec | None = field(default=None, compare=False)
    """A registered id's entry, which a child process may lack."""
    project: Path | None = None
    """A further folder that the file may import from."""

    @classmethod
    def of(cls, env: Any, project: Path | None = None) -> "Source":
        if isinstance(env, Source):
            return env
        runtime.prepare()
        if isinstance(env, str | Path):
            return _from_text(str(env), project)
        if is_instance(env):
            return cls(instance_name(env), None, given=env)
        if not callable(env):
            raise BadInput(f"{env!r:.60} is no environment. Give an id, a class, a function or an instance.")
        return _from_callable(env)

    @cached_property
    def target(self) -> Any:
        """The spec, class, factory or instance. It is imported once, so an edit cannot change a run half way."""
        if self.given is not None:
            return self.given
        target = self.spec or import_member(self.address or "", self.project)
        if isinstance(target, EnvSpec) and (entry_point := _users_entry_point(target)):
            return dataclasses.replace(target, entry_point=import_member(entry_point))
        return target

    def identity(self) -> Identity:
        """As it was when first asked for."""
        return self._first_identity

    def current_identity(self) -> Identity:
        return Identity(self.target, self._users_file, self.project)

    _first_identity = cached_property(current_identity)

    @cached_property
    def patches(self) -> list[Patch]:
        """What this process has changed in the environment's modules."""
        return self.identity().patches

    @property
    def _users_file(self) -> Path | None:
        return self.file.resolve() if self.file and not source_files.is_installed(self.file) else None

    @property
    def home(self) -> Path:
        """The folder that its data moves with."""
        return self._users_file.parent if self._users_file else Path.cwd()

    @property
    def is_in_script(self) -> bool:
        return getattr(self.given, "__module__", None) == "__main__"

    @property
    def is_instance(self) -> bool:
        return is_instance(self.given) or isinstance(self.target, gym.vector.VectorEnv)

    def is_users(self, env: Any) -> bool:
        """Whether what was made from it is the user's own object, which we must not close."""
        return self.is_instance or any(getattr(env, "unwrapped", env) is held for held in self.held_vector_envs)

    @cached_property
    def held_vector_envs(self) -> list[Any]:
        """Those that a function may return without making them, as `lambda: envs` does."""
        return held_by(self.target, gym.vector.VectorEnv) if callable(self.target) else []

    def __getstate__(self) -> dict[str, Any]:
        """A child process imports the target itself, and is told what was patched here."""
        if held_by(self.given, Connection):
            raise BadInput(
                f"This {self.name} talks to other processes, and cannot be sent to one. Pass a function that makes it."
            )
        return {part.name: getattr(self, part.name) for part in dataclasses.fields(self)} | {"patches": self.patches}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.patches:
            _ = self.target  # which makes its modules importable
        for patch in self.patches:
            patch.apply()


def _from_text(text: str, project: Path | None) -> Source:
    if text.endswith(".py"):
        raise BadInput(f"Name the environment in the file too, as in {text}:MyEnv.")
    place, _, name = text.rpartition(":")
    if not place:
        if text not in gym.registry:
            raise BadInput(f"There is no environment {text!r}. {_hint(text)}")
        return Source(text, text, spec=gym.spec(text))
    import_member(text, project)
    file = file_of(import_place(place, project))
    return Source(name, f"{file}:{name}" if place.endswith(".py") else text, file, project=project)


def _hint(unknown: str) -> str:
    latest = [known for known in sorted(gym.registry) if known.lower().startswith(f"{unknown.lower()}-v")]
    if latest:
        return f"Did you mean {latest[-1]}?"
    module = "ale_py" if unknown.startswith("ALE/") else "MODULE"
    near = did_you_mean(unknown, gym.registry) or "Give a Gymnasium id or FILE.py:Name."
    return f"{near} If another package registers it, put that module first: {module}:{unknown}."


def _from_callable(factory: Any) -> Source:
    name = getattr(factory, "__name__", None) or getattr(getattr(factory, "func", None), "__name__", "environment")
    if edited := _edited_file(factory):
        return _from_text(f"{edited}:{name}", None)
    module = inspect.getmodule(factory)
    file = file_of(module)
    if module is None or getattr(module, name, None) is not factory or file is None or file.suffix != ".py":
        return Source(name.strip("<>"), None, given=factory)
    is_script = module.__name__ == "__main__"
    place = module.__name__ if module.__package__ and not is_script else file
    # Importing a script that has no main guard would start its training again.
    if is_script and not re.search(rb"__name__\s*==", file.read_bytes()):
        return Source(name, None, None, factory)
    return Source(name, f"{place}:{name}", file, factory)


def _edited_file(factory: Any) -> Path | None:
    """The file of a module's class or function, if its code was edited after the user imported it."""
    if not (inspect.isclass(factory) or inspect.isfunction(factory)) or factory.__module__ == "__main__":
        return None
    module = inspect.getmodule(factory)
    file = file_of(module) if getattr(module, factory.__name__, None) is factory else None
    is_users = file and not source_files.is_installed(file)
    if file and is_users and forget_edited(source_files.user_modules(file, source_files.home_folders(file))):
        _outdated[factory] = file
    return _outdated.get(factory)


def _users_entry_point(spec: EnvSpec) -> str | None:
    """The address of an id's class, where Gymnasium could hold an outdated import of it."""
    if not isinstance(spec.entry_point, str):
        edited = _edited_file(spec.entry_point)
        return f"{edited}:{getattr(spec.entry_point, '__name__', '')}" if edited else None
    file = source_files.find_module(spec.entry_point.partition(":")[0], source_files.import_path())
    return spec.entry_point if file and not source_files.is_installed(file) else None


def is_instance(env: Any) -> bool:
    """gymnax's has `step_env`, and may come as a pair with its parameters."""
    env = env[0] if isinstance(env, tuple) and env else env
    return not isinstance(env, type) and (hasattr(env, "step") or hasattr(env, "step_env"))


def instance_name(env: Any) -> str:
    env = env[0] if isinstance(env, tuple) else env
    if hasattr(env, "step_env"):
        return str(getattr(env, "name", type(env).__name__))
    spec = getattr(env, "spec", None)
    return str(spec.id) if spec else type(getattr(env, "unwrapped", env)).__name__
