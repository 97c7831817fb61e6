"""Hidden state inferred from models: the past foretells what the observation cannot.

A model that is merely too weak also leaves errors that the past foretells. So a problem needs a large share left
open, in an observation small enough to be learned, and in something that the reward depends on.
"""

import numpy as np

from policygrad.audits import regression
from policygrad.audits.checks.aliasing import FIX
from policygrad.audits.findings import Symptom
from policygrad.audits.lab import Lab
from policygrad.audits.regression import error, linear_residuals, network_residuals
from policygrad.audits.transitions import Transitions, transitions, with_flags

LARGE_SHARE, SMALL_SHARE = 0.25, 0.02
SEEDS_PER_FEATURE, MOST_FEATURES = 15, 16


def foretold_by_the_past(lab: Lab) -> Symptom | None:
    data = lab.once(transitions)
    features = int(np.sum(np.ptp(data.observations[:, -1], axis=0) > 0))
    learnable = features <= min(MOST_FEATURES, len(set(data.seeds)) // SEEDS_PER_FEATURE)
    found = [symptom for symptom in (_dynamics(lab, data), _reward(lab, data)) if symptom]
    if not found:
        return None
    symptom = max(found, key=lambda symptom: symptom.problem)
    return symptom if learnable else symptom._replace(problem=False)


def _reward(lab: Lab, data: Transitions) -> Symptom | None:
    """A reward that even the next observation does not explain, as with a goal that is not shown."""
    lab.budget.require()
    train, reward = data.train, regression.tamed(data.rewards[:, -1:])
    rest = linear_residuals(data.whole_step, reward, train)
    # Earlier rewards tell most where the action was the same, or where actions count for little.
    held = (data.actions[:, -1] == data.actions[:, -2]).all(1, keepdims=True)
    earlier = regression.tamed(data.rewards[:, :-1])
    past = np.column_stack([earlier, held * earlier, held, held * data.whole_step, data.whole_step])
    with_past = error(linear_residuals(past, reward, train), train)[0]
    if error(rest, train)[0] < max(LARGE_SHARE, 1.5 * with_past):
        return None
    rest = network_residuals(data.whole_step, rest, train, data.updates)
    alone = error(rest, train)[0]
    if alone < max(0.1, 1.5 * with_past):
        return None
    if alone > LARGE_SHARE and data.updates < 1200:  # a verdict deserves a longer fit
        lab.budget.require()
        alone = min(alone, error(regression.residuals(data.whole_step, reward, train, 1200), train)[0])
    if alone < max(0.1, 1.5 * with_past):
        return None
    evidence = (
        f"The observations before and after a step, with its action, leave {min(alone, 1):.0%} of the reward's "
        f"variance unexplained. With the last three rewards, only {with_past:.0%} is left, so it is not noise. "
        + _example(data, data.after, data.rewards[:, -1], rest[:, 0], "the reward is")
    )
    shown = alone > LARGE_SHARE and alone > 2.5 * with_past and _near_twins_differ(data, reward[:, 0])
    return Symptom(evidence, FIX, problem=shown)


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
    # Where a network gains nothing on the line, even a small share is not for want of a better model.
    least = np.where(alone > 0.75 * linear, SMALL_SHARE, LARGE_SHARE)
    foretold = (alone > least) & (alone > 3 * with_past) & lab.steered[columns]
    if not foretold.any():
        return None
    matters = _matters(lab, data, columns[foretold])
    if matters is False:
        return None
    worst = int(np.argmax(foretold * (alone - with_past)))
    name = lab.features.names[columns[worst]]
    evidence = (
        f"The observation and the action leave {min(alone[worst], 1):.0%} of the variance of the next change in {name} "
        f"unexplained. With the last three steps, only {with_past[worst]:.1%} is left, so it is not noise. "
        + _example(data, now, raw[:, worst], rest[:, worst], "it changes by")
    )
    shown = alone[worst] > min(4 * least[worst], LARGE_SHARE) and alone[worst] > 4 * with_past[worst]
    return Symptom(evidence, FIX, problem=bool(matters and shown))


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


def _near_twins_differ(data: Transitions, values: np.ndarray) -> bool:
    """A function of the observation agrees ever better as observations get closer, and one of hidden state does not."""
    rows, twins, distances = _neighbours(data, np.column_stack([data.after, data.action]))
    closest = np.argsort(distances)[: len(rows) // 4]
    return bool(np.mean((values[rows] - values[twins])[closest] ** 2) / 2 > 0.6 * LARGE_SHARE)


def _example(data: Transitions, inputs: np.ndarray, values: np.ndarray, rest: np.ndarray, verb: str) -> str:
    rows, twins, distances = _neighbours(data, inputs)
    closest = np.argsort(distances)[:20]
    best = closest[abs(rest[rows] - rest[twins])[closest].argmax()]
    first, second = (
        f"{values[row]:.3g} at step {data.steps[row] + 1} after `reset(seed={data.seeds[row]})`"
        for row in (rows[best], twins[best])
    )
    return f"In two of the most alike steps, {verb} {first} and {second}."
