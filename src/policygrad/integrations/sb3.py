"""A Stable-Baselines3 callback that records a run for the doctor."""

import functools
import math
import weakref
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor

from policygrad.diagnostics.doctor.advice import STABLE_BASELINES
from policygrad.errors import BadInput
from policygrad.integrations.recorder import Recorder
from policygrad.metrics.batch import saturation
from policygrad.runs.folder import RunFolder, is_run

PROBE_SIZE = 512
CRITIC = ("vf_", "lstm_critic", "critic")
_last: weakref.WeakKeyDictionary[Any, tuple[Recorder, list[Any]]] = weakref.WeakKeyDictionary()
"""The recorder and the hooks of each model's last `learn`."""


class SB3Callback(BaseCallback):
    """`model.learn(steps, callback=SB3Callback("runs/mine"))`, for PPO, A2C, MaskablePPO and RecurrentPPO.

    It does not change the training. A further `learn` of the same model adds to the same run.
    """

    def __init__(self, path: Path | str | None = None) -> None:
        super().__init__()
        self.path = self._given_path = path

    def _on_training_start(self) -> None:
        model, space = self.model, self.model.action_space
        if not isinstance(model, OnPolicyAlgorithm):
            raise BadInput(f"SB3Callback records PPO and A2C, not {type(model).__name__}. Use policygrad.Recorder.")
        self._steps: list[tuple[np.ndarray, ...]] = []
        self._pending: dict[str, Any] | None = None
        self._squares = np.zeros(2)
        self._norms: list[np.ndarray] = []
        earlier, hooks = _last.get(model, (None, []))
        for hook in hooks:  # an interrupted `learn` leaves them on
            hook.remove()
        goes_on = self._goes_on(earlier)
        done = max((row["steps"] for row in RunFolder(self.path or "").metrics()), default=0) if goes_on else 0
        self._normalizer = model.get_vec_normalize_env()
        settings = {
            name: getattr(model, name) for name in ("gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")
        }
        settings |= {
            "algo": type(model).__name__,
            "seed": model.seed,
            "total_timesteps": done + self.locals["total_timesteps"] - model.num_timesteps,
            "learning_rate": model.lr_schedule(1),
            "normalize_advantage": model.normalize_advantage,
            "norm_obs": bool(self._normalizer and self._normalizer.norm_obs),
            "norm_reward": bool(self._normalizer and self._normalizer.norm_reward),
        }
        settings |= {"clip_range": model.clip_range(1)} if hasattr(model, "clip_range") else {}
        names = (
            {"initial_spread": "log_std_init", "noise_correlation": "use_sde"} if isinstance(space, spaces.Box) else {}
        )
        env = model.env.get_attr("unwrapped", 0)[0] if hasattr(model.env, "envs") else None
        self._recorder = Recorder(
            self.path if goes_on else self._given_path,
            settings,
            env=getattr(getattr(env, "spec", None), "id", None) or (type(env).__name__ if env else "environment"),
            names=names,
            implied={"joint_clip": True},
            trainer=STABLE_BASELINES,
            action_size=math.prod(space.shape),
            append=goes_on,
        )
        if earlier and not model._last_episode_starts.all():  # the environments were not reset
            self._recorder.episodes = earlier.episodes
        self.path = self._recorder.path
        # Hooks see each gradient before the clip does.
        self._hooks = [
            parameter.register_hook(functools.partial(self._count, int("value_net" in name or name.startswith(CRITIC))))
            for name, parameter in model.policy.named_parameters()
            if parameter.requires_grad
        ]
        self._hooks.append(model.policy.optimizer.register_step_pre_hook(self._close_step))
        _last[model] = self._recorder, self._hooks

    def _goes_on(self, earlier: Recorder | None) -> bool:
        """Whether the run at `path` is this model's, as it is also after saving and loading it."""
        if not (self.path and is_run(Path(self.path))):
            return False
        if earlier and earlier.path.resolve() == Path(self.path).resolve():
            return True
        return RunFolder(self.path).summary.get("last_weights") == self._checksum()

    def _checksum(self) -> int:
        return zlib.crc32(self.model.policy.parameters_to_vector().tobytes())

    def _on_step(self) -> bool:
        rewards = self._normalizer.get_original_reward() if self._normalizer else self.locals["rewards"]
        truncated = np.array([info.get("TimeLimit.truncated", False) for info in self.locals["infos"]])
        self._steps.append((np.array(rewards), self.locals["dones"] & ~truncated, self.locals["dones"] & truncated))
        return True

    def _on_rollout_end(self) -> None:
        buffer, space = self.model.rollout_buffer, self.model.action_space
        (rewards, terminated, truncated), self._steps = map(np.array, zip(*self._steps)), []
        stride = max(1, rewards.size // PROBE_SIZE) | 1

        def probe(array: np.ndarray) -> np.ndarray:
            return array.reshape(rewards.size, *array.shape[2:])[::stride].copy()

        is_dict = isinstance(buffer.observations, dict)
        parts = {
            key: probe(part) for key, part in (buffer.observations if is_dict else {"": buffer.observations}).items()
        }
        self._probe = obs_as_tensor(parts if is_dict else parts[""], self.model.device)
        self._context: tuple[Any, ...] = ()
        if hasattr(buffer, "action_masks"):
            self._context = (probe(buffer.action_masks),)
        elif hasattr(buffer, "hidden_states_pi"):  # each sample is a sequence of one step, from the memory that it saw
            states = (
                probe(x.swapaxes(1, 2)).swapaxes(0, 1).copy() for x in (buffer.hidden_states_pi, buffer.cell_states_pi)
            )
            self._context = tuple(map(buffer.to_torch, states)), buffer.to_torch(probe(buffer.episode_starts))
        self._before = self._distributions()
        scaled = self._normalizer and self._normalizer.norm_reward
        with torch.no_grad():
            features = self.model.policy.extract_features(self._probe)
        self._pending = {
            "rewards": rewards,
            "terminated": terminated,
            "truncated": truncated,
            "values": buffer.values.copy(),
            "advantages": buffer.advantages.copy(),
            "observations": features[0] if isinstance(features, tuple) else features,
            "reward_unit": math.sqrt(self._normalizer.ret_rms.var + self._normalizer.epsilon) if scaled else 1.0,
            "entropy": sum(_per_sample(part.entropy()) for part in self._before),
        }
        if isinstance(space, spaces.Box):
            low, high = space.low.ravel(), space.high.ravel()
            half_range = np.where(np.isfinite(high - low), (high - low) / 2, 1)
            self._pending["spread"] = self._before[0].scale.cpu().numpy() / half_range
            self._pending["saturation"] = saturation(buffer.actions, low, high)
        elif hasattr(buffer, "action_masks"):
            self._pending["max_entropy"] = sum(
                _per_sample(part.masks.sum(-1).clamp(min=1).log()) for part in self._before
            )
        else:
            choices = getattr(space, "nvec", space.n if isinstance(space, spaces.Discrete) else np.full(space.shape, 2))
            self._pending["max_entropy"] = np.log(choices).sum()

    def _on_rollout_start(self) -> None:
        """The update on the last rollout has happened by now."""
        if self._pending is None:
            return
        pairs = zip(self._before, self._distributions())
        actor, critic = np.mean(self._norms, axis=0) if self._norms else (None, None)
        self._recorder.update(
            **self._pending,
            kl=sum(_per_sample(torch.distributions.kl_divergence(*pair).clamp(max=1e3)) for pair in pairs),
            clip_fraction=self.logger.name_to_value.get("train/clip_fraction"),
            actor_grad_norm=actor,
            critic_grad_norm=critic,
        )
        self._pending, self._norms = None, []

    def _on_training_end(self) -> None:
        self._on_rollout_start()
        for hook in self._hooks:
            hook.remove()
        self._recorder.close()
        run = self._recorder.run
        run.write_summary(run.summary | {"last_weights": self._checksum()})

    def _distributions(self) -> list[Any]:
        policy, was_training = self.model.policy, self.model.policy.training
        policy.set_training_mode(False)  # or dropout would draw numbers, and batch norm would learn
        with torch.no_grad():
            result = policy.get_distribution(self._probe, *self._context)
        policy.set_training_mode(was_training)
        result = result[0] if isinstance(result, tuple) else result
        found = getattr(result, "distributions", None) or result.distribution
        return found if isinstance(found, list) else [found]

    def _count(self, owner: int, gradient: Any) -> None:
        self._squares[owner] += float(gradient.square().sum())

    def _close_step(self, *_: Any) -> None:
        self._norms.append(np.sqrt(self._squares))
        self._squares = np.zeros(2)


def _per_sample(values: Any) -> float:
    return float(values.sum()) / len(values)
