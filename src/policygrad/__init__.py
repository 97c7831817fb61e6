"""Policy gradients that train fast, measure their own bias and variance, and say why a run fails."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from policygrad import estimators, stats, testing
    from policygrad.api.analysis import diagnose, measure, verify, write_report
    from policygrad.api.audit import audit
    from policygrad.api.experiments import resume_seeds, run_lesson, sweep, train_seeds, try_change
    from policygrad.api.policies import evaluate, export, load, play
    from policygrad.api.training import Run, resume, train
    from policygrad.api.tuning import tune
    from policygrad.diagnostics.check.leak import check_policy_loss
    from policygrad.diagnostics.check.verdict import check_gae
    from policygrad.envs.jax_env import JaxEnv
    from policygrad.errors import BadInput, EnvironmentFault, PolicygradError, RunFailed
    from policygrad.experiments.compare import compare
    from policygrad.inference.policy import Policy
    from policygrad.integrations.recorder import Recorder
    from policygrad.integrations.sb3 import SB3Callback
    from policygrad.training.reinforce_for_own_loop import Reinforce

# Each name is imported on first use, so that loading a policy or asking for help does not import JAX.
_HOMES = {
    "api.analysis": "diagnose measure verify write_report",
    "api.audit": "audit",
    "api.experiments": "resume_seeds run_lesson sweep train_seeds try_change",
    "api.policies": "evaluate export load play",
    "api.training": "Run resume train",
    "api.tuning": "tune",
    "integrations.recorder": "Recorder",
    "integrations.sb3": "SB3Callback",
    "envs.jax_env": "JaxEnv",
    "errors": "BadInput EnvironmentFault PolicygradError RunFailed",
    "experiments.compare": "compare",
    "diagnostics.check.leak": "check_policy_loss",
    "diagnostics.check.verdict": "check_gae",
    "inference.policy": "Policy",
    "training.reinforce_for_own_loop": "Reinforce",
}


def __getattr__(name: str) -> Any:
    if name in ("estimators", "stats", "testing"):
        return importlib.import_module(f"policygrad.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("policygrad")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"policygrad.{home}"), name)
    raise AttributeError(f"module 'policygrad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(["estimators", "stats", "testing", *" ".join(_HOMES.values()).split()])
