"""Faults in forms that the catalogue lacks, named by which inputs reach which outputs."""

from collections.abc import Callable

import numpy as np

from policygrad.diagnostics.check.faults import Case

STEPS, END = 9, 4
"""Each probe's length, and the step at which its episode may end."""


def faults_by_behaviour(
    call: Callable[[Case], np.ndarray], letters: str, own_next: bool, gamma: float, lam: float
) -> list[str]:
    """`call` gives the function's first output, and `letters` the kinds of end that it can be told of."""
    rng = np.random.default_rng(0)
    rewards, values = rng.normal(1, 2, STEPS), rng.normal(1, 2, STEPS + 1)

    def nudged(end: str, series: str, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The output before and after a rise in one step's reward, or in the value that follows that step."""
        case = Case.of(rewards, values, "." * END + end + "." * (STEPS - END - 1), own_next, gamma, lam)
        rise = 10.0 * (np.arange(STEPS) == step)
        if series == "reward":
            return call(case), call(case._replace(rewards=rewards + rise))
        shifted = 0 if own_next else np.append(0, rise[:-1])
        return call(case), call(case._replace(next_values=case.next_values + rise, values=case.values + shifted))

    def reaches(end: str, series: str, step: int, outputs: slice) -> bool:
        before, after = (output[outputs] for output in nudged(end, series, step))
        # Normalising shifts and scales every output alike, which is no influence of one step on another.
        fit = np.polyval(np.polyfit(before, after, 1), before) if np.ptp(before) else before
        return bool(abs(after - fit).max() > 1e-4 * (1 + abs(before).max()))

    def crosses(end: str, step: int = END) -> bool:
        return reaches(end, "reward", step + 1, slice(step + 1))

    def bootstraps(end: str, step: int = END) -> bool:
        return reaches(end, "value", step, slice(step + 1))

    if not crosses("."):
        if reaches(".", "reward", END, slice(END + 1, None)):
            return ["runs_forwards"]
        return ["flags_inverted"] if "E" in letters and crosses("E") else []

    found = {"drops_last_value": bootstraps(".") and not bootstraps(".", STEPS - 1)}
    if "E" in letters and crosses("E"):
        found |= {
            "flags_one_step_late": not crosses("E", END - 1),
            "flags_one_step_early": not crosses("E", END + 1),
            "trace_crosses_episodes": True,
        }
    elif "E" in letters:
        found["bootstraps_past_end"] = bootstraps("E")
    if "L" in letters:
        found["trace_crosses_time_limits"] = crosses("L")
        found["time_limit_as_end"] = bootstraps(".") and not bootstraps("L")
    before, after = nudged(".", "reward", END)
    rise = after - before
    if rise[END] and not rise[END + 1 :].any() and not np.isclose(gamma * lam, [gamma, lam]).any():
        decay = rise[END - 1] / rise[END]
        found |= {"trace_lacks_gamma": abs(decay - lam) < 1e-4, "trace_lacks_lambda": abs(decay - gamma) < 1e-4}
    return [fault for fault, shows in found.items() if shows]
