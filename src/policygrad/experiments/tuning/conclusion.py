"""A finished search as a verdict, a result, a config file, a plot and an entry in the journal."""

import collections
import dataclasses
import datetime
import math
import statistics
from collections.abc import Collection, Sequence
from typing import Any

from policygrad import stats
from policygrad.experiments.compare import in_words
from policygrad.experiments.tuning.folder import SearchFolder, SearchState
from policygrad.experiments.tuning.space import Changes, rounded
from policygrad.experiments.tuning.study import TuningCandidate
from policygrad.experiments.tuning.trial import TuningResult
from policygrad.runs import journal
from policygrad.runs.files import write_atomically, write_json
from policygrad.training.planning.plan import Plan
from policygrad.training.starting.first_agent import OBJECT

NO_VERDICT = stats.Comparison("inconclusive", math.nan, (-math.inf, math.inf), (math.nan, math.nan), None, (0, 0))
# A smaller gain, as a share of what the defaults gain on a random policy, is not worth a change of settings.
LEAST_GAIN = 0.01
FEW_CANDIDATES, START_SECONDS = 6, 15


def judge(defaults: Sequence[TuningResult], tuned: Sequence[TuningResult]) -> stats.Comparison:
    """A run with no score counts as the worst seen, a random policy's included."""
    both = [*defaults, *tuned]
    scores = [result.score for result in both if result.score is not None]
    if not (defaults and tuned and scores):
        return NO_VERDICT
    randoms = [result.random for result in both if result.random is not None]
    by_chance = statistics.fmean(randoms) if randoms else math.nan
    floor = min([*scores, by_chance] if randoms else scores)
    result = stats.compare(*([floor if x.score is None else x.score for x in side] for side in (defaults, tuned)))
    is_trifling = result.verdict == "b" and result.difference < LEAST_GAIN * (result.means[0] - by_chance)
    return dataclasses.replace(result, verdict="inconclusive") if is_trifling else result


def conclude(folder: SearchFolder, base: Plan, given: Collection[str], preset: str | None) -> dict[str, Any]:
    """For a search that had already finished, only missing files are written."""
    from policygrad.report.tuning import draw_search

    study, judged, is_new = folder.study, folder.verdict.candidates, not folder.state.finished
    sides = [judged[place].results if place < len(judged) else [] for place in (1, 0)]
    rows = [_row(x) for x in (*study.ranking, *(x for x in study.candidates if x.results and not x.scores))]
    challenger = next((row for row in rows if judged and row["changes"] == judged[0].changes), None)
    comparison, results = judge(*sides), [*study.results, *folder.verdict.results]
    config, plot = folder.path / "config.json", folder.path / "search.png"
    result = {
        "folder": str(folder.path),
        "config": str(config),
        "plot": str(plot),
        "settings": judged[0].changes if comparison.verdict == "b" else {},
        **dataclasses.asdict(comparison),
        "failed": [sum(result.score is None for result in side) for side in sides],
        "figure": base.settings.best_by,
        "held_out": base.held_out is not None,
        "scores": [[result.score for result in side] for side in sides],
        "a": str(folder.verdict_runs / "defaults") if sides[0] else None,
        "b": str(folder.verdict_runs / "tuned") if sides[1] else None,
        "challenger": challenger,
        "candidates": rows,
        "steps": folder.state.steps,
        "trials": dict(collections.Counter(result.status for result in results)),
        "notes": _notes(folder, base, min(map(len, sides)), len(rows)),
    }
    result["summary"] = _summary(result)
    entry = _entry(result, base, folder.state.minutes)
    if is_new or not config.exists():
        write_json(config, _config(base, given, preset) | result["settings"])
    if is_new or not plot.exists():
        write_atomically(plot, draw_search(result))
    if is_new:
        journal.append(entry, [folder.path])
    return result | {"journal": entry.lines}


def _row(candidate: TuningCandidate) -> dict[str, Any]:
    first, scores = candidate.results[0], candidate.scores
    return {
        "number": candidate.number,
        "changes": candidate.changes,
        "why": candidate.why,
        "status": first.status,
        "error": first.error,
        "scores": scores,
        "mean": statistics.fmean(scores) if scores else None,
    }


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


def _notes(folder: SearchFolder, base: Plan, verdict_seeds: int, candidates: int) -> list[str]:
    state, notes = folder.state, []
    first = folder.study.first_of_defaults
    if state.steps != base.settings.steps:
        notes.append(
            f"To fit the time, each run had {state.steps:,} steps in place of {base.settings.steps:,}, and the "
            "verdict holds for that length. To search at full length, give more --minutes."
        )
    if verdict_seeds < stats.MIN_SEEDS or candidates < FEW_CANDIDATES:
        lack = "no time for a verdict" if verdict_seeds < stats.MIN_SEEDS else f"time for only {candidates} candidates"
        notes.append(f"There was {lack}. {_time_needed(state, first.seconds if first else 0)}")
    for fault in first.faults if first else ():
        notes.append(f"No setting cures this: {fault}. The doctor has more on it.")
    if errors := [x.error for x in (*folder.study.results, *folder.verdict.results) if x.status == "failed"]:
        notes.append(f"Runs that failed: {len(errors)}. The first: {errors[0]}")
    return notes


def _time_needed(state: SearchState, seconds: float) -> str:
    if not seconds:
        return f"Not one run of {state.steps:,} steps ended. Give more --minutes, or fewer --steps."
    searching = seconds * state.ample_rounds
    minutes = math.ceil(rounded(max((START_SECONDS + searching) / 60, 1.5 * state.minutes)))
    fitting = int(rounded(state.steps * 60 * state.minutes / searching / 2))  # half, as setting up takes time too
    fewer = f", or --steps {fitting}" if 1000 <= fitting < state.steps else ""
    return f"One run of {state.steps:,} steps takes about {rounded(seconds):,g} s. Give --minutes {minutes}{fewer}."


def _entry(result: dict[str, Any], base: Plan, minutes: float) -> journal.Entry:
    challenger, old = result["challenger"], base.settings.model_dump(mode="json")
    changes = challenger["changes"] if challenger else {}
    return journal.Entry(
        datetime.datetime.now().astimezone().isoformat(" ", "seconds"),
        f"{base.task.name} with {base.settings.algo}, {result['steps']:,} steps, "
        f"{min(map(len, result['scores']))} seeds ({result['folder']})",
        " and ".join(f"{name} {old[name]} -> {value}" for name, value in changes.items()) or "none",
        f"tune tried {len(result['candidates'])} candidates in {minutes:g} minutes",
        result["summary"],
    )
