"""One self-contained HTML page about some runs. It has no scripts, and every text in it is escaped."""

import base64
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from policygrad.doctor.diagnosis import diagnose
from policygrad.errors import BadInput, shell
from policygrad.report import figures
from policygrad.report.tradeoff import tradeoff_panels
from policygrad.runs import journal
from policygrad.runs.files import read_json
from policygrad.runs.groups import Group, differences

MAX_GROUPS, POINTS = 24, 120
CURVES = {
    "return": "Training return",
    "entropy": "Policy entropy",
    "critic_fit": "Critic fit (1 is perfect)",
    "kl": "KL per update",
}


def render_page(paths: Sequence[Path | str]) -> str:
    if not 1 <= len(paths) <= MAX_GROUPS:
        raise BadInput(f"A report takes 1 to {MAX_GROUPS} runs or folders of seeds, not {len(paths)}.")
    groups = [Group.open(path) for path in paths]
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(
        groups=[_about(group, index) for index, group in enumerate(groups)],
        curves={title: _image(functools.partial(_curves, groups, name)) for name, title in CURVES.items()},
        differences=differences(groups),
        journal=journal.read(
            {folder for group in groups for folder in (group.path, *(run.path for run in group.runs))}
        ),
    )


def _about(group: Group, index: int) -> dict[str, Any]:
    scores = [run.summary["evaluation"] for run in group.runs if "evaluation" in run.summary]
    measured = [file for run in group.runs if (file := run.path / "measure.json").exists()]
    measurement = read_json(measured[0]) if measured else None
    return {
        "name": str(group.path),
        "colour": figures.colour(index),
        "settings": group.settings,
        "seeds": len(group.runs),
        "steps": int(max((history["steps"][-1] for history in group.histories if len(history)), default=0)),
        "scores": {
            name: f"{sum(score[name] for score in scores) / len(scores):,.5g}" if scores and name in scores[0] else "-"
            for name in ("greedy", "sampled", "random")
        },
        "troubles": group.troubles(),
        "diagnosis": diagnose(group),
        "measurable": shell(group.runs[0].path) if group.runs[0].is_ours else None,
        "measurement": measurement,
        "tradeoff": [_image(panel) for panel in tradeoff_panels(measurement)] if measurement else [],
    }


def _curves(groups: Sequence[Group], name: str, axes: figures.Axes) -> None:
    title = CURVES[name]
    if name == "return" and not any(name in history for group in groups for history in group.histories):
        name, title = "reward_mean", "Reward per step"
    for index, group in enumerate(groups):
        figures.band(axes, [history.curve(name, POINTS) for history in group.histories], index)
    if name == "critic_fit":
        axes.set_ylim(max(axes.get_ylim()[0], -1), 1.05)
    figures.over_steps(axes, title)


def _image(panel: figures.Panel) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figures.render([panel], "svg", (4.8, 3.4))).decode()
