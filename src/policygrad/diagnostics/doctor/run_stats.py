"""What a run did, in the scale-free terms that the rules judge by."""

import enum
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from policygrad.runs.history import History
from policygrad.runs.scores import FEWEST_FOR_A_VERDICT, half_width
from policygrad.settings import Traits

CURVE_POINTS, FEW_UPDATES = 10, 12
FEW_STEPS = 3000


class Missing(Exception):
    """A rule needs something that the run did not record."""


class Family(enum.Flag):
    """How an algorithm learns, which decides the rules that apply to it."""

    POLICY_GRADIENT = enum.auto()
    Q_LEARNING = enum.auto()
    Q_CRITICS = enum.auto()
    """An actor follows critics that learn from replay, as in SAC."""


@dataclass
class RunStats:
    history: History
    settings: dict[str, Any]
    """Those that have an effect on the run, under policygrad's names, as far as they are known."""
    summary: dict[str, Any]
    action_size: int = 1
    ours: bool = True
    traits: Traits | None = None
    audit: dict[str, Any] = field(default_factory=dict)
    has_goals: bool = False

    def series(self, name: str) -> np.ndarray:
        if name not in self.history:
            raise Missing(name)
        return self.history[name]

    def require_rewards(self) -> None:
        self.series("return" if "return" in self.history else "reward_mean")

    def typical(self, metric: str | np.ndarray, start: float = 0, end: float = 1, quantile: float = 0.5) -> float:
        """The median, or another quantile, over a part of the run. NaN if nothing was logged there."""
        values = self.series(metric) if isinstance(metric, str) else metric
        first = min(int(start * len(values)), len(values) - 1)
        part = values[first : max(int(end * len(values)), first + 1)]
        part = part[np.isfinite(part)]
        return float(np.quantile(part, quantile)) if part.size else math.nan

    def binned(self, name: str, points: int = CURVE_POINTS) -> np.ndarray:
        """A metric's means over equal parts of the run. Empty if it was not logged."""
        return self.history.curve(name, points)[1]

    def setting(self, name: str) -> float:
        """A number; for a schedule, its mean."""
        value = self.settings.get(name)
        if value is None or value == "auto":
            raise Missing(name)
        return float(np.mean([float(part) for part in str(value).split(":")[-2:]]))

    def is_on(self, name: str) -> bool:
        return bool(self.settings.get(name))

    def uses(self, name: str) -> bool:
        """Whether the algorithm has a setting. One that is not known is taken to have the usual ones."""
        return name in self.traits.uses if self.traits else name != "max_kl"

    @property
    def has_q_critics(self) -> bool:
        return self.traits is not None and self.traits.has_q_critics

    @property
    def family(self) -> Family:
        if self.traits is None or self.traits.on_policy:
            return Family.POLICY_GRADIENT
        return Family.Q_CRITICS if self.has_q_critics else Family.Q_LEARNING

    @property
    def starts_fresh(self) -> bool:
        """Small steps from a trained policy may well be meant."""
        return not (self.is_on("start_from") or self.is_on("imitate"))

    @property
    def horizon(self) -> float:
        return 1 / max(1 - self.setting("gamma"), 1e-9)

    @property
    def has_memory(self) -> bool:
        return self.settings.get("memory", "none") != "none"

    @property
    def updates(self) -> int:
        return self.history.updates

    @property
    def steps(self) -> int:
        return int(self.summary.get("steps") or self.series("steps")[-1])

    @property
    def episode_length(self) -> float:
        """Infinite if no episode has ended."""
        return self.typical("episode_length") if "episode_length" in self.history else math.inf

    @property
    def continuous(self) -> bool:
        return "spread" in self.history or "saturation" in self.history

    @cached_property
    def randomness(self) -> np.ndarray:
        """Entropy as a share of the most possible, or a Gaussian's spread as a share of half the action range."""
        if "spread" in self.history:
            return self.series("spread")
        entropy = self.series("entropy")
        if "max_entropy" in self.history:
            return entropy / self.series("max_entropy")
        if self.continuous or np.nanmin(entropy) < 0:
            raise Missing("spread")
        return entropy / entropy[np.isfinite(entropy)][0]

    @property
    def began_narrow(self) -> bool:
        return "spread" in self.history and self.randomness[0] < 0.08 and not self.is_on("start_from")

    @cached_property
    def return_size(self) -> np.ndarray:
        return np.hypot(self.series("return_to_go_mean"), self.series("return_to_go_std"))

    @cached_property
    def critic_range(self) -> np.ndarray:
        """How much the critic tells states apart, against how much the returns vary."""
        return self.series("value_std") / self.series("return_to_go_std")

    @cached_property
    def value_excess(self) -> np.ndarray:
        """How far the critic strays past the returns that the best or the worst rewards would give, if kept up."""
        mean, std = self.series("reward_mean"), self.series("reward_std")
        low, high = np.nanmin(mean - std, initial=0), np.nanmax(mean + std, initial=0)
        per_step = self.series("value_mean") / self.horizon
        return np.maximum(per_step - high, low - per_step) / (high - low if high > low else math.inf)

    @cached_property
    def weight_size(self) -> float:
        """The spread of the weights that the policy loss sees."""
        if self.is_on("normalize_advantages"):
            return 1.0
        unit = self.series("reward_unit") if "reward_unit" in self.history else 1
        return self.typical(self.series("advantage_std") / unit)

    @cached_property
    def reward_delay(self) -> float:
        """Steps until the reward brings news: to its next change, or over which it drifts. 0 if it never does."""
        rates = self.series("reward_event_rate")
        if self.typical(rates) > 0.5:
            return 1 / max(self.typical("reward_roughness", 0, 0.5), 1e-3)
        parts = [np.nanmean(part) for part in np.array_split(rates, min(CURVE_POINTS, len(rates)))]
        gaps = [1 / rate for rate in parts if rate > 0]
        return math.sqrt(min(gaps) * gaps[-1]) if gaps else 0.0

    @cached_property
    def curve(self) -> np.ndarray:
        """The training return in up to ten stretches. Where episodes never end, the reward per step."""
        name = "return" if "return" in self.history or "reward_mean" not in self.history else "reward_mean"
        self.series(name)
        return self.history.curve(name, CURVE_POINTS)[1]

    @cached_property
    def curve_noise(self) -> float:
        """The standard error of one of those stretches."""
        name = "return" if "return" in self.history else "reward_mean"
        fine = self.history.curve(name, 4 * CURVE_POINTS)[1]
        from_jitter = (
            float(np.median(abs(np.diff(fine)))) * math.sqrt(len(self.curve) / len(fine)) if len(fine) > 1 else 0
        )
        if "return_std" not in self.history:
            return from_jitter
        per_stretch = max(self.history.episode_counts().sum() / len(self.curve), 1)
        return max(min(from_jitter, abs(np.ptp(self.curve)) / 10), self.typical("return_std") / math.sqrt(per_stretch))

    @cached_property
    def scores(self) -> dict[str, float]:
        """The closing evaluation. Without one, the end of training stands for the policy and its start for random."""
        if "random" in self.summary.get("evaluation", {}):
            return dict(self.summary["evaluation"])
        first = self.history.curve("return", 10 * CURVE_POINTS)[1][:1] if "return" in self.history else self.curve
        early, late = self._return_std(0, 0.1), self._return_std(0.9, 1)
        count = max(self.history.episode_counts().sum() / len(self.curve), 1)
        late_scores = {"greedy": self.curve[-1], "sampled": self.curve[-1], "greedy_std": late, "sampled_std": late}
        return {"random": first[0], "random_std": early, "episodes": count, **late_scores}

    def _return_std(self, start: float, end: float) -> float:
        """Among the episodes of a part of the run. Where an update seldom holds two, it is among updates."""
        if "return_std" not in self.history or self.history.episode_counts().sum() >= 2 * self.updates:
            return self.typical(self.history["return_std"], start, end)
        returns = self.history["return"][int(start * len(self.history)) : math.ceil(end * len(self.history))]
        return float(np.nanstd(returns)) if np.isfinite(returns).sum() >= 3 else math.nan

    @property
    def gain(self) -> float:
        return max(self.scores["greedy"], self.scores["sampled"]) - self.scores["random"]

    def error(self, *policies: str) -> float:
        """The standard error of one policy's score, or of the gap between two."""
        if "evaluation" in self.summary and (episodes := self.scores["episodes"]) < FEWEST_FOR_A_VERDICT:
            return half_width(self.scores, *policies) / 2 if episodes > 1 else math.inf  # so few say little of it
        return math.hypot(*(self.scores[f"{name}_std"] for name in policies)) / math.sqrt(self.scores["episodes"])

    @cached_property
    def beats_random(self) -> bool:
        """By the closing scores, or by the training curve, which rests on many more episodes.

        The bars are high because chance gets several tries here, and this is what approval rests on.
        """
        error = self.error("greedy" if self.scores["greedy"] > self.scores["sampled"] else "sampled", "random")
        if self.gain > 3 * (self.curve_noise if math.isnan(error) else error):
            return True
        start = self.curve[0]
        if self.is_on("warmup_steps") and "return" in self.history:  # its wide noise may score far below random
            start = max(start, self.scores["random"])
        climb = self.curve[-max(len(self.curve) // 3, 1) :].mean() - start
        return bool(climb > 4 * self.curve_noise and climb > 0 and not climb < 0.2 * self.scores["random_std"])

    @property
    def is_brief(self) -> bool:
        return self.updates <= FEW_UPDATES or self.steps < FEW_STEPS

    @property
    def flat_at_chance(self) -> bool:
        """A few updates show no trend, unless the audit has already said why there will be none."""
        is_explained = any(finding["severity"] == "problem" for finding in self.audit.get("findings", ()))
        return (not self.is_brief or is_explained) and not self.beats_random

    @cached_property
    def rise(self) -> float:
        """The gain of the last two fifths, or of all of a very short run, if it is clear of noise and not slight."""
        curve = self.curve
        start = int(0.6 * (len(curve) - 1)) if len(curve) > 5 and not self.is_brief else 0
        rise = float(curve[-1] - curve[start])
        is_clear = rise > max(2 * self.curve_noise, 0.1 * (curve[-1] - curve.min()))
        return rise if is_clear and not self.flat_at_chance else 0.0

    @property
    def success(self) -> float:
        """The share of the closing greedy episodes with `is_success`. NaN if the task does not say."""
        return float(self.summary.get("evaluation", {}).get("info", {}).get("is_success", math.nan))

    @property
    def succeeds(self) -> bool:
        return self.success >= 0.95 and self.beats_random

    @property
    def solved(self) -> bool:
        return self.at_ceiling if math.isnan(self.success) else self.succeeds

    @cached_property
    def fall(self) -> float:
        """The share of its best gain that the run has lost again, where that is more than noise."""
        peak = self.curve.max()
        start = min(self.curve[0], self.scores["random"] if "return" in self.history else math.inf)
        lost = peak - self.curve[-1]
        return float(lost / max(peak - start, lost)) if lost > 4 * self.curve_noise and lost > 0 else 0.0

    @cached_property
    def at_ceiling(self) -> bool:
        """Every episode ends on the same score, above random and as high as the run ever got: nothing to cure."""
        if "return" not in self.history:
            return False
        scores = self.scores
        steady = scores["greedy_std"] <= 0.01 * self.gain and scores["greedy"] - scores["sampled"] <= 0.1 * self.gain
        return bool(self.gain > 0 and steady and scores["greedy"] >= self.curve.max() - 0.02 * self.gain)

    @cached_property
    def did_well(self) -> bool:
        """Far above random, greedy and sampled alike, and still at its peak."""
        if "return" not in self.history:
            return False
        scores = self.scores
        alike = abs(scores["greedy"] - scores["sampled"]) < 0.15 * self.gain
        return self.at_ceiling or bool(self.gain > 3 * scores["random_std"] and alike and self.fall < 0.15)

    @cached_property
    def fared_well(self) -> bool:
        """It did well, or is steadily above a random policy whose own scores vary too widely to show that."""
        if self.did_well or "return" not in self.history:
            return self.did_well
        lead = self.scores["greedy"] - self.scores["random"]
        return bool(lead > max(3 * self.scores["greedy_std"], self.scores["random_std"] / 2) and self.fall < 0.15)
