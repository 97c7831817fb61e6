"""The first steps of a run that imitates: the controller plays them, and the policy clones it."""

import contextlib
from typing import NamedTuple

import jax
import numpy as np

from policygrad.algorithms import behaviour_cloning
from policygrad.algorithms.losses import SLIP_CHANCE
from policygrad.arrays import HostArrays
from policygrad.collect.demonstrations import Demonstrator, Playback
from policygrad.collect.host import HostRunner
from policygrad.compilation.program import Program
from policygrad.envs.vector import VectorEnv
from policygrad.envs.vectorize import open_vector_env
from policygrad.errors import RunFailed
from policygrad.evaluation.controller import Controller
from policygrad.inference.noise import Noise, no_noise
from policygrad.metrics.episodes import EpisodeCounter
from policygrad.networks.actor_critic import Agent
from policygrad.rollout import Rollout
from policygrad.training import seeding
from policygrad.training.planning.plan import Plan


class Clone(NamedTuple):
    agent: Agent
    demonstrations: Rollout
    """As of one copy, with the actions that were taken and no extras."""
    longest_episode: int
    compile_seconds: float


def clone(plan: Plan, agent: Agent, envs: VectorEnv | None, origin: np.ndarray) -> Clone:
    """`envs` are the training environments, on the Gymnasium back end. Their episodes must begin anew afterwards."""
    settings, rng = plan.settings, seeding.generator(plan.settings, seeding.IMITATION)
    with contextlib.ExitStack() as stack:
        envs = envs or stack.enter_context(open_vector_env(plan.task, 1, settings))
        shown, wanted = _demonstrate(plan, agent, envs, origin, rng)
    samples = behaviour_cloning.minibatches(plan.algorithm.network, len(shown.rewards), rng)
    program = Program(behaviour_cloning.fit, plan.algorithm)
    agent = jax.device_get(program(agent, shown, wanted, samples, np.float32(settings.gamma)))
    if not all(np.isfinite(part).all() for part in jax.tree.leaves(agent)):
        raise RunFailed(f"Cloning {settings.imitate} gave numbers that are not finite. Keep the normalisers on.")
    return Clone(agent, shown, EpisodeCounter(1).tally(*shown.outcomes_on_host()).longest, program.compile_seconds)


def _demonstrate(
    plan: Plan, agent: Agent, envs: VectorEnv, origin: np.ndarray, rng: np.random.Generator
) -> tuple[Rollout, HostArrays]:
    settings, actions, controller = plan.settings, plan.task.actions, Controller(plan.code["imitate"], plan.task)
    demonstrator = Demonstrator(envs, controller, rng, SLIP_CHANCE, settings.initial_spread)
    moves, after = demonstrator.play(_sizes(plan), settings.steps // (plan.task.num_envs or 1))
    controller.check_nothing_carried_over()
    runner = HostRunner(plan.algorithm, Playback(moves, after, actions.all_legal), [0], origin)
    rollout = runner.play(agent, Noise(no_noise(actions, len(moves), 1), {}), whole_episodes=False)[0]
    wanted, taken = jax.tree.map(lambda *rows: np.array(rows)[:, None], *((move.wanted, move.taken) for move in moves))
    return rollout._replace(actions=taken, extras={}, rewards=rollout.rewards.astype(np.float32)), wanted


def _sizes(plan: Plan) -> range:
    """How many steps may be demonstrated: multiples of `num_envs`, as a replay needs.

    The default grows for the sake of one whole episode: to a time limit that the run can spare, and else to twice
    itself, since the episode may never end.
    """
    settings, limit, stride = plan.settings, plan.task.limit, plan.settings.num_envs
    room = settings.steps // 2 if plan.algorithm.traits.on_policy else min(settings.steps // 2, settings.replay_size)
    least = most = settings.imitate_steps
    if "imitate_steps" not in plan.chosen:
        most = max(least, limit + stride - 1) if limit and limit <= room else 2 * least
    return range(max(min(least, room) // stride, 1) * stride, max(min(most, room), stride) + 1, stride)
