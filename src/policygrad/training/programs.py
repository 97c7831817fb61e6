"""The compiled programs of training, kept for later runs in the same process."""

import functools
import time
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp

from policygrad import runtime
from policygrad.collect.compiled import CompiledCollector, Copies
from policygrad.learn.state import Array, Knobs, Learner, Recipe
from policygrad.learn.update import Report, update
from policygrad.policy.normalizer import Normalizer
from policygrad.rollout import Rollout
from policygrad.training.draws import Draws


def learn(
    recipe: Recipe, learner: Learner, rollout: Rollout, knobs: Array, minibatches: Array | None
) -> tuple[Learner, Report]:
    return update(recipe, learner, rollout, Knobs(*knobs), minibatches)


def collect_and_learn(
    recipe: Recipe, collector: CompiledCollector, learner: Learner, copies: Copies, knobs: Array, draws: Draws
) -> tuple[Learner, Copies, Rollout, Report]:
    weights = recipe.network.unpack(learner.agent.parameters)
    normalizer = Normalizer.of(learner.agent.observations, Knobs(*knobs).normalize_observations > 0, jnp)

    def sample(observations: Array, masks: Array | None, noise: Array) -> Array:
        return recipe.network.distribution(weights, normalizer(observations, jnp), masks, jnp).sample(noise)

    copies, rollout = collector.collect(copies, sample, draws.noise, draws.env_seeds)
    learner, report = learn(recipe, learner, rollout, knobs, draws.minibatches)
    return learner, copies, rollout, report


def collect_and_learn_seeds(recipe: Recipe, collector: CompiledCollector, *stacked: Any) -> Any:
    """Several seeds as one program: every argument has the seeds as its first axis."""
    return jax.vmap(functools.partial(collect_and_learn, recipe, collector))(*stacked)


class Program:
    """`function(*static, *arguments)`, compiled ahead of its first call so that the time for that is known."""

    def __init__(self, function: Callable[..., Any], *static: Hashable) -> None:
        self.compile_seconds = 0.0
        self._key = function, static
        self._variants: dict[Hashable, Any] = {}

    def __call__(self, *arguments: Any, variant: Hashable = None) -> Any:
        """Arguments of other shapes than before need a new `variant`."""
        if variant not in self._variants:
            started = time.perf_counter()
            leaves, tree = jax.tree.flatten(arguments)
            shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
            self._variants[variant] = _compile(*self._key, tree, shapes)
            self.compile_seconds += time.perf_counter() - started
        return self._variants[variant](*arguments)


@functools.lru_cache(maxsize=32)
def _compile(function: Callable[..., Any], static: tuple[Hashable, ...], tree: Any, shapes: tuple[Any, ...]) -> Any:
    jitted = runtime.jit(functools.partial(function, *static))
    with jax.enable_x64(False):
        return jitted.lower(*jax.tree.unflatten(tree, shapes)).compile()
