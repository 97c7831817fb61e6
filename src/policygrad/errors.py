"""The errors that users are meant to read: each names a cause and a cure."""

import contextlib
import difflib
import importlib
import logging
import platform
import re
import shlex
import signal
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

log = logging.getLogger("policygrad")


class PolicygradError(Exception):
    """The base of every error that policygrad raises on purpose."""


class BadInput(PolicygradError, ValueError):
    """The request cannot be carried out as given. The command line exits with 2."""


class RunFailed(PolicygradError, RuntimeError):
    """The job started and could not finish. The command line exits with 1."""


class NonFiniteUpdate(RunFailed):
    """An update gave NaN or infinity, and was dropped."""


class EnvironmentFault(RunFailed):
    """The environment broke its contract or raised an exception."""

    def __init__(self, *args: object, at_first_step: bool = False) -> None:
        super().__init__(*args)
        self.at_first_step = at_first_step
        """Whether it failed before it had completed one step."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM arrived, and the work so far is saved."""

    def __init__(self, message: str = "", number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.number = number

    @classmethod
    def after(cls, stop: BaseException, onward: str) -> "Interrupted":
        return cls(f"Stopped. {onward}", getattr(stop, "number", signal.SIGINT))


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """The nearest option as a question, if any is near."""
    by_lower_case = {option.lower(): option for option in options}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[near[0]]}?" if near else ""


def suggestion(word: str, options: Iterable[str]) -> str:
    """The nearest option, or else the options themselves if they are few."""
    distinct = {option.lower(): option for option in options}.values()
    return did_you_mean(word, distinct) or (f"Choose from {', '.join(distinct)}." if 0 < len(distinct) <= 16 else "")


def shell(*words: object) -> str:
    """Words to paste into a terminal, where a user's file name stays one word."""
    if platform.system() != "Windows":
        return shlex.join(map(str, words))
    # Both cmd and PowerShell read double quotes, and a doubled one inside them.
    texts = (str(word).replace('"', '""') for word in words)
    return " ".join(text if re.fullmatch(r"[\w=:./-]+", text) else f'"{text}"' for text in texts)


def describe(error: BaseException) -> str:
    """Someone else's exception on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


@contextlib.contextmanager
def blamed_on_user(what_failed: str, cure: str) -> Iterator[None]:
    """An exception in here becomes one line, which names the last place that it passed in the user's own files."""
    try:
        yield
    except Exception as error:
        libraries = str(Path(__file__).parent), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
        frames = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(libraries)]
        place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
        raise BadInput(f"{what_failed}{place}: {describe(error)[:200].rstrip('.')}. {cure}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BadInput(f"This needs {module}. In policygrad's folder, run: pip install '.[{extra}]'") from error
