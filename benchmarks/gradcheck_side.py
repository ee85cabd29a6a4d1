"""PyTorch's gradcheck, with its default arguments. It prints its findings as JSON."""

from __future__ import annotations

import json
import sys
import time
import warnings
from typing import Any

import torch

from benchmarks.planted_faults import FAULTS, OPS, Op


def passes(op: Op, dtype: str) -> bool:
    class Planted(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            arrays = [x.detach().numpy() for x in inputs]
            context.arrays = [op.forward(*arrays), *arrays]
            return torch.from_numpy(context.arrays[0].copy())

        @staticmethod
        def backward(context: Any, grad: Any) -> Any:
            results = op.backward(grad.numpy(), *context.arrays)
            return tuple(torch.from_numpy(result.copy()) for result in results)

    inputs = [torch.from_numpy(x).requires_grad_() for x in op.draw(0, dtype)]
    try:
        return bool(torch.autograd.gradcheck(Planted.apply, inputs))
    except RuntimeError:
        return False


def judge_faults() -> dict[str, dict[str, bool]]:
    ops = {op.name: op for op in OPS} | {f.name: f.wrong for f in FAULTS if f.is_in_gradient}
    return {
        dtype: {name: passes(op, dtype) for name, op in ops.items()}
        for dtype in ("float32", "float64")
    }


def time_convolution(image: list[int], filters: list[int]) -> float:
    inputs = [torch.rand(s, dtype=torch.float64, requires_grad=True) for s in (image, filters)]
    started = time.perf_counter()
    torch.autograd.gradcheck(torch.nn.functional.conv2d, inputs)
    return time.perf_counter() - started


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "faults":
        print(json.dumps(judge_faults()))
    else:
        print(json.dumps([time_convolution(*json.loads(sys.argv[1])) for _ in range(3)]))
