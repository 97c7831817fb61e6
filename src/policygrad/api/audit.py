"""`audit`."""

from collections.abc import Mapping
from typing import Any

from policygrad.api.progress import progress_bar
from policygrad.diagnostics.audit.env_factory import EnvFactory
from policygrad.diagnostics.audit.findings import Audit
from policygrad.diagnostics.audit.run import FULL_SECONDS, FULL_STEPS, run_audit


def audit(
    env: Any,
    *,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    steps: int = FULL_STEPS,
    seconds: float = FULL_SECONDS,
    seed: int = 0,
    progress: bool = True,
) -> Audit:
    """Experiment on an environment, to find the slips that make it teach the wrong thing.

    The audit stops at `steps` or at `seconds`, whichever comes first.
    """
    factory = EnvFactory.open(env, env_args, max_episode_steps)
    with progress_bar(f"Auditing {factory.name}", "%", progress) as advance:
        return run_audit(factory, seed, steps, seconds, advance)
