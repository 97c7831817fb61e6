"""A finished search as a result, a config file, a plot and an entry in the journal."""

import collections
import dataclasses
import datetime
import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from policygrad import stats
from policygrad.experiments.compare import in_words
from policygrad.experiments.tuning.budget import AMPLE_RUNS, MARGIN, SCANT_RUNS, ample_rounds
from policygrad.experiments.tuning.moves import rounded
from policygrad.experiments.tuning.record import DEFAULTS, Changes, Record
from policygrad.experiments.tuning.verdict import judge
from policygrad.runs import journal
from policygrad.runs.files import write_atomically, write_json
from policygrad.training.planning.plan import Plan
from policygrad.training.starting.first_agent import OBJECT

NO_VERDICT = stats.Comparison("inconclusive", math.nan, (-math.inf, math.inf), (math.nan, math.nan), None, (0, 0))
FEW_CANDIDATES = 6
START_SECONDS = 15


def conclude(
    record: Record, folder: Path, base: Plan, given: Collection[str], preset: str | None, is_new: bool
) -> dict[str, Any]:
    """Unless the search `is_new`, only missing files are written."""
    from policygrad.report.tuning import draw_search

    by_candidate = record.outcomes(verdict=True)
    sides = by_candidate.get(DEFAULTS, []), by_candidate.get(record.challenger or -1, [])
    comparison, candidates = judge(*sides) or NO_VERDICT, _candidates(record)
    challenger = next((row for row in candidates if row["number"] == record.challenger), None)
    config, plot, runs = folder / "config.json", folder / "search.png", folder / f"verdict-{record.attempt}"
    result = {
        "folder": str(folder),
        "config": str(config),
        "plot": str(plot),
        "settings": challenger["changes"] if challenger and comparison.verdict == "b" else {},
        **dataclasses.asdict(comparison),
        "failed": [sum(outcome.score is None for outcome in side) for side in sides],
        "figure": base.settings.best_by,
        "held_out": base.held_out is not None,
        "scores": [[outcome.score for outcome in side] for side in sides],
        "a": str(runs / "defaults") if sides[0] else None,
        "b": str(runs / "tuned") if sides[1] else None,
        "challenger": challenger,
        "candidates": candidates,
        "steps": record.steps,
        "trials": dict(collections.Counter(job.outcome.status for job in record.jobs if job.outcome)),
        "notes": _notes(record, base, min(map(len, sides))),
    }
    result["summary"] = _summary(result)
    entry = _entry(result, record, base)
    if is_new or not config.exists():
        write_json(config, _config(base, given, preset) | result["settings"])
    if is_new or not plot.exists():
        write_atomically(plot, draw_search(result))
    if is_new:
        journal.append(entry, [folder])
    return result | {"journal": entry.lines}


def _candidates(record: Record) -> list[dict[str, Any]]:
    """Best first."""
    outcomes, rows = record.outcomes(), []
    for number in dict.fromkeys([*record.ranking(), *outcomes]):
        candidate, first = record.candidates[number], outcomes[number][0]
        scores = [outcome.score for outcome in outcomes[number] if outcome.score is not None]
        rows.append(
            {
                "number": number,
                "changes": candidate.changes,
                "why": candidate.why,
                "status": first.status,
                "error": first.error,
                "scores": scores,
                "mean": sum(scores) / len(scores) if scores else None,
            }
        )
    return rows


def _config(base: Plan, given: Collection[str], preset: str | None) -> Changes:
    """All that `train` needs. Code is named by its whole address. An object that has none is left out."""
    addresses = {name: source.address for name, source in {"env": base.task.source, **base.code}.items()}
    named = {name: text for name, text in (addresses | {"preset": preset}).items() if text}
    values = base.settings.model_dump(mode="json", include={*given, "steps"} - addresses.keys())
    return named | {name: value for name, value in values.items() if not str(value).startswith(OBJECT)}


def _summary(result: dict[str, Any]) -> str:
    if math.isnan(result["difference"]):
        return "nothing could be judged, so the defaults stay"
    figure = f"{'held-out ' * result['held_out']}{result['figure']}"
    change = in_words(result).partition(";")[0]
    if result["verdict"] == "b":
        return f"{figure} {change}; the tuned settings are better"
    if result["verdict"] == "a":
        return f"{figure} {change}; the defaults are better, and they stay"
    is_trifling = result["seeds_needed"] == 0
    return f"{figure} {change}; {'too small a gain to matter' if is_trifling else 'no clear win'}, so the defaults stay"


def _notes(record: Record, base: Plan, verdict_seeds: int) -> list[str]:
    outcomes, notes = record.outcomes(), []
    first = outcomes[DEFAULTS][0] if DEFAULTS in outcomes else None
    if record.steps != base.settings.steps:
        notes.append(
            f"To fit the time, each run had {record.steps:,} steps in place of {base.settings.steps:,}, and the "
            "verdict holds for that length. To search at full length, give more --minutes."
        )
    if verdict_seeds < stats.MIN_SEEDS or len(outcomes) < FEW_CANDIDATES:
        lack = (
            "no time for a verdict" if verdict_seeds < stats.MIN_SEEDS else f"time for only {len(outcomes)} candidates"
        )
        notes.append(f"There was {lack}. {_time_needed(record, first.seconds if first else 0)}")
    for advice in first.advice if first else ():
        if advice.is_fault and not advice.cure:
            notes.append(f"No setting cures this: {advice.title} ({advice.id}). The doctor has more on it.")
    if errors := [job.outcome.error for job in record.jobs if job.outcome and job.outcome.error]:
        notes.append(f"Runs that failed: {len(errors)}. The first: {errors[0]}")
    return notes


def _time_needed(record: Record, seconds: float) -> str:
    if not seconds:
        return f"Not one run of {record.steps:,} steps ended. Give more --minutes, or fewer --steps."
    searching = MARGIN * seconds * ample_rounds(record.slots)
    minutes = math.ceil(rounded(max((START_SECONDS + searching) / 60, 1.5 * record.minutes)))
    fitting = int(rounded(record.steps * 60 * record.minutes / searching * SCANT_RUNS / AMPLE_RUNS))
    fewer = f", or --steps {fitting}" if 1000 <= fitting < record.steps else ""
    return f"One run of {record.steps:,} steps takes about {rounded(seconds):,g} s. Give --minutes {minutes}{fewer}."


def _entry(result: dict[str, Any], record: Record, base: Plan) -> journal.Entry:
    challenger, old = result["challenger"], base.settings.model_dump(mode="json")
    changes = challenger["changes"] if challenger else {}
    return journal.Entry(
        datetime.datetime.now().astimezone().isoformat(" ", "seconds"),
        f"{base.task.name} with {base.settings.algo}, {record.steps:,} steps, "
        f"{min(map(len, result['scores']))} seeds ({result['folder']})",
        " and ".join(f"{name} {old[name]} -> {value}" for name, value in changes.items()) or "none",
        f"tune tried {len(result['candidates'])} candidates in {record.minutes:g} minutes",
        result["summary"],
    )
