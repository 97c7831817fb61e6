"""One self-contained HTML page about some runs. It has no scripts, and every text in it is escaped.

It is made to be shared, so every text passes through `runs.sharing` on its way into the template.
"""

import base64
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from policygrad import stats
from policygrad.diagnostics.doctor.diagnosis import diagnose
from policygrad.errors import BadInput, shell
from policygrad.report import bias_variance, curve, plots
from policygrad.runs import journal, scores, sharing
from policygrad.runs.files import read_json
from policygrad.runs.groups import Group, differences

MAX_GROUPS, PLOTTED_INFO, LISTED_INFO = 24, 2, 16
CURVES = {
    "entropy": "Policy entropy",
    "temperature": "Temperature",
    "td_error": "TD error",
    "critic_fit": "Critic fit (1 is perfect)",
    "kl": "KL per update",
}


def render_page(paths: Sequence[Path | str]) -> str:
    if not 1 <= len(paths) <= MAX_GROUPS:
        raise BadInput(f"A report takes 1 to {MAX_GROUPS} runs or folders of seeds, not {len(paths)}.")
    groups = [Group.open(path) for path in paths]
    private = [
        value
        for group in groups
        for run in group.runs
        for name, value in run.recorded_settings.items()
        if _is_private(group, name)
    ]
    secrets = set(sharing.secrets_in(private))
    folders = {folder for group in groups for folder in (group.path, *(run.path for run in group.runs))}
    names = [sharing.text(sharing.path(group.path), secrets) for group in groups]
    names = [f"{name} ({index + 1})" if names.count(name) > 1 else name for index, name in enumerate(names)]
    plotted = curve.info_names(groups[0].runs[0], [history for group in groups for history in group.histories])
    titles = {"return": "Return"} | {name: sharing.text(name, secrets) for name in plotted[:PLOTTED_INFO]}
    titles |= _logged_curves(groups)
    each = [group.info_metrics() for group in groups]
    listed = list(dict.fromkeys(name for found in each for name in found))[:LISTED_INFO]
    return _template(secrets).render(
        groups=[_about(group, index) | {"name": names[index]} for index, group in enumerate(groups)],
        curves={title: _image(functools.partial(_curves, groups, name, title)) for name, title in titles.items()},
        figures={name: [_over_seeds(found.get(name, [])) for found in each] for name in listed},
        differences={
            name: [_setting(group, name, value) for group, value in zip(groups, values)]
            for name, values in differences(groups).items()
        },
        journal=[entry.shareable(secrets) for entry in journal.read(folders)],
    )


def _template(secrets: set[str]) -> jinja2.Template:
    def shareable(value: Any) -> Any:
        """What the template marks as escaped or safe has been through here, or through `_setting`, or is an image."""
        return value if hasattr(value, "__html__") else sharing.text(str(value), secrets)

    environment = jinja2.Environment(autoescape=True, finalize=shareable)
    environment.filters |= {
        "path": sharing.path,
        "evidence": sharing.evidence,
        "command": functools.partial(sharing.command, secrets=secrets),
    }
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))


def _logged_curves(groups: Sequence[Group]) -> dict[str, str]:
    """Those that were logged. A run with a TD error has updates of too few steps for the critic's fit to mean much."""
    names: set[str] = set()
    for logged in (set(history.names()) for group in groups for history in group.histories):
        names |= logged - {"critic_fit"} if "td_error" in logged else logged
    return {name: title for name, title in CURVES.items() if name in names}


def _about(group: Group, index: int) -> dict[str, Any]:
    evaluations = [run.summary["evaluation"] for run in group.runs if "evaluation" in run.summary]
    measured = [file for run in group.runs if (file := run.path / "measure.json").exists()]
    measurement = read_json(measured[0]) if measured else None
    return {
        "colour": plots.colour(index),
        "settings": {name: _setting(group, name, value) for name, value in group.settings.items()},
        "runs": group.runs,
        "steps": int(max((history["steps"][-1] for history in group.histories if len(history)), default=0)),
        "scores": {name: _score(evaluations, name) for name in scores.POLICIES},
        "controller": _against_controller(group),
        "cut_at": sorted({each["step_cap"] for each in evaluations if each.get("cut_episodes")}),
        "diagnosis": diagnose(group),
        "measure": shell("policygrad", "measure", group.runs[0].path),
        "measurement": measurement,
        "tradeoff": [_image(panel) for panel in bias_variance.panels(measurement)] if measurement else [],
    }


def _against_controller(group: Group) -> list[list[str]]:
    """A row for each environment on which a controller played the closing episodes."""
    rows = []
    for key, where in {"evaluation": "training", "held_out": "held out"}.items():
        if evaluations := [run.summary[key] for run in group.runs if "controller" in run.summary.get(key, {})]:
            first, best_by = evaluations[0], str(group.settings.get("best_by"))
            names = scores.leading_info_names(first["controller_info"], best_by)[:PLOTTED_INFO]
            figures = ", ".join(f"{name} {scores.number(first['controller_info'][name])}" for name in names)
            leads = _lead(evaluations, ""), _lead(evaluations, "best_")
            rows.append([where, scores.score(first, "controller"), *leads, figures])
    return rows


def _lead(evaluations: Sequence[dict[str, Any]], prefix: str) -> str:
    if len(evaluations) == 1:
        return scores.lead(evaluations[0], prefix)
    return _over_seeds([each[f"{prefix}difference"] for each in evaluations])


def _score(evaluations: Sequence[dict[str, Any]], policy: str) -> str:
    """With the interval over the seeds, or over the episodes of a single run."""
    scored = [evaluation for evaluation in evaluations if policy in evaluation]
    return scores.score(scored[0], policy) if len(scored) == 1 else _over_seeds([each[policy] for each in scored])


def _over_seeds(values: Sequence[float]) -> str:
    if not values:
        return "-"
    mean, low, _ = stats.mean_interval(values)
    return scores.with_interval(mean, mean - low, 5)


def _is_private(group: Group, name: str) -> bool:
    """The arguments of the user's code, and whatever another trainer recorded under a name that is unknown to us."""
    known = {"env", "env source", "trainer", "algo", *group.runs[0].info.get("setting_names", {}).values()}
    return name.endswith("_args") or not (all(run.is_ours for run in group.runs) or name in known)


def _setting(group: Group, name: str, value: Any) -> Any:
    if isinstance(value, dict) and isinstance(value.get("mixed"), list) and len(value) == 1:
        return {"mixed": [_setting(group, name, each) for each in value["mixed"]]}
    if _is_private(group, name):
        return sharing.arguments(value) if name.endswith("_args") else sharing.value(value)
    return sharing.path(value) if isinstance(value, str) and re.search(r"[\\/]", value) else value


def _curves(groups: Sequence[Group], name: str, title: str, axes: plots.Axes) -> None:
    if name == "return" and not any(name in history for group in groups for history in group.histories):
        name, title = "reward_mean", "Reward per step"
    plots.learning_curves(axes, name, groups)
    if name == "critic_fit":
        axes.set_ylim(max(axes.get_ylim()[0], -1), 1.05)
    if name in ("temperature", "td_error"):  # both span orders of magnitude
        axes.set_yscale("log")
    plots.over_steps(axes, title)


def _image(panel: plots.Panel) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(plots.render([panel], "svg", (4.8, 3.4))).decode()
