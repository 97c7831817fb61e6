"""A run's buffer. Hindsight replay needs the environment's rules for goals, which no algorithm knows."""

import contextlib
from collections.abc import Iterator

from policygrad.buffers.base import Buffer
from policygrad.buffers.hindsight import GoalRules, HindsightReplay
from policygrad.envs.goals import GoalRule, find_method
from policygrad.envs.serial import SerialVectorEnv
from policygrad.envs.task import close_quietly
from policygrad.envs.vector import VectorEnv
from policygrad.spaces.goals import GoalSpec
from policygrad.training.plan import Plan


@contextlib.contextmanager
def open_buffer(plan: Plan, envs: VectorEnv | None) -> Iterator[Buffer]:
    task, spec = plan.task, GoalSpec.of(plan.task.observations)
    if not (spec and plan.uses_hindsight):
        yield plan.algorithm.buffer(plan.settings)
        return
    with contextlib.ExitStack() as stack:
        if isinstance(envs, SerialVectorEnv):
            env = envs.envs[0]
        else:
            env = task.source.make(task.arguments, original=True)
            if not task.source.is_users(env):
                stack.callback(close_quietly, env)
        reward, terminated = (
            (method := find_method(env, name)) and GoalRule(method, spec, f"{task.name}.{name}")
            for name in ("compute_reward", "compute_terminated")
        )
        assert reward
        yield HindsightReplay(plan.settings, task.actions.all_legal, GoalRules(spec, reward, terminated))
