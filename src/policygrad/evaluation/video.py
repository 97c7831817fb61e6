"""One greedy episode as a GIF, with no display."""

import contextlib
import dataclasses
import io
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from policygrad.arrays import HostArrays
from policygrad.envs.task import Task
from policygrad.envs.vectorize import open_vector_env
from policygrad.errors import BadInput, describe
from policygrad.evaluation.evaluate import play, policy_player
from policygrad.inference.policy import Policy
from policygrad.runs.outputs import MAKER
from policygrad.settings import Settings

MAX_FRAMES = 600
MAX_SIDE = 640


@contextlib.contextmanager
def _without_display() -> Iterator[None]:
    """For the video only: left in place, these would keep the user's own windows from opening."""
    unset = [name for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER") if name not in os.environ]
    os.environ.update(dict.fromkeys(unset, "dummy"))
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


@_without_display()
def record_video(task: Task, policy: Policy, seed: int, cap: int, timeout: float) -> tuple[bytes, float]:
    """The GIF and the episode's return. A long episode keeps every second frame, or every fourth, and so on."""
    with contextlib.ExitStack() as stack:
        settings = Settings().changed(backend="gymnasium", worker_timeout=timeout)
        try:
            drawing = dataclasses.replace(task, arguments=task.arguments | {"render_mode": "rgb_array"})
            envs = stack.enter_context(open_vector_env(drawing, 1, settings))
        except BadInput:  # it takes no render_mode, but may draw all the same
            envs = stack.enter_context(open_vector_env(task, 1, settings))
        return _film(task.name, envs, policy, seed, cap)


def _film(name: str, envs: Any, policy: Policy, seed: int, cap: int) -> tuple[bytes, float]:
    env = envs.env if envs.steps_together else envs.envs[0]
    frames: list[Image.Image] = []
    act, seen, stride = policy_player(policy)(envs.num_envs), 0, 1

    def draw_and_act(observations: HostArrays) -> Sequence[Any]:
        nonlocal seen, stride
        if seen % stride == 0:
            try:
                pixels = env.render()[0] if envs.steps_together else env.render()
                image = Image.fromarray(np.asarray(pixels, np.uint8)).convert("RGB")
            except Exception as error:
                raise BadInput(f"Cannot film {name} ({describe(error)}). {_cure(error)}") from error
            image.thumbnail((MAX_SIDE, MAX_SIDE))
            frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))
            if len(frames) == MAX_FRAMES:
                frames[:], stride = frames[::2], 2 * stride
        seen += 1
        return act(observations)

    episode = play(envs, lambda num_envs: draw_and_act, 1, cap, seed)
    rate = getattr(env, "metadata", {}).get("render_fps") or 30
    gif = io.BytesIO()
    duration = min(max(20, round(1000 * stride / rate)), 1000)
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0, comment=MAKER)
    return gif.getvalue(), float(episode.returns[0])


def _cure(error: Exception) -> str:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    if re.search(r"mujoco|opengl|glfw", " ".join([*modules, str(error)]), re.IGNORECASE):
        return (
            "It draws with OpenGL, which needs a display or a library in its place. For MuJoCo set MUJOCO_GL=egl, "
            "or install OSMesa (apt install libosmesa6) and set MUJOCO_GL=osmesa."
        )
    return "It needs a render method that returns an RGB array under render_mode='rgb_array'."
