"""Puts a planted op through OpTest, and through the rule of Paddle's OpTest."""

from __future__ import annotations

import itertools

import numpy as np

import oarlock
from benchmarks.planted_faults import Array, Op
from oarlock.testing import OpTest

_numbers = itertools.count()


def register(op: Op) -> str:
    op_type = f"test.planted_{op.name}_{next(_numbers)}"
    oarlock.register_op(
        op_type,
        inputs=op.slots,
        outputs=["Out"],
        forward=lambda inputs, attrs: {"Out": op.forward(*inputs.values())},
        backward=lambda inputs, outputs, grads, attrs: dict(
            zip(op.slots, op.backward(grads["Out"], outputs["Out"], *inputs.values()))
        ),
        infer_shape=lambda inputs, attrs: {"Out": op.out_shape(*inputs.values())},
    )
    return op_type


def check(op_type: str, right: Op, dtype: str, seed: int) -> None:
    """check_output and check_grad with their default arguments. It raises if either fails."""
    inputs = right.draw(seed, dtype)
    test = OpTest()
    test.op_type, test.gradient_seed = op_type, seed
    test.inputs = dict(zip(right.slots, inputs))
    test.outputs = {"Out": right.forward(*(x.astype(np.float64) for x in inputs))}
    test.check_output()
    test.check_grad(right.slots, "Out")


def passes_paddles_rule(op: Op, right: Op, dtype: str, seed: int) -> bool:
    """Paddle's checks with their defaults: the loss is the output's mean."""
    inputs = right.draw(seed, dtype)
    out = op.forward(*inputs)
    is_double = dtype == "float64"
    if not np.allclose(out, right.forward(*inputs), rtol=1e-5, atol=0 if is_double else 1e-5):
        return False
    gradients = op.backward(np.full_like(out, 1 / out.size), out, *inputs)
    for position, analytic in enumerate(gradients):
        numeric = _central_differences(op, inputs, position, 1e-5 if is_double else 0.005)
        size = np.abs(numeric)
        if is_double:
            scale = np.select(
                [size < 1e-10, size <= 1e-8, size <= 1e-6], [1e-3, 1e4 * size, 1e2 * size], size
            )
        else:
            scale = np.where(size < 1e-3, 1, size)
        if not np.max(np.abs(numeric - analytic) / scale) <= (1e-7 if is_double else 0.005):
            return False
    return True


def _central_differences(op: Op, inputs: list[Array], position: int, step: float) -> Array:
    x = inputs[position]
    slopes = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        origin, means = x[index], []
        for offset in (step, -step):
            x[index] = origin + offset
            means.append(op.forward(*inputs).mean())
        x[index] = origin
        slopes[index] = (means[0] - means[1]) / (2 * step)
    return slopes
