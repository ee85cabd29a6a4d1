"""Small ops in NumPy, each with faults of the kinds that people write. It needs NumPy alone.

The tests and the comparison of gradient checkers both read this list.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Array = Any
# Takes the output's gradient, the output and the inputs. Returns a gradient for each input.
Backward = Callable[..., tuple[Array, ...]]

ROWS = np.array([3, 0, 3, 7, 1, 3, 9, 0])


@dataclass(frozen=True)
class Op:
    name: str
    shapes: tuple[tuple[int, ...], ...]
    forward: Callable[..., Array]
    backward: Backward
    out_shape: Callable[..., tuple[int, ...]] = lambda x, *rest: x
    spread: float = 1.0
    # The faults of this op alone, by name.
    wrong_backwards: dict[str, Backward] = field(default_factory=dict)

    @property
    def slots(self) -> list[str]:
        return ["X", "Y"][: len(self.shapes)]

    def draw(self, seed: int, dtype: str) -> list[Array]:
        random = np.random.default_rng(seed)
        return [(self.spread * random.uniform(-1, 1, s)).astype(dtype) for s in self.shapes]


@dataclass(frozen=True)
class Fault:
    name: str
    right: Op
    wrong: Op
    is_in_gradient: bool = True


def _softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _deviation(x: Array) -> Array:
    return x.std(axis=1, keepdims=True)


def _centered(x: Array) -> Array:
    return x - x.mean(axis=1, keepdims=True)


def _scattered(grad: Array, x: Array, accumulate: bool) -> tuple[Array]:
    result = np.zeros_like(x)
    if accumulate:
        np.add.at(result, ROWS, grad)
    else:
        result[ROWS] = grad
    return (result,)


def _with_element(array: Array, index: int, change: Callable[[Array], Array]) -> Array:
    changed = array.copy()
    changed.flat[index] = change(changed.flat[index])
    return changed


OPS = [
    Op(
        "tanh",
        ((32, 32),),
        np.tanh,
        lambda g, out, x: (g * (1 - out * out),),
        wrong_backwards={
            "reads only the first output gradient": lambda g, out, x: (
                g.flat[0] * (1 - out * out),
            ),
            "uses X where Out belongs": lambda g, out, x: (g * (1 - x * x),),
            "ignores the output gradient": lambda g, out, x: (1 - out * out,),
            "takes the output gradient's magnitude": lambda g, out, x: (abs(g) * (1 - out * out),),
        },
    ),
    Op(
        "relu",
        ((20, 30),),
        lambda x: np.maximum(x, 0),
        lambda g, out, x: (g * (x > 0),),
        wrong_backwards={
            "lets negatives through": lambda g, out, x: (g * (out >= 0),),
            "leaks 0.001": lambda g, out, x: (np.where(x > 0, g, g / 1000),),
        },
    ),
    # Every element lies on the kink.
    Op(
        "relu_at_zero",
        ((20, 30),),
        lambda x: np.maximum(x, 0),
        lambda g, out, x: (g * (x > 0),),
        spread=0.0,
        wrong_backwards={"has a slope of 2": lambda g, out, x: (2 * g,)},
    ),
    Op(
        "softmax",
        ((12, 10),),
        _softmax,
        lambda g, out, x: (out * (g - (g * out).sum(axis=1, keepdims=True)),),
        wrong_backwards={
            "keeps only the diagonal": lambda g, out, x: (g * out * (1 - out),),
            "sums along the wrong axis": lambda g, out, x: (out * (g - (g * out).sum(axis=0)),),
        },
    ),
    Op(
        "transpose",
        ((12, 10),),
        lambda x: x.T,
        lambda g, out, x: (g.T,),
        lambda x: x[::-1],
        wrong_backwards={"does not transpose": lambda g, out, x: (g.reshape(x.shape),)},
    ),
    Op(
        "scale_rows",
        ((12, 10), (10,)),
        lambda x, y: x * y,
        lambda g, out, x, y: (g * y, (g * x).sum(axis=0)),
        wrong_backwards={
            "misses the broadcast sum": lambda g, out, x, y: (g * y, (g * x)[0]),
            "averages the broadcast": lambda g, out, x, y: (g * y, (g * x).mean(axis=0)),
            "drops the last row from the sum": lambda g, out, x, y: (
                g * y,
                (g * x)[:-1].sum(axis=0),
            ),
        },
    ),
    Op(
        "matmul",
        ((12, 12), (12, 12)),
        np.matmul,
        lambda g, out, x, y: (g @ y.T, x.T @ g),
        lambda x, y: (x[0], y[1]),
        wrong_backwards={
            "forgets a transpose": lambda g, out, x, y: (g @ y, x.T @ g),
            "transposes the output gradient": lambda g, out, x, y: (g.T @ y.T, x.T @ g),
            "swaps the two gradients": lambda g, out, x, y: (x.T @ g, g @ y.T),
        },
    ),
    Op(
        "gather",
        ((10, 12),),
        lambda x: x[ROWS],
        lambda g, out, x: _scattered(g, x, True),
        lambda x: (len(ROWS), x[1]),
        wrong_backwards={"misses the accumulation": lambda g, out, x: _scattered(g, x, False)},
    ),
    Op(
        "cumsum",
        ((6, 20),),
        lambda x: x.cumsum(axis=1),
        lambda g, out, x: (g[:, ::-1].cumsum(axis=1)[:, ::-1],),
        wrong_backwards={"runs forwards": lambda g, out, x: (g.cumsum(axis=1),)},
    ),
    Op(
        "normalize",
        ((8, 16),),
        lambda x: _centered(x) / _deviation(x),
        lambda g, out, x: (
            (_centered(g) - out * (g * out).mean(axis=1, keepdims=True)) / _deviation(x),
        ),
        wrong_backwards={
            "treats the variance as a constant": lambda g, out, x: (_centered(g) / _deviation(x),)
        },
    ),
    Op(
        "mean",
        ((10, 100),),
        lambda x: x.mean().reshape(1),
        lambda g, out, x: (np.full_like(x, g[0] / x.size),),
        lambda x: (1,),
        wrong_backwards={
            "counts one row too few": lambda g, out, x: (np.full_like(x, g[0] / x[1:].size),)
        },
    ),
    Op("tiny", ((12, 10),), lambda x: 1e-7 * np.sin(x), lambda g, out, x: (1e-7 * g * np.cos(x),)),
    Op("huge", ((12, 10),), lambda x: x * x, lambda g, out, x: (2 * g * x,), spread=1e4),
]

# What may go wrong with the first gradient of any op, and the ops in which it is planted.
_SPOILED_GRADIENTS: dict[str, tuple[Callable[[Array], Array], tuple[str, ...]]] = {
    "is zero": (np.zeros_like, ("tanh", "softmax", "tiny", "normalize")),
    "has its sign flipped": (np.negative, ("tanh", "softmax", "tiny", "mean")),
    "is scaled by 1.02": (lambda d: 1.02 * d, ("tanh", "matmul", "tiny", "huge")),
    "is shifted by one element": (lambda d: np.roll(d, 1), ("tanh", "transpose")),
    "has one element scaled by 1.02": (
        lambda d: _with_element(d, 77, lambda e: 1.02 * e),
        ("tanh", "huge"),
    ),
    "has its last element zero": (lambda d: _with_element(d, -1, np.zeros_like), ("tanh", "tiny")),
    "has one NaN": (lambda d: _with_element(d, 5, lambda e: np.nan), ("relu",)),
    "has the wrong shape": (lambda d: d[:1], ("tanh",)),
}

_SPOILED_OUTPUTS: dict[str, tuple[Callable[[Array], Array], tuple[str, ...]]] = {
    "is scaled by 1.02": (lambda out: 1.02 * out, ("tanh",)),
    "has one element off by 0.001": (
        lambda out: _with_element(out, 77, lambda e: e + 1e-3),
        ("matmul",),
    ),
    "has one NaN": (lambda out: _with_element(out, 5, lambda e: np.nan), ("tanh",)),
    "has a shape that broadcasts": (lambda out: out[None], ("tanh",)),
}


def _spoil_gradient(op: Op, spoil: Callable[[Array], Array]) -> Op:
    def backward(*arguments: Array) -> tuple[Array, ...]:
        first, *rest = op.backward(*arguments)
        return (spoil(first), *rest)

    return replace(op, backward=backward)


def _spoil_output(op: Op, spoil: Callable[[Array], Array]) -> Op:
    return replace(op, forward=lambda *inputs: spoil(op.forward(*inputs)))


def _faults() -> Iterator[Fault]:
    for op in OPS:
        for name, backward in op.wrong_backwards.items():
            yield Fault(f"{op.name}: the gradient {name}", op, replace(op, backward=backward))
        for name, (spoil, hosts) in _SPOILED_GRADIENTS.items():
            if op.name in hosts:
                yield Fault(f"{op.name}: the gradient {name}", op, _spoil_gradient(op, spoil))
        for name, (spoil, hosts) in _SPOILED_OUTPUTS.items():
            if op.name in hosts:
                yield Fault(f"{op.name}: the output {name}", op, _spoil_output(op, spoil), False)


FAULTS = list(_faults())
