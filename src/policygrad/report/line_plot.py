"""The plain plot that every run ends with, drawn with Pillow. Matplotlib would add a fifth to a short run's time."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from policygrad.runs.outputs import MAKER

WIDTH, HEIGHT = 770, 440
LEFT, TOP, RIGHT, BOTTOM = 92, 44, 740, 380
SCALE = 2  # drawn larger and then shrunk, for smooth lines
BLUE, GRID = "#0072B2", "#E7E7E7"
Points = tuple[np.ndarray, np.ndarray]


class LinePlot(NamedTuple):
    title: str
    training: Points
    evaluations: Points
    evaluations_label: str


def render(plots: Sequence[LinePlot]) -> bytes:
    """Side by side, as a PNG."""
    page, image, notes = Image.new("RGB", (WIDTH * len(plots), HEIGHT)), io.BytesIO(), PngImagePlugin.PngInfo()
    for index, plot in enumerate(plots):
        page.paste(_drawn(plot), (WIDTH * index, 0))
    notes.add_text("Software", MAKER)
    page.save(image, "png", pnginfo=notes, compress_level=3)
    return image.getvalue()


def ticks(low: float, high: float) -> np.ndarray:
    """Round numbers, from at most `low` to at least `high`."""
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    power = 10.0 ** math.floor(math.log10((high - low) / 7))
    step = next(power * factor for factor in (1, 2, 5, 10) if 7 * power * factor >= high - low)
    return step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)


def _drawn(plot: LinePlot) -> Image.Image:
    pen = _Pen()
    pen.text(LEFT, TOP - 14, plot.title, "ls", size=18)
    pen.text((LEFT + RIGHT) / 2, BOTTOM + 32, "environment steps", "mt")
    steps, values = map(np.concatenate, zip(plot.training, plot.evaluations))
    if not len(steps):
        pen.text((LEFT + RIGHT) / 2, (TOP + BOTTOM) / 2, "not logged", "mm")
        return pen.image.reduce(SCALE)
    across, up = ticks(0, steps.max()), ticks(values.min(), values.max())

    def placed(steps: np.ndarray, values: np.ndarray) -> list[tuple[float, float]]:
        return list(
            zip(np.interp(steps, across[[0, -1]], (LEFT, RIGHT)), np.interp(values, up[[0, -1]], (BOTTOM, TOP)))
        )

    for step, x in zip(across, np.linspace(LEFT, RIGHT, len(across))):
        pen.line([(x, TOP), (x, BOTTOM)], GRID)
        pen.text(x, BOTTOM + 9, _count(step), "mt")
    for value, y in zip(up, np.linspace(BOTTOM, TOP, len(up))):
        pen.line([(LEFT, y), (RIGHT, y)], GRID)
        pen.text(LEFT - 8, y, f"{value:,.11g}", "rm")
    pen.line([(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)], "black")
    pen.line(line := placed(*plot.training), BLUE, width=2.5)
    if len(line) == 1:
        pen.ring(*line[0], fill=BLUE)
    if rings := placed(*plot.evaluations):
        for ring in [*rings, (RIGHT - 135, BOTTOM + 39)]:
            pen.ring(*ring)
        pen.text(RIGHT - 124, BOTTOM + 32, plot.evaluations_label, "lt")
    return pen.image.reduce(SCALE)


def _count(steps: float) -> str:
    size, letter = (1e6, "M") if steps >= 1e6 else (1e3, "k") if steps >= 1e3 else (1, "")
    return f"{steps / size:g}{letter}"


class _Pen:
    """Its positions and sizes are in pixels of the finished image."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (SCALE * WIDTH, SCALE * HEIGHT), "white")
        self._draw = ImageDraw.Draw(self.image)

    def text(self, x: float, y: float, words: str, anchor: str, size: int = 15) -> None:
        font = ImageFont.load_default(SCALE * size)
        self._draw.text((SCALE * x, SCALE * y), " ".join(words.split()), "black", font, anchor)

    def line(self, points: Sequence[tuple[float, float]], colour: str, width: float = 1) -> None:
        self._draw.line([(SCALE * x, SCALE * y) for x, y in points], colour, round(SCALE * width), joint="curve")

    def ring(self, x: float, y: float, fill: str | None = None) -> None:
        self._draw.circle((SCALE * x, SCALE * y), SCALE * 4, fill, BLUE, width=3)
