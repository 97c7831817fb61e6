"""How one run uses the machine's other cores. Its results do not depend on that."""

from contextlib import AbstractContextManager, nullcontext

from threadpoolctl import threadpool_limits

from policygrad import runtime
from policygrad.training.planning.plan import Plan

# Multiplications in one pass over a minibatch. Below this, handing work to threads costs more than it saves.
LARGE_PASS = 16_000_000


def network_threads(plan: Plan, cores: int) -> AbstractContextManager[object]:
    """A large network learns on several threads. It acts on one, since NumPy's idle threads would spin."""
    if plan.algorithm.network.size * plan.settings.minibatch_size < LARGE_PASS:
        return nullcontext()
    runtime.start_with_threads(cores)
    return threadpool_limits(1, "blas") if plan.settings.num_envs > 1 else nullcontext()
