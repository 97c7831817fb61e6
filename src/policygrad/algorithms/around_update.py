"""What happens around every algorithm's `update`: normalise, value the rollout, apply the parts, and report."""

import contextlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from policygrad import estimators
from policygrad.algorithms.base import Algorithm
from policygrad.algorithms.buffers.replay import Transitions
from policygrad.algorithms.hyperparams import Hyperparams
from policygrad.algorithms.state import Experience, TrainState, Update
from policygrad.arrays import Array, Arrays
from policygrad.errors import blamed_on_user
from policygrad.networks import normalizer
from policygrad.networks.actor_critic import Agent
from policygrad.networks.normalizer import RETURNS
from policygrad.rollout import Rollout, all_flat, flat

USUAL_CURE = "Use jnp.where for an if on arrays, self.NAME for its own settings, and hyper[NAME] for the common ones."


class Learned(NamedTuple):
    state: TrainState
    metrics: Arrays
    """Scalars. `finite` says whether the new state may be kept."""
    series: Array
    """`[4, time, env]`, in the environment's units: values, one-step returns, whole returns and raw advantages."""


def learn(
    algorithm: Algorithm,
    state: TrainState,
    rollout: Rollout,
    replayed: Transitions | None,
    key: jax.Array,
    hyper: Hyperparams,
) -> Learned:
    behaviour, gamma = state.agent, hyper["gamma"]
    state = update_normalizers(algorithm, state, rollout, gamma)
    experience = valued(algorithm, state.agent, rollout)._replace(behaviour=behaviour, replayed=replayed)
    for part in algorithm.parts:
        state, experience, hyper = part.before_update(algorithm.network, state, experience, hyper)

    blame = blamed_on_user(f"The update of {type(algorithm).__name__} cannot be compiled", USUAL_CURE)
    with blame if algorithm.identity else contextlib.nullcontext():
        state, advantages, metrics = _checked(algorithm.update(state, experience, key, hyper), state)

    before, after = (algorithm.network.by_group(agent.params) for agent in (behaviour, state.agent))
    change = jnp.sqrt(jnp.mean((ravel_pytree(after["actor"])[0] - ravel_pytree(before["actor"])[0]) ** 2))
    norms = [metrics.get(f"{group}_grad_norm", 0.0) for group in state.optimizer]
    checked = change, norms, after["critic"], [each.variance for each in state.agent.statistics.values()]
    metrics = _in_use(algorithm, hyper) | {name: jnp.mean(value) for name, value in metrics.items()}
    metrics |= {"weight_change": change, "reward_unit": experience.reward_scale}
    metrics["finite"] = jnp.isfinite(ravel_pytree(checked)[0]).all()
    rewards, values, next_values, terminated, truncated = experience.series
    one_step = values + estimators.td(*experience.series, gamma)
    returns = estimators.reward_to_go(rewards, terminated, truncated, gamma, next_values)
    series = jnp.stack([values, one_step, returns, advantages.reshape(values.shape)])
    return Learned(state, metrics, experience.reward_scale * series)


def update_normalizers(algorithm: Algorithm, state: TrainState, rollout: Rollout, gamma: Array) -> TrainState:
    """Add a rollout to the running statistics of observations and of discounted returns."""

    def accumulate(running: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, ended = step
        total = gamma * running + reward
        return jnp.where(ended, 0, total), total

    running, returns = jax.lax.scan(accumulate, state.running_returns, (rollout.rewards, rollout.ended))
    spec, valid = algorithm.network.observations, flat(rollout.valid).astype(jnp.float32)
    statistics = normalizer.count_observations(state.agent.statistics, spec, all_flat(rollout.inputs), valid)
    statistics[RETURNS] = statistics[RETURNS].including(flat(returns), valid)
    return state._replace(agent=state.agent._replace(statistics=statistics), running_returns=running)


def valued(algorithm: Algorithm, agent: Agent, rollout: Rollout) -> Experience:
    scale = algorithm.reward_scale(agent.statistics)
    values = algorithm.values(agent, all_flat(rollout.inputs)).reshape(rollout.rewards.shape)
    next_values = rollout.following(values, algorithm.values(agent, rollout.final_inputs), jnp)
    return Experience(rollout, rollout.rewards / scale, values, next_values, scale, behaviour=agent)


def _checked(update: Update, before: TrainState) -> Update:
    """For a user's algorithm. JAX would notice these slips later, far from their cause."""
    if not (type(update) is tuple and len(update) == 3):
        raise TypeError("update must return the state, the advantages and a dict of metrics")
    old, new = (jax.tree.map(lambda x: (jnp.shape(x), jnp.result_type(x)), state.own) for state in (before, update[0]))
    for name in sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name)):
        raise TypeError(f"{name} must keep the shape and the type that own_state gives it, such as 0.0 for a float")
    return update


def _in_use(algorithm: Algorithm, hyper: Hyperparams) -> Arrays:
    """The hyperparameters that are logged, since they move during a run."""
    uses, logged = algorithm.traits.uses, {rate: hyper[rate] for rate in ("actor_lr", "critic_lr")}
    if "lam" in uses and algorithm.estimator.name == "gae":
        logged["lam"] = hyper.get("actor_lam", hyper["lam"])
    if "epsilon" in uses:
        logged["epsilon"] = hyper["epsilon"]
    if "novelty_coef" in uses:
        logged["novelty_weight"] = hyper.get("novelty_weight", jnp.zeros(()))
    return logged
