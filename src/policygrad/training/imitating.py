"""The first steps of a run that imitates: the controller plays them, and the policy clones it."""

import contextlib
from typing import NamedTuple

import jax
import numpy as np

from policygrad.algorithms import imitation
from policygrad.algorithms.cloning import SLIP_CHANCE
from policygrad.algorithms.state import Agent, TrainState
from policygrad.arrays import HostArrays
from policygrad.collect.controller import Controller
from policygrad.collect.demonstrations import Overruled
from policygrad.collect.host import HostRunner
from policygrad.envs.opening import open_vector_env
from policygrad.envs.vector import VectorEnv
from policygrad.errors import RunFailed
from policygrad.inference.noise import Noise, no_noise
from policygrad.programs import Program
from policygrad.rollout import Rollout
from policygrad.settings import Settings
from policygrad.training import draws
from policygrad.training.plan import Plan


class Clone(NamedTuple):
    agent: Agent
    demonstrations: Rollout
    """With the actions that were taken, and no extras."""
    compile_seconds: float


def clone(plan: Plan, state: TrainState, envs: VectorEnv | None, origin: np.ndarray) -> Clone:
    """`envs` are the training environments, on the Gymnasium back end. Their episodes must begin anew afterwards."""
    settings, rng = plan.settings, draws.generator(plan.settings, draws.IMITATION)
    with contextlib.ExitStack() as stack:
        envs = envs or stack.enter_context(open_vector_env(plan.task, settings.num_envs, settings))
        shown, wanted = _demonstrate(plan, state.agent, envs, origin, rng)
    steps, num_envs = shown.rewards.shape
    samples = imitation.minibatches(plan.algorithm, steps, num_envs, rng)
    program = Program(imitation.fit, plan.algorithm)
    agent = jax.device_get(program(state, shown, wanted, samples, np.float32(settings.gamma)))
    if not all(np.isfinite(part).all() for part in jax.tree.leaves(agent)):
        raise RunFailed(f"Cloning {settings.imitate} gave numbers that are not finite. Keep the normalisers on.")
    return Clone(agent, shown, program.compile_seconds)


def _demonstrate(
    plan: Plan, agent: Agent, envs: VectorEnv, origin: np.ndarray, rng: np.random.Generator
) -> tuple[Rollout, HostArrays]:
    settings, actions, controller = plan.settings, plan.task.actions, Controller(plan.code["imitate"], plan.task)
    overruled = Overruled(envs, controller, actions, rng, SLIP_CHANCE, settings.initial_spread)
    runner = HostRunner(plan.algorithm, overruled, rng.integers(2**31, size=envs.num_envs).tolist(), origin)
    steps = max(_budget(settings, plan.algorithm.traits.on_policy) // envs.num_envs, 1)
    rollout = runner.play(agent, Noise(no_noise(actions, steps, envs.num_envs), {}), whole_episodes=False).rollout
    shown = rollout._replace(actions=dict(overruled.taken), extras={}, rewards=rollout.rewards.astype(np.float32))
    return shown, overruled.wanted


def _budget(settings: Settings, on_policy: bool) -> int:
    steps = min(settings.imitate_steps, settings.steps // 2)
    return steps if on_policy else min(steps, settings.replay_size)
