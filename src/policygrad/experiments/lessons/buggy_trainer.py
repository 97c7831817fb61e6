"""A plain actor-critic on CartPole, as a tutorial would write it, with a switch for each of two classic bugs."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms import Algorithm
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array
from policygrad.collect.compiled import CompiledRunner
from policygrad.networks.actor_critic import Agent
from policygrad.rollout import all_flat, flat
from policygrad.runs.history import History
from policygrad.training.checkpointing.progress import Progress
from policygrad.training.planning.plan import Plan
from policygrad.training.starting import first_agent
from policygrad.training.updaters import DeviceUpdater

SETTINGS = {
    "algo": "a2c",
    "steps": 100_000,
    "rollout_steps": 32,
    "normalize_observations": False,
    "normalize_rewards": False,
}
REWARD_SCALE = 0.05


class Result(NamedTuple):
    curve: tuple[np.ndarray, np.ndarray]
    critic_offset: float
    """How far the critic lay from the right targets on average, in reward units."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TutorialActorCritic(Algorithm):
    bug: str

    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        rollout, gamma = experience.rollout, hyper["gamma"]
        series = REWARD_SCALE * rollout.rewards, *experience.series[1:]
        advantages = right = estimators.gae(*series, gamma, hyper["lam"])
        if self.bug == "trace crosses episodes":
            never = jnp.zeros_like(rollout.terminated)
            advantages = estimators.reward_to_go(estimators.td(*series, gamma), never, never, gamma * hyper["lam"])

        def loss(agent: Agent) -> Array:
            outputs = self.network.apply(agent, all_flat(rollout.inputs))
            error = flat(advantages + experience.values) - outputs.value
            advantage = error if self.bug == "no stop-gradient" else jax.lax.stop_gradient(error)
            return (error**2 / 2 - advantage * outputs.distribution.log_prob(all_flat(rollout.actions))).mean()

        state, norms = self.gradient_step(loss, state, hyper)
        return state, right, norms | {"offset": right.mean() / REWARD_SCALE}


def train(bug: str, seed: int) -> Result:
    plan = Plan.new("CartPole-v1", SETTINGS | {"seed": seed}, preset="default")
    algorithm, settings = TutorialActorCritic(**vars(plan.algorithm), bug=bug), plan.settings
    runner = CompiledRunner(algorithm, plan.task, settings.num_envs)
    updater = DeviceUpdater(dataclasses.replace(plan, algorithm=algorithm), runner)
    state = first_agent.first_state(algorithm, first_agent.fresh_agent(algorithm, settings), settings.num_envs)
    progress, history = Progress(state, runner.initial_state, {}), History()
    while progress.steps < settings.steps:
        for row in progress.advance(updater.attempt(progress, settings.steps)):
            history.add(row)
    return Result(history.curve("return", 40), abs(float(history["offset"][len(history) // 5 :].mean())))
