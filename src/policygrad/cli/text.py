"""Results as plain text."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from policygrad.experiments.compare import in_words


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [list(header), *([cell if isinstance(cell, str) else number(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip() for line in lines)


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 10 ** (digits + 1):
        return f"{value:,.0f}"
    return f"{value:.{digits}g}".replace("e+0", "e")


def scores(evaluation: dict[str, Any]) -> str:
    values = {name: evaluation[name] for name in ("greedy", "sampled", "random")}
    # Rewards with a large offset differ only in their later digits.
    digits = next((n for n in range(4, 12) if f"{values['greedy']:.{n - 2}g}" != f"{values['random']:.{n - 2}g}"), 4)
    means = ", ".join(f"{name} {number(value, digits)}" for name, value in values.items())
    text = f"Mean return over {evaluation['episodes']} episodes: {means}"
    if evaluation["cut_episodes"]:
        text += (
            f"\nSome episodes had not ended after {evaluation['step_cap']:,} steps, and were scored there. "
            "--max-episode-steps sets a time limit."
        )
    return text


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
    if result["troubles"]:
        lines += ["Each seed that did not finish counts as the worst score seen, a random policy's included:"]
    return "\n".join([*lines, *(f"  {trouble}" for trouble in result["troubles"])])
