"""DQN: double Q-learning on n-step targets from a replay buffer.

An action's value is the critic's output plus the actor's advantage for it, which is the duelling architecture.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from policygrad import estimators
from policygrad.algorithms import losses
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.buffers.replay import Transitions
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.off_policy import polyak_update, scale_for_rare_rewards, target_agent
from policygrad.algorithms.optimizer import scan_steps
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array, Arrays
from policygrad.inference.noise import Generator, Noise, draw_noise
from policygrad.networks.actor_critic import Agent, Outputs
from policygrad.networks.normalizer import Statistics
from policygrad.settings import Traits
from policygrad.settings.traits import REPLAY
from policygrad.spaces.actions import DISCRETE

# By how much a teacher's choice should lead the others, in units of `reward_scale`.
MARGIN = 0.1


@dataclass(frozen=True, kw_only=True)
class DQN(Algorithm):
    family = "dqn"
    traits = Traits(REPLAY | {"epsilon", "exploration_fraction"}, on_policy=False, action_kinds=(DISCRETE,))
    n_steps: int
    hindsight: bool

    def own_state(self, agent: Agent) -> dict[str, Any]:
        return {"target": agent.params}

    def update(self, state: TrainState, experience: Experience, key: jax.Array, hyper: Hyperparams) -> Update:
        hyper = hyper | {"critic_lr": hyper["actor_lr"]}

        def step(state: TrainState, batch: Transitions) -> tuple[TrainState, Arrays]:
            batch = batch._replace(rewards=batch.rewards / experience.reward_scale)
            targets = self.td_targets(state, batch, hyper)

            def loss(agent: Agent) -> Array:
                outputs = self.network.apply(agent, batch.inputs)
                errors = self.td_loss(action_values(outputs, batch.actions[DISCRETE]), targets, hyper)
                if experience.teacher:
                    taught = self._best_choices(experience.teacher, batch.inputs)
                    errors += hyper["anchor"] * losses.margin(outputs.heads["logits"], taught, MARGIN)
                return errors.mean()

            state, norms = self.gradient_step(loss, state, hyper)
            return polyak_update(state, hyper["target_rate"]), norms

        state, norms = scan_steps(step, state, experience.replayed)
        advantages = estimators.n_step(*experience.series, hyper["gamma"], self.n_steps)
        return state, advantages, norms | {"critic_lr": hyper["critic_lr"]}

    def td_targets(self, state: TrainState, batch: Transitions, hyper: Hyperparams) -> Array:
        """The learned network picks the next action and the target network values it, which is double Q-learning."""
        picks = self._best_choices(state.agent, batch.next_inputs)
        later = self.network.apply(target_agent(state), batch.next_inputs)
        return batch.rewards + batch.discounts * action_values(later, picks)

    def td_loss(self, values: Array, targets: Array, hyper: Hyperparams) -> Array:
        return losses.value_error(values, targets)

    def noise(self, rng: Generator, steps: int, num_envs: int, hyper: Hyperparams) -> Noise:
        return draw_noise(rng, self.network.actions, steps, num_envs, hyper["epsilon"], self.noise_correlation)

    def act(self, agent: Agent, inputs: Arrays, noise: Arrays) -> tuple[Arrays, Arrays, Arrays]:
        actions, memory, _ = super().act(agent, inputs, noise)
        return actions, memory, {}

    def value(self, agent: Agent, inputs: Arrays) -> Array:
        """That of the best legal action."""
        outputs = self.network.apply(agent, inputs)
        return action_values(outputs, outputs.heads["logits"].argmax(axis=2))

    def reward_scale(self, statistics: Statistics) -> Array:
        """Hindsight often replays a reward that the real steps have hardly met."""
        is_rare = self.hindsight and self.normalize_rewards
        return scale_for_rare_rewards(statistics) if is_rare else super().reward_scale(statistics)

    def imitation_loss(self, agent: Agent, demos: losses.DemoBatch, length: int) -> Array:
        outputs = self.network.apply(agent, demos.inputs)
        errors = losses.value_error(action_values(outputs, demos.taken[DISCRETE]), demos.targets)
        return (errors + losses.margin(outputs.heads["logits"], demos.wanted[DISCRETE], MARGIN)).mean()

    def _best_choices(self, agent: Agent, inputs: Arrays) -> Array:
        return self.network.apply(agent, inputs).heads["logits"].argmax(axis=2)


def action_values(outputs: Outputs, choices: Array) -> Array:
    """Q for `choices[batch, entry]`."""
    logits = outputs.raw_heads["logits"]
    advantages = logits - logits.mean(axis=2, keepdims=True)
    chosen = choices[:, :, None] == np.arange(logits.shape[2], dtype=np.int32)
    return outputs.value + jnp.where(chosen, advantages, 0).sum(axis=(1, 2))
