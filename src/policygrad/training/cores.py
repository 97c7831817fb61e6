"""How one run uses the machine's other cores. Its results do not depend on that."""

from typing import NamedTuple

from policygrad import runtime
from policygrad.training.plan import Plan

# Multiplications in one pass over a minibatch. Below this, handing work to threads costs more than it saves.
LARGE_PASS = 16_000_000


class Cores(NamedTuple):
    """How many a run may use. One of several seeds or trials has one, since the others have the rest."""

    for_network: int = 1
    for_environments: int = 1

    def start_threads(self, plan: Plan) -> None:
        if plan.algorithm.network.size * plan.settings.minibatch_size >= LARGE_PASS:
            runtime.start_with_threads(self.for_network)


ONE_CORE = Cores()
