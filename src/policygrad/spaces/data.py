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
        low, high = _bound(space.low), _bound(space.high)
        return {"kind": "Box", "low": low, "high": high, "shape": list(space.shape), "dtype": dtype}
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
            low, high = (np.full(data["shape"], data[bound], data["dtype"]) for bound in ("low", "high"))
            return spaces.Box(low, high, low.shape, data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case _:
            return spaces.MultiDiscrete(data["n"], data["dtype"], start=data["start"])


def _bound(bound: np.ndarray) -> Any:
    """One number where all are equal, as in an image."""
    return bound.flat[0].item() if bound.size and (bound == bound.flat[0]).all() else bound.tolist()
