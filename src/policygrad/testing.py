"""Assertions for a user's own pytest."""

from collections.abc import Callable, Mapping
from typing import Any

from policygrad.check.leak import check_policy_loss
from policygrad.check.verdict import Verdict, check_gae


def assert_gae(
    function: Callable[..., Any], mapping: Mapping[str, Any] | None = None, gamma: float = 0.99, lam: float = 0.95
) -> None:
    _require(check_gae(function, mapping, gamma, lam))


def assert_no_critic_leak(loss: Any, critic: Any) -> None:
    _require(check_policy_loss(loss, critic))


def _require(verdict: Verdict) -> None:
    if not verdict.ok:
        raise AssertionError(str(verdict))
