"""Read what format 2 stored, as format 3.

Format 2 took more arrays for images, and stored no list of them. Its `workers` and `eval_episodes` had other
defaults, which now mean something that the user asked for. PPO and SAC kept other state of their own.
"""

import contextlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from policygrad.inference.policy import Saved
from policygrad.runs.files import Damaged, read_json, read_tensors
from policygrad.spaces import data, images
from policygrad.spaces.observations import ObservationSpec

OLD_DEFAULTS = {"workers": ("auto", 0), "eval_episodes": (20, None)}


def upgrade_info(info: dict[str, Any], run: Path) -> dict[str, Any]:
    """What the user chose was not recorded. A run that evaluated on its only copy must not be given a second."""
    chosen = []
    with contextlib.suppress(Damaged):
        settings = read_json(run / "settings.json")
        chosen = ["num_envs"] if settings.get("num_envs") == 1 and settings.get("eval_every") else []
    return info | {"format": 3, "chosen": chosen, "decided": []}


def upgrade_settings(settings: dict[str, Any], run: Path) -> dict[str, Any]:
    changes: dict[str, Any] = {name: new for name, (old, new) in OLD_DEFAULTS.items() if settings.get(name) == old}
    for file in [run / "policy.safetensors", *sorted(run.glob("checkpoints/*.safetensors"))]:
        with contextlib.suppress(Damaged):
            changes["pictures"] = _images(read_tensors(file)[1]["policy"])
            break
    return settings | changes


def upgrade_saved(saved: Saved) -> Saved:
    """A policy file, or a checkpoint, which holds a policy too."""
    tensors, header = saved
    policy, names = dict(header["policy"]), _images(header["policy"])
    if names is not None:
        policy["picture_rule"] = names
    if policy.get("made_with"):
        policy["made_with"] = policy["made_with"] | {"pictures": names}
    if "own/stuck" in tensors:  # PPO's search for new states is over
        tensors = tensors | {"own/search": np.zeros(2, np.float32)}
    if "own/actor_steps" in tensors:  # SAC finds any endings again in its replay
        tensors = tensors | {"own/endings": np.zeros(4, np.float32)}
    return tensors, header | {"policy": policy}


def _images(policy: dict[str, Any]) -> list[str] | None:
    """The names of the policy's images, unless they are just those that are recognised today."""
    if policy.get("picture_rule") != "recognised":
        return None
    leaves = ObservationSpec(data.from_data(json.loads(policy["spaces"])[0]), "all").images
    names = [leaf.name for leaf in leaves if _was_image(leaf.space)]
    return None if names == [leaf.name for leaf in leaves if images.looks_like_image(leaf.space)] else names


def _was_image(space: spaces.Space) -> bool:
    shape = space.shape or ()
    height, width = (shape[axis] for axis in images.spatial_axes(shape) or ())
    if min(height, width) < 5:
        return False
    if not isinstance(space, spaces.Box) or space.dtype in (np.uint8, np.bool_) or math.prod(shape) > 16_384:
        return True
    one_range = space.is_bounded() and np.ptp(space.low) == 0 == np.ptp(space.high)
    return bool(one_range and (height == width or len(shape) > 2 or min(height, width) >= 16))
