"""`tune`."""

from typing import Any

import click

import policygrad
from policygrad.cli import options, text
from policygrad.errors import shell

SHOWN = 5
STOPS = {"pruned": "pruned", "too_slow": "too slow", "refused": "refused", "failed": "failed"}


def _spelled(changes: dict[str, Any]) -> str:
    flat = {name: value for name, value in changes.items() if name != "algo_args"} | changes.get("algo_args", {})
    values = {name: "x".join(map(str, value)) if isinstance(value, list) else value for name, value in flat.items()}
    return " ".join(f"{name}={value}" for name, value in values.items()) or "(the defaults)"


def _tuned(result: dict[str, Any]) -> str:
    candidates, trials = result["candidates"], result["trials"]
    stops = ", ".join(f"{trials[status]} {word}" for status, word in STOPS.items() if status in trials)
    lines = [f"Candidates: {len(candidates)}. Runs of {result['steps']:,} steps: {sum(trials.values())}"]
    lines[0] += f" ({stops})." if stops else "."
    scored = [row for row in candidates if row["scores"]]
    shown = [row for place, row in enumerate(scored) if place < SHOWN or not row["changes"]]
    if shown:
        rows = [[row["mean"], len(row["scores"]), _spelled(row["changes"])] for row in shown]
        lines += [text.table(["score", "runs", "settings"], rows), ""]
    if result["challenger"] and all(result["scores"]):
        counts = " and ".join(dict.fromkeys(str(len(side)) for side in result["scores"]))
        lines.append(f"The defaults against {_spelled(result['challenger']['changes'])}, on {counts} new seeds:")
    lines += [f"Verdict: {result['summary']}.", *result["notes"]]
    onward = shell("policygrad", "train", "--config", result["config"])
    return "\n".join([*lines, f"Plot: {result['plot']}", f"Written to the journal. Next: {onward}"])


@click.command()
@click.argument("env", required=False)
@click.option("--minutes", type=float, default=10, help="The time within which it ends. 10 by default.")
@click.option("--out", metavar="DIR", help="The search's folder. One under runs/ by default.")
@options.config
@options.preset
@click.option("--jobs", type=int, help="Local processes. One per core by default.")
@click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
@options.settings
@options.prints(_tuned)
def tune(env: str | None, settings: dict[str, Any], **named: Any) -> dict[str, Any]:
    """Search for settings that beat the defaults, and write them to a config file.

    A setting that you give stays as it is. The same command again goes on after a kill.
    """
    return policygrad.tune(env, **named, **settings)


COMMANDS = [tune]
