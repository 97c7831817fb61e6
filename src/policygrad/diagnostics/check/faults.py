"""GAE with a switch for each known fault, and the inputs that tell the faults apart."""

import itertools
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

FAULTS = {
    "trace_crosses_episodes": "The running sum is not reset where an episode ends. Multiply it by (1 - done).",
    "time_limit_as_end": "A time limit is treated as a true end. Zero the next value only where terminated.",
    "trace_crosses_time_limits": "The running sum is not reset at a time limit. Reset it at both kinds of end.",
    "drops_last_value": "The window's last step is not bootstrapped. Pass and use the value of the next observation.",
    "runs_forwards": "The sum runs forwards in time. Loop from the last step to the first.",
    "returns_after_normalising": "The returns are built from normalised advantages. Add the values first.",
    "bootstraps_past_end": "The next value counts after an episode has terminated. Multiply it by (1 - terminated).",
    "bootstraps_when_both_flags": "A step that is both terminated and truncated is bootstrapped. Terminated wins.",
    "bootstraps_from_reset": "A time limit bootstraps from the next episode's first value. Use the final one's.",
    "flags_one_step_late": "Each step reads the end flag of the step after it. Use the flag of step t itself.",
    "flags_one_step_early": "Each step reads the end flag of the step before it. A start flag belongs to t + 1.",
    "flags_inverted": "The flags are read the wrong way round: a done is 1 at an end, and a mask is 0 there.",
    "trace_lacks_gamma": "The running sum decays by lambda alone. It must decay by gamma * lambda.",
    "trace_lacks_lambda": "The running sum decays by gamma alone. It must decay by gamma * lambda.",
    "next_value_not_discounted": "The one-step error lacks gamma. It is r + gamma * V(next) - V.",
    "skips_last_step": "The last step of the window is left out. Loop over every step.",
    "output_reversed": "The result is in reverse order. Flip it after the backward loop.",
}
OTHER_FAULTS = {
    "wrong_values": "The result is not GAE, and matches no known fault. Compare it with the example.",
    "rounds_to_integers": "With whole-number rewards the result is cut to integers. Make the output array a float.",
}
NORMALISERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "": lambda values: (values - values.mean()) / _spread(values, 0),
    " (sample spread)": lambda values: (values - values.mean()) / _spread(values, 1),
    " (centred only)": lambda values: values - values.mean(),
    " (scaled only)": lambda values: values / _spread(values, 0),
    " (scaled by the sample spread)": lambda values: values / _spread(values, 1),
}


class Case(NamedTuple):
    rewards: np.ndarray
    values: np.ndarray
    next_values: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    gamma: float
    lam: float

    @classmethod
    def of(cls, rewards: np.ndarray, values: np.ndarray, ends: str, own_next: bool, gamma: float, lam: float) -> "Case":
        """`values` has one entry more than `rewards`. In `ends`, E is an end, L a time limit, B both and . neither.

        With `own_next`, the value after an episode's last step differs from the next episode's first.
        """
        terminated, truncated = (np.array([letter in kinds for letter in ends]) for kinds in ("EB", "LB"))
        next_values = values[1:] + 3.0 * (terminated | truncated) * own_next
        return cls(rewards, values[:-1], next_values, terminated, truncated, gamma, lam)


def readings(case: Case, faults: Collection[str] = ()) -> dict[str, np.ndarray]:
    """What a function with these faults might return, by name."""
    advantages = _advantages(case, faults, case.lam)
    order = slice(None, None, -1 if "output_reversed" in faults else 1)
    returns, found = advantages + case.values, {}
    for suffix, normalise in NORMALISERS.items():
        normalised = normalise(advantages)
        found[f"normalised advantages{suffix}"] = normalised[order]
        if "returns_after_normalising" in faults:
            found[f"returns{suffix}"] = normalised[order] + case.values
        else:
            found[f"normalised returns{suffix}"] = normalise(returns)[order]
    if "returns_after_normalising" not in faults:
        found |= {"returns": returns[order], "returns, as advantages + values": advantages[order] + case.values}
    errors = _advantages(case, faults, 0)
    extras = {"rewards-to-go": _advantages(case, faults, 1) + case.values, "one-step errors": errors}
    return {"advantages": advantages[order]} | found | extras | {"one-step targets": errors + case.values}


def probes(letters: str, own_next: bool, discounts: list[tuple[float, float]]) -> list[Case]:
    """Random numbers under every kind of end that the function can be told of."""
    rng = np.random.default_rng(0)
    patterns = [".......", "..E..E.", "E..EE.E", ".L..E..", "L.B...L", ".B.L.LB", "......E", "......L"]
    usable = [pattern for pattern in patterns if set(pattern) <= set(letters)]
    return [
        Case.of(rng.normal(1, 2, 7), rng.normal(1, 2, 8), pattern, own_next, *discount)
        for pattern, discount in zip(usable * 2, itertools.cycle(discounts))
    ]


def small_cases(letters: str, own_next: bool, gamma: float, lam: float) -> Iterator[Case]:
    """Shortest first, and with zero values before any others."""
    for length in range(1, 5):
        rewards = np.array([1.0, 100, 10, 5][:length])
        for values in (np.zeros(length + 1), np.array([2.0, 4, 8, 3, 7][: length + 1])):
            for ends in itertools.product(letters, repeat=length):
                yield Case.of(rewards, values, "".join(ends), own_next and bool(values.any()), gamma, lam)


def _advantages(case: Case, faults: Collection[str], lam: float) -> np.ndarray:
    terminated, truncated, later = case.terminated, case.truncated, case.next_values
    if "flags_one_step_late" in faults:
        terminated, truncated = (np.append(flags[1:], flags[-1]) for flags in (terminated, truncated))
    if "flags_one_step_early" in faults:
        terminated, truncated = (np.append(False, flags[:-1]) for flags in (terminated, truncated))
    if "flags_inverted" in faults:
        terminated = ~terminated
    if "bootstraps_from_reset" in faults:
        later = np.append(case.values[1:], later[-1])
    if "drops_last_value" in faults:
        later = np.append(later[:-1], 0)
    no_bootstrap = terminated & ("bootstraps_past_end" not in faults)
    if "bootstraps_when_both_flags" in faults:
        no_bootstrap = no_bootstrap & ~truncated
    no_bootstrap = no_bootstrap | (truncated & ("time_limit_as_end" in faults))
    cuts = (terminated & ("trace_crosses_episodes" not in faults)) | (
        truncated & ("trace_crosses_time_limits" not in faults)
    )

    discount = 1 if "next_value_not_discounted" in faults else case.gamma
    errors = case.rewards + discount * np.where(no_bootstrap, 0, later) - case.values
    if "skips_last_step" in faults:
        errors[-1] = 0
    rate = (1 if "trace_lacks_gamma" in faults else case.gamma) * (1 if "trace_lacks_lambda" in faults else lam)
    result, running = np.zeros(len(errors)), 0.0
    for t in range(len(errors))[:: 1 if "runs_forwards" in faults else -1]:
        result[t] = running = errors[t] + (0 if cuts[t] else rate * running)
    return result


def _spread(values: np.ndarray, freedom: int) -> float:
    return (values.std(ddof=freedom) if len(values) > 1 else 0) + 1e-8
