"""Whether a time limit is reported as the task's own end."""

import contextlib

import numpy as np

from policygrad.diagnostics.audit import regression
from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.episodes import Episode
from policygrad.diagnostics.audit.findings import CannotCheck, CheckResult

FEWEST, BRIEF = 3, 20
FIX = "Return the time limit as `truncated`, with `terminated` False. If it is part of the task, show the time left."


def timeout_as_termination(ctx: AuditContext) -> CheckResult | None:
    """A clock that the policy cannot see is reported as `terminated`."""
    episodes = ctx.episodes + _long_episodes(ctx)
    limit = max(map(len, episodes))
    longest = [episode for episode in episodes if len(episode) == limit]
    if not any(episode.ended for episode in longest):
        raise CannotCheck(f"the longest episodes had not ended after {limit:,} steps")
    if limit < 3 or not all(episode.terminated for episode in longest):
        return None
    if len({episode.actions.tobytes() for episode in longest}) < FEWEST or not _is_sudden(episodes, limit):
        return None
    if _shows_the_time(ctx, episodes, limit):
        return None
    evidence = (
        f"All {len(longest)} episodes that lasted {limit} steps ended there with `terminated`, whatever the seed and "
        f"the actions, as after `reset(seed={longest[0].seed})`. No feature tells that this end is near, so the "
        "critic learns that ordinary states are sometimes worth nothing."
    )
    if ctx.features.has_image:
        return CheckResult(f"{evidence} The picture may show it.", FIX, problem=False)
    if limit <= BRIEF and not ctx.controllable.any():
        return CheckResult(
            f"{evidence} It does little harm here, where no action changes the state.", FIX, problem=False
        )
    return CheckResult(evidence, FIX)


def _long_episodes(ctx: AuditContext) -> list[Episode]:
    """Where the survey cut episodes short, a few that may run to their end."""
    cut = [episode for episode in ctx.episodes if not episode.ended and len(episode) == ctx.horizon]
    episodes: list[Episode] = []
    steps = min(ctx.budget.room() // FEWEST - 1, 20_000)
    if steps <= ctx.horizon or (ctx.player.factory.limit or 0) > steps:
        return episodes
    with contextlib.suppress(OutOfBudget):
        for episode in cut[:FEWEST]:
            episodes.append(
                ctx.player.play(episode.seed, np.resize(episode.actions, (steps, len(ctx.action_columns.each))))
            )
            if not episodes[-1].terminated:
                break
    return episodes


def _is_sudden(episodes: list[Episode], limit: int) -> bool:
    """Whether so many ends at one step are beyond luck, given how often episodes end just before it."""
    lengths = np.array([len(episode) for episode in episodes if episode.ended])
    window = min(limit - 1, max(3, limit // 5))
    ends = np.sum((lengths >= limit - window) & (lengths < limit))
    at_risk = np.clip(lengths - (limit - window - 1), 0, window).sum()
    hazard = (ends + 1) / (at_risk + 1)
    return bool(hazard < 0.25 and hazard ** (np.sum(lengths == limit) - 1) < 1e-4)


def _shows_the_time(ctx: AuditContext, episodes: list[Episode], limit: int) -> bool:
    full = np.array([episode.observations for episode in episodes if len(episode) == limit][:200])
    margin = max(1, limit // 10)
    early, last = full[:, : limit - margin], full[:, limit - 1]
    stands_out = (last.min(0) > early.max((0, 1))) | (last.max(0) < early.min((0, 1)))
    # A drifting state stands out as well, but it does not end at nearly the same value each time.
    is_exact = np.ptp(last, axis=0) <= 0.1 * np.ptp(full, axis=(0, 1))
    if (stands_out & is_exact).any():
        return True
    dials = [column for column in np.flatnonzero(ctx.clock_like) if _is_regular(full[0, :, column])]
    if dials and not np.isclose(early[0][:, dials], last[0, dials], atol=1e-5).all(1).any():
        return True
    return _counts_steps(ctx, full[:, :limit, ctx.moving])


def _is_regular(values: np.ndarray) -> bool:
    """Whether it runs as a clock does, in a line, a sawtooth or a sine, and unlike a recording."""
    if len(values) < 10 or np.median(abs(np.diff(values, 2))) < 1e-5 * np.ptp(values):
        return True
    past = np.column_stack([values[1:-1], values[:-2], np.ones(len(values) - 2)])
    return bool(abs(values[2:] - past @ np.linalg.lstsq(past, values[2:])[0]).max() < 1e-4 * np.ptp(values))


def _counts_steps(ctx: AuditContext, observations: np.ndarray) -> bool:
    """Whether a sum of features gives the step, as the filled cells of a board do."""
    count, limit, _ = observations.shape
    rows = observations.reshape(count * limit, -1)[:8000]
    inputs = np.column_stack([rows, rows == 0, abs(rows)])
    steps = np.arange(len(rows))[:, None] % limit
    train = np.arange(len(rows)) // limit % 3 != 1
    if train.all() or not np.isfinite(inputs).all():
        return False
    return bool(regression.error(regression.linear_residuals(inputs, steps, train), train)[0] < 0.25)
