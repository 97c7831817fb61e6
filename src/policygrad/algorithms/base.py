"""What every algorithm is. A subclass writes `update`, and gets acting, normalising and an optimiser from here."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from policygrad.algorithms import losses
from policygrad.algorithms.advantages import Estimator
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.optimizer import Optimizer, adam, apply_gradients
from policygrad.algorithms.parts import Part
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array, Arrays
from policygrad.inference.noise import Generator, Noise, draw_noise
from policygrad.networks import normalizer
from policygrad.networks.actor_critic import ActorCritic, Agent
from policygrad.networks.normalizer import RETURNS, Statistics
from policygrad.settings import Settings, Traits
from policygrad.settings.traits import POLICY_GRADIENT

# A rollout is valued in pieces of about this many activations, so that its images never all become floats at once.
CHUNK_ACTIVATIONS = 4_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm(ABC):
    """Fields are constants of the compiled program. One that is named like a common setting gets that setting's
    value, and any other in a subclass is a setting of its own, from `algo_args`."""

    family: ClassVar[str] = "ppo"
    """The built-in algorithm whose defaults and presets it takes."""
    traits: ClassVar[Traits] = Traits(POLICY_GRADIENT)
    network_type: ClassVar[type[ActorCritic]] = ActorCritic

    network: ActorCritic
    estimator: Estimator
    parts: tuple[Part, ...] = ()
    optimizer: Optimizer | None = None
    """The user's, in place of `default_optimizer`."""
    identity: object = None
    """Unique where the user's code takes part. That may have changed, so no earlier program is reused for it."""
    normalize_rewards: bool
    noise_correlation: float

    @abstractmethod
    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        """Learn from one rollout. Gives the new state, the raw advantages `[time, env]`, and metrics to log."""

    @classmethod
    def validate(cls, settings: Settings) -> str | None:
        """Why it cannot run with these settings, if that is so."""
        return Estimator.validate(settings) if "estimator" in cls.traits.uses else None

    @classmethod
    def defaults(cls, settings: Settings) -> dict[str, Any]:
        """The defaults of a new run that follow from its other settings."""
        return {}

    # State

    def init(self, agent: Agent, running_returns: Array) -> TrainState:
        groups = self.network.by_group(agent.params)
        optimizer = {group: self.make_optimizer(1.0).init(params) for group, params in groups.items()}
        own = {name: value for part in self.parts for name, value in part.own_state(agent).items()}
        for kind in reversed(type(self).__mro__):  # so that a subclass cannot lose its parent's
            own |= vars(kind)["own_state"](self, agent) if "own_state" in vars(kind) else {}
        return TrainState(agent, optimizer, running_returns, own)

    def own_state(self, agent: Agent) -> dict[str, Any]:
        """Named trees of arrays that it keeps from one update to the next. Checkpoints hold them."""
        return {}

    # Acting

    def noise(self, rng: Generator, steps: int, num_envs: int, hyper: Hyperparams) -> Noise:
        """What it explores with in one rollout."""
        return draw_noise(rng, self.network.actions, steps, num_envs, correlation=self.noise_correlation)

    def act(self, agent: Agent, inputs: Arrays, noise: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        """For `[batch, ...]`: the actions, the next memory, and the extras that a `Rollout` keeps for the update."""
        outputs = self.network.apply(agent, inputs)
        actions = outputs.distribution.sample(noise)
        extras = dict(outputs.heads)
        if "std" in extras:
            extras["std"] = jnp.broadcast_to(extras["std"], extras["mean"].shape)
        return actions, self.network.next_memory(outputs, actions), extras

    def value(self, agent: Agent, inputs: Arrays) -> Array:
        """`[batch]`, in units of `reward_scale`."""
        return self.network.apply(agent, inputs).value

    def values(self, agent: Agent, inputs: Arrays) -> Array:
        """`value`, for any number of samples."""
        samples, chunk = len(next(iter(inputs.values()))), max(1, CHUNK_ACTIVATIONS // self.network.activations)
        if samples <= chunk:
            return self.value(agent, inputs)

        def piece(start: Array) -> Array:
            return self.value(agent, jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, chunk), inputs))

        starts = np.minimum(np.arange(0, samples, chunk), samples - chunk)  # the last piece may overlap
        return jnp.zeros(samples).at[starts[:, None] + np.arange(chunk)].set(jax.lax.map(piece, starts))

    def reward_scale(self, statistics: Statistics) -> Array:
        """What rewards are divided by."""
        return normalizer.reward_scale(statistics[RETURNS]) if self.normalize_rewards else np.ones((), np.float32)

    def imitation_loss(self, agent: Agent, demos: losses.DemoBatch, length: int) -> Array:
        """For cloning a teacher's actions and values, on `length` steps of several sequences."""
        outputs = self.network.apply(agent, demos.inputs, length)
        return (losses.cloning(outputs.heads, demos.wanted) + losses.value_error(outputs.value, demos.targets)).mean()

    # Gradient steps

    def default_optimizer(self, learning_rate: Array | float) -> optax.GradientTransformation:
        return adam(learning_rate)

    @property
    def make_optimizer(self) -> Optimizer:
        return self.optimizer or self.default_optimizer

    def gradient_step(
        self, loss: Callable[[Agent], Array], state: TrainState, hyper: Hyperparams
    ) -> tuple[TrainState, Arrays]:
        """One step of the actor and the critic down `loss`. The metrics are their gradient norms."""
        gradients = jax.grad(lambda params: loss(state.agent._replace(params=params)))(state.agent.params)
        return apply_gradients(self.make_optimizer, self.network.by_group(gradients), state, hyper)
