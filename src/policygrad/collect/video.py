"""One greedy episode as a GIF, with no display."""

import contextlib
import dataclasses
import io
import os

import numpy as np
from PIL import Image

from policygrad.collect.evaluate import greedy, play
from policygrad.envs.pool import Frame, Pool
from policygrad.envs.task import Task
from policygrad.errors import BadInput, describe
from policygrad.policy.policy import Policy

MAX_FRAMES = 600
MAX_SIDE = 640


def film(task: Task, policy: Policy, seed: int, cap: int) -> tuple[bytes, float]:
    """The GIF and the episode's return. A long episode keeps every second frame, or every fourth, and so on."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    cure = "It needs a render method that returns an RGB array under render_mode='rgb_array'."
    try:
        pool = Pool(dataclasses.replace(task, arguments=task.arguments | {"render_mode": "rgb_array"}), 1)
    except BadInput:
        pool = Pool(task, 1)  # it takes no render_mode, but may draw all the same
    frames: list[Image.Image] = []
    act, seen, stride = greedy(policy), 0, 1

    def draw_and_act(frame: Frame) -> np.ndarray:
        nonlocal seen, stride
        if seen % stride == 0:
            try:
                image = Image.fromarray(np.asarray(pool.envs[0].render(), np.uint8)).convert("RGB")
            except Exception as error:
                raise BadInput(f"Cannot film {task.name} ({describe(error)}). {cure}") from error
            image.thumbnail((MAX_SIDE, MAX_SIDE))
            frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))
            if len(frames) == MAX_FRAMES:
                frames[:], stride = frames[::2], 2 * stride
        seen += 1
        return act(frame)

    with contextlib.closing(pool):
        episode = play(pool, draw_and_act, 1, cap, seed)
        rate = getattr(pool.envs[0], "metadata", {}).get("render_fps") or 30
    gif = io.BytesIO()
    duration = min(max(20, round(1000 * stride / rate)), 1000)
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0)
    return gif.getvalue(), float(episode.returns[0])
