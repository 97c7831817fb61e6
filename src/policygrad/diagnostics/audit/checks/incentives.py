"""Whether the reward prefers failing to trying, or waiting to succeeding. Episodes are compared within one seed."""

import contextlib
from collections.abc import Callable

import numpy as np

from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.context import AuditContext
from policygrad.diagnostics.audit.episodes import Episode
from policygrad.diagnostics.audit.findings import CannotCheck, CheckResult

GAMMA = 0.99  # a gain must hold both with this discount and with none
MOST_SEEDS, FEWEST_SEEDS = 10, 4


def quitting_pays(ctx: AuditContext) -> CheckResult | None:
    """Failing at once earns more than carrying on."""
    ctx.require_seeds(FEWEST_SEEDS)
    longest, contests = ctx.longest, []
    for group in ctx.groups:
        failures = [e for e in group if e.terminated and not e.success and len(e) <= longest / 2]
        if failures:
            quitter = max(failures, key=Episode.earned)
            if others := [e for e in group if len(e) >= 2 * len(quitter) and not (e.terminated and e.success)]:
                contests.append((quitter, max(others, key=lambda e: (len(e), e.earned()))))
    contests = sorted(contests, key=lambda pair: -len(pair[1]))[:MOST_SEEDS]
    if not contests or np.mean([_gains(quitter, stayer, longest) for quitter, stayer in contests]) < 0.7:
        return None
    if len(contests) < FEWEST_SEEDS:
        raise CannotCheck("too few episodes failed early")
    if not ctx.reports_success and _ends_with_a_bonus([quitter for quitter, _ in contests]):
        return None
    # Random actions carry on badly, so look for better ways before blaming the reward.
    each = ctx.budget.room() // len(contests)
    contests = [(quitter, _better_stay(ctx, stayer, each)) for quitter, stayer in contests]
    wins = [pair for pair in contests if _gains(*pair, longest)]
    if len(wins) < 0.7 * len(contests):
        return None
    quitter, stayer = min(wins, key=lambda pair: len(pair[0]) - len(pair[1]))
    evidence = (
        f"After `reset(seed={quitter.seed})`, an episode that is terminated at step {len(quitter)} earns "
        f"{quitter.earned():.4g}, and the best found that goes on for {len(stayer)} steps earns {stayer.earned():.4g}. "
        f"Ending early paid for {len(wins)} of {len(contests)} seeds."
    )
    fix = "Charge more for failing than the rest of the episode could cost, or shift the reward per step above zero."
    if not ctx.reports_success:
        doubt = 'That is right if this end is the goal. Set `info["is_success"]` to tell the two apart.'
        return CheckResult(f"{evidence} {doubt}", fix, problem=False)
    successes = [episode.earned() for episode in ctx.episodes if episode.terminated and episode.success]
    quitting, staying = (np.mean([episode.earned() for episode in side]) for side in zip(*wins))
    if successes and np.median(successes) - quitting > 3 * (quitting - staying):
        doubt = f"Success earns far more, {np.median(successes):.4g}, so this may only slow learning."
        return CheckResult(f"{evidence} {doubt}", fix, problem=False)
    return CheckResult(f"{evidence} None of those ends was a success.", fix)


def _gains(quitter: Episode, stayer: Episode, longest: int) -> bool:
    """An episode that fails later is spared its penalty, since a better one might have gone on."""
    rewards = stayer.running_rewards if len(stayer) < longest else stayer.rewards
    stays = [rewards @ gamma ** np.arange(len(rewards)) for gamma in (1.0, GAMMA)]
    return all(quitter.earned(gamma) > stay + 0.1 * abs(stay) for gamma, stay in zip((1.0, GAMMA), stays))


def _ends_with_a_bonus(episodes: list[Episode]) -> bool:
    return bool(np.mean([e.rewards[-1] > e.rewards[:-1].max(initial=-np.inf) for e in episodes]) > 0.5)


def _better_stay(ctx: AuditContext, stayer: Episode, steps: int) -> Episode:
    def objective(episode: Episode) -> float:
        return episode.earned() if len(episode) >= len(stayer) else -np.inf

    return _hill_climb(ctx, stayer, objective, steps, len(stayer))


def _hill_climb(
    ctx: AuditContext, best: Episode, objective: Callable[[Episode], float], steps: int, length: int
) -> Episode:
    """Redraws stretches of the actions for about this many steps, and keeps what does better."""
    stop = ctx.budget.spent + steps
    with contextlib.suppress(OutOfBudget):
        while ctx.budget.spent + length < stop:
            start = int(ctx.rng.integers(len(best)) * ctx.rng.random())
            end = min(len(best), start + int(ctx.rng.geometric(0.1)))
            plan = ctx.random_plan(length)
            plan[:start], plan[end : len(best)] = best.actions[:start], best.actions[end:]
            best = max(best, ctx.player.play(best.seed, plan), key=objective)
    return best


def finishing_costs(ctx: AuditContext) -> CheckResult | None:
    """Putting success off earns more than succeeding."""
    if not ctx.reports_success:
        raise CannotCheck('no `info` has "is_success", so success cannot be told from failure')
    if any(e.success and not e.terminated for e in ctx.episodes) and not _successes(ctx, ctx.episodes):
        return None  # success does not end the episode, so it forfeits nothing
    if all(episode.running_rewards.max(initial=0) <= 0 for episode in ctx.episodes):
        return None  # waiting earns nothing
    successes = _successes(ctx, ctx.episodes)
    time_pays = np.concatenate([episode.running_rewards for episode in ctx.episodes]).mean() > 0
    if len(successes) < FEWEST_SEEDS and time_pays:
        successes = _successes(ctx, successes + _seek_success(ctx))
    trials: list[tuple[Episode, Episode | None]] = []
    with contextlib.suppress(OutOfBudget):
        for success in sorted(successes, key=len)[:MOST_SEEDS]:
            trials.append((success, _better_wait(ctx, success)))
    if not trials:
        raise CannotCheck("no episode succeeded early enough to be put off")
    wins = [(success, wait) for success, wait in trials if wait]
    if len(wins) < 0.6 * len(trials):
        return None
    success, wait = max(wins, key=lambda pair: pair[1].earned() - pair[0].earned())
    evidence = (
        f"After `reset(seed={success.seed})`, an episode that succeeds at step {len(success)} earns "
        f"{success.earned():.4g}. One that turns away just before, and runs for {len(wait)} steps, earns "
        f"{wait.earned():.4g}. Putting it off paid for {len(wins)} of {len(trials)} seeds."
    )
    fix = "Pay more for success than the rest of the episode could earn, or pay for progress instead of nearness."
    return CheckResult(evidence, fix, problem=len(wins) >= 2)


def _successes(ctx: AuditContext, episodes: list[Episode]) -> list[Episode]:
    """One for each seed, of those that leave time to spare."""
    longest = ctx.longest
    return list({e.seed: e for e in episodes if e.terminated and e.success and len(e) < 0.75 * longest}.values())


def _seek_success(ctx: AuditContext) -> list[Episode]:
    """A shaped reward peaks near the goal, so climb towards the best single step."""

    def objective(episode: Episode) -> float:
        return np.inf if episode.success else float(episode.rewards.max())

    length = max(1, ctx.longest // 2)
    starts = sorted((e for e in ctx.episodes if not e.success), key=lambda e: -e.rewards[:length].max())
    starts = list({e.seed: e for e in reversed(starts[:FEWEST_SEEDS])}.values())
    each = ctx.budget.room() // (2 * max(len(starts), 1))
    return [_hill_climb(ctx, ctx.player.replay(start, length), objective, each - length, length) for start in starts]


def _better_wait(ctx: AuditContext, success: Episode) -> Episode | None:
    for back in (1, 3, 6, 2, 10, 4):
        step = max(0, len(success) - back)
        plan = np.concatenate([success.actions[:step], ctx.random_plan(ctx.horizon - step)])
        wait = ctx.player.play(success.seed, plan)
        extra = wait.rewards[step:]
        noise = 2 * np.sqrt(len(extra)) * _noise(extra)
        margin = 0.1 * abs(success.earned(start=step))
        gains = [wait.earned(gamma, step) - success.earned(gamma, step) for gamma in (1.0, GAMMA)]
        if len(wait) > len(success) + 2 and gains[0] > margin + noise and gains[1] > margin:
            return wait
    return None


def _noise(rewards: np.ndarray) -> float:
    """The spread of rewards that come with either sign."""
    return float(rewards[:-1].std()) if len(rewards) > 2 and rewards[:-1].min() < 0 else 0.0
