"""Whether the observation follows the state, and keeps to its space."""

import contextlib
from typing import NamedTuple

import numpy as np

from policygrad.diagnostics.audit import attributes
from policygrad.diagnostics.audit.bench import Crash
from policygrad.diagnostics.audit.budget import OutOfBudget
from policygrad.diagnostics.audit.episodes import Episode, apart
from policygrad.diagnostics.audit.findings import Symptom
from policygrad.diagnostics.audit.lab import Lab

REBUILD = "Build the observation from the current state at the end of every `step`."
FEWEST_SEEDS = 12
RARE = 0.04  # a policy copes with a reading that strays this seldom, as those of LunarLander do


class Fork(NamedTuple):
    """Two episodes that differ in one action, the one after `step` steps."""

    base: Episode
    other: Episode
    step: int

    def first_effect(self, on_observation: bool) -> int | None:
        """How many steps after the action the observation, or else the outcome, first differs."""
        a, b, steps = self.base, self.other, min(len(self.base), len(self.other))
        if on_observation:
            differs = (a.observations[1 : steps + 1] != b.observations[1 : steps + 1]).any(1)
        else:
            differs = self.outcomes_differ()
        return int(differs.argmax()) - self.step if differs.any() else None

    def outcomes_differ(self) -> np.ndarray:
        a, b, steps = self.base, self.other, min(len(self.base), len(self.other))
        differs = a.rewards[:steps] != b.rewards[:steps]
        differs[-1] |= a.terminates_at(steps) != b.terminates_at(steps)
        return differs


def outside_space(lab: Lab) -> Symptom | None:
    """Observations leave the declared space."""
    low, high = lab.features.low, lab.features.high
    slack = 1e-5 * np.nan_to_num(np.maximum(abs(low), abs(high)), posinf=1.0)
    worst, count, before_an_end, total = (0.0, lab.episodes[0], 0, 0), 0, 0, 0
    for episode in lab.episodes:
        values = episode.observations
        excess = np.where(np.isfinite(values), np.maximum(low - values, values - high) - slack, np.inf)
        outside = excess.max(1) > 0
        count, total = count + outside.sum(), total + len(outside)
        before_an_end += outside[: len(outside) - episode.terminated].sum()
        if excess.max() > worst[0]:
            worst = (excess.max(), episode, *divmod(int(excess.argmax()), len(low)))
    if not count:
        return None
    _, episode, step, column = worst
    name = lab.features.names[column]
    evidence = (
        f"At step {step} after `reset(seed={episode.seed})`, {name} is {episode.observations[step, column]:.6g}, and "
        f"its space is [{low[column]:.6g}, {high[column]:.6g}]. {count:,} of {total:,} observations were outside."
    )
    fix = f"Widen the bounds of `observation_space`, or scale or clip {name}."
    breaks_the_policy = lab.features.discrete[column] or not np.isfinite(worst[0])
    return Symptom(evidence, fix, problem=bool(breaks_the_policy or before_an_end >= RARE * total))


def wrong_shape(crash: Crash) -> Symptom:
    evidence = f"{crash.moment[0].upper()}{crash.moment[1:]}, {crash.cause}."
    return Symptom(evidence, "Make `observation_space` and the observations agree in keys and shapes.")


def frozen_observation(lab: Lab) -> Symptom | None:
    """The observation does not follow the state."""
    lab.require_seeds(3)
    still = ~lab.moving & (lab.features.low < lab.features.high)
    if max(map(len, lab.episodes)) < 3:
        return None
    if still.any():
        return _never_changes(lab, still) or _stale_feature(lab, still) or _a_step_late(lab) or _stuck(lab, still)
    return _a_step_late(lab)


def _forks(lab: Lab) -> list[Fork]:
    forks: list[Fork] = []
    stop = lab.budget.spent + lab.budget.room() // 2
    eventful = sorted(lab.episodes, key=lambda e: (len(e) < 3, not np.ptp(e.rewards), not e.terminated, len(e)))
    with contextlib.suppress(OutOfBudget):
        for base in eventful[:40]:
            if lab.budget.spent > stop:
                break
            at_the_end = base.terminated and lab.rng.random() < 0.25  # where a sparse reward is decided
            step = len(base) - 1 if at_the_end else int(lab.rng.integers(min(len(base), 10)))
            plan = base.actions[: step + 40].copy()
            plan[step] = next((row for row in lab.plan(8, style=0) if (row != plan[step]).any()), plan[step])
            other = lab.bench.play(base.seed, plan)
            steps = min(len(base), len(other))
            if (base.actions[:steps] != other.actions[:steps]).any(1).sum() == 1:
                forks.append(Fork(base, other, step))
    return forks


def _never_changes(lab: Lab, still: np.ndarray) -> Symptom | None:
    """No action shows in the observation, though it changes what happens later."""
    if lab.steered.any():
        return None
    starts = np.array([episode.observations[0] for episode in lab.episodes])
    wholly = not (lab.moving & ~lab.timed).any() and lab.timed.sum() <= 1
    # Beside features that move, one that the seed sets may be a goal, and then the rest is hidden, not frozen.
    suspects = still if not lab.moving.any() else still & (np.ptp(starts, axis=0) == 0)
    if not suspects.any():
        return None
    what = "the observation" if not lab.moving.any() else lab.features.names[int(suspects.argmax())]
    never = f"In {len(lab.episodes)} episodes, {what} never changed after the reset."
    for fork in lab.once(_forks):
        later = fork.outcomes_differ()[fork.step + 1 :]
        step = fork.step + 1 + int(later.argmax()) if later.any() else None
        # A score that is paid at the very end needs no state in the observation.
        if step is None or (step + 1 == len(fork.base) == len(fork.other) and fork.base.ended and fork.other.ended):
            continue
        if lab.bench.luck(fork.base, step) != lab.bench.luck(fork.other, step):
            continue
        first, second = apart(fork.base.rewards[step], fork.other.rewards[step])
        effect = f"the reward from {first} to {second}" if first != second else "whether the episode ends"
        evidence = f"after `reset(seed={fork.base.seed})`, another action at step {fork.step + 1} changes {effect}"
        return Symptom(f"{never} Yet the state moves: {evidence} at step {step + 1}.", REBUILD)
    if wholly and not any((a.rewards[:n] != b.rewards[:n]).any() for a, b, n in lab.pairs()):
        for a, b, steps in list(lab.pairs())[-3:]:
            if names := attributes.changed(*(_values_after(lab, episode, steps) for episode in (a, b))):
                return Symptom(f"{never} Yet the actions change `{names[0]}`, as with seed {a.seed}.", REBUILD)
    return None


def _values_after(lab: Lab, episode: Episode, steps: int) -> attributes.Values:
    lab.bench.replay(episode, steps)
    return attributes.own_values(lab.bench.env)


def _stale_feature(lab: Lab, still: np.ndarray) -> Symptom | None:
    """A feature that matches an attribute at every reset, and stays behind when the attribute moves."""
    starts = np.array([episode.observations[0] for episode in lab.episodes])
    columns = np.flatnonzero(still & (np.ptp(starts, axis=0) > 0))[:32]
    if not len(columns):
        return None
    episodes, before, after = [], [], []
    for _ in range(int(np.clip(2 * lab.moving.sum() + 8, 2 * FEWEST_SEEDS, 60))):
        episodes.append(lab.bench.play(next(lab.seeds), lab.plan(5)))
        after.append(attributes.own_values(lab.bench.env))
        before.append(_values_after(lab, episodes[-1], 0))
    changes = np.array([(episode.observations[-1] - episode.observations[0])[lab.moving] for episode in episodes])
    for name in before[0]:
        if not all(isinstance(values.get(name), int | float) for values in (*before, *after)):
            continue
        start, end = (np.array([values[name] for values in side], float) for side in (before, after))
        if np.mean(start != end) < 0.25 or not np.ptp(start) or _is_shown(end - start, changes):
            continue
        for column in columns:
            shown = np.array([episode.observations[0, column] for episode in episodes])
            if np.sum(shown != np.median(shown)) >= 6 and abs(np.corrcoef(shown, start)[0, 1]) > 0.9999:
                index, feature = int(abs(end - start).argmax()), lab.features.names[column]
                evidence = (
                    f"{feature} follows `{name}` at each of {len(episodes)} resets, and then never changes. After "
                    f"`reset(seed={episodes[index].seed})` it stays at {shown[index]:.4g} for {len(episodes[index])} "
                    f"steps, while `{name}` goes from {start[index]:.4g} to {end[index]:.4g}."
                )
                return Symptom(evidence, REBUILD)
    return None


def _is_shown(change: np.ndarray, feature_changes: np.ndarray) -> bool:
    """Whether other features tell the change, so that the still one shows the start on purpose."""
    if not feature_changes.size:
        return False
    rest = change - feature_changes @ np.linalg.lstsq(feature_changes, change)[0]
    return bool(rest @ rest < 0.1 * change @ change)


def _stuck(lab: Lab, still: np.ndarray) -> Symptom | None:
    """The world moves on by itself and without chance, as a recording does, while only what actions steer is shown."""
    if (lab.moving & ~lab.steered).any() or lab.features.has_image or not lab.reward_spread:
        return None
    repeats = []
    for episode in lab.episodes[:60]:
        seen: dict[bytes, int] = {}
        for step in range(len(episode.running_rewards)):
            key = episode.observations[step : step + 2].tobytes() + episode.actions[step].tobytes()
            if key in seen:
                repeats.append((abs(episode.rewards[step] - episode.rewards[seen[key]]), episode, seen[key], step))
            seen[key] = step
    if len(repeats) < 100 or np.mean([repeat[0] ** 2 for repeat in repeats]) < lab.reward_spread**2:
        return None
    _, episode, first, second = max(repeats, key=lambda repeat: repeat[0])
    if still.mean() < 0.5 or lab.bench.luck(episode, first) != lab.bench.luck(episode, second + 1):
        return None
    evidence = (
        f"{lab.features.names[int(still.argmax())]} never changed after the reset ({still.sum()} of {len(still)} "
        f"features did not). Yet something moves on: after `reset(seed={episode.seed})`, steps {first + 1} and "
        f"{second + 1} have the same observations and action, draw no random number, and pay "
        f"{episode.rewards[first]:.4g} and {episode.rewards[second]:.4g}."
    )
    shown = bool(still.sum() >= 4 or still.all())  # a few may be settings, beside noise that was drawn beforehand
    return Symptom(evidence, REBUILD, problem=shown, minor=not shown)


def _a_step_late(lab: Lab) -> Symptom | None:
    """The observation is built before the state is updated."""
    repeats_the_reset = all((episode.observations[1] == episode.observations[0]).all() for episode in lab.episodes)
    if not (repeats_the_reset and lab.steered.any()):
        return None
    forks = lab.once(_forks)
    delays = [fork.first_effect(on_observation=True) for fork in forks]
    late = [fork for fork, delay in zip(forks, delays) if delay == 1]
    if 0 in delays or len(late) < 5 or not any(fork.first_effect(on_observation=False) == 0 for fork in forks):
        return None
    evidence = (
        f"In all {len(lab.episodes)} episodes, step 1 returns the observation of the reset again. After "
        f"`reset(seed={late[0].base.seed})`, another action at step {late[0].step + 1} first shows a step later."
    )
    return Symptom(evidence, "Build the observation after the state is updated, not before.")
