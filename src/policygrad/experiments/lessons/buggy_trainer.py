"""A plain actor-critic on CartPole, as a tutorial would write it, with a switch for each of two classic bugs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.collect.compiled import CompiledCollector, Copies
from policygrad.envs.twins import TWINS
from policygrad.learn import descent
from policygrad.learn.state import Array, Knobs, Learner, flat
from policygrad.metrics.episodes import Ledger
from policygrad.policy.actions import action_codec
from policygrad.policy.network import Network, Weights
from policygrad.policy.observations import ObservationCodec
from policygrad.rollout import Rollout
from policygrad.runs.history import History
from policygrad.settings import Settings
from policygrad.training import agents, draws
from policygrad.training.programs import Program

SETTINGS = Settings(algo="a2c", steps=100_000, rollout_steps=32, critic_lr=3e-3)
REWARD_SCALE = 0.05
ENV = TWINS["CartPole-v1"]
COLLECTOR = CompiledCollector(ENV, 500, False, ObservationCodec(ENV.observation_space), action_codec(ENV.action_space))
NETWORK = Network.of(SETTINGS, COLLECTOR.observations.size, COLLECTOR.actions)


class Result(NamedTuple):
    curve: tuple[np.ndarray, np.ndarray]
    critic_offset: float
    """How far the critic lay from the right targets on average, in reward units."""


def train(bug: str, seed: int) -> Result:
    settings, program = SETTINGS.changed(seed=seed), Program(_update, bug)
    learner, copies = agents.initial_learner(settings, NETWORK, np.zeros(4)), COLLECTOR.initial(settings.num_envs)
    ledger, history = Ledger.start(settings.num_envs), History()
    for update, steps in enumerate(range(0, settings.steps, settings.batch_size)):
        knobs = np.array(Knobs.at(settings, steps / settings.steps), np.float32)
        learner, copies, rollout, offset = program(
            learner, copies, knobs, draws.draw(settings, NETWORK, update, steps, True)
        )
        rollout = jax.device_get(rollout)
        episodes = ledger.add(update, rollout.rewards, rollout.terminated | rollout.truncated, rollout.valid)
        history.add({"steps": steps + settings.batch_size, "offset": float(offset), **episodes})
    return Result(history.curve("return", 40), abs(float(history["offset"][len(history) // 5 :].mean())))


def _update(bug: str, learner: Learner, copies: Copies, numbers: Array, drawn: draws.Draws) -> tuple[Any, ...]:
    weights, knobs = NETWORK.unpack(learner.agent.parameters), Knobs(*numbers)

    def sample(observations: Array, masks: Array, noise: Array) -> Array:
        return NETWORK.distribution(weights, observations, masks, jnp).sample(noise)

    copies, rollout = COLLECTOR.collect(copies, sample, drawn.noise, drawn.env_seeds)
    values, later = (
        NETWORK.critic(weights, flat(observations), jnp).reshape(rollout.rewards.shape)
        for observations in (rollout.observations, rollout.next_observations)
    )
    series = REWARD_SCALE * rollout.rewards, values, later, rollout.terminated, rollout.truncated
    advantages = right = estimators.gae(*series, knobs.gamma, knobs.lam)
    if bug == "trace crosses episodes":
        never = jnp.zeros_like(rollout.terminated)
        advantages = estimators.reward_to_go(estimators.td(*series, knobs.gamma), never, never, knobs.gamma * knobs.lam)

    def loss(network: Network, weights: Weights, batch: Rollout, _: Knobs) -> Array:
        error = flat(advantages + values) - network.critic(weights, flat(batch.observations), jnp)
        log_probs = network.distribution(weights, flat(batch.observations), None, jnp).log_prob(flat(batch.actions))
        weight = error if bug == "no stop-gradient" else jax.lax.stop_gradient(error)
        return (error**2 / 2 - weight * log_probs).mean()

    return descent.step(loss, NETWORK, learner, rollout, knobs)[0], copies, rollout, right.mean() / REWARD_SCALE
