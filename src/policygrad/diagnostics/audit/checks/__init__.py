"""The checks, root causes first. A check's name is the finding's id, and its docstring is the title."""

from collections.abc import Callable
from typing import NamedTuple

from policygrad.diagnostics.audit.checks.actions import action_ignored
from policygrad.diagnostics.audit.checks.hidden_state import hidden_state
from policygrad.diagnostics.audit.checks.incentives import finishing_costs, quitting_pays
from policygrad.diagnostics.audit.checks.observations import frozen_observation, outside_space
from policygrad.diagnostics.audit.checks.reproducibility import incomplete_reset, shared_state, unseeded
from policygrad.diagnostics.audit.checks.rewards import cumulative_reward, reward_ignores_actions
from policygrad.diagnostics.audit.checks.same_episode import same_episode
from policygrad.diagnostics.audit.checks.time_limit import timeout_as_termination
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.findings import CheckResult


class Check(NamedTuple):
    run: Callable[[AuditContext], CheckResult | None]
    share: float
    """The most that it may spend of the budget that is left."""
    distorts: tuple[str, ...] = ()
    """Later checks that this fault would set off or spoil. They are left out once it is found."""
    explains_crashes: bool = False

    @property
    def id(self) -> str:
        return self.run.__name__

    @property
    def title(self) -> str:
        return (self.run.__doc__ or self.id).splitlines()[0].rstrip(".")


_INCENTIVES = ("quitting_pays", "finishing_costs")
_REWARDS = ("cumulative_reward", "hidden_state", *_INCENTIVES)
_CONTROL = ("action_ignored", "reward_ignores_actions", "timeout_as_termination")
_NEED_REPLAY = ("same_episode", "frozen_observation", *_CONTROL, *_REWARDS)

CHECKS = [
    Check(shared_state, 0.2, ("incomplete_reset", "unseeded", "outside_space", *_NEED_REPLAY), explains_crashes=True),
    Check(incomplete_reset, 0.2, ("unseeded", "outside_space", *_NEED_REPLAY), explains_crashes=True),
    Check(unseeded, 0.1, _NEED_REPLAY),
    Check(same_episode, 0.1),
    Check(frozen_observation, 0.2, (*_CONTROL, *_REWARDS)),
    Check(outside_space, 0.1),
    Check(action_ignored, 0.5),
    Check(reward_ignores_actions, 0.1, _REWARDS),
    Check(timeout_as_termination, 0.6),
    Check(cumulative_reward, 0.5, _REWARDS),
    Check(quitting_pays, 0.3),
    Check(finishing_costs, 0.5),
    Check(hidden_state, 1.0),
]
