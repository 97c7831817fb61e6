"""The user's code that settings name, beside the training environment: an algorithm, a network, a controller..."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput
from policygrad.provenance.source import Source
from policygrad.provenance.trust import Record, record_address, recorded_source, resolve_function
from policygrad.runs.folder import RunFolder
from policygrad.settings import Settings

NamedCode = dict[str, Source]
"""By the setting that names it."""

CONTROLLERS = ("controller", "imitate")
SETTINGS = ("algo", "optimizer", "network", "eval_env", *CONTROLLERS)
# How many parameters each takes, where it is a function.
PARAMETERS = {"algo": None, "optimizer": 1, "network": 2, "controller": 1, "imitate": 1}


def names_code(setting: str, value: Any) -> bool:
    """Some settings also take the plain name of something that is built in."""
    is_address = ":" in str(value) or str(value).endswith(".py")
    return is_address if setting in ("algo", "optimizer", "network") else value is not None


def without_objects(flags: Mapping[str, Any]) -> tuple[dict[str, Any], NamedCode]:
    """In Python the code itself may be given. The settings then hold its name."""
    given = [name for name in SETTINGS if not isinstance(flags.get(name), str | Path | None)]
    objects = {name: _source(name, flags[name]) for name in given}
    names = {name: source.address or f"<object>:{source.name}" for name, source in objects.items()}
    return {**flags, **names}, objects


def chosen_code(settings: Settings, known: NamedCode) -> NamedCode:
    """What is not `known` is imported as the settings spell it, so those must come from the user."""
    return {name: known.get(name) or _source(name, getattr(settings, name)) for name in _named(settings)}


def controller_source(given: Any, setting: str = "controller") -> Source:
    """`FILE.py:function`, `module:function`, or the callable itself."""
    if isinstance(given, str | Path) and (":" not in str(given) or str(given).endswith(".py")):
        example = f"{given}:function" if str(given).endswith(".py") else "FILE.py:function"
        raise BadInput(f"{setting} cannot be {given!s:.60}. Name a function and its file, as in {example}.")
    source = Source.of(given) if isinstance(given, str | Path | Source) or callable(given) else None
    if source is None or not callable(source.target):
        raise BadInput(f"{setting} cannot be {given!s:.60}. Give a function from an observation to an action.")
    is_object = source.given is not None and not hasattr(source.given, "__name__")
    return dataclasses.replace(source, name=type(source.given).__name__) if is_object else source


def recorded_code(run: RunFolder, settings: Settings, skip: Any = ()) -> NamedCode:
    """A stored run's code but for its controllers. It may be a stranger's. `skip` has those given anew."""
    return _recorded(run, settings, [name for name in _named(settings) if name not in (*skip, *CONTROLLERS)])


def recorded_controllers(run: RunFolder, settings: Settings, skip: Any = ()) -> NamedCode:
    """The same for its controllers, which only training needs."""
    return _recorded(run, settings, [name for name in _named(settings) if name in CONTROLLERS and name not in skip])


def _recorded(run: RunFolder, settings: Settings, names: list[str]) -> NamedCode:
    code = {}
    for name in names:
        record, option = run.info.get("code", {}).get(name), f"--{name.replace('_', '-')}"
        if not record or not record["address"] or record["given"] != getattr(settings, name):
            raise BadInput(
                f"{run.path} does not say where its {name}, {getattr(settings, name)}, is. Give it again, as "
                f"{option} FILE.py:name or {name}=."
            )
        if name == "eval_env":
            code[name] = recorded_source(record, run.path, settings.eval_env_args, option)
        else:
            code[name] = _source(name, resolve_function(record, run.path, PARAMETERS[name], option))
    return code


def record_code(code: NamedCode, settings: Settings, run: Path) -> dict[str, Record]:
    records = {}
    for name, source in code.items():
        arguments = settings.eval_env_args if name == "eval_env" else {}
        place = record_address(source.address, run, arguments) if source.address else {"address": None}
        records[name] = {"name": source.name, "given": getattr(settings, name), **place}
    return records


def _source(name: str, given: Any) -> Source:
    if name in ("algo", "optimizer") and not (isinstance(given, str | Path | Source) or callable(given)):
        wanted = "the class itself" if name == "algo" else "a function of the learning rate, such as optax.adamw"
        raise BadInput(f"{name} cannot be a {type(given).__name__}. Give {wanted}.")
    if name == "algo" and str(given).endswith(".py"):
        raise BadInput(f"Name the algorithm in the file too, as in {given}:MyAlgorithm.")
    return controller_source(given, name) if name in CONTROLLERS else Source.of(given)


def _named(settings: Settings) -> list[str]:
    return [name for name in SETTINGS if names_code(name, getattr(settings, name))]
