"""A cure in the words of the trainer that made the run."""

import math
import re
from collections.abc import Mapping
from typing import Any

from policygrad.errors import shell
from policygrad.runs.folder import RunFolder
from policygrad.runs.policies import POLICY_SHAPE

STABLE_BASELINES = "stable-baselines3"


def our_settings(run: RunFolder) -> dict[str, Any]:
    """Those that have an effect on the run, under policygrad's names."""
    if run.is_ours:
        return {name: value for name, value in run.settings.model_dump().items() if not run.why_unused(name)}
    theirs = run.recorded_settings
    known = {ours: theirs[name] for ours, name in run.info["setting_names"].items() if name in theirs}
    return known | run.info["implied_settings"]


def advise(run: RunFolder, cures: Mapping[str, Any], along: Mapping[str, Any] = {}) -> tuple[dict[str, Any], str]:
    """The first cure that the run can take, with what goes along with it, and the line to paste."""
    if not cures:
        return {}, ""
    usable = _usable(run, cures)
    name, value = next(iter((usable or cures).items()))
    if run.is_ours:
        if not usable:
            return {}, ""
        change, env = {name: value} | _usable(run, along), _naming(run.info["env"])
        options = [word for pair in change.items() for word in _option(*pair)]
        return change, shell("policygrad", "train", *env, "--config", run.path / "settings.json", *options)
    name = run.info["setting_names"].get(name, name)
    if run.info["trainer"] == STABLE_BASELINES:
        return _for_stable_baselines(run.recorded_settings, name, value)
    return {name: value}, f"{name} = {value!r}"


def _usable(run: RunFolder, changes: Mapping[str, Any]) -> dict[str, Any]:
    now = our_settings(run)
    return {name: value for name, value in changes.items() if now.get(name) != value and _has(run, name)}


def _option(name: str, value: Any) -> list[str]:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    return [f"--{flag}", str(value)]


def _naming(env: dict[str, Any]) -> list[str]:
    """A pasted line counts as the user's own choice, so it names no code. `train` checks what the run names."""
    if env["address"] is None:
        return [f"FILE.py:{env['name']}"]
    return [env["address"]] if re.fullmatch(r"\w[\w./-]*", env["address"]) else []


def _has(run: RunFolder, name: str) -> bool:
    if run.is_ours:
        is_inherited = run.settings.start_from and name in (*POLICY_SHAPE, "initial_temperature")
        return not (is_inherited or run.why_unused(name))
    return run.info["trainer"] != STABLE_BASELINES or name in run.info["setting_names"]


def _for_stable_baselines(settings: dict[str, Any], name: str, value: Any) -> tuple[dict[str, Any], str]:
    if name in ("norm_obs", "norm_reward"):
        flags = ", ".join(f"{flag}={settings[flag] or flag == name}" for flag in ("norm_obs", "norm_reward"))
        return {name: value}, f"env = VecNormalize(env, {flags})"
    if name == "total_timesteps":
        return {name: value}, f"model.learn(total_timesteps={value})"
    if name == "log_std_init":
        value = round(math.log(value), 1)
        return {name: value}, f"{settings['algo']}(..., policy_kwargs=dict(log_std_init={value}))"
    value = True if name == "use_sde" else value
    return {name: value}, f"{settings['algo']}(..., {name}={value!r})"
