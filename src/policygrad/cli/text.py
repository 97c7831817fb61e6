"""Results as plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

from policygrad.experiments.compare import in_words
from policygrad.runs.scores import POLICIES, lead, leading_info_names, number, score, verdict, with_interval

MAX_INFO_METRICS = 6


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [list(header), *([cell if isinstance(cell, str) else number(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip() for line in lines)


def scores(evaluation: dict[str, Any], where: str = "", best_by: str = "return") -> str:
    means = ", ".join(f"{name} {score(evaluation, name)}" for name in POLICIES)
    episodes = f"{evaluation['episodes']} episodes" if evaluation["episodes"] > 1 else "1 episode"
    lines = [f"Mean return{where} over {episodes}: {means}" + " (95% intervals)" * (evaluation["episodes"] > 1)]
    if arguments := evaluation.get("env_args"):
        lines.append(f"  with {', '.join(f'{name}={value!r:.60}' for name, value in arguments.items())}")
    info_metrics, by_chance = evaluation.get("info", {}), evaluation.get("random_info", {})
    if names := leading_info_names(info_metrics, best_by):
        shown = [
            f"{name} {number(info_metrics[name])} ({number(by_chance.get(name))})" for name in names[:MAX_INFO_METRICS]
        ]
        more = f", and {len(names) - MAX_INFO_METRICS} more in --json" * (len(names) > MAX_INFO_METRICS)
        lines.append(f"  info, greedy (random): {', '.join(shown)}{more}")
    if "controller" in evaluation:
        its_info = info_in_brief(evaluation["controller_info"], best_by)
        lines.append(
            f"  controller {score(evaluation, 'controller')}{its_info}. "
            f"Greedy minus controller: {lead(evaluation)}, so {verdict(evaluation)}."
        )
    if evaluation["cut_episodes"]:
        lines.append(
            f"Some episodes had not ended after {evaluation['step_cap']:,} steps, and were scored there. "
            "--max-episode-steps sets a time limit."
        )
    return "\n".join(lines)


def info_in_brief(info_metrics: dict[str, float], best_by: str) -> str:
    shown = [f"{name} {number(info_metrics[name])}" for name in leading_info_names(info_metrics, best_by)[:3]]
    return f" ({', '.join(shown)})" if shown else ""


def _figures(result: dict[str, Any], names: tuple[str, str]) -> list[str]:
    rows = [
        [
            f"  {name}",
            *figure["means"],
            with_interval(figure["difference"], figure["interval"][1] - figure["difference"]),
        ]
        for name, figure in result["figures"].items()
    ]
    return [table(["Greedy figures:", *names, "difference"], rows)] if rows else []


def comparison(result: dict[str, Any], names: tuple[str, str] = ("a", "b")) -> str:
    counts = [len(side) for side in result["scores"]]
    lines = [
        f"{name}: {result[key]} ({count} seed{'s' * (count > 1)})" for name, key, count in zip(names, "ab", counts)
    ]
    lines += [f"  {name}: {a} -> {b}" for name, (a, b) in result["settings"].items()] or ["  No setting differs."]
    if len(result["settings"]) > 1:
        lines.append("  More than one setting differs, so a difference cannot be put down to any one of them.")
    if result["measure"] != "greedy":
        lines.append("  The runs have no greedy scores of one kind, so both sides are scored on the end of training.")
    if result["settings"].keys() & {"env", "env source", "env_args", "max_episode_steps"}:
        lines.append("  The tasks differ, so their returns may differ for that reason alone.")
    lines.append(f"Final return: {in_words(result, names)}.")
    if result["area"]:
        lines.append(f"Area under the curve: {in_words(result['area'], names)}.")
    lines += _figures(result, names)
    if result["troubles"]:
        lines += ["Each seed that did not finish counts as the worst score seen, a random policy's included:"]
    return "\n".join([*lines, *(f"  {trouble}" for trouble in result["troubles"])])
