"""Draws the speeds as an SVG of grouped bars."""

from __future__ import annotations

from collections.abc import Mapping

_COLORS = ("#1f6fb4", "#e0813a", "#f0bf94", "#9a9a9a")
_TITLES = {
    "mlp": "MLP",
    "lenet": "LeNet",
    "resnet": "ResNet-20",
    "encoder": "Transformer",
    "lstm": "LSTM",
}
_WIDTH, _HEIGHT, _MARGIN, _FLOOR, _TALLEST, _BAR = 720, 290, 20, 255, 175, 28


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def _box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.1f}" width="{width}" height="{height:.1f}" fill="{color}"/>'


def draw(speeds: Mapping[str, Mapping[str, float]]) -> str:
    """`speeds` has each side's speed, as a multiple of eager PyTorch's, for each workload."""
    scale = _TALLEST / max(speed for sides in speeds.values() for speed in sides.values())
    parts = [
        _box(0, 0, _WIDTH, _HEIGHT, "white"),
        _text(_MARGIN, 24, "Training steps per second, with eager PyTorch as 1", "start"),
    ]
    for index, label in enumerate(next(iter(speeds.values()))):
        parts.append(_box(_MARGIN + 130 * index, 36, 12, 12, _COLORS[index]))
        parts.append(_text(_MARGIN + 130 * index + 18, 47, label, "start"))
    for group, (name, sides) in enumerate(speeds.items()):
        middle = _MARGIN + (_WIDTH - 2 * _MARGIN) * (group + 0.5) / len(speeds)
        parts.append(_text(middle, _FLOOR + 20, _TITLES[name]))
        for index, speed in enumerate(sides.values()):
            left, top = middle + (index - len(sides) / 2) * _BAR, _FLOOR - speed * scale
            parts.append(_box(left, top, _BAR - 2, speed * scale, _COLORS[index]))
            parts.append(_text(left + _BAR / 2 - 1, top - 4, f"{speed:.1f}"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'width="{_WIDTH}" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, *parts, "</svg>", ""])
