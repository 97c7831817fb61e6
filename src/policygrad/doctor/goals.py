"""Whether a run's task has goals, as far as its folder shows."""

from policygrad.errors import BadInput
from policygrad.runs.folder import RunFolder
from policygrad.runs.policies import policy_of
from policygrad.spaces.goals import GoalSpec


def observes_goals(run: RunFolder) -> bool:
    try:
        return GoalSpec.of(policy_of(run).observations) is not None
    except BadInput:  # another trainer's run, or one with no whole policy
        return False
