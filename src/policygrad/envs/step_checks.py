"""What is checked in an environment's answers, and how a fault is put into words."""

from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.envs.watchdog import Watchdog
from policygrad.errors import BadInput, describe
from policygrad.spaces import masks
from policygrad.spaces.actions import ActionSpec
from policygrad.spaces.masks import MASK
from policygrad.spaces.observations import VECTOR, ObservationSpec

LARGEST = 1e18  # its square still fits in a float32
OLD_API = (
    "it follows the old Gym API. reset(seed=, options=) must return (observation, info), and step must return "
    "(observation, reward, terminated, truncated, info)"
)


class NoSecondCopy(BadInput):
    """The environment can be made, but not as often as asked."""


def check_reset(result: Any) -> None:
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], dict | None)):
        raise BadInput(OLD_API)


def checked_reward(reward: Any) -> float:
    try:
        if isinstance(reward, str):
            raise TypeError
        number = float(reward.item() if hasattr(reward, "item") else np.asarray(reward).item())
    except (TypeError, ValueError, RuntimeError):
        raise BadInput(f"the reward is {reward!r:.60}, not one number") from None
    if not abs(number) < LARGEST:
        raise _too_large("reward", number)
    return number


def worst_number(spec: ObservationSpec, numbers: np.ndarray) -> tuple[int, BadInput]:
    """Of `[env, column]` numbers that are not all in range: the copy with the worst one, and what to say of it."""
    index, column = np.unravel_index(np.argmax(np.where(np.isnan(numbers), np.inf, abs(numbers))), numbers.shape)
    leaf = next(leaf for leaf in spec.leaves if leaf.group == VECTOR and column < leaf.columns.stop)
    return int(index), _too_large(leaf.label, numbers[index, column])


def write_mask(observations: HostArrays, index: int, mask: Any, actions: ActionSpec, must_act: bool) -> None:
    """Check one copy's mask and put it beside its observation. The first mask adds that array."""
    if MASK not in observations:
        if mask is None or not actions.counts:
            return
        observations[MASK] = masks.all_legal(actions, len(next(iter(observations.values()))))
    legal = actions.all_legal if mask is None else masks.legal_choices(mask, actions)
    if not masks.leaves_a_choice(legal):
        if must_act:
            raise BadInput("the action mask leaves no legal action, yet the episode goes on")
        legal = actions.all_legal
    observations[MASK][index] = legal


def cause_of(error: BaseException, watchdog: Watchdog) -> str:
    """Why a step or a reset failed. The user's own Ctrl-C is raised again."""
    if isinstance(error, KeyboardInterrupt):
        if not watchdog.hung_at:
            raise error
        return (
            f"it hung, and after {watchdog.patience:g} s still waits at {watchdog.hung_at}. If it is only slow, "
            "raise worker_timeout"
        )
    if "expected 5, got 4" in str(error) or "unexpected keyword argument 'seed'" in str(error):
        return OLD_API
    return str(error) if isinstance(error, BadInput) else f"it raised {describe(error)}{_place(error)}"


def _too_large(what: str, value: float) -> BadInput:
    return BadInput(f"the {what} holds {value:g}, and must be finite and below {LARGEST:g}")


def _place(error: BaseException) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return f" ({trace.tb_frame.f_code.co_filename}, line {trace.tb_lineno})" if trace else ""
