"""What every algorithm is, and the steps that all of them share: normalise, value, update, report."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms.buffers.base import Buffer
from policygrad.algorithms.cloning import DemoBatch, cloning_loss
from policygrad.algorithms.state import AdamState, Agent, Experience, Hyperparams, Report, Scalars, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.inference.noise import Noise, draw_noise
from policygrad.networks import normalizer
from policygrad.networks.actor_critic import ActorCritic, FlatParams, Weights
from policygrad.networks.normalizer import RETURNS, Statistics
from policygrad.rollout import Rollout, all_flat, flat
from policygrad.settings import Settings, Traits, decay

# A rollout is valued in pieces of about this many activations, so that its images never all become floats at once.
CHUNK_ACTIVATIONS = 4_000_000


@dataclasses.dataclass(frozen=True)
class Algorithm(ABC):
    """Its fields are the settings of those names that shape the compiled program, which is kept by their values."""

    traits: ClassVar[Traits]
    whole_batch_gradient: ClassVar[bool] = True
    """Whether a gradient is taken over a whole rollout at once, which decides the memory that it needs."""
    needs_bounds: ClassVar[bool] = False
    """Whether its continuous actions must lie between a low and a high."""
    network_type: ClassVar[type[ActorCritic]] = ActorCritic
    network: ActorCritic
    normalize_rewards: bool

    @classmethod
    def build(cls, settings: Settings, network: ActorCritic) -> Self:
        names = [field.name for field in dataclasses.fields(cls) if field.name != "network"]
        return cls(network, **{name: getattr(settings, name) for name in names})

    @classmethod
    def conflict(cls, settings: Settings) -> str | None:
        """Why it cannot run with these settings, if that is so."""
        return None

    @classmethod
    def defaults(cls, settings: Settings) -> dict[str, Any]:
        """The defaults of a new run that follow from its other settings."""
        return {}

    # On the host, before each update

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        """`progress` goes from 0 to 1 over the run."""
        return {
            "gamma": settings.gamma,
            "actor_lr": settings.actor_lr * decay(settings.lr_schedule, progress),
            "critic_lr": settings.critic_lr * decay(settings.critic_lr_schedule or settings.lr_schedule, progress),
            "max_grad_norm": settings.max_grad_norm or np.inf,
            "joint_clip": settings.joint_clip,
        }

    def epsilon(self, settings: Settings, progress: float) -> float | None:
        """The share of random actions, for an algorithm that is otherwise greedy."""
        return None

    def noise(self, settings: Settings, progress: float, rng: np.random.Generator) -> Noise:
        """What it explores with in one rollout."""
        shape, epsilon = (settings.rollout_steps, settings.num_envs), self.epsilon(settings, progress)
        return draw_noise(rng, self.network.actions, *shape, epsilon, settings.noise_correlation)

    def buffer(self, settings: Settings) -> Buffer:
        return Buffer()

    def sample(self, buffer: Buffer, rng: np.random.Generator) -> Any:
        """All the randomness of one update."""
        return buffer.sample(rng)

    def init(self, agent: Agent, num_envs: int) -> TrainState:
        zeros = FlatParams(*map(np.zeros_like, agent.params))
        optimizer = AdamState(np.zeros((), np.int32), zeros, zeros)
        return TrainState(agent, optimizer, np.zeros(num_envs, np.float32), self.own_state(agent))

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        return {}

    # Pure functions, which are compiled or traced

    def act(self, weights: Weights, inputs: Arrays, noise: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        """For `[batch, ...]`: the actions, the next memory, and the extras that a `Rollout` keeps for the update."""
        outputs = self.network.apply(weights, inputs)
        actions = outputs.distribution.sample(noise)
        extras = dict(outputs.heads)
        if "spread" in extras:
            extras["spread"] = jnp.broadcast_to(extras["spread"], extras["mean"].shape)
        return actions, self.network.next_memory(outputs, actions), extras

    def value(self, weights: Weights, inputs: Arrays) -> Array:
        """`[batch]`, in units of `reward_scale`."""
        return self.network.apply(weights, inputs).value

    @abstractmethod
    def update(
        self, state: TrainState, experience: Experience, samples: Any, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        """The new state, the raw advantages `[time, env]`, and metrics. `samples` come from the buffer."""

    def learn(self, state: TrainState, rollout: Rollout, samples: Any, hyper: Hyperparams) -> tuple[TrainState, Report]:
        behaviour, gamma = state.agent, hyper["gamma"]
        state = self.update_normalizers(state, rollout, gamma)
        unit, weights = self.reward_scale(state.agent.statistics), self.weights(state.agent)
        values = self.values(weights, all_flat(rollout.inputs)).reshape(rollout.rewards.shape)
        next_values = rollout.following(values, self.values(weights, rollout.final_inputs), jnp)
        experience = Experience(rollout._replace(rewards=rollout.rewards / unit), values, next_values, unit, behaviour)

        state, advantages, metrics = self.update(state, experience, samples, hyper)

        moved = state.agent.params.actor - behaviour.params.actor
        everything = sum(jnp.sum(part) for part in jax.tree.leaves((state.agent, metrics["actor_grad_norm"])))
        metrics |= {"weight_change": jnp.sqrt(moved @ moved / moved.size), "reward_unit": unit}
        one_step = values + estimators.td(*experience.series, gamma)
        ends = rollout.terminated, rollout.truncated
        returns = estimators.reward_to_go(experience.rollout.rewards, *ends, gamma, next_values)
        scalars = Scalars.of(metrics | {"finite": jnp.isfinite(everything + metrics["critic_grad_norm"])}, jnp)
        return state, Report(scalars, unit * jnp.stack([values, one_step, returns, advantages]))

    def imitation_loss(self, weights: Weights, lesson: DemoBatch, length: int) -> Array:
        """The errors in actions and values that cloning lessens, on `length` steps of several sequences."""
        outputs = self.network.apply(weights, lesson.inputs, length)
        return (cloning_loss(outputs.heads, lesson.wanted) + (outputs.value - lesson.targets) ** 2 / 2).mean()

    def weights(self, agent: Agent) -> Weights:
        return Weights(self.network.unpack(agent.params), agent.statistics)

    def reward_scale(self, statistics: Statistics) -> Array:
        return normalizer.reward_scale(statistics[RETURNS]) if self.normalize_rewards else np.ones((), np.float32)

    def update_normalizers(self, state: TrainState, rollout: Rollout, gamma: Array) -> TrainState:
        """Add a rollout to the statistics that normalise observations and rewards."""

        def accumulate(running: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            reward, ended = step
            total = gamma * running + reward
            return jnp.where(ended, 0, total), total

        running, returns = jax.lax.scan(accumulate, state.running_returns, (rollout.rewards, rollout.ended))
        spec, valid = self.network.observations, flat(rollout.valid).astype(jnp.float32)
        statistics = normalizer.count_observations(state.agent.statistics, spec, all_flat(rollout.inputs), valid)
        statistics[RETURNS] = statistics[RETURNS].including(flat(returns), valid)
        return state._replace(agent=state.agent._replace(statistics=statistics), running_returns=running)

    def values(self, weights: Weights, inputs: Arrays) -> Array:
        """`value`, for any number of samples."""
        samples, chunk = len(next(iter(inputs.values()))), max(1, CHUNK_ACTIVATIONS // self.network.activations)
        if samples <= chunk:
            return self.value(weights, inputs)

        def piece(start: Array) -> Array:
            some: Arrays = {name: jax.lax.dynamic_slice_in_dim(array, start, chunk) for name, array in inputs.items()}
            return self.value(weights, some)

        starts = np.minimum(np.arange(0, samples, chunk), samples - chunk)  # the last piece may overlap
        pieces = jax.lax.map(piece, starts)
        return jnp.zeros(samples).at[starts[:, None] + np.arange(chunk)].set(pieces)
