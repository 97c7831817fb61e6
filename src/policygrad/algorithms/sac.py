"""SAC: two critics learn action values from replay, and the actor maximises them while it keeps some entropy.

By default the critics have no target network, and are batch-normalised over a step and its successor together, after
CrossQ. The preset `textbook-sac` takes that out.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from policygrad import estimators
from policygrad.algorithms import losses
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.buffers.replay import Transitions
from policygrad.algorithms.hyperparams import BY_ENDINGS, Hyperparams
from policygrad.algorithms.off_policy import polyak_update, scale_for_rare_rewards, target_agent
from policygrad.algorithms.optimizer import adam, apply_gradients, scan_steps
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array, Arrays
from policygrad.inference.noise import CONTINUOUS_NOISE, Generator, Noise, draw_noise
from policygrad.networks.actor_critic import Agent
from policygrad.networks.layers import Features
from policygrad.networks.normalizer import RETURNS, Statistics
from policygrad.networks.twin_critics import LOG_TEMPERATURE, TwinCritics
from policygrad.rollout import Rollout
from policygrad.settings import Settings, Traits
from policygrad.settings.traits import REPLAY
from policygrad.spaces.actions import CONTINUOUS

SETTINGS = REPLAY | {
    *("critic_lr", "critic_lr_schedule", "spread", "initial_spread", "warmup_steps", "actor_every", "batch_norm"),
    *("pessimism", "initial_temperature", "target_entropy", "endless_lr_factor"),
}
# Correlated noise travels far, and finds rewards that white noise does not. But on several joints at once it makes a
# body fall over, and the policy then learns to stand still.
WARMUP_CORRELATION = 0.97
# How far a critic's running moments move towards those of each minibatch.
MOMENTS_RATE = 0.1
# An ending pays if it brings this many times the usual reward.
ENDING_FACTOR = 10
# As a multiple of the actor's learning rate. Its limits let it come back from a target that is out of reach.
TEMPERATURE_SPEED, LOG_TEMPERATURES = 3, (-18, 7)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SAC(Algorithm):
    family = "sac"
    traits = Traits(SETTINGS, on_policy=False, action_kinds=(CONTINUOUS,), has_q_critics=True)
    network_type = TwinCritics
    network: TwinCritics
    n_steps: int
    actor_every: int
    target_rate: float

    @classmethod
    def defaults(cls, settings: Settings) -> dict[str, Any]:
        return {"gradient_steps": settings.batch_size, "warmup_steps": min(settings.warmup_steps, settings.steps // 5)}

    def own_state(self, agent: Agent) -> dict[str, Any]:
        endings = np.zeros(len(Endings._fields), np.float32)
        return {"target": agent.params, "critic_steps": np.zeros((), np.int32), "endings": endings}

    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        replayed, scale = experience.replayed, experience.reward_scale
        assert replayed
        endings = Endings(*state.own["endings"]).including(experience.rollout, replayed)
        state, hyper = state.with_own(endings=jnp.array(endings, jnp.float32)), adapted(hyper, endings)
        ceiling = value_ceiling(state.agent.statistics, endings.seen) / scale

        def step(state: TrainState, given: tuple[Transitions, Array, Array]) -> tuple[TrainState, Arrays]:
            (batch, next_noise, noise), before = given, state.agent.params
            state, features, moments, metrics = self._critic_step(state, batch, next_noise, ceiling, hyper)
            # The actor meets the critics as they were for this minibatch, whose moments are known.
            taught = self._greedy(experience.teacher, batch.inputs) if experience.teacher else None
            state, actor_grad_norm = jax.lax.cond(
                state.own["critic_steps"] % self.actor_every == 0,
                lambda state: self._actor_step(state, before | moments, features, noise, taught, hyper),
                lambda state: (state, 0.0),
                state,
            )
            return state, metrics | {"actor_grad_norm": actor_grad_norm * self.actor_every}

        noises = jax.random.normal(key, (2, *replayed.actions[CONTINUOUS].shape))
        state, metrics = scan_steps(step, state, (replayed._replace(rewards=replayed.rewards / scale), *noises))
        metrics |= {"temperature": jnp.exp(state.agent.params[LOG_TEMPERATURE][0])}
        metrics |= {rate: hyper[rate] for rate in ("actor_lr", "critic_lr")}
        return state, estimators.n_step(*experience.series, hyper["gamma"], self.n_steps), metrics

    def _critic_step(
        self, state: TrainState, batch: Transitions, noise: Array, ceiling: Array, hyper: Hyperparams
    ) -> tuple[TrainState, Features, Arrays, Arrays]:
        """Also gives the batch's features, the moments that normalised it, and metrics."""
        network, agent, size = self.network, state.agent, len(batch.rewards)
        next_policy = network.policy(agent.params, network.features(agent, batch.next_inputs)[0])
        actions, next_actions = batch.actions[CONTINUOUS], next_policy.sample(noise)
        entropies = -next_policy.log_prob_of_sample(noise)

        def q_values(critics: Agent) -> tuple[Array, Array, Features, Arrays]:
            now, later = (network.features(critics, inputs)[0] for inputs in (batch.inputs, batch.next_inputs))
            if not network.critics[0].batch_norm:  # apart, the half that is not used costs nothing
                values = network.q_values(critics.params, now, actions)[0]
                return values, network.q_values(critics.params, later, next_actions)[0], now, {}
            # Replayed actions and the policy's differ. Normalised apart, their values would not be comparable.
            together = now.followed_by(later), jnp.concatenate([actions, next_actions])
            values, moments = network.q_values(critics.params, *together, learning=True)
            return values[:, :size], values[:, size:], now, moments

        def loss(critic: Arrays) -> tuple[Array, tuple[Features, Arrays, Arrays]]:
            values, next_values, features, moments = q_values(state.with_params(critic).agent)
            if self.has_target_network:
                next_values = q_values(target_agent(state))[1]
            soft_values = capped(next_values, ceiling, hyper) + jnp.exp(agent.params[LOG_TEMPERATURE]) * entropies
            targets = jax.lax.stop_gradient(batch.rewards + batch.discounts * soft_values)
            td_error = jnp.sqrt(((values - targets) ** 2).mean())
            return self.td_loss(values, targets, hyper).mean(axis=1).sum(), (features, moments, {"td_error": td_error})

        gradient, (features, moments, metrics) = jax.grad(loss, has_aux=True)(network.by_group(agent.params)["critic"])
        state, norm = apply_gradients(self.make_optimizer, {"critic": gradient}, state, hyper)
        running = optax.incremental_update(moments, {name: agent.params[name] for name in moments}, MOMENTS_RATE)
        state = state.with_params(running).with_own(critic_steps=state.own["critic_steps"] + 1)
        state = polyak_update(state, hyper["target_rate"]) if self.has_target_network else state
        return (
            state,
            features,
            moments,
            metrics | norm | {"entropy": entropies.mean(), "spread": next_policy.std.mean()},
        )

    def _actor_step(
        self,
        state: TrainState,
        params: Arrays,
        features: Features,
        noise: Array,
        taught: Array | None,
        hyper: Hyperparams,
    ) -> tuple[TrainState, Array]:
        network, log_temperature = self.network, params[LOG_TEMPERATURE]

        def loss(actor: Arrays) -> tuple[Array, Array]:
            policy = network.policy(actor, features)
            entropy = -policy.log_prob_of_sample(noise).mean()
            value = _pessimistic(network.q_values(params, features, policy.sample(noise))[0], hyper).mean()
            if taught is not None:
                value -= hyper["anchor"] * ((policy.mode - taught) ** 2).sum(axis=1).mean()
            return -value - jnp.exp(log_temperature[0]) * entropy, entropy

        gradient, entropy = jax.grad(loss, has_aux=True)(network.by_group(params)["actor"])
        state, norm = apply_gradients(self.make_optimizer, {"actor": gradient}, state, hyper)
        shortfall = hyper["target_entropy"] - entropy / network.actions.continuous_size
        log_temperature += TEMPERATURE_SPEED * hyper["actor_lr"] * jnp.clip(shortfall, -1, 1)
        return state.with_params({LOG_TEMPERATURE: jnp.clip(log_temperature, *LOG_TEMPERATURES)}), norm[
            "actor_grad_norm"
        ]

    def td_loss(self, values: Array, targets: Array, hyper: Hyperparams) -> Array:
        return (values - targets) ** 2

    @property
    def has_target_network(self) -> bool:
        return self.target_rate < 1

    def default_optimizer(self, learning_rate: Array | float) -> optax.GradientTransformation:
        """With no target network the targets move at every step, and much momentum would overshoot them."""
        return adam(learning_rate, b1=0.9 if self.has_target_network else 0.5, eps=1e-8)

    def noise(self, rng: Generator, steps: int, num_envs: int, hyper: Hyperparams) -> Noise:
        """Replay does not care how an action came about, so nothing of the noise is kept."""
        roams = hyper["step"] < hyper["warmup_steps"] and not self.network.actions.is_jointed
        correlation = max(self.noise_correlation, WARMUP_CORRELATION if roams else 0)
        return Noise(draw_noise(rng, self.network.actions, steps, num_envs, correlation=correlation).draws, {})

    def act(self, agent: Agent, inputs: Arrays, noise: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        features, memory = self.network.features(agent, inputs)
        return {CONTINUOUS: self.network.policy(agent.params, features).sample(noise[CONTINUOUS_NOISE])}, memory, {}

    def value(self, agent: Agent, inputs: Arrays) -> Array:
        """That of the greedy action, by the mean of the critics."""
        features, _ = self.network.features(agent, inputs)
        greedy = self.network.policy(agent.params, features).mode
        return self.network.q_values(agent.params, features, greedy)[0].mean(axis=0)

    def reward_scale(self, statistics: Statistics) -> Array:
        return scale_for_rare_rewards(statistics) if self.normalize_rewards else super().reward_scale(statistics)

    def imitation_loss(self, agent: Agent, demos: losses.DemoBatch, length: int) -> Array:
        """The critics learn from the demonstrations later, as part of the replay."""
        return losses.continuous_cloning(self._greedy(agent, demos.inputs), demos.wanted[CONTINUOUS]).mean()

    def _greedy(self, agent: Agent, inputs: Arrays) -> Array:
        return self.network.policy(agent.params, self.network.features(agent, inputs)[0]).mode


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
        rewards, ends, steps = rollout.rewards, rollout.terminated & rollout.valid, self.steps + rollout.valid.sum()
        return Endings(
            (self.seen > 0) | ends.any() | (replayed.discounts == 0).any(),
            jnp.maximum(self.best_reward, jnp.where(ends, rewards, 0).max()),
            steps,
            self.usual_reward + ((jnp.where(ends, 0, rewards) - self.usual_reward) * rollout.valid).sum() / steps,
        )

    @property
    def pay(self) -> Array:
        """Whether episodes end, and going on costs or earns little beside the best ending.

        Overestimated values then make a policy put the end off, as a lander that hovers does. Where it pays to stay
        alive, underestimated ones keep a body standing still.
        """
        return self.seen & (self.best_reward >= ENDING_FACTOR * self.usual_reward)


def adapted(hyper: Hyperparams, endings: Endings) -> Hyperparams:
    """During the warm-up the actor stands still, since the critics have seen too little to be worth following."""
    warms_up = hyper["step"] < hyper["warmup_steps"]
    factor = jnp.where(endings.seen | warms_up, 1, hyper["endless_lr_factor"])
    return hyper | {
        "actor_lr": jnp.where(warms_up, 0, factor * hyper["actor_lr"]),
        "critic_lr": factor * hyper["critic_lr"],
        "pessimism": jnp.where(hyper["pessimism"] == BY_ENDINGS, endings.pay, hyper["pessimism"]),
    }


def value_ceiling(statistics: Statistics, can_end: Array) -> Array:
    """About the best return seen. Where no episode terminates, values look past the time limit, and have none."""
    return jnp.where(can_end, statistics[RETURNS].mean + statistics[RETURNS].peak, jnp.inf)


def capped(twins: Array, ceiling: Array, hyper: Hyperparams) -> Array:
    """Above the best return seen, use min(Q1, Q2) to limit overestimation."""
    return jnp.maximum(jnp.minimum(_pessimistic(twins, hyper), ceiling), twins.min(axis=0))


def _pessimistic(twins: Array, hyper: Hyperparams) -> Array:
    """From the mean of the two values, at a pessimism of 0, to the smaller one, at 1."""
    return twins.mean(axis=0) - hyper["pessimism"] * jnp.abs(twins[0] - twins[1]) / 2
