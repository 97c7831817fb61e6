"""The user's code that settings name, beside the training environment: a network, and an evaluation environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from policygrad.envs.addresses import Record, record_address, resolve_function
from policygrad.envs.records import recorded_source
from policygrad.envs.source import Source
from policygrad.errors import BadInput
from policygrad.runs.folder import RunFolder
from policygrad.settings import Settings

NamedCode = dict[str, Source]
"""By the setting that names it."""

SETTINGS = ("network", "eval_env")
BUILT_IN = {"network": ("auto", "mlp", "cnn"), "eval_env": (None,)}


def without_objects(flags: Mapping[str, Any]) -> tuple[dict[str, Any], NamedCode]:
    """In Python the code itself may be given. The settings then hold its name."""
    objects = {name: Source.of(flags[name]) for name in SETTINGS if not isinstance(flags.get(name), str | Path | None)}
    names = {name: source.address or f"<object>:{source.name}" for name, source in objects.items()}
    return {**flags, **names}, objects


def chosen_code(settings: Settings, known: NamedCode) -> NamedCode:
    """What is not `known` is imported as the settings spell it, so those must come from the user."""
    return {name: known.get(name) or Source.of(getattr(settings, name)) for name in _named(settings)}


def recorded_code(run: RunFolder, settings: Settings, skip: Any = ()) -> NamedCode:
    """The code of a stored run, which may be a stranger's. `skip` has the settings that the user has given anew."""
    code = {}
    for name in (name for name in _named(settings) if name not in skip):
        record, option = run.info.get("code", {}).get(name), f"--{name.replace('_', '-')}"
        if not record or not record["address"] or record["given"] != getattr(settings, name):
            raise BadInput(
                f"{run.path} does not say where its {name}, {getattr(settings, name)}, is. Give it again, as "
                f"{option} FILE.py:name or {name}=."
            )
        if name == "network":
            code[name] = Source.of(resolve_function(record, run.path, parameters=2, option=option))
        else:
            code[name] = recorded_source(record, run.path, settings.eval_env_args, option)
    return code


def record_code(code: NamedCode, settings: Settings, run: Path) -> dict[str, Record]:
    records = {}
    for name, source in code.items():
        arguments = settings.eval_env_args if name == "eval_env" else {}
        place = record_address(source.address, run, arguments) if source.address else {"address": None}
        records[name] = {"name": source.name, "given": getattr(settings, name), **place}
    return records


def _named(settings: Settings) -> list[str]:
    return [name for name in SETTINGS if getattr(settings, name) not in BUILT_IN[name]]
