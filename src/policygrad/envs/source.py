"""How to make an environment: from an id, `module:Name`, `file.py:Name`, a class, a factory or an instance."""

import copy
import hashlib
import importlib
import inspect
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from policygrad import runtime
from policygrad.envs import tasks
from policygrad.errors import BadInput, describe, log, suggestion

tasks.register()
EXTRAS = ("box2d", "mujoco")


@dataclass(frozen=True)
class Source:
    name: str
    address: str | None
    """Text that finds the environment again in another process, if any does."""
    file: Path | None = None
    given: Any = field(default=None, compare=False)
    """The class, factory or instance, where the user passed one."""
    spec: gym.envs.registration.EnvSpec | None = field(default=None, compare=False)
    """A registered id's entry, which a child process may lack."""

    @classmethod
    def of(cls, env: Any) -> "Source":
        if isinstance(env, Source):
            return env
        runtime.prepare()
        if isinstance(env, str | Path):
            return _from_text(str(env))
        if _is_instance(env):
            spec = getattr(env, "spec", None)
            return cls(spec.id if spec else type(getattr(env, "unwrapped", env)).__name__, None, given=env)
        if not callable(env):
            raise BadInput(f"{env!r:.60} is no environment. Give an id, a class, a function or an instance.")
        return _from_callable(env)

    @classmethod
    def recorded(cls, record: dict[str, Any], override: Any = None) -> "Source":
        """The environment of a stored run, or the one that the user names in its place."""
        if override is None and record["address"] is None:
            raise BadInput(
                f"{record['name']} was passed as an object that no file or module names. Give it again, as --env "
                "FILE.py:Name or env=."
            )
        try:
            source = cls.of(record["address"] if override is None else override)
        except BadInput as error:
            raise BadInput(f"{error}{' If it has moved, give --env.' if override is None else ''}") from None
        if record["sha256"] and source.record()["sha256"] not in (record["sha256"], None):
            log.warning(f"{source.file} has changed since this run began, so results may differ.")
        return source

    def record(self) -> dict[str, Any]:
        digest = hashlib.sha256(self.file.read_bytes()).hexdigest() if self.file else None
        return {"name": self.name, "address": self.address, "sha256": digest}

    @property
    def is_instance(self) -> bool:
        return _is_instance(self.given)

    def make(self, arguments: dict[str, Any], limit: int | None = None, original: bool = False) -> Any:
        """A new environment. An instance is copied, unless the `original` is asked for."""
        if self.is_instance:
            if arguments:
                raise BadInput(f"An instance of {self.name} is already made, so it takes no env_args. Pass its class.")
            return self.given if original else copy.deepcopy(self.given)
        try:
            target = self.spec or (_import(self.address or "") if self.given is None else self.given)
            if isinstance(target, str | gym.envs.registration.EnvSpec):
                # Our own checks cover every step, and Gymnasium's would only warn about the first.
                defaults: dict[str, Any] = {"disable_env_checker": True, "max_episode_steps": limit}
                return gym.make(target, **defaults | arguments)
            return copy.deepcopy(target) if _is_instance(target) and not arguments else target(**arguments)
        except Exception as error:
            extra = next((extra for extra in EXTRAS if extra in str(error).lower()), None)
            if extra and isinstance(error, gym.error.DependencyNotInstalled):
                raise BadInput(f"{self.name} needs {extra}. In policygrad's folder: pip install '.[{extra}]'") from None
            cure = "Check its arguments (--env-arg NAME=VALUE)." if isinstance(error, TypeError) else "Mend it first."
            raise BadInput(f"Cannot make {self.name}: {describe(error)}. {cure}") from error


def import_file(path: Path) -> ModuleType:
    """Run a user's file as a module, with its neighbours importable. An unchanged file runs once per process."""
    if not path.is_file():
        hint = suggestion(path.name, [other.name for other in path.parent.glob("*.py")]) or "Check the path."
        raise BadInput(f"There is no file {path}. {hint}")
    code = path.read_bytes()
    name = f"_policygrad_{path.stem}_{hashlib.sha256(bytes(path.resolve()) + code).hexdigest()[:12]}"
    if name not in sys.modules:
        _make_importable(path.resolve().parent)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path.resolve())
        try:
            exec(compile(code, module.__file__, "exec", dont_inherit=True), module.__dict__)
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise BadInput(f"Importing {path} failed: {describe(error)}. Mend the file.") from error
    return sys.modules[name]


def import_member(address: str) -> Any:
    """What `file.py:name` or `package.module:name` names."""
    place, _, name = address.rpartition(":")
    return _member(_import_place(place), place, name)


def _import(address: str) -> Any:
    """A registered id as text, or else the object that the address names."""
    place, _, name = address.rpartition(":")
    if not place:
        return name
    module = _import_place(place)
    return name if name in gym.registry and not hasattr(module, name) else _member(module, place, name)


def _import_place(place: str) -> ModuleType:
    if place.endswith(".py"):
        return import_file(Path(place).expanduser())
    _make_importable(Path.cwd())
    try:
        return importlib.import_module(place)
    except Exception as error:
        raise BadInput(f"Cannot import {place}: {describe(error)}. For a file, write FILE.py:Name.") from error


def _member(module: ModuleType, place: str, name: str) -> Any:
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise BadInput(f"{place} has no {name!r}. {suggestion(name, own)}".strip())
    return getattr(module, name)


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _from_text(text: str) -> Source:
    if text.endswith(".py"):
        raise BadInput(f"Name the environment in the file too, as in {text}:MyEnv.")
    place, _, name = text.rpartition(":")
    if not place:
        if text not in gym.registry:
            latest = [known for known in sorted(gym.registry) if known.lower().startswith(f"{text.lower()}-v")]
            hint = f"Did you mean {latest[-1]}?" if latest else suggestion(text, gym.registry)
            raise BadInput(f"There is no environment {text!r}. {hint or 'Give a Gymnasium id or FILE.py:Name.'}")
        return Source(text, text, spec=gym.spec(text))
    _import(text)
    file = getattr(_import_place(place), "__file__", None)
    return Source(name, f"{file}:{name}" if place.endswith(".py") else text, Path(file) if file else None)


def _from_callable(factory: Any) -> Source:
    name = getattr(factory, "__name__", None) or getattr(getattr(factory, "func", None), "__name__", "environment")
    module = inspect.getmodule(factory)
    file = Path(getattr(module, "__file__", None) or "")
    if module is None or getattr(module, name, None) is not factory or file.suffix != ".py" or not file.is_file():
        return Source(name.strip("<>"), None, given=factory)
    # Importing a script that has no main guard would start its training again.
    if module.__name__ == "__main__" and not re.search(rb"__name__\s*==", file.read_bytes()):
        return Source(name, None, file.resolve(), factory)
    place = module.__name__ if module.__package__ else file.resolve()
    return Source(name, f"{place}:{name}", file.resolve(), factory)


def _is_instance(env: Any) -> bool:
    return not isinstance(env, type) and hasattr(env, "step")
