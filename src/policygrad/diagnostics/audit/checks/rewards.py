"""Whether the reward is this step's pay for what the agent did."""

import numpy as np

from policygrad.diagnostics.audit import regression
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.findings import CannotCheck, CheckResult
from policygrad.diagnostics.audit.step_windows import step_windows

SPAN = 60


def reward_ignores_actions(ctx: AuditContext) -> CheckResult | None:
    """The reward varies, but not with what the agent does."""
    pairs = list(ctx.pairs())
    if any((a.rewards[:steps] != b.rewards[:steps]).any() for a, b, steps in pairs):
        return None
    ctx.require_seeds(4)
    if not pairs:
        raise CannotCheck("no two episodes took different actions")
    rewards = np.concatenate([a.rewards[:steps] for a, _, steps in pairs])
    lengths_differ = any(a.terminates_at(steps) != b.terminates_at(steps) for a, b, steps in pairs)
    if not np.ptp(rewards):
        if lengths_differ:
            return None
        raise CannotCheck(f"every reward compared was {rewards[0]:g}")
    if not ctx.controllable.any():
        return None  # the actions change nothing at all, which is action_ignored
    a, _, steps = max(pairs, key=lambda pair: pair[2])
    evidence = (
        f"After `reset(seed={a.seed})`, two different sequences of actions get the same reward at each of {steps} "
        f"steps, {a.rewards[:steps].sum():.4g} in all, though the observations differ. So it was in all {len(pairs)} "
        f"pairs, while rewards ranged from {rewards.min():.4g} to {rewards.max():.4g}."
    )
    fix = "Compute the reward from the state after the action, not from a value stored earlier or from the data alone."
    longest = max(ctx.episodes, key=len).rewards
    set_at_reset = not any(np.ptp(episode.rewards) for episode in ctx.episodes)
    by_the_clock = all((episode.rewards == longest[: len(episode)]).all() for episode in ctx.episodes)
    if lengths_differ and not set_at_reset:
        return CheckResult(
            f"{evidence} Actions do change when an episode ends, which may be the task.", fix, problem=False
        )
    is_steady = by_the_clock and (np.diff(longest).min() >= 0 or np.diff(longest).max() <= 0)
    if is_steady:
        return None  # a cost or a bonus that only counts time
    if not any(episode.ended for episode in ctx.episodes) or (ctx.goal_unreached and not set_at_reset):
        return CheckResult(
            f"{evidence} A reward at a goal or an end that was not reached may differ.", fix, problem=False
        )
    return CheckResult(evidence, fix)


def cumulative_reward(ctx: AuditContext) -> CheckResult | None:
    """The reward is a running total.

    A total starts at the size of one step's change, grows far beyond it, and is not pulled back. So does a reward for
    a state that starts at rest and drifts, but that one can be read from the observation.
    """
    ctx.require_seeds(4)
    episodes = [episode for episode in ctx.episodes if len(episode.running_rewards) >= 6]
    if len(episodes) < 6:
        return None
    series = [episode.running_rewards[:SPAN] for episode in episodes]
    earlier, later = np.concatenate([r[:-1] for r in series]), np.concatenate([r[1:] for r in series])
    firsts, lasts = np.array([r[0] for r in series]), np.array([r[-1] for r in series])
    changes, steps = later - earlier, np.median([len(r) for r in series])
    if not changes.any() or np.sum(lasts != firsts) < 4:
        return None
    origin = firsts.mean() if _size(firsts) > 30 * _size(changes) else 0.0  # a total may start from a capital
    starts_small = _size(firsts - origin) <= 3 * _size(changes)
    grows = _size(lasts - origin) >= 0.6 * np.sqrt(steps) * _size(changes)
    kept = (earlier - origin) @ (later - origin) / ((earlier - origin) @ (earlier - origin))
    if not (starts_small and grows and kept > 0.97):
        return None
    example = max(episodes, key=lambda episode: len(np.unique(episode.running_rewards[:SPAN])))
    values = example.running_rewards[:SPAN]
    evidence = (
        f"After `reset(seed={example.seed})`, the rewards run {', '.join(f'{r:.4g}' for r in values[:3])} and reach "
        f"{values[-1]:.4g} at step {len(values)}. In {len(series)} episodes each reward is the one before, plus a "
        f"change of about {_size(changes):.2g}."
    )
    fix = "Return only what this step earned: the total now, less the total a step ago."
    usual = np.median(firsts)
    if usual and np.mean(np.isclose(changes, usual, rtol=1e-3, atol=0)) > 0.5:
        return CheckResult(evidence, fix)
    try:
        unexplained = _unexplained(ctx)
    except CannotCheck:
        return None if origin else CheckResult(evidence, fix, problem=False)
    if unexplained > 0.1:
        return CheckResult(f"{evidence} The observation does not account for the level.", fix)
    if origin or unexplained > 1e-4:
        return None
    return CheckResult(
        f"{evidence} The observation shows that level, so it may be meant.", fix, problem=False, minor=True
    )


def _size(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _unexplained(ctx: AuditContext) -> float:
    """The share of the reward's variance that the step itself leaves open, once the mere passing of time is out."""
    data = ctx.once(step_windows)
    level = regression.standardised(data.rewards[:, -1:])
    beyond_time = regression.error(regression.linear_residuals(data.steps[:, None], level, data.train), data.train)
    inputs = np.column_stack([data.whole_step, data.steps])
    rest = regression.error(regression.residuals(inputs, level, data.train, data.updates), data.train)
    return float(rest[0] / max(beyond_time[0], 1e-12))
