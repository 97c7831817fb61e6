"""Hidden state inferred from models: the past predicts what the observation cannot.

A model that is merely too weak also leaves errors that the past predicts. So a problem needs a large share left
open, in an observation small enough to be learned, and in something that the reward depends on.
"""

import numpy as np

from policygrad.diagnostics.audit import regression
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.findings import CheckResult
from policygrad.diagnostics.audit.regression import error, linear_residuals, network_residuals
from policygrad.diagnostics.audit.step_windows import StepWindows, step_windows, with_one_hot

FIX = "Add the missing quantity to the observation. If it is hidden on purpose, the policy needs memory."
LARGE_SHARE, SMALL_SHARE = 0.25, 0.02
SEEDS_PER_FEATURE, MOST_FEATURES, MOST_PRODUCTS = 15, 16, 300


def markov_test(ctx: AuditContext) -> CheckResult | None:
    data = ctx.once(step_windows)
    features = int(np.sum(np.ptp(data.observations[:, -1], axis=0) > 0))
    learnable = features <= min(MOST_FEATURES, len(set(data.seeds)) // SEEDS_PER_FEATURE)
    note = None
    for model in (_dynamics, _reward, _cue):
        result = model(ctx, data)
        if result and result.problem:
            return result._replace(problem=learnable)
        if learnable:
            note = note or result
    return note


def _reward(ctx: AuditContext, data: StepWindows) -> CheckResult | None:
    """A reward that even the next observation does not explain, as with a goal that is not shown."""
    ctx.budget.require()
    train, reward = data.train, regression.winsorised(data.rewards[:, -1:])
    # Earlier rewards tell most where the action was the same, so those steps are judged if there are enough.
    held = (data.actions[:, -1] == data.actions[:, -2]).all(1)
    rows = held if np.sum(held & ~train) >= 100 else np.ones_like(held)
    past = np.column_stack([regression.winsorised(data.rewards[:, :-1]), data.whole_step])[rows]
    with_past = error(linear_residuals(past, reward[rows], train[rows]), train[rows])[0]
    alone = np.inf
    for updates in (0, data.updates, max(1200, 2 * data.updates)):  # most rewards are explained before the long fit
        ctx.budget.require()
        rest = regression.residuals(data.whole_step, reward, train, updates)
        alone = min(alone, error(rest[rows], train[rows])[0])
        if alone < max(0.06, 1.5 * with_past):
            return None
    contrast = _contrast(data)
    if contrast < 2:
        return None
    evidence = _unexplained_reward(data, data.after, rest, alone, with_past, "the last three rewards")
    is_large = alone > max(LARGE_SHARE, 2.5 * with_past) and contrast > 5
    is_stark = alone > max(0.1, 10 * with_past) and contrast > 20
    return CheckResult(evidence, FIX, problem=bool(is_large or is_stark))


def _cue(ctx: AuditContext, data: StepWindows) -> CheckResult | None:
    """An earlier observation that tells which action pays, as in a task of memory."""
    ctx.budget.require()
    train, reward, count = data.train, regression.winsorised(data.rewards[:, -1:]), len(data.train)
    seen = [with_one_hot(rows, ctx.features.discrete) for rows in data.observations.swapaxes(0, 1)]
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
    earlier = "the three observations before those"
    return CheckResult(_unexplained_reward(data, data.whole_step, rest, alone, with_past, earlier), FIX)


def _unexplained_reward(
    data: StepWindows, inputs: np.ndarray, rest: np.ndarray, alone: float, with_past: float, past: str
) -> str:
    return (
        f"The observations before and after a step, with its action, leave {min(alone, 1):.0%} of the reward's "
        f"variance unexplained. With {past}, only {with_past:.0%} is left, so it is not noise. "
        + _example(data, inputs, data.rewards[:, -1], rest[:, 0], "the reward is")
    )


def _dynamics(ctx: AuditContext, data: StepWindows) -> CheckResult | None:
    """A feature whose next change the past predicts, as a position's does when the speed is not shown."""
    ctx.budget.require()
    train, columns = data.train, np.flatnonzero(ctx.moving & ~ctx.features.discrete)
    if not len(columns):
        return None
    raw = data.observations[:, -1, columns] - data.observations[:, -2, columns]
    changes, now = regression.winsorised(raw), np.column_stack([data.before, data.action])
    earlier = np.diff(data.observations[:, :-1, columns], axis=1).reshape(len(now), -1)
    actions = [with_one_hot(actions, ctx.action_columns.discrete) for actions in data.actions[:, :-1].swapaxes(0, 1)]
    past = np.column_stack([now, regression.winsorised(earlier), *actions])
    rest = linear_residuals(now, changes, train)
    linear, with_past = error(rest, train), error(linear_residuals(past, changes, train), train)
    suspects = np.flatnonzero((linear > SMALL_SHARE) & (linear > 3 * with_past))
    if not len(suspects):
        return None
    rest[:, suspects] = network_residuals(now, rest[:, suspects], train, data.updates)
    alone = error(rest, train)

    def is_predicted() -> np.ndarray:
        return (alone > _least_share(alone, linear)) & (alone > 3 * with_past) & ctx.controllable[columns]

    predicted = is_predicted()
    if not predicted.any():
        return None
    # One feature at a time, and from few inputs, a network learns walls and friction that it missed among many.
    worst = int(np.argmax(predicted * (alone - with_past)))
    for inputs in (np.column_stack([data.before[:, columns[worst]], data.action]), now):
        ctx.budget.require()
        again = regression.residuals(inputs, changes[:, [worst]], train, 2 * data.updates)
        alone[worst] = min(alone[worst], error(again, train)[0])
        if not is_predicted()[worst]:
            return None
    matters = _matters(ctx, data, columns[predicted])
    if matters is False:
        return None
    name = ctx.features.names[columns[worst]]
    evidence = (
        f"The observation and the action leave {min(alone[worst], 1):.0%} of the variance of the next change in {name} "
        f"unexplained. With the last three steps, only {with_past[worst]:.1%} is left, so it is not noise. "
        + _example(data, now, raw[:, worst], rest[:, worst], "it changes by")
    )
    shown = (
        alone[worst] > min(4 * _least_share(alone, linear)[worst], LARGE_SHARE) and alone[worst] > 4 * with_past[worst]
    )
    return CheckResult(evidence, FIX, problem=bool(matters and shown)) if matters or shown else None


def _least_share(alone: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Where a network gains nothing on the line, even a small share is not for want of a better model."""
    return np.where(alone > 0.75 * linear, SMALL_SHARE, LARGE_SHARE)


def _matters(ctx: AuditContext, data: StepWindows, columns: np.ndarray) -> bool | None:
    """Whether the reward, or a feature that actions choose, depends on these features. None if that cannot be told."""
    ctx.budget.require()
    others = np.setdiff1d(np.flatnonzero(ctx.controllable & ~ctx.features.discrete), columns)
    changes = data.observations[:, -1, others] - data.observations[:, -2, others]
    targets = regression.winsorised(np.column_stack([data.rewards[:, -1], changes]))
    inputs = np.column_stack([data.before, data.action])
    with_them, without = (
        error(regression.residuals(known, targets, data.train, data.updates), data.train)
        for known in (inputs, np.delete(inputs, columns, axis=1))
    )
    if np.any((without > 2 * with_them) & (without > with_them + 0.1)):
        return True
    return False if targets[:, 0].any() and without[0] < 0.1 else None


def _neighbours(data: StepWindows, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some rows, for each the nearest row of another seed, and the squared distance."""
    points = regression.standardised(inputs).astype(np.float32)
    rows = np.linspace(0, len(points) - 1, 400).astype(int)
    squares = (points**2).sum(1)
    distances = squares[rows, None] + squares - 2 * points[rows] @ points.T
    distances[data.seeds[rows, None] == data.seeds] = np.inf
    return rows, distances.argmin(1), distances.min(1)


def _contrast(data: StepWindows) -> float:
    """How much more the reward differs between alike steps of two seeds than between steps as alike in one episode.

    It is about 1 for any function of the observation, however hard that is to learn.
    """
    steps = np.concatenate([data.observations[:, 1:], data.actions], axis=2)
    rows, nearest, distances = _neighbours(data, steps[:, -1])
    closest = np.argsort(distances)[: len(rows) // 4]
    rewards = data.rewards[:, -1]
    across = np.mean((rewards[rows] - rewards[nearest])[closest] ** 2)
    within = np.sum(((steps[:, :-1] - steps[:, -1:]) / (steps[:, -1].std(0) + 1e-12)) ** 2, axis=2).ravel()
    gaps = (data.rewards[:, :-1] - data.rewards[:, -1:]).ravel()
    as_far = np.flatnonzero(within >= np.median(distances[closest]))
    if len(as_far) < 100:
        return 1.0  # an episode moves too little to tell
    baseline = as_far[np.argsort(within[as_far])[:300]]
    return float(across / (np.mean(gaps[baseline] ** 2) + 1e-12 * across))


def _example(data: StepWindows, inputs: np.ndarray, values: np.ndarray, rest: np.ndarray, verb: str) -> str:
    rows, nearest, distances = _neighbours(data, inputs)
    closest = np.argsort(distances)[:20]
    best = closest[abs(rest[rows] - rest[nearest])[closest].argmax()]
    first, second = (
        f"{values[row]:.3g} at step {data.steps[row] + 1} after `reset(seed={data.seeds[row]})`"
        for row in (rows[best], nearest[best])
    )
    return f"In two of the most alike steps, {verb} {first} and {second}."
