"""A run's replay buffer. Hindsight replay needs the environment's `compute_reward`, which no algorithm knows."""

import contextlib
from collections.abc import Iterator

from policygrad.algorithms.buffers.hindsight import HindsightReplay
from policygrad.algorithms.buffers.replay import Replay
from policygrad.envs.adapters.gymnasium_vector import LockstepVectorEnv
from policygrad.envs.adapters.serial import SerialVectorEnv
from policygrad.envs.goals import GoalRule, find_method
from policygrad.envs.task import close_quietly
from policygrad.envs.vector import VectorEnv
from policygrad.spaces.goals import GoalSpec
from policygrad.training.planning.plan import Plan


@contextlib.contextmanager
def open_replay(plan: Plan, envs: VectorEnv | None) -> Iterator[Replay | None]:
    task, spec = plan.task, GoalSpec.of(plan.task.observations)
    if not (spec and plan.uses_hindsight):
        yield None if plan.algorithm.traits.on_policy else Replay(plan.settings, task.actions.all_legal)
        return
    with contextlib.ExitStack() as stack:
        if isinstance(envs, SerialVectorEnv):
            env = envs.envs[0]
        elif isinstance(envs, LockstepVectorEnv):
            env = envs.env
        else:
            env = task.original()
            if not task.source.is_users(env):
                stack.callback(close_quietly, env)
        method = find_method(env, "compute_reward", stack)
        assert method
        yield HindsightReplay(plan.settings, task.actions, spec, GoalRule(method, spec, f"{task.name}.compute_reward"))
