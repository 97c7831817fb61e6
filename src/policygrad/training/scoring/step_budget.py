"""How many of the environment's steps the audit and the evaluations may add to a run: together, as many as it trains.

The closing evaluation has what the others leave. Only what the user asks for by number goes beyond that, and
one episode for each closing score.
"""

from policygrad.diagnostics.audit.run import QUICK_STEPS

AUDIT_SHARE, REHEARSAL_SHARE, SELECTION_SHARE = 0.45, 0.05, 0.2
MOST_REHEARSAL_STEPS = 4000


def for_audit(steps: int) -> int:
    return min(int(AUDIT_SHARE * steps), QUICK_STEPS)


def for_rehearsal(steps: int) -> int:
    return min(int(REHEARSAL_SHARE * steps), MOST_REHEARSAL_STEPS)


def for_selection(steps: int) -> int:
    return int(SELECTION_SHARE * steps)
