"""Gymnasium spaces as plain data, so that a saved policy needs neither pickle nor the environment."""

from typing import Any

import numpy as np
from gymnasium import spaces


def to_data(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [[key, to_data(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [to_data(part) for part in space.spaces]}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "shape": list(space.shape)}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Box):
        return {"kind": "Box", "low": space.low.tolist(), "high": space.high.tolist(), "dtype": dtype}
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    assert isinstance(space, spaces.MultiDiscrete)
    return {"kind": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist(), "dtype": dtype}


def from_data(data: dict[str, Any]) -> spaces.Space:
    match data["kind"]:
        case "Dict":
            return spaces.Dict([(key, from_data(part)) for key, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple([from_data(part) for part in data["parts"]])
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"])
        case "Box":
            low, high = (np.array(data[bound], data["dtype"]) for bound in ("low", "high"))
            return spaces.Box(low, high, low.shape, data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case _:
            return spaces.MultiDiscrete(data["n"], data["dtype"], start=data["start"])


def choices_of(space: spaces.Space) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of a discrete space, flattened: how many values it takes, and the first of them."""
    if isinstance(space, spaces.MultiBinary):
        entries = int(np.prod(space.shape))
        return np.full(entries, 2), np.zeros(entries, np.int64)
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(counts).astype(np.int64), np.ravel(space.start).astype(np.int64)
