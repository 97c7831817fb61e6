"""DQN: double Q-learning on n-step targets from a replay buffer.

An action's value is the critic's output plus the actor's advantage for it, which is the duelling architecture.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms import optim
from policygrad.algorithms.buffers.replay import Transitions
from policygrad.algorithms.cloning import SLIP_CHANCE, DemoBatch, margin_loss
from policygrad.algorithms.off_policy import OffPolicy
from policygrad.algorithms.state import Agent, Experience, Hyperparams, TrainState
from policygrad.arrays import Array, Arrays
from policygrad.networks.actor_critic import Outputs, Weights
from policygrad.networks.normalizer import Statistics
from policygrad.settings import Settings, Traits
from policygrad.spaces.actions import DISCRETE

SETTINGS = (
    "actor_lr n_steps minibatch_size replay_size gradient_steps target_rate hindsight epsilon exploration_fraction"
)
# By how much a teacher's choice should lead the others, in units of `reward_scale`.
MARGIN = 0.1


@dataclass(frozen=True)
class DQN(OffPolicy):
    traits = Traits(frozenset(SETTINGS.split()), on_policy=False, action_kinds=(DISCRETE,))
    hindsight: bool

    def hyperparams(self, settings: Settings, progress: float) -> dict[str, float]:
        shared = super().hyperparams(settings, progress)
        return shared | {"critic_lr": shared["actor_lr"]}

    def epsilon(self, settings: Settings, progress: float) -> float:
        remaining = max(0, 1 - progress / settings.exploration_fraction)
        first = max(SLIP_CHANCE, settings.epsilon) if self.imitates else 1
        return settings.epsilon + (first - settings.epsilon) * remaining

    def reward_scale(self, statistics: Statistics) -> Array:
        """Hindsight replays a reward often that the real steps have hardly met."""
        return self.unit_for_rare_rewards(statistics) if self.hindsight else super().reward_scale(statistics)

    def act(self, weights: Weights, inputs: Arrays, noise: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        actions, memory, _ = super().act(weights, inputs, noise)
        return actions, memory, {}

    def value(self, weights: Weights, inputs: Arrays) -> Array:
        """That of the best legal action."""
        outputs = self.network.apply(weights, inputs)
        return action_values(outputs, outputs.heads["logits"].argmax(axis=2))

    def imitation_loss(self, weights: Weights, lesson: DemoBatch, length: int) -> Array:
        outputs = self.network.apply(weights, lesson.inputs)
        errors = (action_values(outputs, lesson.taken[DISCRETE]) - lesson.targets) ** 2 / 2
        return (errors + margin_loss(outputs.heads["logits"], lesson.wanted[DISCRETE], MARGIN)).mean()

    def update(
        self, state: TrainState, experience: Experience, samples: Transitions, hyper: Hyperparams
    ) -> tuple[TrainState, Array, Arrays]:
        def step(state: TrainState, batch: Transitions) -> tuple[TrainState, Arrays]:
            # The learned network picks the next action and the target network values it, which is double Q-learning.
            picks = self._best_choices(state.agent, batch.next_inputs)
            later = self.network.apply(self.weights(self.kept(state, "target")), batch.next_inputs)
            td_targets = batch.rewards / experience.reward_scale + batch.discounts * action_values(later, picks)

            def loss(weights: Weights) -> Array:
                outputs = self.network.apply(weights, batch.inputs)
                errors = (action_values(outputs, batch.actions[DISCRETE]) - td_targets) ** 2 / 2
                if self.imitates:
                    cloned = self._best_choices(self.kept(state, "clone"), batch.inputs)
                    errors += hyper["anchor"] * margin_loss(outputs.heads["logits"], cloned, MARGIN)
                return errors.mean()

            state, norms = optim.step(loss, self.network, state, hyper)
            return self.follow(state, hyper), norms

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
