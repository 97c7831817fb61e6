"""Causes in the critic, and in how far the weights lean on it."""

import numpy as np

from policygrad.diagnostics.doctor.cures import critic_rate, higher, lower
from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import Family, RunStats

MIN_UPDATES = 15  # every critic starts out wrong


def critic_diverges(run: RunStats) -> Symptom | None:
    """The critic diverges"""
    if not _matters(run):
        return None
    scale = run.typical(run.return_size, 0.1)
    # The second difference, since a critic that follows a moving return does not swing.
    swing = run.typical(abs(np.diff(run.series("value_mean"), 2)) / 2 / scale, 0.1, 0.8, quantile=0.75)
    fit, gap = run.typical("critic_fit", 0.1, 0.6), run.typical("bootstrap_gap", 0.1, 0.6)
    early, late = run.typical("advantage_std", 0, 0.2), run.typical("advantage_std", 0.7)
    if swing > 0.16 and gap > 0.3 and fit < 0.05:
        evidence = f"From one update to the next the critic's mean swings by {swing:.0%} of the returns' size."
    elif fit < (-0.5 if run.did_well else -0.25) and gap > 0.14:
        evidence = f"The critic's errors vary {np.sqrt(1 - fit):.1f} times as much as the returns themselves."
    elif (excess := _excess(run)) > 0.5:
        evidence = f"The critic's values lie {excess:.0%} outside the range that these rewards can add up to."
    elif late > 30 * early > 0 and run.typical("critic_fit", 0.7) < -0.5:
        evidence = f"Advantages grew from a spread of {early:,.3g} to {late:,.3g}, and the critic fits worse than none."
    else:
        return None
    return Symptom(evidence, lower(run, critic_rate(run)))


def critic_lags(run: RunStats) -> Symptom | None:
    """The critic lags behind"""
    if not _matters(run):
        return None
    offset, fit = _offset(run, 0.4), run.typical("critic_fit", 0.4)
    flat = run.typical(run.critic_range, 0.4) < 0.15 and fit < 0.1
    if not (abs(offset) > 0.5 or (flat and abs(offset) > 0.2)) or (_trace(run) < 4 and not flat):
        return None
    cures = higher(run, critic_rate(run))
    if run.settings.get("value_coef") is not None and run.typical("critic_grad_norm") < 1e-3:
        cures = {"value_coef": 1.0} | cures
    return Symptom(
        f"Late in the run the critic still lies {abs(offset):.0%} of the returns' size "
        f"{'below' if offset > 0 else 'above'} them, and explains {max(fit, 0):.0%} of their variance.",
        cures,
    )


def bootstrap_bias(run: RunStats) -> Symptom | None:
    """The weights lean on a critic that is wrong"""
    if run.is_on("hindsight") or not _matters(run):  # with hindsight, later steps were aimed at another goal
        return None
    gap, fit, trace = run.typical("bootstrap_gap", 0.2), run.typical("critic_fit", 0.2), _trace(run)
    late_news = run.reward_delay > 4 * trace and trace < 8
    offset = abs(_offset(run, 0.2)) > 0.15 and trace < 4
    if not (gap > 0.1 and fit < 0.8 and (late_news or offset)):
        return None
    estimator, replays = run.settings.get("estimator", "gae"), run.family == Family.Q_LEARNING
    return Symptom(
        f"One-step and many-step values stay {gap:.0%} apart, yet the weights hold only about {trace:.1f} steps of "
        "real reward before the critic takes over.",
        {"n_steps": 15} if replays else {"lam": 0.95} if estimator == "gae" else {"estimator": "gae"},
        problem=not (replays and run.did_well),  # its random actions widen the gap
    )


def _offset(run: RunStats, start: float) -> float:
    """How far the returns lie above the critic on average, as a share of their size."""
    return run.typical((run.series("return_to_go_mean") - run.series("value_mean")) / run.return_size, start)


def _matters(run: RunStats) -> bool:
    run.series("value_mean")
    return run.updates >= MIN_UPDATES and run.settings.get("baseline", True) and not run.at_ceiling


def _excess(run: RunStats) -> float:
    if "reward_mean" not in run.history or run.settings.get("gamma") in (None, 1):
        return 0
    return run.typical(run.value_excess, quantile=0.8)


def _trace(run: RunStats) -> float:
    """How many steps of real reward a weight holds."""
    estimator = "n_step" if run.family == Family.Q_LEARNING else run.settings.get("estimator", "gae")
    if estimator == "gae":
        lam = run.typical("lam") if "lam" in run.history else run.setting("lam")
        return 1 / max(1 - lam, 1e-3)
    return run.setting("n_steps") if estimator == "n_step" else 1 if estimator == "td" else np.inf
