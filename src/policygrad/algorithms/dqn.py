"""DQN: double Q-learning on n-step targets from a replay buffer.

An action's value is the critic's output plus the actor's advantage for it, which is the duelling architecture.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import optax

from policygrad import estimators
from policygrad.algorithms import optim
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.cloning import SLIP_CHANCE, Lesson, margin_loss
from policygrad.algorithms.state import Agent, Experience, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.buffers.replay import Replay, Transitions
from policygrad.networks.actor_critic import FlatParams, Outputs, Weights
from policygrad.settings import Settings, Traits
from policygrad.spaces.actions import CHOICES

SETTINGS = "actor_lr n_steps minibatch_size replay_size gradient_steps target_rate epsilon exploration_fraction"
# By how much a teacher's choice should lead the others, in units of `reward_unit`.
MARGIN = 0.1


@dataclass(frozen=True)
class DQN(Algorithm):
    traits = Traits(frozenset(SETTINGS.split()), on_policy=False, action_kinds=(CHOICES,))
    whole_batch_gradient = False
    n_steps: int
    imitates: bool

    @classmethod
    def conflict(cls, settings: Settings) -> str | None:
        if settings.replay_size < settings.batch_size:
            return f"replay_size {settings.replay_size} cannot hold one batch. Use {settings.batch_size} or more"
        return None

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        shared = super().hyperparams(settings, progress)
        return shared | {"critic_lr": shared["actor_lr"], "target_rate": settings.target_rate}

    def epsilon(self, settings: Settings, progress: float) -> float:
        remaining = max(0, 1 - progress / settings.exploration_fraction)
        first = max(SLIP_CHANCE, settings.epsilon) if self.imitates else 1
        return settings.epsilon + (first - settings.epsilon) * remaining

    def buffer(self, settings: Settings) -> Replay:
        return Replay(settings, self.network.actions.all_legal)

    def own_state(self, agent: Agent) -> dict[str, Array | FlatParams]:
        return dict.fromkeys(("target", "clone") if self.imitates else ("target",), agent.params)

    def act(self, weights: Weights, inputs: Arrays, noise: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        actions, memory, _ = super().act(weights, inputs, noise)
        return actions, memory, {}

    def value(self, weights: Weights, inputs: Arrays) -> Array:
        """That of the best legal action."""
        outputs = self.network.apply(weights, inputs)
        return action_values(outputs, outputs.heads["logits"].argmax(axis=2))

    def imitation_loss(self, weights: Weights, lesson: Lesson, length: int) -> Array:
        outputs = self.network.apply(weights, lesson.inputs)
        errors = optax.l2_loss(action_values(outputs, lesson.taken[CHOICES]), lesson.targets)
        return (errors + margin_loss(outputs.heads["logits"], lesson.wanted[CHOICES], MARGIN)).mean()

    def update(
        self, state: TrainState, experience: Experience, samples: Transitions, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        def step(state: TrainState, batch: Transitions) -> tuple[TrainState, Arrays]:
            target = FlatParams(*state.own["target"])
            # The learned network picks the next action and the target network values it, which is double Q-learning.
            picks = self._best_choices(state.agent, batch.next_inputs)
            later = self.network.apply(self.weights(state.agent._replace(params=target)), batch.next_inputs)
            td_targets = batch.rewards / experience.reward_unit + batch.discounts * action_values(later, picks)

            def loss(weights: Weights) -> Array:
                outputs = self.network.apply(weights, batch.inputs)
                errors = optax.l2_loss(action_values(outputs, batch.actions[CHOICES]), td_targets)
                if self.imitates:
                    clone = state.agent._replace(params=FlatParams(*state.own["clone"]))
                    cloned = self._best_choices(clone, batch.inputs)
                    errors += hyper["anchor"] * margin_loss(outputs.heads["logits"], cloned, MARGIN)
                return errors.mean()

            state, norms = optim.step(loss, self.network, state, hyper)
            target = optax.incremental_update(state.agent.params, target, hyper["target_rate"])
            return state._replace(own=state.own | {"target": target}), norms

        state, norms = optim.repeat(step, state, samples)
        return state, estimators.n_step(*experience.series, hyper["gamma"], self.n_steps), norms

    def _best_choices(self, agent: Agent, inputs: Arrays) -> Array:
        return self.network.apply(self.weights(agent), inputs).heads["logits"].argmax(axis=2)


def action_values(outputs: Outputs, choices: Array) -> Array:
    """Q for `choices[batch, entry]`."""
    logits = outputs.raw_heads["logits"]
    advantages = logits - logits.mean(axis=2, keepdims=True)
    chosen = choices[:, :, None] == np.arange(logits.shape[2], dtype=np.int32)
    return outputs.value + jnp.where(chosen, advantages, 0).sum(axis=(1, 2))
