"""`measure`, `check`, `doctor` and `report`."""

import dataclasses
from typing import Any

import click

import policygrad
from policygrad.cli import options, text
from policygrad.errors import BadInput
from policygrad.settings.literals import literal

SCORES = {"bias_squared": "squared bias", "variance": "variance", "error": "error", "cosine": "cosine"}


def _measurement(result: dict[str, Any]) -> str:
    def cells(row: dict[str, Any]) -> list[str]:
        if result["exact"]:
            return [text.number(row[name], 6) for name in SCORES]
        spans = {name: ", ".join(text.number(end, 2) for end in row[f"{name}_interval"]) for name in SCORES}
        return [f"{text.number(row[name], 3)} [{spans[name]}]" for name in SCORES]

    how = "Exact" if result["exact"] else f"From {result['episodes']:,} episodes, with 95% intervals"
    when = f", at step {result['step']:,}" if "step" in result else ""
    level = result["signal_equals_noise"]
    low, high = (text.number(end, 2) for end in level["interval"])
    if level["episodes"] == float("inf"):
        batch = f"more than {low} episodes, if at all"
    else:
        batch = f"{text.number(level['episodes'], 2)} episodes, or {text.number(level['steps'], 2)} steps"
        batch += "" if result["exact"] else f" (from {low} to {high} episodes)"
    return "\n".join(
        [
            f"{how}{when}. Bias is against {result['target']}.",
            f"Variance is one episode's. Error is that of a batch of {result['batch_episodes']:.3g} episodes.\n",
            text.table(["estimator", *SCORES.values()], [[row["label"], *cells(row)] for row in result["estimators"]]),
            f"\nWhat gamma costs, against {result['gamma_target']} (in use: {result['gamma']:g}):\n",
            text.table(
                ["gamma", "horizon", *SCORES.values()],
                [[row["gamma"], row["horizon"], *cells(row)] for row in result["gammas"]],
            ),
            f"\nRecommended lambda: {result['recommended_lam']:g}. Its signal equals its noise at a batch of {batch}.",
            *result["notes"],
            *([f"Plot: {result['plot']}"] if result["plot"] else []),
        ]
    )


@click.command()
@click.argument("subject", metavar="RUN|MDP.json")
@click.option("--episodes", type=int, help="Episodes to sample. Without it, a tabular task is solved exactly.")
@click.option("--step", type=int, help="Measure the stored policy nearest to this step, not the last.")
@click.option("--batch-episodes", type=float, help="The batch whose error is shown. The run's own by default.")
@click.option("--seed", type=int, default=0, help="The seed of the episodes.")
@click.option("--out", "plot", metavar="FILE.png", help="The plot. RUN/measure.png by default.")
@options.env
@click.option("--network", metavar="FILE.py:function", help="Where the run's own network is now, if it has moved.")
@click.option("--algo", metavar="FILE.py:Class", help="The same for its own algorithm.")
@options.force
@options.prints(_measurement)
def measure(**named: Any) -> dict[str, Any]:
    """Measure the bias and variance of each estimator's gradient."""
    return policygrad.measure(**named)


@click.command()
@click.argument("address", metavar="FILE.py:function")
@click.option("--map", "mapping", multiple=True, metavar="NAME=ROLE", help="An argument's role, or a fixed value.")
@click.option("--gamma", type=click.FloatRange(0, 1), default=0.99, help="Its gamma, if that is no argument.")
@click.option("--lam", type=click.FloatRange(0, 1), default=0.95, help="Its lambda, if that is no argument.")
@options.prints(lambda result: result["text"])
def check(address: str, mapping: tuple[str, ...], gamma: float, lam: float) -> dict[str, Any]:
    """Test your own GAE function, in NumPy, PyTorch or JAX."""
    from policygrad.provenance.source import import_member

    if ":" not in address:
        raise BadInput(f"Name the function too, as in {address}:compute_gae.")
    if not callable(function := import_member(address)):
        raise BadInput(f"{address} is not a function. Name one.")
    roles = {name: literal(value) for name, value in options.pairs(mapping, "--map").items()}
    verdict = policygrad.check_gae(function, roles, gamma, lam)
    return {"ok": verdict.ok, **dataclasses.asdict(verdict), "text": str(verdict), "exit_failed": not verdict.ok}


def _finding(finding: dict[str, Any]) -> str:
    label = finding["severity"].upper() + ", HARMLESS HERE" * finding["harmless"]
    advice = {"Fix": finding["fix"], "Or try" if finding["fix"] else "Try": finding["command"]}
    lines = [finding["evidence"], *(f"{name}: {line}" for name, line in advice.items() if line)]
    return "\n  ".join([f"{label}: {finding['title']} ({finding['id']})", *lines])


def _diagnosis(result: dict[str, Any]) -> str:
    blocks = [*result["troubles"], *([result["all_clear"]] if result["all_clear"] else [])]
    blocks += [*map(_finding, result["findings"]), f"{result['standing']}\n{result['coverage']}"]
    if result["unjudged"]:
        lacks = ", ".join(f"{rule} (no {lack})" for rule, lack in result["unjudged"].items())
        blocks[-1] += f"\nCould not judge: {lacks}."
    blocks += [
        f"{'HELPED' if trial['helped'] else 'HURT' if trial['verdict'] == 'a' else 'NOT SHOWN TO HELP'}: "
        f"{trial['journal']['Change']}\n  {trial['journal']['Result']}"
        for trial in result.get("verified", [])
    ]
    return "\n\n".join(blocks)


@click.command()
@click.argument("run")
@click.option("--verify", is_flag=True, help="Try the leading cures on several seeds, and report which helped.")
@click.option("--seeds", type=int, help="Seeds for --verify. 5 by default.")
@options.env
@options.executor
@options.prints(_diagnosis)
def doctor(run: str, verify: bool, **named: Any) -> dict[str, Any]:
    """Say what is wrong with RUN. Each finding has its evidence, and a fix or one change to try."""
    diagnosis = policygrad.diagnose(run)
    result = dataclasses.asdict(diagnosis) | {"all_clear": diagnosis.all_clear or None}
    return result | ({"verified": policygrad.verify(run, diagnosis=diagnosis, **named)} if verify else {})


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--out", metavar="FILE.html", default="report.html", help="report.html by default.")
@options.force
@options.prints(lambda result: f"Wrote {result['file']}")
def report(runs: tuple[str, ...], out: str, force: bool) -> dict[str, Any]:
    """Write one HTML page about runs or folders of seeds. It works offline."""
    return {"file": policygrad.write_report(*runs, out=out, force=force)}


COMMANDS = [measure, check, doctor, report]
