"""One update: normalise, estimate, apply the algorithm's rule, and report what it did."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from policygrad import estimators
from policygrad.learn import auto_lam, dqn, rules, trpo, weights
from policygrad.learn.probe import probe
from policygrad.learn.state import Array, Batch, Knobs, Learner, Recipe, flat
from policygrad.policy.normalizer import Normalizer, reward_unit
from policygrad.rollout import Rollout

RULES = {"reinforce": rules.vanilla, "a2c": rules.vanilla, "ppo": rules.ppo, "trpo": trpo.trpo}


class Report(NamedTuple):
    """An update's raw material for metrics."""

    scalars: dict[tuple[str, ...], Array]
    """One entry: the names, and their values in one array, which leaves the device faster than many."""
    series: Array
    """`[4, time, copy]`, in the environment's units: values, one-step returns, whole returns and raw weights."""


def update(
    recipe: Recipe, learner: Learner, rollout: Rollout, knobs: Knobs, minibatches: Array | None
) -> tuple[Learner, Report]:
    """`minibatches` holds a row of sample indices for each gradient step, for the rules that take several."""
    network = recipe.network
    learner = weights.observe(learner, rollout, knobs.gamma)
    before = learner.agent
    normalizer = Normalizer.of(before.observations, knobs.normalize_observations > 0, jnp)
    unit = reward_unit(before.returns, knobs.normalize_rewards > 0, jnp)
    old = network.unpack(before.parameters)
    features, masks = normalizer(flat(rollout.observations), jnp), flat(rollout.action_masks)
    next_features = normalizer(flat(rollout.next_observations), jnp)
    values = network.value(old, features, masks, jnp).reshape(rollout.rewards.shape)
    next_values = network.value(old, next_features, flat(rollout.next_action_masks), jnp).reshape(values.shape)
    scaled = rollout._replace(rewards=rollout.rewards / unit)

    if recipe.algo == "dqn":
        raw, _ = weights.estimate(recipe._replace(estimator="n_step"), scaled, values, next_values, knobs)
        learner, norms = dqn.dqn(recipe, learner, rollout, knobs, minibatches, normalizer, unit)
        scalars = {}
    else:
        distribution = network.distribution(old, features, masks, jnp)
        raw, targets = weights.estimate(recipe, scaled, values, next_values, knobs)
        scalars = {"lam": knobs.lam} if recipe.estimator == "gae" else {}
        if recipe.auto_lam:
            probes = distribution.score(flat(rollout.actions)), network.trunk(old, features, jnp)
            evidence, scalars["lam"], raw = auto_lam.steer(learner.memory, scaled, values, next_values, *probes, knobs)
            learner = learner._replace(memory=evidence)
        learner, batch = _batch(recipe, learner, rollout, features, distribution, raw, targets, knobs)
        learner, norms = RULES[recipe.algo](network, learner, batch, knobs, minibatches)
        scalars |= probe(network, before, learner.agent, batch, knobs, minibatches)

    moved = learner.agent.parameters.actor - before.parameters.actor
    scalars |= {
        "actor_grad_norm": norms[0],
        "critic_grad_norm": norms[1],
        "weight_change": jnp.sqrt(moved @ moved / moved.size),
        "reward_unit": unit,
        "finite": jnp.isfinite(sum(map(jnp.sum, [*learner.agent.parameters, before.observations.variance, norms]))),
    }
    ends = rollout.terminated, rollout.truncated
    one_step = values + estimators.td(scaled.rewards, values, next_values, *ends, knobs.gamma)
    returns = estimators.reward_to_go(scaled.rewards, *ends, knobs.gamma, next_values)
    series = unit * jnp.stack([values, one_step, returns, raw])
    return learner, Report({tuple(scalars): jnp.stack(list(scalars.values()))}, series)


def _batch(
    recipe: Recipe,
    learner: Learner,
    rollout: Rollout,
    features: Array,
    distribution: Any,
    raw: Array,
    targets: Array,
    knobs: Knobs,
) -> tuple[Learner, Batch]:
    whole_episodes, valid = recipe.algo == "reinforce", flat(rollout.valid).astype(jnp.float32)
    moments, standard = weights.standardise(learner, flat(raw), valid, whole_episodes and raw.shape[1] == 1)
    # Dividing by this batch's own length would shrink the gradient of long episodes, which is a bias.
    typical = jnp.where(learner.typical_batch > 0, learner.typical_batch, valid.sum())
    actions = flat(rollout.actions)
    batch = Batch(
        features,
        actions,
        flat(rollout.action_masks),
        distribution.log_prob(actions),
        jnp.where(knobs.normalize_advantages, standard, flat(raw)),
        flat(targets),
        valid / typical if whole_episodes else None,
    )
    return learner._replace(weights=moments, typical_batch=0.9 * typical + 0.1 * valid.sum()), batch
