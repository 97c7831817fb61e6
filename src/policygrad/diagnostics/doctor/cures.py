"""The values that rules propose for a setting, and how much a proposal weighs."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from policygrad.diagnostics.doctor.finding import Symptom
from policygrad.diagnostics.doctor.run_stats import FEW_STEPS, Family, Missing, RunStats
from policygrad.settings import Resolved, resolve

# Where a cure aims another trainer's learning rate. Ours is aimed at its default. Rules never judge by these.
USUAL_ELSEWHERE = 3e-4


def graded(run: RunStats, evidence: str, cures: Mapping[str, Any], clear: bool) -> Symptom:
    """A clear cause is a problem unless the task was solved. A doubtful one takes a run that went badly."""
    if run.solved or (run.fared_well and not clear):
        return Symptom(f"{evidence} The scores do not show that it held this run back.", cures, problem=False)
    return Symptom(evidence, cures, faint=not clear)


def default(run: RunStats, name: str) -> Any:
    return getattr(defaults(run).settings, name)


def defaults(run: RunStats) -> Resolved:
    """Those of the built-in algorithm with the most alike traits. The run's own may be a user's, and is not loaded."""
    if run.family != Family.POLICY_GRADIENT:
        return _defaults_of("sac" if run.family == Family.Q_CRITICS else "dqn")
    if run.traits and run.traits.whole_episodes:
        return _defaults_of("reinforce")
    return _defaults_of("trpo" if run.uses("max_kl") else "ppo" if run.uses("epochs") else "a2c")


def restored(run: RunStats, name: str) -> dict[str, Any]:
    return {name: default(run, name)}


def lower(run: RunStats, name: str) -> dict[str, float]:
    return _moved(run, name, min, 1 / 3)


def higher(run: RunStats, name: str) -> dict[str, float]:
    return _moved(run, name, max, 3)


def smaller_steps(run: RunStats) -> dict[str, float]:
    return lower(run, "max_kl" if run.uses("max_kl") else "actor_lr")


def larger_steps(run: RunStats) -> dict[str, float]:
    return higher(run, "max_kl" if run.uses("max_kl") else "actor_lr")


def critic_rate(run: RunStats) -> str:
    return "critic_lr" if run.uses("critic_lr") else "actor_lr"


def more_steps(run: RunStats, factor: float = 3) -> dict[str, int]:
    """Enough to show a trend. More of the same is no cure for a run that is flat at chance."""
    if run.flat_at_chance:
        return {}
    steps = max(run.steps * factor, 2 * FEW_STEPS, run.steps * 64 / max(run.updates, 1))
    return {"steps": int(float(f"{steps:.2g}"))}


def with_memory(run: RunStats) -> dict[str, str]:
    """Empty where it has memory, or cannot be given any."""
    if run.has_memory or not run.ours or run.is_on("start_from") or run.is_on("hindsight"):
        return {}
    return {"memory": "gru" if run.family == Family.POLICY_GRADIENT else "stack:4"}


def _moved(run: RunStats, name: str, further: Callable[[float, float], float], factor: float) -> dict[str, float]:
    usual = default(run, name) if run.ours or name == "max_kl" else USUAL_ELSEWHERE
    try:
        return {name: float(f"{further(usual, run.setting(name) * factor):.1g}")}
    except Missing:
        return {name: usual}


@functools.cache
def _defaults_of(algo: str) -> Resolved:
    return resolve({"algo": algo})
