"""The kernels in eager PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from benchmarks import worker
from benchmarks.kernels import cases


def prepare(case: cases.Case, backward: bool) -> Callable[[], list[Any]]:
    inputs = [
        torch.from_numpy(cases.drawn(shape, i)).clone() for i, shape in enumerate(case.inputs)
    ]
    if not backward:
        return lambda: [case.theirs(torch, *inputs)]
    reals = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    arriving = torch.from_numpy(cases.drawn(tuple(case.theirs(torch, *inputs).shape), 99)).clone()

    def written_out(gradient: Any) -> Any:
        """It may be a view, or the one that arrived. Ours always has memory of its own."""
        return (
            gradient.clone()
            if gradient.data_ptr() == arriving.data_ptr() and gradient.is_contiguous()
            else gradient.contiguous()
        )

    def both() -> list[Any]:
        result = case.theirs(torch, *inputs)
        return [result, *map(written_out, torch.autograd.grad(result, reals, arriving))]

    return both


def small_addition() -> worker.Step:
    x, y = torch.ones(4), torch.ones(4)

    def step(_: int) -> float:
        for _ in range(cases.CALLS):
            result = torch.add(x, y)
        return float(result[0])

    return step


if __name__ == "__main__":
    torch.set_num_threads(cases.given_threads())
    steps = cases.variants(prepare, lambda tensor: tensor.detach().numpy())
    worker.serve(lambda: {**steps, cases.SMALL_ADDITION: small_addition()})
