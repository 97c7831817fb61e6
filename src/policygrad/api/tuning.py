"""`tune`."""

import math
import time
from pathlib import Path
from typing import Any

from policygrad.errors import BadInput

LEAST_MINUTES, MOST_MINUTES = 0.1, 10**6


def tune(
    env: Any = None,
    minutes: float = 10,
    *,
    out: Path | str | None = None,
    config: Path | str | None = None,
    preset: str | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Search for better settings, and end within `minutes`. The `settings` that are given stay as they are.

    In the result, `config` is a file for `train`, and `settings` has what it changes. That is nothing, unless the
    `verdict` is "b": a win over the defaults on untouched seeds. The same call again goes on after a kill.
    """
    started = time.monotonic()  # before the slow imports, since they count too
    from policygrad.api.experiments import executing
    from policygrad.api.progress import progress_bar
    from policygrad.api.training import plan_run
    from policygrad.experiments.tuning import tune as tuning
    from policygrad.runs.folder import is_run
    from policygrad.settings import canonical, read_config

    if not isinstance(minutes, int | float) or math.isnan(minutes) or not LEAST_MINUTES <= minutes <= MOST_MINUTES:
        raise BadInput(f"minutes cannot be {minutes!r}: it must be from {LEAST_MINUTES} to {MOST_MINUTES:,}. Try 10.")
    if "seeds" in settings:
        raise BadInput("tune chooses its own seeds, by the time that it has. Leave seeds out.")
    file = Path(config).expanduser() if config is not None else None
    in_file = read_config(file) if file else {}
    preset = preset or in_file.get("preset")
    flags = {canonical(name): value for name, value in settings.items()}
    given = flags.keys() | (in_file.keys() - {"env", "preset"})
    # A run's settings.json lists every setting, chosen or not. So it is where the search starts, and fixes nothing.
    fixed = _fixed(flags) | (set() if file and is_run(file.parent) else _fixed(in_file))

    def plan_with(changes: dict[str, Any]) -> Any:
        return plan_run(env, config, preset, flags | changes)

    request = tuning.TuningRequest(plan_with, given, fixed, preset, minutes, started)
    with executing(jobs, ray, progress=False) as executor, progress_bar("tuning", "seconds", progress) as show:
        return tuning.tune(request, Path(out).expanduser() if out else None, executor, show)


def _fixed(settings: dict[str, Any]) -> set[str]:
    """Of the `algo_args`, only those that are named are fixed."""
    from policygrad.experiments.tuning.space import ALGO_ARG
    from policygrad.settings import Settings

    own = Settings().changed(algo_args=settings.get("algo_args")).algo_args
    return (settings.keys() - {"env", "preset", "algo_args"}) | {f"{ALGO_ARG}{name}" for name in own}
