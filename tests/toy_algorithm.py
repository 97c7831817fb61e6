"""A whole algorithm in one file: imitate the actions that turned out better than the critic expected."""

from typing import Annotated

import optax
from pydantic import Field

from policygrad.algorithms import A2C, DQN, PPO, Algorithm, Batch, losses


class SelfImitation(Algorithm):
    threshold: Annotated[float, Field(ge=0)] = 0.0
    n_steps: int = 2

    def own_state(self, agent):
        return {"updates": 0}

    def update(self, state, experience, key, hyper):
        advantages, targets = self.estimator(experience, hyper)
        batch = Batch.of(experience, advantages, targets, normalize=True)

        def loss(agent):
            outputs = self.network.apply(agent, batch.inputs, batch.length)
            imitation = batch.log_prob(outputs.distribution) * (batch.advantages > self.threshold)
            return batch.mean(losses.value_error(outputs.value, batch.targets) - imitation)

        state, norms = self.gradient_step(loss, state, hyper)
        updates = state.own["updates"] + 1
        return state.with_own(updates=updates), advantages, norms | {"toy_updates": updates, "bar": self.threshold}


class Branches(PPO):
    def policy_loss(self, policy, batch, hyper):
        return 0.0 if batch.advantages.sum() > 0 else 1.0


class Knobs(PPO):
    beta: Annotated[float, Field(ge=0.1)] = 0.1
    clip: bool = False
    given: float = 0.5
    count: int = 3


class Halves(A2C):
    def own_state(self, agent):
        return {"beta": 1}

    def update(self, state, experience, key, hyper):
        return state.with_own(beta=state.own["beta"] / 2), experience.rewards, {}


class Untyped(PPO):
    epochs = 1


class WrongHook(DQN):
    def policy_loss(self, policy, batch, hyper): ...


class Counting(DQN):
    def own_state(self, agent):
        return {"count": 0}


class Unfinished(Algorithm):
    pass


def frozen_critic(learning_rate):
    """It needs the parameters' names."""

    def labels(params):
        return {name: name.split(".")[0] for name in params}

    return optax.partition({"actor": optax.sgd(learning_rate, momentum=0.5), "critic": optax.set_to_zero()}, labels)


def forgets_to_return(learning_rate):
    optax.adam(learning_rate)
