"""From what the user said to a full set of settings: flag, then config file, then preset, then default."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from policygrad.errors import BadInput, suggestion
from policygrad.settings.fields import Settings, canonical, validate
from policygrad.settings.files import read_mapping

PRESETS = Path(__file__).with_name("presets")


class Resolved(NamedTuple):
    settings: Settings
    preset: str
    chosen: frozenset[str]
    """The names that the user set, which nothing may adjust."""
    unchosen: Settings
    """What the preset and the defaults alone would give."""
    conditional: dict[str, dict[str, Any]]
    """Defaults that change with the kind of task, such as `continuous` or `pictures`."""

    def defaults_for(self, *kinds: str) -> dict[str, Any]:
        return {name: value for kind in kinds for name, value in self.conditional.get(kind, {}).items()}


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def read_config(path: Path) -> dict[str, Any]:
    """A config file's settings, and its `env` and `preset` if it names them."""
    config: dict[str, Any] = {}
    for key, value in read_mapping(path).items():
        try:
            name = key if key in ("env", "preset") else canonical(key)
        except BadInput as error:
            flat = " Settings go at the top level, in no section." if isinstance(value, dict) else ""
            raise BadInput(f"{path}: {error}{flat}") from None
        if name in config:
            raise BadInput(f"{path} gives {name} twice. Keep one.")
        config[name] = value
    return config


def resolve(
    flags: Mapping[str, Any],
    config: Path | None = None,
    preset: str | None = None,
    env_id: str | None = None,
    family_of: Callable[[str], str] = str,
) -> Resolved:
    """`family_of` gives the name under which presets list the settings for an `algo`."""
    flags = {canonical(name): value for name, value in flags.items()}
    chosen = read_config(config) if config else {}
    chosen.pop("env", None)
    preset_in_file = chosen.pop("preset", None)
    preset = preset or preset_in_file
    if flags.get("algo", chosen.get("algo")) != chosen.get("algo", flags.get("algo")):
        chosen.pop("algo_args", None)  # they were another algorithm's
    for name in ("env_args", "algo_args"):
        if isinstance(chosen.get(name), dict) and isinstance(flags.get(name), dict):
            flags[name] = chosen[name] | flags[name]
    chosen |= flags

    if preset is not None and preset not in preset_names():
        raise BadInput(f"There is no preset {preset!r}. {suggestion(str(preset), preset_names())}")
    name = preset or (env_id if env_id in preset_names() else None) or "default"
    tables = read_mapping(PRESETS / f"{name}.toml") if name != "default" else {}
    algo = validate({"algo": chosen.get("algo", tables.get("algo", "ppo"))}).algo
    tuned = _for_algo(tables, family_of(algo))
    defaults = _for_algo(read_mapping(PRESETS / "default.toml"), family_of(algo))
    given = {*tuned, *chosen}
    given |= {"critic_hidden"} if "hidden" in given else set()  # which then follows it
    given |= with_rates_as_given(tuned | chosen).keys()
    conditional = {
        kind: {setting: value for setting, value in defaults.pop(kind).items() if setting not in given}
        for kind in [kind for kind, table in defaults.items() if isinstance(table, dict)]
    }
    unchosen = validate(defaults | tuned | {"algo": algo})
    return Resolved(unchosen.changed(**chosen), name if tuned else "default", frozenset(chosen), unchosen, conditional)


def with_rates_as_given(changes: Mapping[str, Any]) -> dict[str, Any]:
    """A learning rate that the user gives is the one to use, so no earlier or default factor multiplies it."""
    return ({"endless_lr_factor": 1.0} if changes.keys() & {"actor_lr", "critic_lr"} else {}) | dict(changes)


def _for_algo(tables: dict[str, Any], algo: str) -> dict[str, Any]:
    """A preset's top-level settings hold for every algorithm, and a table's for the one that it names."""
    return {name: value for name, value in tables.items() if not isinstance(value, dict)} | tables.get(algo, {})
