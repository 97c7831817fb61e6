"""SAC: two critics learn action values from replay, and the actor climbs them while it keeps some entropy.

By default the critics have no target network, and are batch-normalised over a step and its successor together, after
CrossQ. The preset `textbook-sac` takes that out.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms import optim
from policygrad.algorithms.buffers.base import Buffer
from policygrad.algorithms.buffers.replay import Transitions
from policygrad.algorithms.cloning import DemoBatch, range_loss
from policygrad.algorithms.off_policy import OffPolicy
from policygrad.algorithms.state import RATES, Agent, Experience, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.inference.noise import CONTINUOUS_NOISE, Noise, draw_noise
from policygrad.networks.actor_critic import FlatParams, Weights
from policygrad.networks.layers import Features
from policygrad.networks.normalizer import RETURNS, Statistics
from policygrad.networks.twin_critics import LOG_TEMPERATURE, TwinCritics
from policygrad.rollout import Rollout
from policygrad.settings import Settings, Traits
from policygrad.spaces.actions import CONTINUOUS

SETTINGS = (
    "actor_lr critic_lr critic_lr_schedule spread initial_spread n_steps minibatch_size replay_size gradient_steps "
    "target_rate hindsight warmup_steps actor_every batch_norm pessimism initial_temperature target_entropy "
    "endless_lr_factor"
)
# Noise that persists travels far, and finds rewards that white noise does not. But on several joints at once it throws
# a body over, and the policy then learns to stand still, or to get along on its back.
WARMUP_CORRELATION = 0.97
# How far a critic's stored moments move towards those of each minibatch.
MOMENTS_RATE = 0.1
# An ending pays if it brings this many times the usual reward.
STANDS_OUT = 10
# As a multiple of the actor's learning rate. Its limits keep it able to come back from a target that is out of reach.
TEMPERATURE_SPEED, LOG_TEMPERATURES = 3, (-18, 7)


class Samples(NamedTuple):
    transitions: Transitions
    next_noise: Array
    """For the actions that follow the transitions."""
    noise: Array
    """For the actions that the actor would take in their place."""


class Endings(NamedTuple):
    """What the run's steps so far show of how its episodes terminate."""

    seen: Array
    best_reward: Array
    """Of a step that terminated, or 0 if that is more."""
    steps: Array
    usual_reward: Array
    """The mean over all steps, with 0 for those that terminated."""

    def including(self, rollout: Rollout, replayed: Transitions) -> "Endings":
        """The replay also holds any demonstrations, so an end in it counts too."""
        rewards, ends, steps = rollout.rewards, rollout.terminated, self.steps + rollout.rewards.size
        return Endings(
            (self.seen > 0) | ends.any() | (replayed.discounts == 0).any(),
            jnp.maximum(self.best_reward, jnp.where(ends, rewards, 0).max()),
            steps,
            self.usual_reward + (jnp.where(ends, 0, rewards) - self.usual_reward).sum() / steps,
        )

    @property
    def pay(self) -> Array:
        """Whether episodes end, and going on costs or earns little beside the best ending.

        An overrated future then makes a policy put the end off, as a lander that hovers does. Where it pays to stay
        alive, an underrated one keeps a body standing still.
        """
        return self.seen & (self.best_reward >= STANDS_OUT * self.usual_reward)


@dataclasses.dataclass(frozen=True)
class SAC(OffPolicy):
    traits = Traits(frozenset(SETTINGS.split()), on_policy=False, action_kinds=(CONTINUOUS,))
    needs_bounds = True
    network_type = TwinCritics
    network: TwinCritics
    actor_every: int
    has_target_network: bool

    @classmethod
    def defaults(cls, settings: Settings) -> dict[str, Any]:
        return {"gradient_steps": settings.batch_size, "warmup_steps": min(settings.warmup_steps, settings.steps // 5)}

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        shared, warms_up = super().hyperparams(settings, progress), _warms_up(settings, progress)
        return shared | {
            "actor_lr": 0 if warms_up else shared["actor_lr"],
            "endless_lr_factor": 1 if warms_up else settings.endless_lr_factor,
            "target_entropy": settings.target_entropy,
            "pessimism": np.nan if settings.pessimism is None else settings.pessimism,
        }

    def noise(self, settings: Settings, progress: float, rng: np.random.Generator) -> Noise:
        """Replay does not care how an action came about, so nothing of the noise is kept."""
        roams = _warms_up(settings, progress) and not self.network.actions.is_jointed
        correlation = max(settings.noise_correlation, WARMUP_CORRELATION * roams)
        shape = settings.rollout_steps, settings.num_envs
        return Noise(draw_noise(rng, self.network.actions, *shape, None, correlation).draws, {})

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> Samples:
        transitions = buffer.sample(rng)
        return Samples(transitions, *rng.standard_normal((2, *transitions.actions[CONTINUOUS].shape), np.float32))

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        endings = np.zeros(len(Endings._fields), np.float32)
        return super().own_state(agent) | {"actor_steps": np.zeros((), np.int32), "endings": endings}

    def reward_scale(self, statistics: Statistics) -> Array:
        return self.unit_for_rare_rewards(statistics)

    def act(self, weights: Weights, inputs: Arrays, noise: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        features, memory = self.network.features(weights, inputs)
        return {CONTINUOUS: self.network.policy(weights.params, features).sample(noise[CONTINUOUS_NOISE])}, memory, {}

    def value(self, weights: Weights, inputs: Arrays) -> Array:
        """That of the greedy action, by the mean of the critics."""
        features, _ = self.network.features(weights, inputs)
        greedy = self.network.policy(weights.params, features).mode
        return self.network.q_values(weights.params, features, greedy)[0].mean(axis=0)

    def imitation_loss(self, weights: Weights, lesson: DemoBatch, length: int) -> Array:
        """The critics learn from the demonstrations later, as part of the replay."""
        return range_loss(self._greedy(weights, lesson.inputs), lesson.wanted[CONTINUOUS]).mean()

    def update(
        self, state: TrainState, experience: Experience, samples: Samples, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        unscaled = experience.rollout._replace(rewards=experience.rollout.rewards * experience.reward_scale)
        endings = Endings(*state.own["endings"]).including(unscaled, samples.transitions)
        state = state._replace(own=state.own | {"endings": jnp.array(endings, jnp.float32)})
        hyper = fitted_to_endings(hyper, endings)
        ceiling = value_ceiling(state.agent.statistics, endings.seen) / experience.reward_scale

        def step(state: TrainState, samples: Samples) -> tuple[TrainState, Arrays]:
            batch = samples.transitions._replace(rewards=samples.transitions.rewards / experience.reward_scale)
            weights = self.weights(state.agent)
            state, features, moments, metrics = self._critic_step(state, batch, samples.next_noise, ceiling, hyper)
            # The actor meets the critics as they were for this minibatch, whose moments are known.
            given = weights.params | moments, features, batch.inputs, samples.noise, hyper
            state, actor_grad_norm = jax.lax.cond(
                state.optimizer.steps % self.actor_every == 0,
                lambda state: self._actor_step(state, *given),
                lambda state: (state, 0.0),
                state,
            )
            return state, metrics | {"actor_grad_norm": actor_grad_norm * self.actor_every}

        state, metrics = optim.repeat(step, state, samples)
        temperature = jnp.exp(self.weights(state.agent).params[LOG_TEMPERATURE][0])
        advantages = estimators.n_step(*experience.series, hyper["gamma"], self.n_steps)
        return state, advantages, metrics | {"temperature": temperature} | {rate: hyper[rate] for rate in RATES}

    def _critic_step(
        self, state: TrainState, batch: Transitions, noise: Array, ceiling: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Features, Arrays, Arrays]:
        """Also gives the batch's features, the moments that normalised it, and metrics."""
        network, weights, size = self.network, self.weights(state.agent), len(batch.rewards)
        next_policy = network.policy(weights.params, network.features(weights, batch.next_inputs)[0])
        actions, next_actions = batch.actions[CONTINUOUS], next_policy.sample(noise)
        entropies = -next_policy.log_prob_of_sample(noise)

        def appraise(judge: Weights) -> tuple[Array, Array, Features, Arrays]:
            now, later = (network.features(judge, inputs)[0] for inputs in (batch.inputs, batch.next_inputs))
            if not network.critics[0].batch_norm:  # apart, the half that is not used costs nothing
                values = network.q_values(judge.params, now, actions)[0]
                return values, network.q_values(judge.params, later, next_actions)[0], now, {}
            # Replayed actions and the policy's differ. Normalised apart, their values would not be comparable.
            together = now.followed_by(later), jnp.concatenate([actions, next_actions])
            values, moments = network.q_values(judge.params, *together, learning=True)
            return values[:, :size], values[:, size:], now, moments

        def loss(params: Arrays) -> tuple[Array, tuple[Features, Arrays, Arrays]]:
            values, next_values, features, moments = appraise(weights._replace(params=params))
            if self.has_target_network:
                next_values = appraise(self.weights(self.kept(state, "target")))[1]
            soft_values = believed(next_values, ceiling, hyper) + jnp.exp(params[LOG_TEMPERATURE]) * entropies
            errors = values - jax.lax.stop_gradient(batch.rewards + batch.discounts * soft_values)
            squared = (errors**2).mean(axis=1)
            return squared.sum(), (features, moments, {"td_error": jnp.sqrt(squared.mean())})

        gradients, (features, moments, metrics) = jax.grad(loss, has_aux=True)(weights.params)
        running = {name: optim.towards(weights.params[name], moments[name], MOMENTS_RATE) for name in moments}
        state, count = self._with(state, running), state.optimizer.steps
        state, norm = optim.step_one("critic", network.pack(gradients, jnp), state, count, self._adam, hyper)
        state = self.follow(state, hyper) if self.has_target_network else state
        metrics |= {"critic_grad_norm": norm, "entropy": entropies.mean(), "spread": next_policy.spread.mean()}
        return optim.counted(state), features, moments, metrics

    def _actor_step(
        self, state: TrainState, params: Arrays, features: Features, inputs: Arrays, noise: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Array]:
        network, log_temperature = self.network, params[LOG_TEMPERATURE]

        def loss(actor: Arrays) -> tuple[Array, Array]:
            policy = network.policy(actor, features)
            entropy = -policy.log_prob_of_sample(noise).mean()
            value = _cautious(network.q_values(params, features, policy.sample(noise))[0], hyper).mean()
            if self.imitates:
                cloned = self._greedy(self.weights(self.kept(state, "clone")), inputs)
                value -= hyper["anchor"] * ((policy.mode - cloned) ** 2).sum(axis=1).mean()
            return -value - jnp.exp(log_temperature[0]) * entropy, entropy

        gradients, entropy = jax.grad(loss, has_aux=True)(params)
        count = jnp.asarray(state.own["actor_steps"])
        state, norm = optim.step_one("actor", network.pack(gradients, jnp), state, count, self._adam, hyper)
        shortfall = hyper["target_entropy"] - entropy / network.actions.continuous_size
        log_temperature += TEMPERATURE_SPEED * hyper["actor_lr"] * jnp.clip(shortfall, -1, 1)
        state = self._with(state, {LOG_TEMPERATURE: jnp.clip(log_temperature, *LOG_TEMPERATURES)})
        return state._replace(own=state.own | {"actor_steps": count + 1}), norm

    @property
    def _adam(self) -> optim.Adam:
        """With no target network the targets move at every step, and much momentum would overshoot them."""
        return optim.Adam(b1=0.9 if self.has_target_network else 0.5, eps=1e-8)

    def _greedy(self, weights: Weights, inputs: Arrays) -> Array:
        return self.network.policy(weights.params, self.network.features(weights, inputs)[0]).mode

    def _with(self, state: TrainState, changed: Arrays) -> TrainState:
        return state.with_params(self.network.replaced(state.agent.params, changed))


def fitted_to_endings(hyper: Hyperparams, endings: Endings) -> Hyperparams:
    chosen, factor = hyper["pessimism"], jnp.where(endings.seen, 1, hyper["endless_lr_factor"])
    for rate in RATES:
        hyper = hyper.replaced(rate, factor * hyper[rate])
    return hyper.replaced("pessimism", jnp.where(jnp.isnan(chosen), endings.pay, chosen))


def value_ceiling(statistics: Statistics, can_end: Array) -> Array:
    """About the best return seen. Above it only the smaller value counts, or hope of surviving would feed on itself.

    Where no episode terminates, values look past the time limit, and may rightly exceed every return.
    """
    return jnp.where(can_end, statistics[RETURNS].mean + statistics[RETURNS].peak, jnp.inf)


def believed(twins: Array, ceiling: Array, hyper: Hyperparams) -> Array:
    return jnp.maximum(jnp.minimum(_cautious(twins, hyper), ceiling), twins.min(axis=0))


def _cautious(twins: Array, hyper: Hyperparams) -> Array:
    """From the mean of the two values, at a pessimism of 0, to the smaller one, at 1."""
    return twins.mean(axis=0) - hyper["pessimism"] * jnp.abs(twins[0] - twins[1]) / 2


def _warms_up(settings: Settings, progress: float) -> bool:
    """The actor stands still until the critics have seen enough to be worth following."""
    return round(progress * settings.steps) < settings.warmup_steps
