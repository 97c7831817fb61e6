"""The command line: parse, call the Python form, print. Exit status 0 is done, 1 a failed job, 2 bad input."""

import io
import logging
import os
import re
import signal
import sys
from typing import NoReturn, TextIO

import click

from policygrad.cli import analysis, audit, experiments, policies, training, tuning
from policygrad.cli.options import CONTEXT, spell_out_switches
from policygrad.errors import BadInput, Interrupted, PolicygradError, log, suggestion
from policygrad.processes import collect_garbage_seldom
from policygrad.settings.fields import FOREIGN_NAMES

CLOSED_PIPE_STATUS = 141


class _Commands(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        return name, command, spell_out_switches(command, words) if command else words


@click.group(
    cls=_Commands,
    context_settings=CONTEXT,
    commands=[
        command for part in (training, policies, audit, analysis, experiments, tuning) for command in part.COMMANDS
    ],
)
@click.version_option(package_name="policygrad")
def policygrad() -> None:
    """Train an agent on a Gymnasium environment, measure its gradient, and learn why a run fails.

    Start with: policygrad train CartPole-v1
    """


class _ToStandardError(logging.Handler):
    """Looks the stream up each time, since a progress bar replaces it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def main() -> None:
    def terminate(number: int, _: object) -> None:
        raise Interrupted(number=number)

    signal.signal(signal.SIGTERM, terminate)
    collect_garbage_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack some letters of a path
    log.addHandler(_ToStandardError())
    log.propagate = False
    try:
        with policygrad.make_context("policygrad", sys.argv[1:] or ["--help"]) as context:
            policygrad.invoke(context)
    except click.exceptions.Exit as stop:
        sys.exit(stop.exit_code)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        _discard(sys.stdout)
        sys.exit(CLOSED_PIPE_STATUS)
    except click.UsageError as error:
        _leave(f"error: {_usage(error)}", 2)
    except PolicygradError as error:
        _leave(f"error: {error}", 2 if isinstance(error, BadInput) else 1)
    except KeyboardInterrupt as stop:
        _leave(
            str(stop) or "Stopped. The same command again goes on from here.",
            128 + getattr(stop, "number", signal.SIGINT),
        )


def _usage(error: click.UsageError) -> str:
    command = error.ctx.command if error.ctx else policygrad
    onward = f"See: {error.ctx.command_path if error.ctx else 'policygrad'} --help"
    if not isinstance(error, click.NoSuchOption):
        return f"{error.format_message()} {onward}"
    options = [name for option in command.params for name in option.opts if name.startswith("--")]
    near = "--" + FOREIGN_NAMES.get(error.option_name.lstrip("-").replace("-", "_"), "").replace("_", "-")
    hint = suggestion(near if near in options else error.option_name, options)
    if re.search(r"--algo[ =]\S*:", " ".join(sys.argv)):
        hint = f"If it is your algorithm's, give it as --algo-arg NAME=VALUE. {hint}".strip()
    return f"There is no option {error.option_name}. {hint or onward}"


def _leave(message: str, status: int) -> NoReturn:
    _say(" ".join(message.split("\n")))
    sys.exit(status)


def _say(message: str) -> None:
    """A job goes on when nobody reads its warnings any more."""
    try:
        print(message, file=sys.stderr)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python flushes the stream again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
