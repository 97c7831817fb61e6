"""`train` and `resume`."""

import sys
from pathlib import Path
from typing import Any

import click

import policygrad
from policygrad.api.progress import is_watched
from policygrad.cli import options, text
from policygrad.errors import BadInput, shell
from policygrad.runs.folder import RunFolder, is_run
from policygrad.runs.scores import POLICIES, lead, leading_info_names, score
from policygrad.settings.decisions import in_words


def _result(run: "policygrad.Run") -> dict[str, Any]:
    result = {
        name: value for name, value in vars(run).items() if value is not None and name not in ("path", "settings")
    }
    return {
        "run": str(run.path),
        "algo": run.settings.algo,
        "seed": run.settings.seed,
        "best_by": run.settings.best_by,
        **result,
    }


def _with_findings(result: dict[str, Any]) -> dict[str, Any]:
    keys = "id", "severity", "title", "evidence", "fix", "change", "harmless"
    findings = policygrad.diagnose(result["run"]).findings
    return result | {"findings": [{key: getattr(finding, key) for key in keys} for finding in findings]}


def _group(runs: list["policygrad.Run"]) -> dict[str, Any]:
    group = _with_findings({"run": str(runs[0].path.parent), "runs": [_result(run) for run in runs]})
    return group | {"exit_failed": any(run.error for run in runs)}


def _where(named: dict[str, Any], is_group: bool) -> dict[str, Any]:
    where = {name: value for name in ("jobs", "ray", "batched") if (value := named.pop(name)) is not None}
    if where and not is_group:
        raise BadInput(f"--{min(where)} says where a group of seeds trains (train --seeds N). Leave it out.")
    return where


def _seeds_table(runs: list[dict[str, Any]]) -> str:
    rows = []
    for run in runs:
        evaluation = run.get("evaluation", {})
        row = {name: score(evaluation, name) for name in POLICIES if name in evaluation}
        row |= {"held out": score(run["held_out"], "greedy")} if "held_out" in run else {}
        choosing, prefix = run.get("held_out", evaluation), "held out " * ("held_out" in run)
        row |= {f"{prefix}minus controller": lead(choosing)} if "controller" in choosing else {}
        info_metrics = choosing.get("info", {})
        row |= {
            f"{prefix}info/{name}": info_metrics[name] for name in leading_info_names(info_metrics, run["best_by"])[:2]
        }
        rows.append({"seed": run["seed"]} | row)
    header = list(dict.fromkeys(name for row in rows for name in row))
    return text.table(header, [[row.get(name) for name in header] for row in rows])


def _scores(result: dict[str, Any]) -> list[str]:
    places = {"evaluation": "", "held_out": " on the held-out environment"}
    lines = [text.scores(result[key], where, result["best_by"]) for key, where in places.items() if key in result]
    choosing = result.get("held_out", result["evaluation"])
    if choosing.get("best_step", result["steps"]) != result["steps"]:
        info_metrics = text.info_in_brief(choosing.get("best_info", {}), result["best_by"])
        against = f", and minus the controller {lead(choosing, 'best_')}" if "controller" in choosing else ""
        lines.append(
            f"The best policy by {result['best_by']} (--best) is that of step {choosing['best_step']:,}. On the same "
            f"episodes it scores {text.number(choosing['best_greedy'])}{info_metrics}{against}."
        )
    return lines


def _suggestion(run: dict[str, Any], is_group: bool) -> list[str]:
    """Seeds already use the other cores."""
    gains = {
        "workers": "steps the copies in that many processes",
        "algo": "learns from each step many times, and so needs far fewer",
    }
    suggested = {name: x for name, x in run.get("suggested", {}).items() if not (is_group and name == "workers")}
    tries = [f"Try --{name} {value}, which {gains[name]}." for name, value in suggested.items()]
    if not tries:
        return []
    return [" ".join([f"The environment's steps took {run['env_time_share']:.0%} of the time.", *tries])]


def _decided(result: dict[str, Any]) -> list[str]:
    """On a terminal, those that came before training are on the screen already."""
    is_shown = "runs" not in result and is_watched() and sys.stdout.isatty()
    shown = RunFolder(result["run"]).info["decided"] if is_shown else []
    return in_words(each for each in result.get("runs", [result])[0].get("decided", []) if each not in shown)


def _env_steps(runs: list[dict[str, Any]]) -> list[str]:
    spent = [run["env_steps"] for run in runs if "env_steps" in run]
    totals = [f"{sum(each[purpose] for each in spent):,} {purpose}" for purpose in spent[0]] if spent else []
    return [f"Environment steps: {', '.join(totals)}."] if totals else []


def _findings(findings: list[dict[str, Any]]) -> list[str]:
    """Each of the environment's problems with its fix, or else the first finding."""
    harmful = [finding for finding in findings if not finding["harmless"]]
    faults = [finding for finding in harmful if finding["severity"] == "problem" and finding["fix"]]
    lines = [
        f"The doctor has a {f['severity']}: {f['title']} ({f['id']}). {f['fix']}".strip()
        for f in [*harmful[:1], *(fault for fault in faults if fault is not harmful[0])][:3]
    ]
    if spared := [f["id"] for f in findings if f["harmless"] and f["severity"] == "problem"]:
        lines.append(f"What the audit found ({', '.join(spared)}) did not hold this run back.")
    return lines


def _summary(result: dict[str, Any]) -> str:
    if "runs" in result:
        lines = [_seeds_table(result["runs"])]
        lines += [f"Seed {run['seed']} failed: {run['error']}" for run in result["runs"] if "error" in run]
    elif result.get("resumed_from") == result["steps"]:
        lines = [f"It had already finished, at {result['steps']:,} steps. --steps gives a larger total."]
        lines += _scores(result)
    else:
        resumed = f", from step {result['resumed_from']:,}" if "resumed_from" in result else ""
        lines = [
            f"Trained {result['algo']} to {result['steps']:,} steps{resumed}, at {result['steps_per_second']:,.0f} a "
            f"second ({result['backend']} back end, preset {result['preset']}).",
            *(["It reached the target return, and stopped."] if result["stopped_by"] == "target_return" else []),
            *_scores(result),
        ]
    runs = result.get("runs", [result])
    lines += [*_decided(result), *_env_steps(runs), *_suggestion(runs[0], "runs" in result)]
    lines.append(f"Saved in {result['run']}")
    lines += _findings(result["findings"])
    traits = None if "runs" in result else RunFolder(result["run"]).traits
    onward = "doctor" if _findings(result["findings"]) else "measure" if traits and traits.on_policy else "report"
    return "\n".join([*lines, f"Next: policygrad {shell(onward, result['run'])}"])


@click.command()
@click.argument("env", required=False)
@click.option("--out", metavar="DIR", help="The run folder. A new one under runs/ by default.")
@click.option("--seeds", type=int, metavar="N", help="Train N seeds, each in a folder of its own under DIR.")
@options.config
@options.preset
@options.executor
@options.settings
@options.prints(_summary)
def train(env: str | None, seeds: int | None, settings: dict[str, Any], **named: Any) -> dict[str, Any]:
    """Train an agent. ENV is a Gymnasium id, file.py:Name or package.module:Name."""
    where = _where(named, is_group=seeds is not None)
    if seeds is None:
        return _with_findings(_result(policygrad.train(env, **named, **settings)))
    return _group(policygrad.train_seeds(env, seeds, **named, **where, **settings))


@click.command()
@click.argument("run")
@options.env
@options.config
@options.executor
@options.settings
@options.prints(_summary)
def resume(run: str, env: str | None, config: str | None, settings: dict[str, Any], **named: Any) -> dict[str, Any]:
    """Go on from RUN's last checkpoint. RUN may be a folder of seeds. --steps gives a new total."""
    from policygrad.api.training import read_settings

    changes = read_settings(Path(config).expanduser()) if config else {}
    changes |= settings | ({"env": env} if env else {})
    is_group = not is_run(Path(run).expanduser())
    changes |= _where(named, is_group)
    if is_group:
        return _group(policygrad.resume_seeds(run, **changes))
    return _with_findings(_result(policygrad.resume(run, **changes)))


COMMANDS = [train, resume]
