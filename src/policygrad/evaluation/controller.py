"""A user's own rule, from observation to action, with every answer checked."""

import copy
import inspect
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.envs.global_rng import libraries
from policygrad.envs.task import Task
from policygrad.errors import BadInput, describe
from policygrad.provenance.hash_values import GENERATORS, held_by
from policygrad.provenance.source import Source
from policygrad.spaces import tree
from policygrad.spaces.actions import ActionLeaf, ContinuousLeaf, DiscreteLeaf
from policygrad.spaces.masks import MASK

OPENING_STEPS = 200


class ControllerFault(BadInput):
    """The controller raised an exception, or gave something that is no action."""


class Controller:
    """Each episode gets its own instance of a class, or its own copy of an object. A function is shared."""

    def __init__(self, source: Source, task: Task) -> None:
        self.name, self._given = source.name, source.target
        self._observations, self.actions = task.observations, task.actions
        self._shared = {id(each): copy.deepcopy(each) for each in held_by(self._given, GENERATORS)}
        self._opening: list[tuple[HostArrays, Any]] | None = None
        """The first observations that a shared rule met, each with its answer."""

    def begin(self) -> Callable[[HostArrays, int], Any]:
        """For one episode: a function from the copies' observations and one copy's number to that one's action."""
        try:
            rule = self._fresh()
        except Exception as error:
            raise ControllerFault(f"The controller {self.name} cannot begin an episode: {describe(error)}.") from error
        wants_mask = bool(self.actions.counts) and _has_parameter(rule, MASK)
        opening: list[tuple[HostArrays, Any]] | None = None
        if rule is self._given and self._opening is None:
            opening = self._opening = []

        def act(observations: HostArrays, env: int) -> Any:
            legal = observations[MASK][env] if MASK in observations else self.actions.all_legal
            mask = {MASK: legal[self.actions.all_legal]} if wants_mask else {}
            try:
                action = rule(self._observations.decode(observations, env), **mask)
            except Exception as error:
                raise ControllerFault(
                    f"The controller {self.name} raised {describe(error)}{_place(error)}. It gets one observation, "
                    "as the environment gives it."
                ) from error
            action = tree.build(self.actions.space, (self._checked(action, leaf) for leaf in self.actions.leaves))
            if opening is not None and len(opening) < OPENING_STEPS:
                seen = {name: array[env : env + 1].copy() for name, array in observations.items()}
                opening.append((seen, copy.deepcopy(action)))
            return action

        return act

    def check_nothing_carried_over(self) -> None:
        """After its episodes, a shared rule must answer the first one as it did, unless it acts by chance."""
        if not self._opening:
            return
        seen, answers = zip(*self._opening)
        act, chance = self.begin(), self._generator_states()
        before, now = self.actions.encode(answers), self.actions.encode([act(each, 0) for each in seen])
        if chance == self._generator_states() and not all(np.allclose(before[x], now[x], atol=1e-3) for x in before):
            raise ControllerFault(
                f"The controller {self.name} carries state from one episode into the next, so its score would be "
                "wrong. Make it a class with __call__, of which each episode gets its own."
            )

    def _fresh(self) -> Any:
        if inspect.isclass(self._given):
            return self._given()
        try:
            # The copies share one set of random generators, or every episode would meet the same draws.
            rule = copy.deepcopy(self._given, dict(self._shared))
        except Exception:  # it holds a connection, say
            rule = self._given
        if callable(reset := getattr(getattr(rule, "__self__", rule), "reset", None)):
            reset()
        return rule

    def _generator_states(self) -> bytes:
        states = [library.get_state() for library in libraries().values()]
        return pickle.dumps([held_by(self._given, GENERATORS), np.random.get_state(), states])

    def _checked(self, action: Any, leaf: ActionLeaf) -> Any:
        """One part of the action, in the type that a policy's would have."""
        try:
            part = action
            for key in leaf.path:
                part = part[key]
            values = np.asarray(part)
        except (KeyError, IndexError, TypeError, ValueError):
            raise self._no_action(action) from None
        size = leaf.columns.stop - leaf.columns.start
        if values.dtype.kind not in "fiub" or values.size != size or not np.isfinite(values).all():
            raise self._no_action(action)
        values = values.astype(np.float64).ravel()
        if isinstance(leaf, ContinuousLeaf):  # a policy's actions are held to the bounds, so a fair rival's are too
            values = np.clip(values.round() if leaf.whole else values, leaf.low, leaf.high)
        elif isinstance(leaf, DiscreteLeaf):
            index = values - leaf.starts
            if ((index < 0) | (index >= leaf.counts) | (index % 1 != 0)).any():
                raise self._no_action(action)
        typed = values.reshape(leaf.shape).astype(leaf.space.dtype)
        return typed[()] if isinstance(leaf, DiscreteLeaf) else typed

    def _no_action(self, action: Any) -> ControllerFault:
        given, space = (" ".join(repr(thing).split()) for thing in (action, self.actions.space))
        return ControllerFault(
            f"The controller {self.name} returned {given:.80}, which is no action. Return a member of {space:.200}."
        )


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False


def _place(error: BaseException) -> str:
    """The line of the controller itself, not of a library that it called."""
    inner = error.__traceback__ and error.__traceback__.tb_next
    return f" ({inner.tb_frame.f_code.co_filename}, line {inner.tb_lineno})" if inner else ""
