"""Each kernel's inputs, and its formula on either side. It needs NumPy alone."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.worker import Step

CALLS = 1000
SMALL_ADDITION = f"{CALLS} additions of 4 elements"
PASSES = ("forward", "both")


class Labels(NamedTuple):
    size: int
    classes: int


class Case(NamedTuple):
    inputs: list[Any]  # Shapes, or Labels.
    ours: Callable[
        ..., Any
    ]  # Takes `op`, which appends an op and gives its result, and the inputs.
    theirs: Callable[..., Any]  # Takes the module torch, and the inputs.
    is_random: bool = False


def _unary(name: str) -> Case:
    return Case([(2048, 1024)], lambda op, x: op(name, X=x), lambda t, x: _find(t, name)(x))


def _find(torch: Any, name: str) -> Any:
    return getattr(torch, name, None) or getattr(torch.nn.functional, name)


def _conv(x: tuple[int, ...], outputs: int, size: int, stride: int = 1, groups: int = 1) -> Case:
    attrs = {"strides": [stride] * 2, "paddings": [size // 2] * 2, "groups": groups}
    return Case(
        [x, (outputs, x[1] // groups, size, size)],
        lambda op, x, w: op("conv2d", "Output", Input=x, Filter=w, **attrs),
        lambda t, x, w: t.conv2d(x, w, None, stride, size // 2, 1, groups),
    )


def _matmul(x: tuple[int, ...], y: tuple[int, ...]) -> Case:
    return Case([x, y], lambda op, x, y: op("matmul_v2", X=x, Y=y), lambda t, x, y: x @ y)


def _pool(kind: str, size: int, stride: int) -> Case:
    return Case(
        [_IMAGES],
        lambda op, x: op("pool2d", X=x, pooling_type=kind, ksize=[size] * 2, strides=[stride] * 2),
        lambda t, x: _find(t, f"{kind}_pool2d")(x, size, stride)
        if kind == "avg"
        else t.max_pool2d(x, size, stride),
    )


def _batch_norm(op: Any, x: Any, scale: Any, bias: Any) -> Any:
    zeros = op("fill_zeros_like", X=scale)
    return op("batch_norm", "Y", X=x, Scale=scale, Bias=bias, Mean=zeros, Variance=zeros)


def _lstm(op: Any, x: Any, state: Any, *weights: Any) -> Any:
    attrs = {"mode": "LSTM", "hidden_size": 256, "input_size": 256}
    return op("rnn", Input=x, PreState=[state, state], WeightList=list(weights), **attrs)


_ROWS, _IMAGES = (2048, 1024), (32, 64, 32, 32)
CASES = {
    "matmul 1024x1024x1024": _matmul((1024, 1024), (1024, 1024)),
    "matmul 128x784x512": _matmul((128, 784), (784, 512)),
    "matmul 64 of 128x64x128": _matmul((64, 128, 64), (64, 64, 128)),
    "conv 3x3, 64 to 64": _conv(_IMAGES, 64, 3),
    "conv 3x3, stride 2": _conv(_IMAGES, 128, 3, 2),
    "conv 1x1, 64 to 256": _conv(_IMAGES, 256, 1),
    "conv 7x7, 3 to 64": _conv((8, 3, 112, 112), 64, 7, 2),
    "conv 3x3, depthwise": _conv(_IMAGES, 64, 3, groups=64),
    "conv transposed 4x4": Case(
        [(32, 64, 16, 16), (64, 32, 4, 4)],
        lambda op, x, w: op(
            "conv2d_transpose", "Output", Input=x, Filter=w, strides=[2, 2], paddings=[1, 1]
        ),
        lambda t, x, w: t.conv_transpose2d(x, w, None, 2, 1),
    ),
    "max pool 3x3": _pool("max", 3, 2),
    "average pool 2x2": _pool("avg", 2, 2),
    "batch norm": Case(
        [_IMAGES, (64,), (64,)],
        _batch_norm,
        lambda t, x, w, b: t.nn.functional.batch_norm(x, None, None, w, b, True),
    ),
    "layer norm": Case(
        [_ROWS, (1024,), (1024,)],
        lambda op, x, w, b: op("layer_norm", "Y", X=x, Scale=w, Bias=b),
        lambda t, x, w, b: t.layer_norm(x, [1024], w, b),
    ),
    "group norm": Case(
        [_IMAGES, (64,), (64,)],
        lambda op, x, w, b: op("group_norm", "Y", X=x, Scale=w, Bias=b, groups=8),
        lambda t, x, w, b: t.group_norm(x, 8, w, b),
    ),
    "softmax": Case([_ROWS], lambda op, x: op("softmax", X=x), lambda t, x: x.softmax(1)),
    "log softmax": Case(
        [_ROWS], lambda op, x: op("log_softmax", X=x), lambda t, x: x.log_softmax(1)
    ),
    "cross entropy": Case(
        [_ROWS, Labels(2048, 1024)],
        lambda op, x, y: op("softmax_with_cross_entropy", "Loss", Logits=x, Label=y),
        lambda t, x, y: t.nn.functional.cross_entropy(x, y, reduction="none"),
    ),
    **{name: _unary(name) for name in ("relu", "gelu", "sigmoid", "tanh", "exp")},
    "add a row": Case([_ROWS, (1024,)], lambda op, x, y: x + y, lambda t, x, y: x + y),
    "multiply": Case([_ROWS, _ROWS], lambda op, x, y: x * y, lambda t, x, y: x * y),
    "sum of rows": Case(
        [_ROWS], lambda op, x: op("reduce_sum", X=x, dim=[1]), lambda t, x: x.sum(1)
    ),
    "mean of columns": Case(
        [_ROWS], lambda op, x: op("reduce_mean", X=x, dim=[0]), lambda t, x: x.mean(0)
    ),
    "transpose": Case(
        [_ROWS], lambda op, x: op("transpose2", X=x, axis=[1, 0]), lambda t, x: x.T.contiguous()
    ),
    "concat": Case(
        [_IMAGES, _IMAGES],
        lambda op, *xs: op("concat", X=list(xs), axis=1),
        lambda t, *xs: t.cat(xs, 1),
    ),
    "embedding": Case(
        [(10000, 256), Labels(4096, 10000)],
        lambda op, w, ids: op("lookup_table_v2", W=w, Ids=ids),
        lambda t, w, ids: t.embedding(w, ids),
    ),
    "dropout": Case(
        [_ROWS],
        lambda op, x: op(
            "dropout", X=x, dropout_prob=0.1, dropout_implementation="upscale_in_train"
        ),
        lambda t, x: t.dropout(x, 0.1, True),
        is_random=True,
    ),
    "LSTM 35x32x256": Case(
        [(35, 32, 256), (1, 32, 256), (1024, 256), (1024, 256), (1024,), (1024,)],
        _lstm,
        lambda t, x, state, *weights: t.lstm(
            x, (state, state), weights, True, 1, 0, True, False, False
        )[0],
    ),
}


def drawn(shape: Any, seed: int) -> Any:
    random = np.random.default_rng(seed)
    if isinstance(shape, Labels):
        return random.integers(shape.classes, size=shape.size)
    return random.standard_normal(shape, np.float32) * np.float32(0.1)


def _fingerprint(arrays: list[Any]) -> float:
    """It weighs each element by its place, so that it also tells a wrong order."""
    return float(np.prod([np.abs(a.ravel()) @ (np.arange(a.size) % 7 + 1.0) for a in arrays]))


# Takes a case, and whether to find gradients too. Its result computes the arrays once.
Prepare = Callable[[Case, bool], Callable[[], list[Any]]]


def given_threads() -> int:
    return int(json.loads(sys.argv[1])[0])


def variants(prepare: Prepare, to_numpy: Callable[[Any], Any]) -> dict[str, Step]:
    """For each case, a step for each of PASSES, and one that gives a fingerprint of the results."""

    @cache
    def runner(name: str, backward: bool) -> Callable[[], list[Any]]:
        return prepare(CASES[name], backward)

    def step(name: str, kind: str, _: int) -> float:
        arrays = runner(name, kind != "forward")()
        return _fingerprint([to_numpy(a) for a in arrays]) if kind == "check" else 0.0

    return {f"{n}/{kind}": partial(step, n, kind) for n in CASES for kind in (*PASSES, "check")}
