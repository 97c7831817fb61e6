"""A plain actor-critic on CartPole, as a tutorial would write it, with a switch for each of two classic bugs."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms import optim
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.state import Experience, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.collect.compiled import CompiledRunner
from policygrad.envs.task import Task
from policygrad.inference.noise import draw_noise
from policygrad.metrics.episodes import EpisodeTracker
from policygrad.networks.actor_critic import ActorCritic, Weights
from policygrad.provenance.source import Source
from policygrad.rollout import all_flat, flat
from policygrad.runs.history import History
from policygrad.settings import Settings, Traits
from policygrad.training import seeding
from policygrad.training.learner import Learner
from policygrad.training.starting import first_agent

SETTINGS = Settings(steps=100_000, rollout_steps=32, critic_lr=3e-3, normalize_observations=False)
REWARD_SCALE = 0.05


class Result(NamedTuple):
    curve: tuple[np.ndarray, np.ndarray]
    critic_offset: float
    """How far the critic lay from the right targets on average, in reward units."""


@dataclass(frozen=True)
class TutorialActorCritic(Algorithm):
    traits = Traits(frozenset())
    bug: str

    def update(
        self, state: TrainState, experience: Experience, samples: None, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        rollout, gamma = experience.rollout, hyper["gamma"]
        series = REWARD_SCALE * rollout.rewards, *experience.series[1:]
        advantages = right = estimators.gae(*series, gamma, float(SETTINGS.lam))
        if self.bug == "trace crosses episodes":
            never = jnp.zeros_like(rollout.terminated)
            advantages = estimators.reward_to_go(
                estimators.td(*series, gamma), never, never, gamma * float(SETTINGS.lam)
            )

        def loss(weights: Weights) -> Array:
            outputs = self.network.apply(weights, all_flat(rollout.inputs))
            error = flat(advantages + experience.values) - outputs.value
            advantage = error if self.bug == "no stop-gradient" else jax.lax.stop_gradient(error)
            return (error**2 / 2 - advantage * outputs.distribution.log_prob(all_flat(rollout.actions))).mean()

        state, norms = optim.step(loss, self.network, state, hyper)
        return state, right, norms | {"offset": right.mean() / REWARD_SCALE}


def train(bug: str, seed: int) -> Result:
    settings, task = SETTINGS.changed(seed=seed), Task.open(Source.of("CartPole-v1"), SETTINGS)
    algorithm = TutorialActorCritic(ActorCritic.build(settings, task.observations, task.actions), False, bug)
    runner, learner = CompiledRunner(algorithm, task, settings.num_envs), Learner(algorithm, settings)
    state, env_state = (
        algorithm.init(first_agent.fresh_agent(algorithm, settings), settings.num_envs),
        runner.initial_state,
    )
    tracker, history = EpisodeTracker.start(settings.num_envs), History()
    for update, steps in enumerate(range(0, settings.steps, settings.batch_size)):
        rng = seeding.generator(settings, seeding.UPDATE, update)
        noise = draw_noise(rng, task.actions, settings.rollout_steps, settings.num_envs)
        rollout, env_state, _ = runner.collect(state.agent, env_state, noise, rng)
        hyper = Hyperparams.of(algorithm.hyperparams(settings, steps / settings.steps))
        state, report = learner.learn(state, rollout, None, hyper)
        episodes = tracker.add(update, *rollout.outcomes_on_host())
        history.add({"steps": steps + settings.batch_size, "offset": report.scalars.to_dict()["offset"], **episodes})
    return Result(history.curve("return", 40), abs(float(history["offset"][len(history) // 5 :].mean())))
