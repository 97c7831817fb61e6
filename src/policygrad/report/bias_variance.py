"""The bias-variance plots of a measurement."""

import functools
from typing import Any

import numpy as np

from policygrad.report.plots import Axes, Panel, colour

Measurement = dict[str, Any]


def panels(measurement: Measurement) -> list[Panel]:
    return [functools.partial(panel, measurement) for panel in (by_lambda, by_estimator, by_gamma)]


def by_lambda(measurement: Measurement, axes: Axes) -> None:
    rows = [row for row in measurement["estimators"] if row["estimator"] == "gae"]
    _split_error(axes, rows, "lam", measurement["batch_episodes"])
    best = [row["lam"] for row in rows].index(measurement["recommended_lam"])
    axes.axvline(best, color="grey", linestyle=":", label="least error")
    axes.set(title="GAE: what lambda trades", xlabel="lambda")
    axes.legend()


def by_gamma(measurement: Measurement, axes: Axes) -> None:
    rows = measurement["gammas"]
    axes.set(title="Gamma, against the undiscounted gradient", xlabel="gamma")
    if not any(row["error"] for row in rows):
        axes.text(0.5, 0.5, "Every episode earned the same,\nso gamma costs nothing here.", ha="center", va="center")
        axes.set(xticks=[], yticks=[])
        return
    _split_error(axes, rows, "gamma", measurement["batch_episodes"])
    axes.axvline(
        [row["gamma"] for row in rows].index(measurement["gamma"]), color="grey", linestyle=":", label="in use"
    )
    axes.legend()


def by_estimator(measurement: Measurement, axes: Axes) -> None:
    rows = measurement["estimators"][::-1]
    for place, row in enumerate(rows):
        shade = colour(2 if row["lam"] == measurement["recommended_lam"] else 7)
        axes.plot(row["error_interval"], [place, place], color=shade)
        axes.plot(row["error"], place, "o", color=shade, markersize=5)
    axes.set_yticks(range(len(rows)), [row["label"] for row in rows], fontsize=8)
    axes.set(
        title="Error of every estimator", xlabel=f"error of a batch of {measurement['batch_episodes']:.3g} episodes"
    )
    if all(row["error"] > 0 for row in rows):
        axes.set_xscale("log")


def _split_error(axes: Axes, rows: list[dict[str, Any]], key: str, batch: float) -> None:
    places, errors = np.arange(len(rows)), [row["error"] for row in rows]
    parts = ("bias_squared", "squared bias", 1, 1), ("variance", "variance of a batch", batch, 0)
    for name, label, divisor, shade in parts:
        values, intervals = (np.array([row[name + suffix] for row in rows]) / divisor for suffix in ("", "_interval"))
        axes.plot(places, np.maximum(values, 0), "o-", color=colour(shade), label=label, markersize=4)
        axes.fill_between(places, *intervals.T, color=colour(shade), alpha=0.15, linewidth=0)
    axes.plot(places, errors, "--", color="black", label="error: their sum")
    axes.set_xticks(places, [f"{row[key]:g}" for row in rows])
    if max(errors) > 20 * min(errors) > 0:
        powers = 10 ** np.arange(np.floor(np.log10(min(errors))), np.log10(max(errors)))
        axes.set_yscale("symlog", linthresh=powers[0], linscale=0.5)
        axes.set_yticks([0, *powers])
    axes.set_ylim(bottom=0)
