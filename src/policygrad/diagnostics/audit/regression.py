"""How much of a quantity other quantities predict, judged on seeds that the fit has not seen."""

import numpy as np

WIDTH, BATCH = 48, 128


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and std 1, or all 0 where nothing varies beyond rounding."""
    std = values.std(0)
    varies = std > 1e-7 * abs(values).max(0)
    return np.where(varies, (values - values.mean(0)) / np.where(varies, std, 1), 0)


def winsorised(values: np.ndarray) -> np.ndarray:
    """Standardised after the rarest jumps are cut off, since they would otherwise be all of the variance."""
    return standardised(values.clip(*np.quantile(values, [0.01, 0.99], axis=0)))


def linear_residuals(inputs: np.ndarray, targets: np.ndarray, train: np.ndarray) -> np.ndarray:
    design = np.column_stack([standardised(inputs), np.ones(len(inputs))])
    seen = design[train]
    ridge = 1e-8 * len(seen) * np.eye(design.shape[1])
    return targets - design @ np.linalg.solve(seen.T @ seen + ridge, seen.T @ targets[train])


def network_residuals(inputs: np.ndarray, targets: np.ndarray, train: np.ndarray, updates: int) -> np.ndarray:
    """What a small network leaves of each target, or the target itself where the network makes it worse."""
    rng, rows = np.random.default_rng(0), np.flatnonzero(train)
    scale = targets[train].std(0) + 1e-3
    x, y = standardised(inputs).clip(-6, 6).astype(np.float32), (targets / scale).astype(np.float32)
    shapes = [(x.shape[1], WIDTH), (1, WIDTH), (WIDTH, WIDTH), (1, WIDTH), (WIDTH, y.shape[1]), (1, y.shape[1])]
    ends = np.cumsum([height * width for height, width in shapes])
    flat, mean, square = np.zeros((3, ends[-1]), np.float32)
    w1, b1, w2, b2, w3, b3 = (part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes))
    for weights in (w1, w2):
        weights[:] = rng.normal(0, 0.7 / np.sqrt(len(weights)), weights.shape)

    def forward(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first = np.maximum(batch @ w1 + b1, 0)
        second = np.maximum(first @ w2 + b2, 0)
        return first, second, second @ w3 + b3

    for update, picked in enumerate(rng.choice(rows, (updates, BATCH)), 1):
        batch = x[picked]
        first, second, guess = forward(batch)
        d3 = (guess - y[picked]) / BATCH
        d2 = d3 @ w3.T * (second > 0)
        d1 = d2 @ w2.T * (first > 0)
        parts = [batch.T @ d1, d1.sum(0), first.T @ d2, d2.sum(0), second.T @ d3, d3.sum(0)]
        gradient = np.concatenate([part.ravel() for part in parts])
        mean += 0.1 * (gradient - mean) + 1e-20  # the constant keeps clear of subnormal numbers, which are slow
        square += 0.01 * (gradient**2 - square) + 1e-20
        rate = 0.015 * (1 - update / (updates + 1))
        flat -= rate * (mean / (np.sqrt(square / (1 - 0.99**update)) + 1e-8) + 0.1 * flat)  # Adam, with decay
    residuals = targets - scale * forward(x)[2]
    return np.where(error(residuals, train) < error(targets, train), residuals, targets)


def residuals(inputs: np.ndarray, targets: np.ndarray, train: np.ndarray, updates: int) -> np.ndarray:
    """What a linear fit leaves, and then a network, if it gets any updates."""
    rest = linear_residuals(inputs, targets, train)
    return network_residuals(inputs, rest, train, updates) if updates else rest


def error(residuals: np.ndarray, train: np.ndarray) -> np.ndarray:
    """The mean square of each column, over the rows that were held out."""
    return np.mean(residuals[~train] ** 2, axis=0)
