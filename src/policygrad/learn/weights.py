"""From rewards and values to each step's gradient weight and the critic's target."""

import jax
import jax.numpy as jnp

from policygrad import estimators
from policygrad.learn.state import Array, Knobs, Learner, Recipe, flat
from policygrad.policy.normalizer import Moments
from policygrad.rollout import Rollout

EPISODE_MEMORY = 0.95


def estimate(recipe: Recipe, rollout: Rollout, values: Array, next_values: Array, knobs: Knobs) -> tuple[Array, Array]:
    """The raw weights and the critic's targets, `[time, copy]`, by the public estimators."""
    rewards, ends, gamma = rollout.rewards, (rollout.terminated, rollout.truncated), knobs.gamma
    match recipe.estimator:
        case "td":
            advantages = estimators.td(rewards, values, next_values, *ends, gamma)
        case "n_step":
            advantages = estimators.n_step(rewards, values, next_values, *ends, gamma, recipe.n_steps)
        case "gae":
            advantages = estimators.gae(rewards, values, next_values, *ends, gamma, knobs.lam)
        case _:
            return _returns(recipe, rollout, values, next_values, gamma)
    return advantages, advantages + values


def standardise(learner: Learner, weights: Array, valid: Array, one_episode: bool) -> tuple[Moments, Array]:
    """Within one episode, standardising would erase how good the episode was, so earlier ones count too."""
    earlier = learner.weights._replace(total=learner.weights.total * (EPISODE_MEMORY if one_episode else 0))
    moments = earlier.including(weights, valid)
    return moments, (weights - moments.mean) / jnp.sqrt(jnp.where(moments.variance > 0, moments.variance, 1))


def observe(learner: Learner, rollout: Rollout, gamma: Array) -> Learner:
    """Count a rollout into the statistics that normalise observations and rewards."""

    def accumulate(running: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = gamma * running + step[0]
        return jnp.where(step[1], 0, total), total

    ended, valid = rollout.terminated | rollout.truncated, flat(rollout.valid).astype(jnp.float32)
    running, returns = jax.lax.scan(accumulate, learner.running_returns, (rollout.rewards, ended))
    agent = learner.agent._replace(
        observations=learner.agent.observations.including(flat(rollout.observations), valid),
        returns=learner.agent.returns.including(flat(returns), valid),
    )
    return learner._replace(agent=agent, running_returns=running)


def _returns(recipe: Recipe, rollout: Rollout, values: Array, next_values: Array, gamma: Array) -> tuple[Array, Array]:
    ends = rollout.terminated, rollout.truncated
    targets = estimators.reward_to_go(rollout.rewards, *ends, gamma, next_values)
    # REINFORCE with no baseline is pure Monte Carlo: the critic is trained for the record, and never leant on.
    bootstrap = next_values if recipe.baseline or recipe.algo != "reinforce" else jnp.zeros_like(next_values)
    if recipe.estimator == "whole_return":
        cut_off = rollout.truncated.at[-1].set(True) & ~rollout.terminated
        weights = estimators.whole_return(rollout.rewards + jnp.where(cut_off, gamma * bootstrap, 0), *ends)
    else:
        weights = estimators.reward_to_go(rollout.rewards, *ends, gamma, bootstrap)
    return weights - values if recipe.baseline else weights, targets
