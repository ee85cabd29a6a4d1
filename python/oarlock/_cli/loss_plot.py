"""Draws a loss curve with Pillow, which spares the package a plotting library."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 900, 540
LEFT, TOP, RIGHT, BOTTOM = 80, 60, WIDTH - 30, HEIGHT - 65
INK, GRID, EACH_STEP, AVERAGE = "#222222", "#e4e4e4", "#a9c8e8", "#14508c"
_OVERSAMPLING = 3  # Pillow's lines are not smoothed, so they are drawn large and shrunk.


def ticks(most: float, least_step: float = 0.0) -> list[float]:
    """Round numbers from 0 to `most` or just beyond."""
    rough = max(most / 8, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    return [index * step for index in range(math.ceil(most / step) + 1)]


def trailing_mean(values: Sequence[float], window: int) -> list[float]:
    return [float(np.mean(values[max(0, i + 1 - window) : i + 1])) for i in range(len(values))]


class _Canvas:
    def __init__(self) -> None:
        self._image = Image.new("RGB", (WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING), "white")
        self._draw = ImageDraw.Draw(self._image)

    def line(self, points: Sequence[tuple[float, float]], colour: str, width: int = 1) -> None:
        scaled = [(x * _OVERSAMPLING, y * _OVERSAMPLING) for x, y in points]
        self._draw.line(scaled, colour, width * _OVERSAMPLING, joint="curve")

    def text(self, x: float, y: float, text: str, anchor: str, size: int = 15) -> None:
        font = ImageFont.load_default(size * _OVERSAMPLING)
        self._draw.text((x * _OVERSAMPLING, y * _OVERSAMPLING), text, INK, font, anchor)

    def save(self, path: Path) -> None:
        self._image.reduce(_OVERSAMPLING).save(path, "PNG")


def save_loss_curve(losses: Sequence[float], title: str, path: Path) -> None:
    window = max(2, len(losses) // 30)
    average = trailing_mean(losses, window)
    # The first steps can spike far above the rest, which would flatten the curve.
    loss_ticks = ticks(max(losses[0], float(np.quantile(losses, 0.98)), 1e-6))
    step_ticks = ticks(len(losses), least_step=1)

    def at(step: float, loss: float) -> tuple[float, float]:
        across, up = step / step_ticks[-1], min(loss / loss_ticks[-1], 1)
        return LEFT + across * (RIGHT - LEFT), BOTTOM - up * (BOTTOM - TOP)

    canvas = _Canvas()
    for loss in loss_ticks:
        y = at(0, loss)[1]
        canvas.line([(LEFT, y), (RIGHT, y)], GRID)
        canvas.text(LEFT - 8, y, f"{loss:g}", "rm")
    for step in step_ticks:
        x = at(step, 0)[0]
        canvas.line([(x, TOP), (x, BOTTOM)], GRID)
        canvas.text(x, BOTTOM + 8, f"{step:.0f}", "mt")
    canvas.line([(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)], INK)
    curves = [(losses, EACH_STEP, "each step"), (average, AVERAGE, f"mean of the last {window}")]
    for row, (values, colour, label) in enumerate(curves, 1):
        canvas.line([at(step, loss) for step, loss in enumerate(values, 1)], colour, row)
        canvas.line([(RIGHT - 200, TOP + 22 * row), (RIGHT - 170, TOP + 22 * row)], colour, 3)
        canvas.text(RIGHT - 162, TOP + 22 * row, label, "lm")
    canvas.text(WIDTH / 2, 24, title, "mm", 19)
    canvas.text(LEFT, TOP - 14, "loss", "rs")
    canvas.text((LEFT + RIGHT) / 2, HEIGHT - 20, "training step", "mm")
    canvas.save(path)
