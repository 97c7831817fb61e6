"""Record a training loop of one's own, in any framework."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from policygrad import estimators
from policygrad.errors import BadInput, describe, suggestion
from policygrad.metrics import batch
from policygrad.metrics.episodes import EpisodeCounter, EpisodeTracker
from policygrad.runs.files import write_json
from policygrad.runs.folder import RunFolder, fresh_path
from policygrad.runs.log import MetricsLog
from policygrad.settings import Settings
from policygrad.settings.fields import FOREIGN_NAMES

SCALARS = (
    "kl",
    "entropy",
    "max_entropy",
    "spread",
    "saturation",
    "clip_fraction",
    "actor_grad_norm",
    "critic_grad_norm",
)


class Recorder:
    """Call `update` after each of your own updates, with whatever you have. Rules that lack their data say so.

    `settings` are yours, under your names. Usual names such as `learning_rate` are recognised, and `names` maps any of
    policygrad's names to one of yours. `implied` states what your loop always does, such as `{"joint_clip": True}`.
    With `append`, it goes on with the run that a recorder has left at `path`.
    """

    def __init__(
        self,
        path: Path | str | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        env: str = "your environment",
        names: Mapping[str, str] | None = None,
        implied: Mapping[str, Any] | None = None,
        trainer: str = "your loop",
        action_size: int = 1,
        append: bool = False,
    ) -> None:
        settings = json.loads(json.dumps(dict(settings or {}), default=_plain))
        info = {
            "trainer": trainer,
            "env": {"name": env, "address": None, "sha256": None},
            "setting_names": _recognised(settings) | dict(names or {}),
            "implied_settings": dict(implied or {}),
            "action_size": action_size,
            "traits": _traits(str(settings["algo"]).lower()) if "algo" in settings else None,
        }
        if append and path and RunFolder(path).info["trainer"] == trainer:
            write_json(Path(path).expanduser() / "settings.json", settings)
            self.run = RunFolder(path)
            self.run.write_summary(None)
        else:
            self.run = RunFolder.create(Path(path) if path else fresh_path(env, trainer), info, settings)
        steps = [row["steps"] for row in self.run.metrics()]
        self.path, self._log = self.run.path, MetricsLog(self.run.path, keep=len(steps))
        self._gamma = settings.get(self.run.info["setting_names"].get("gamma"))
        self.episodes: tuple[EpisodeTracker, EpisodeCounter] | None = None
        self._steps = steps[-1] if steps else 0

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _: Any) -> None:
        self.close(error)

    def update(
        self,
        *,
        rewards: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        values: Any = None,
        next_values: Any = None,
        advantages: Any = None,
        observations: Any = None,
        episode_returns: Iterable[float] | None = None,
        steps: int | None = None,
        reward_unit: float = 1.0,
        **scalars: Any,
    ) -> None:
        """Arrays are `[time]` or `[time, environment]`. Rewards with no `terminated` are taken as one whole episode.

        `rewards` are raw. If the critic learns scaled ones, `reward_unit` is what they were divided by. `steps` is the
        total so far, needed only without `rewards`. The scalars are those of `SCALARS`.
        """
        for name in scalars.keys() - set(SCALARS):
            raise BadInput(f"The recorder has no metric {name!r}. {suggestion(name, SCALARS)}")
        if rewards is None and steps is None:
            raise BadInput("The recorder needs to count steps. Give rewards, or the total so far as steps.")
        row: dict[str, Any] = {name: float(_array(x).mean()) for name, x in scalars.items() if x is not None}
        if not all(map(math.isfinite, row.values())):
            row["non_finite"] = 1
        if rewards is not None:
            row |= self._from_rewards(_array(rewards), terminated, truncated, values, next_values, reward_unit)
        if advantages is not None:
            row |= batch.advantage_metrics(*batch.moments([reward_unit * _array(advantages)]).tolist()) | {
                "reward_unit": reward_unit
            }
        if observations is not None:
            features = _array(observations)
            features = features.reshape(-1, features.shape[-1] if features.ndim > 1 else 1)
            row |= batch.input_metrics(features.mean(axis=0), (features - features[0]).var(axis=0))
        if episode_returns is not None and len(returns := _array(list(episode_returns))):
            row |= {"episodes": returns.size, "return": float(returns.mean())}
            row |= {"return_std": float(returns.std())} if returns.size > 1 else {}
        self._steps = self._steps if steps is None else int(steps)
        self._log.write({"update": self._log.lines + 1, "steps": self._steps, **row})

    def close(self, error: BaseException | None = None) -> None:
        self._log.close()
        status = {"status": "failed", "error": describe(error)} if error else {"status": "finished"}
        self.run.write_summary(status | {"steps": self._steps})

    def _from_rewards(
        self, rewards: np.ndarray, terminated: Any, truncated: Any, values: Any, next_values: Any, unit: float
    ) -> dict[str, Any]:
        rewards = rewards.reshape(len(rewards), -1)

        def shaped(name: str, given: Any) -> np.ndarray:
            if (array := _array(given)).size != rewards.size:
                raise BadInput(f"{name} has {array.size} entries and rewards {rewards.size}. Give one for each step.")
            return array.reshape(rewards.shape)

        valid = np.ones(rewards.shape, bool)
        limited = ~valid if truncated is None else shaped("truncated", truncated) != 0
        ended = ~valid if terminated is None else shaped("terminated", terminated) != 0
        if terminated is None and truncated is None:
            ended[-1] = True
        tracker, counter = self.episodes = self.episodes or (EpisodeTracker(), EpisodeCounter(rewards.shape[1]))
        self._steps += rewards.size
        row = tracker.add(self._log.lines, counter.tally(rewards, ended | limited, valid))
        if row["episodes"] == 1:
            del row["return_std"]  # one episode says nothing of the spread
        row |= batch.reward_metrics(
            batch.moments([rewards])[0].tolist(), batch.reward_changes(rewards, ended, limited, valid).tolist()
        )
        if values is not None and self._gamma is not None:
            now = unit * shaped("values", values)
            if next_values is None:  # where the next observation is unknown, this one's value stands in
                later = np.where(limited, now, np.concatenate([now[1:], now[-1:]]))
            else:
                later = unit * shaped("next_values", next_values)
            one_step = now + estimators.td(rewards, now, later, ended, limited, self._gamma)
            returns = estimators.reward_to_go(rewards, ended, limited, self._gamma, later)
            row |= batch.critic_metrics(*batch.moments(batch.critic_series(now, one_step, returns)).tolist())
        return row


def _traits(algo: str) -> dict[str, Any] | None:
    from policygrad.algorithms import ALGORITHMS  # which imports JAX

    return ALGORITHMS[algo].traits.to_data() if algo in ALGORITHMS else None


def _recognised(settings: Mapping[str, Any]) -> dict[str, str]:
    names = {
        ours: name
        for name in settings
        if (ours := FOREIGN_NAMES.get(name.lower(), name.lower())) in Settings.model_fields
    }
    return {"critic_lr": names["actor_lr"]} | names if "actor_lr" in names else names


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _array(value: Any) -> np.ndarray:
    """`tolist` serves every framework, device and tensor that carries a gradient."""
    if isinstance(value, list | tuple):
        value = [part.tolist() if hasattr(part, "tolist") else part for part in value]
    return np.asarray(
        value.tolist() if hasattr(value, "tolist") and not isinstance(value, np.ndarray) else value, float
    )
