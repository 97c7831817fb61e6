"""Hidden state inferred from models: the past foretells what the observation cannot.

A model that is merely too weak also leaves errors that the past foretells. So a problem needs a large share left
open, in an observation small enough to be learned, and in something that the reward depends on.
"""

import numpy as np

from policygrad.diagnostics.audit import regression
from policygrad.diagnostics.audit.checks.aliasing import FIX
from policygrad.diagnostics.audit.findings import Symptom
from policygrad.diagnostics.audit.lab import Lab
from policygrad.diagnostics.audit.regression import error, linear_residuals, network_residuals
from policygrad.diagnostics.audit.transitions import GLIMPSE, Transitions, transitions, with_flags

LARGE_SHARE, SMALL_SHARE = 0.25, 0.02
SEEDS_PER_FEATURE, MOST_FEATURES, MOST_PRODUCTS = 15, 16, 300


def foretold_by_the_past(lab: Lab) -> Symptom | None:
    data = lab.once(transitions)
    features = int(np.sum(np.ptp(data.observations[:, -1], axis=0) > 0))
    learnable = features <= min(MOST_FEATURES, len(set(data.seeds)) // SEEDS_PER_FEATURE)
    note = None
    for model in (_dynamics, _reward, _cue, _timetable):
        symptom = model(lab, data)
        if symptom and symptom.problem:
            return symptom._replace(problem=learnable)
        if learnable:
            note = note or symptom
    return note


def _reward(lab: Lab, data: Transitions) -> Symptom | None:
    """A reward that even the next observation does not explain, as with a goal that is not shown."""
    lab.budget.require()
    train, reward = data.train, regression.tamed(data.rewards[:, -1:])
    # Earlier rewards tell most where the action was the same, so those steps are judged if there are enough.
    held = (data.actions[:, -1] == data.actions[:, -2]).all(1)
    rows = held if np.sum(held & ~train) >= 100 else np.ones_like(held)
    past = np.column_stack([regression.tamed(data.rewards[:, :-1]), data.whole_step])[rows]
    with_past = error(linear_residuals(past, reward[rows], train[rows]), train[rows])[0]
    alone = np.inf
    for updates in (0, data.updates, max(1200, 2 * data.updates)):  # most rewards are explained before the long fit
        lab.budget.require()
        rest = regression.residuals(data.whole_step, reward, train, updates)
        alone = min(alone, error(rest[rows], train[rows])[0])
        if alone < max(0.06, 1.5 * with_past):
            return None
    contrast = _contrast(data)
    if contrast < 2:
        return None
    evidence = (
        f"The observations before and after a step, with its action, leave {min(alone, 1):.0%} of the reward's "
        f"variance unexplained. With the last three rewards, only {with_past:.0%} is left, so it is not noise. "
        + _example(data, data.after, data.rewards[:, -1], rest[:, 0], "the reward is")
    )
    is_large = alone > max(LARGE_SHARE, 2.5 * with_past) and contrast > 5
    is_stark = alone > max(0.1, 10 * with_past) and contrast > 20
    return Symptom(evidence, FIX, problem=bool(is_large or is_stark))


def _cue(lab: Lab, data: Transitions) -> Symptom | None:
    """An earlier observation that tells which action pays, as in a task of memory."""
    lab.budget.require()
    train, reward, count = data.train, regression.tamed(data.rewards[:, -1:]), len(data.train)
    seen = [with_flags(rows, lab.features.discrete) for rows in data.observations.swapaxes(0, 1)]
    if sum(rows.shape[1] for rows in seen) * data.action.shape[1] > min(MOST_PRODUCTS, count // 10):
        return None
    products = [(rows[:, :, None] * data.action[:, None]).reshape(count, -1) for rows in seen]
    now = np.column_stack([data.whole_step, *products[-2:]])
    rest = linear_residuals(now, reward, train)
    past = np.column_stack([now, *seen[:-2], *products[:-2]])
    with_past = error(linear_residuals(past, reward, train), train)[0]
    if error(rest, train)[0] < max(LARGE_SHARE, 4 * with_past):
        return None
    rest = network_residuals(data.whole_step, rest, train, max(1200, data.updates))
    if (alone := error(rest, train)[0]) < max(LARGE_SHARE, 4 * with_past):
        return None
    evidence = (
        f"The observations before and after a step, with its action, leave {min(alone, 1):.0%} of the reward's "
        f"variance unexplained. With the three observations before those, only {with_past:.0%} is left. "
        + _example(data, data.whole_step, data.rewards[:, -1], rest[:, 0], "the reward is")
    )
    return Symptom(evidence, FIX)


def _timetable(lab: Lab, data: Transitions) -> Symptom | None:
    """A reward that follows the number of the step, as with a time of day that is not shown."""
    rows = data.steps < GLIMPSE
    train, reward = data.train[rows], regression.tamed(data.rewards[:, -1:])
    if np.sum(~train) < 200:
        return None
    at_step = data.steps[rows, None] == np.arange(GLIMPSE)
    for updates in (0, data.updates):
        lab.budget.require()
        rest = regression.residuals(data.whole_step, reward, data.train, updates)[rows]
        timetable = np.column_stack([at_step, at_step * (reward[rows] - rest)])
        alone, timed = error(rest, train)[0], error(linear_residuals(timetable, rest, train), train)[0]
        if alone < 0.04 or timed > 0.65 * alone:
            return None
    evidence = (
        f"Over {len(set(data.seeds))} seeds, the number of the step explains {1 - timed / alone:.0%} of the reward's "
        "variance that the observations and the action leave open. The time may be missing from the observation."
    )
    return Symptom(evidence, FIX, problem=False)


def _dynamics(lab: Lab, data: Transitions) -> Symptom | None:
    """A feature whose next change the past foretells, as a position's does when the speed is not shown."""
    lab.budget.require()
    train, columns = data.train, np.flatnonzero(lab.moving & ~lab.features.discrete)
    if not len(columns):
        return None
    raw = data.observations[:, -1, columns] - data.observations[:, -2, columns]
    changes, now = regression.tamed(raw), np.column_stack([data.before, data.action])
    earlier = np.diff(data.observations[:, :-1, columns], axis=1).reshape(len(now), -1)
    actions = [with_flags(actions, lab.controls.discrete) for actions in data.actions[:, :-1].swapaxes(0, 1)]
    past = np.column_stack([now, regression.tamed(earlier), *actions])
    rest = linear_residuals(now, changes, train)
    linear, with_past = error(rest, train), error(linear_residuals(past, changes, train), train)
    suspects = np.flatnonzero((linear > SMALL_SHARE) & (linear > 3 * with_past))
    if not len(suspects):
        return None
    rest[:, suspects] = network_residuals(now, rest[:, suspects], train, data.updates)
    alone = error(rest, train)

    def is_foretold() -> np.ndarray:
        return (alone > _least_share(alone, linear)) & (alone > 3 * with_past) & lab.steered[columns]

    foretold = is_foretold()
    if not foretold.any():
        return None
    # One feature at a time, and from few inputs, a network learns walls and friction that it missed among many.
    worst = int(np.argmax(foretold * (alone - with_past)))
    for inputs in (np.column_stack([data.before[:, columns[worst]], data.action]), now):
        lab.budget.require()
        again = regression.residuals(inputs, changes[:, [worst]], train, 2 * data.updates)
        alone[worst] = min(alone[worst], error(again, train)[0])
        if not is_foretold()[worst]:
            return None
    matters = _matters(lab, data, columns[foretold])
    if matters is False:
        return None
    name = lab.features.names[columns[worst]]
    evidence = (
        f"The observation and the action leave {min(alone[worst], 1):.0%} of the variance of the next change in {name} "
        f"unexplained. With the last three steps, only {with_past[worst]:.1%} is left, so it is not noise. "
        + _example(data, now, raw[:, worst], rest[:, worst], "it changes by")
    )
    shown = (
        alone[worst] > min(4 * _least_share(alone, linear)[worst], LARGE_SHARE) and alone[worst] > 4 * with_past[worst]
    )
    return Symptom(evidence, FIX, problem=bool(matters and shown)) if matters or shown else None


def _least_share(alone: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Where a network gains nothing on the line, even a small share is not for want of a better model."""
    return np.where(alone > 0.75 * linear, SMALL_SHARE, LARGE_SHARE)


def _matters(lab: Lab, data: Transitions, columns: np.ndarray) -> bool | None:
    """Whether the reward, or a feature that actions steer, depends on these features. None if that cannot be told."""
    lab.budget.require()
    others = np.setdiff1d(np.flatnonzero(lab.steered & ~lab.features.discrete), columns)
    changes = data.observations[:, -1, others] - data.observations[:, -2, others]
    targets = regression.tamed(np.column_stack([data.rewards[:, -1], changes]))
    inputs = np.column_stack([data.before, data.action])
    with_them, without = (
        error(regression.residuals(known, targets, data.train, data.updates), data.train)
        for known in (inputs, np.delete(inputs, columns, axis=1))
    )
    if np.any((without > 2 * with_them) & (without > with_them + 0.1)):
        return True
    return False if targets[:, 0].any() and without[0] < 0.1 else None


def _neighbours(data: Transitions, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some rows, for each the nearest row of another seed, and the squared distance."""
    points = regression.standardised(inputs).astype(np.float32)
    rows = np.linspace(0, len(points) - 1, 400).astype(int)
    squares = (points**2).sum(1)
    distances = squares[rows, None] + squares - 2 * points[rows] @ points.T
    distances[data.seeds[rows, None] == data.seeds] = np.inf
    return rows, distances.argmin(1), distances.min(1)


def _contrast(data: Transitions) -> float:
    """How much more the reward differs between alike steps of two seeds than between steps as alike in one episode.

    It is about 1 for any function of the observation, however hard that is to learn.
    """
    steps = np.concatenate([data.observations[:, 1:], data.actions], axis=2)
    rows, twins, distances = _neighbours(data, steps[:, -1])
    closest = np.argsort(distances)[: len(rows) // 4]
    rewards = data.rewards[:, -1]
    across = np.mean((rewards[rows] - rewards[twins])[closest] ** 2)
    within = np.sum(((steps[:, :-1] - steps[:, -1:]) / (steps[:, -1].std(0) + 1e-12)) ** 2, axis=2).ravel()
    gaps = (data.rewards[:, :-1] - data.rewards[:, -1:]).ravel()
    as_far = np.flatnonzero(within >= np.median(distances[closest]))
    if len(as_far) < 100:
        return 1.0  # an episode moves too little to tell
    controls = as_far[np.argsort(within[as_far])[:300]]
    return float(across / (np.mean(gaps[controls] ** 2) + 1e-12 * across))


def _example(data: Transitions, inputs: np.ndarray, values: np.ndarray, rest: np.ndarray, verb: str) -> str:
    rows, twins, distances = _neighbours(data, inputs)
    closest = np.argsort(distances)[:20]
    best = closest[abs(rest[rows] - rest[twins])[closest].argmax()]
    first, second = (
        f"{values[row]:.3g} at step {data.steps[row] + 1} after `reset(seed={data.seeds[row]})`"
        for row in (rows[best], twins[best])
    )
    return f"In two of the most alike steps, {verb} {first} and {second}."
