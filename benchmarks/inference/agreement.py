"""How far real models' outputs are from ONNX Runtime's."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.inference import models
from tools import environment


def in_onnxruntime(path: Path, feeds: dict[str, Any], optimizes: bool = True) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]


def distance(got: Any, expected: Any) -> float:
    """The largest difference, as a share of the largest expected value."""
    return float(np.abs(got - expected).max() / np.abs(expected).max())


def _page(height: int, width: int) -> dict[str, Any]:
    image = Image.new("RGB", (width, height), "white")
    for top in range(4, height, 64):
        ImageDraw.Draw(image).text((8, top), f"Oars row {top} boats", "black", font_size=32)
    return {"x": np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1}


def _cases() -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for name in models.TIMED[:-1]:
        yield name, [models.feeds_of(name, batch) for batch in (1, 3)]
    yield "minilm", [models.feeds_of("minilm", 2, tokens) for tokens in (1, 7, 33, 128, 512)]
    yield "piper", [models.feeds_of("piper", 1, tokens) for tokens in (9, 50)]
    yield "ocr_det", [_page(320, 480), _page(640, 352)]
    yield "ocr_rec", [_page(48, 320), _page(48, 456)]


def report(options: argparse.Namespace) -> None:
    environment.install_group("test")
    import oarlock.onnx

    print("The largest difference from ONNX Runtime, over its largest output (goal: at most 1e-4)")
    for name, cases in _cases():
        path = models.path_of(name)
        model = oarlock.onnx.load(path)
        expected = [in_onnxruntime(path, feeds) for feeds in cases]
        ours = max(map(distance, (model.run(feeds)[0] for feeds in cases), expected))
        own = max(map(distance, (in_onnxruntime(path, feeds, False) for feeds in cases), expected))
        verdict = "met" if ours <= 1e-4 else "MISSED"
        print(
            f"  {name:12}{ours:.1e}, {verdict}; itself without optimizations: {own:.1e}", flush=True
        )
