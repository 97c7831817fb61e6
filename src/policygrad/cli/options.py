"""The options that commands share. Every setting is an option, made from its definition."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from policygrad.errors import BadInput
from policygrad.runs.files import strict_json
from policygrad.settings import Settings
from policygrad.settings.literals import literal

CONTEXT = {
    "help_option_names": ["-h", "--help"],
    "token_normalize_func": lambda token: token.replace("_", "-"),
    "max_content_width": 110,
}
SWITCH = "[true|false]"
TRUTH_VALUES = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
ARGUMENTS = {
    "env_args": "An argument for the environment.",
    "eval_env_args": "An argument for the evaluation environment.",
    "algo_args": "A setting of your own algorithm.",
}
Function = Callable[..., Any]

best = click.option("--best", is_flag=True, help="Use the best policy, not the last.")
env = click.option("--env", metavar="ENV", help="Where the run's environment is now, if it has moved.")
force = click.option("--force", is_flag=True, help="Replace the output file even if policygrad did not write it.")
config = click.option("--config", metavar="FILE", help="Settings in TOML, YAML or JSON, such as a run's settings.json.")
preset = click.option(
    "--preset", metavar="NAME", help="default, folklore, classic-reinforce, or a known environment's id."
)


def executor(function: Function) -> Function:
    for option in (
        click.option("--batched/--no-batched", default=None, help="Run seeds as one program. The default on a GPU."),
        click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster."),
        click.option("--jobs", type=int, help="Local processes. One per core by default."),
    ):
        function = option(function)
    return function


def settings(function: Function) -> Function:
    """Passes the settings that were given as one dictionary, `settings`, still as text."""
    switches = [name for name, field in Settings.model_fields.items() if field.annotation is bool]

    @functools.wraps(function)
    def gather(**arguments: Any) -> Any:
        given = {name: value for name in Settings.model_fields if (value := arguments.pop(name)) is not None}
        given |= {name: False for name in switches if arguments.pop(f"no_{name}")}
        for name in ARGUMENTS:
            one_by_one = env_arguments(arguments.pop(name.removesuffix("s")), name)
            if name in given:
                given[name] = literal(given[name])
            if one_by_one and isinstance(given.setdefault(name, {}), dict):
                given[name] |= one_by_one
        return function(settings=given, **arguments)

    for name, field in reversed(Settings.model_fields.items()):
        flag = f"--{name.replace('_', '-')}"
        if name in switches:
            click.option(f"--no-{flag[2:]}", is_flag=True, hidden=True)(gather)
            click.option(flag, metavar=SWITCH, help=field.description)(gather)
        else:
            click.option(flag, metavar="JSON" if name in ARGUMENTS else "VALUE", help=field.description)(gather)
    for name, meaning in reversed(ARGUMENTS.items()):
        click.option(_singular_flag(name), multiple=True, metavar="NAME=VALUE", help=meaning)(gather)
    return gather


def env_arguments(texts: Iterable[str], setting: str = "env_args") -> dict[str, Any]:
    return {name: literal(text) for name, text in pairs(texts, _singular_flag(setting)).items()}


def _singular_flag(setting: str) -> str:
    return f"--{setting.removesuffix('s').replace('_', '-')}"


def prints(as_text: Callable[[Any], str]) -> Callable[[Function], Function]:
    """Prints what the command returns, as text or as JSON. A true `exit_failed` in it means exit status 1."""

    def decorate(function: Function) -> Function:
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
        @functools.wraps(function)
        def command(as_json: bool, **arguments: Any) -> None:
            with _prints_to_stderr():
                result = function(**arguments)
            failed = result.pop("exit_failed", False)
            click.echo(strict_json(result) if as_json else as_text(result))
            sys.exit(int(failed))

        return command

    return decorate


def pairs(texts: Iterable[str], option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise BadInput(f"{option} {text} must have the form NAME=VALUE.")
        if name in found:
            raise BadInput(f"{option} gives {name} twice. Keep one.")
        found[name] = value
    return found


def alternatives(text: str) -> list[str]:
    """The values between commas or spaces. A list or a mapping is one value."""
    values, depth = [""], 0
    for piece in re.findall(r"""'[^']*'|"[^"]*"|.""", text):
        depth += (piece in ("[", "{")) - (piece in ("]", "}"))
        if depth <= 0 and (piece == "," or piece.isspace()):
            values.append("")
        else:
            values[-1] += piece
    return [value for value in values if value]


def spell_out_switches(command: click.Command, words: list[str]) -> list[str]:
    """A switch takes the next word only if that is true or false in some spelling."""
    switches = {flag for option in command.params if option.metavar == SWITCH for flag in option.opts}
    return [
        f"{word}=true" if word.replace("_", "-") in switches and following.lower() not in TRUTH_VALUES else word
        for word, following in zip(words, [*words[1:], ""])
    ]


@contextlib.contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Whatever an environment prints, from Python or from C, stays out of the result."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
