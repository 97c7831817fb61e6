"""Read what format 3 stored, as format 4.

Format 3 had an Adam of its own, and listed the open episodes in a checkpoint's header. Only PPO searched for new
states, whatever `novelty_coef` said.
"""

from typing import Any

import numpy as np

from policygrad.arrays import HostArrays
from policygrad.inference.policy import Saved, named_under


def upgrade_info(info: dict[str, Any]) -> dict[str, Any]:
    traits = info.get("traits")
    return info | {"format": 4, "traits": traits and traits | {"has_q_critics": "actor_every" in traits["uses"]}}


def upgrade_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {"novelty_coef": 0.0} if settings.get("algo") in ("reinforce", "a2c", "trpo") else settings


def upgrade_summary(summary: dict[str, Any]) -> dict[str, Any]:
    return summary | {"non_finite": True} if "gave numbers that are not finite" in summary.get("error", "") else summary


def upgrade_saved(saved: Saved) -> Saved:
    """A policy file needs no change."""
    tensors, header = saved
    if "updates" not in header:
        return saved
    episodes = header["episodes"]
    waiting = {update: _renamed(sums, "figures", "info") for update, sums in episodes["waiting"].items()}
    tracker = {"waiting": waiting, "recent": episodes["recent"], "longest": episodes["longest"]}
    tracker["info_names"] = episodes["figure_names"]
    best = header["best"] and header["best"] | {"terms": None}  # it was scored on other episodes, so that is redone
    return tensors | _optimizer(tensors) | _compiled_envs(tensors, header), header | {"episodes": tracker, "best": best}


def _optimizer(tensors: HostArrays) -> HostArrays:
    """As Optax's flattened Adam holds it, in the order of the names. SAC's critics also train its encoder."""
    count, is_sac = tensors["adam/count"], "own/actor_steps" in tensors
    state = {"optimizer/critic/0/count": count, "optimizer/actor/0/count": tensors.get("own/actor_steps", count)}
    for old, new in (("mean", "mu"), ("square", "nu")):
        groups: dict[str, list[np.ndarray]] = {"actor": [], "critic": []}
        for name, array in named_under(f"adam/{old}/", tensors).items():
            is_critics = not name.startswith("actor.") if is_sac else name.startswith("critic.")
            groups["critic" if is_critics else "actor"].append(array.ravel())
        state |= {f"optimizer/{group}/0/{new}": np.concatenate(arrays) for group, arrays in groups.items()}
    return state | ({"own/critic_steps": count} if is_sac else {})


def _compiled_envs(tensors: HostArrays, header: dict[str, Any]) -> HostArrays:
    if "env/episode_steps" not in tensors:
        return {}
    episodes = header["episodes"]["open"]
    return {
        "envs/env/episode_steps": tensors["env/episode_steps"],
        "envs/episodes/ages": np.array([header["updates"] - x["cohort"] if x["length"] else 0 for x in episodes]),
        "envs/episodes/returns": np.array([episode["total"] for episode in episodes]),
        "envs/episodes/lengths": np.array([episode["length"] for episode in episodes]),
        **{f"envs/memory/memory.{name}": array for name, array in named_under("env/memory.", tensors).items()},
    }


def _renamed(mapping: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if key == old else key: value for key, value in mapping.items()}
