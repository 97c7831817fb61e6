"""What a sweep varies: a setting, or one argument of an environment or of the user's algorithm."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec, load_env_creator

from policygrad.errors import BadInput, did_you_mean
from policygrad.provenance.source import Source
from policygrad.settings import Settings, canonical, validate

PREFIXES = {
    **dict.fromkeys(("env", "env_arg", "env_args"), "env_args"),
    **dict.fromkeys(("eval_env", "eval_env_arg", "eval_env_args"), "eval_env_args"),
    **dict.fromkeys(("algo", "algo_arg", "algo_args"), "algo_args"),
}


class Axis(NamedTuple):
    name: str
    """What results call it."""
    setting: str
    argument: str | None = None

    @classmethod
    def named(cls, name: str, source: Callable[[], Source]) -> "Axis":
        """An argument is `env.NAME`, or its bare name if the environment declares it and no setting is called so."""
        prefix, _, argument = str(name).strip().partition(".")
        if argument and (setting := PREFIXES.get(prefix.lower().replace("-", "_"))):
            return cls(name, setting, argument)
        try:
            return cls(canonical(name), canonical(name))
        except BadInput as error:
            if name in (declared := _parameters(source())):
                return cls(name, "env_args", name)
            if near := did_you_mean(str(name), declared):
                raise BadInput(f"There is no setting or argument {name!r}. {near}") from None
            raise BadInput(
                f"{error} For an argument of the environment, write env.{name}, and of your algorithm, algo.{name}."
            ) from None

    def value_in(self, settings: Settings) -> Any:
        value = getattr(settings, self.setting)
        return value[self.argument] if self.argument else value

    def is_set_in(self, settings: Mapping[str, Any]) -> bool:
        return self.argument in self._arguments(settings) if self.argument else self.setting in settings

    def applied(self, value: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
        if self.argument:
            value = self._arguments(settings) | {self.argument: value}
        return {**settings, self.setting: value}

    def _arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return dict(getattr(validate({self.setting: settings.get(self.setting, {})}), self.setting))


def _parameters(source: Source) -> list[str]:
    with contextlib.suppress(Exception):  # code with no signature, or with a missing package, declares nothing
        make = source.target
        if isinstance(make, EnvSpec):
            make = load_env_creator(make.entry_point) if isinstance(make.entry_point, str) else make.entry_point
        parameters = inspect.signature(make).parameters.values()
        return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return []
