"""Assertions for a user's own pytest."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from policygrad.diagnostics.audit.env_factory import EnvFactory
from policygrad.diagnostics.audit.run import run_audit
from policygrad.diagnostics.check.leak import check_policy_loss
from policygrad.diagnostics.check.verdict import Verdict, check_gae


def assert_gae(
    function: Callable[..., Any], mapping: Mapping[str, Any] | None = None, gamma: float = 0.99, lam: float = 0.95
) -> None:
    _require(check_gae(function, mapping, gamma, lam))


def assert_no_critic_leak(loss: Any, critic: Any) -> None:
    _require(check_policy_loss(loss, critic))


def assert_sound_env(
    env: Any,
    ignore: Iterable[str] = (),
    *,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    **budget: Any,
) -> None:
    """Fails if the audit finds a problem whose id is not in `ignore`. It takes `steps`, `seconds` and `seed` too."""
    result = run_audit(EnvFactory.open(env, env_args, max_episode_steps), **budget)
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if not result.checked or any(problem.id not in ignored for problem in result.problems):
        raise AssertionError(str(result))


def _require(verdict: Verdict) -> None:
    if not verdict.ok:
        raise AssertionError(str(verdict))
