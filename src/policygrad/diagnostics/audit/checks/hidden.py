"""Whether something that matters is missing from the observation.

Where observations repeat exactly, two experiments can show it. Where they do not, models of the reward and of the
dynamics are fitted with and without the past.
"""

from policygrad.diagnostics.audit.checks.aliasing import detours, secret_of_the_seed
from policygrad.diagnostics.audit.checks.markov_test import foretold_by_the_past
from policygrad.diagnostics.audit.findings import CannotCheck, Symptom
from policygrad.diagnostics.audit.lab import Lab


def hidden_state(lab: Lab) -> Symptom | None:
    """Something that matters is not in the observation."""
    lab.require_seeds(4)
    if max(map(len, lab.episodes)) == 1:
        return None
    note = None
    for experiment in (secret_of_the_seed, detours, foretold_by_the_past):
        try:
            symptom = experiment(lab)
        except CannotCheck as reason:
            if note is None and experiment is foretold_by_the_past:
                raise CannotCheck(f"only exact repeats of an observation were compared, as {reason}") from None
            continue
        if symptom and symptom.problem:
            return symptom
        note = note or symptom
    return note
