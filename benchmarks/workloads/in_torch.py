"""The workloads in PyTorch's own modules, with its fused Adam."""

from __future__ import annotations

from typing import Any

import torch
import torch._dynamo  # The optimizer imports it, and imports do not count as a step's memory.
from torch import nn

from benchmarks.worker import RATE, Step
from benchmarks.workloads import shared
from benchmarks.workloads.shared import WIDTH, Workload, first_weights
from benchmarks.workloads.side import serve_workload


def load(parameter: Any, name: str, transposed: bool = False) -> None:
    target = parameter.data.T if transposed else parameter.data
    target.copy_(torch.from_numpy(first_weights(name, tuple(target.shape))))


def loaded(layer: Any, name: str) -> Any:
    load(layer.weight, f"{name}.w", isinstance(layer, nn.Linear))
    if getattr(layer, "bias", None) is not None:
        load(layer.bias, f"{name}.b")
    return layer


class Formula(nn.Module):  # type: ignore[misc]
    def __init__(self, formula: Any, *parts: Any) -> None:
        super().__init__()
        self.formula, self.parts = formula, nn.ModuleList(parts)

    def forward(self, x: Any) -> Any:
        return self.formula(x, *self.parts)


def mlp(workload: Workload) -> list[Any]:
    parts = []
    for index in range(workload.depth):
        parts += [loaded(nn.Linear(512 if index else 784, 512), f"hidden{index}"), nn.ReLU(True)]
    return [*parts, loaded(nn.Linear(512, shared.CLASSES), "logits")]


def lenet(workload: Workload) -> list[Any]:
    def stage(name: str, inputs: int, filters: int) -> list[Any]:
        return [loaded(nn.Conv2d(inputs, filters, 5), name), nn.ReLU(True), nn.MaxPool2d(2)]

    head = [nn.Flatten(), loaded(nn.Linear(800, shared.CLASSES), "logits")]
    return [*stage("first", 1, 20), nn.BatchNorm2d(20), *stage("second", 20, 50), *head]


def resnet(workload: Workload) -> list[Any]:
    def unit(name: str, inputs: int, filters: int, size: int, stride: int = 1) -> Any:
        convolution = nn.Conv2d(inputs, filters, size, stride, size // 2, bias=False)
        return nn.Sequential(loaded(convolution, name), nn.BatchNorm2d(filters))

    parts = [unit("stem", 3, shared.STAGES[0], 3), nn.ReLU(True)]
    for name, inputs, outputs in shared.residual_blocks(workload):
        body = nn.Sequential(
            unit(f"{name}.first", inputs, outputs, 3, outputs // inputs),
            nn.ReLU(True),
            unit(f"{name}.second", outputs, outputs, 3),
        )
        skip = nn.Identity() if inputs == outputs else unit(f"{name}.skip", inputs, outputs, 1, 2)
        parts.append(Formula(lambda x, body, skip: body(x).add_(skip(x)).relu_(), body, skip))
    head = loaded(nn.Linear(shared.STAGES[-1], shared.CLASSES), "logits")
    return [*parts, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head]


def encoder(workload: Workload) -> list[Any]:
    parts = [loaded(nn.Embedding(workload.tokens, WIDTH), "table")]
    for name in (f"layer{index}" for index in range(workload.depth)):
        layer = nn.TransformerEncoderLayer(
            WIDTH, shared.HEADS, shared.FEED_FORWARD, workload.dropout, "gelu", batch_first=True
        )
        attention = layer.self_attn
        joined = zip("qkv", attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3))
        for part, weight, bias in joined:
            load(weight, f"{name}.{part}.w", transposed=True)
            load(bias, f"{name}.{part}.b")
        loaded(attention.out_proj, f"{name}.out")
        loaded(layer.linear1, f"{name}.up")
        loaded(layer.linear2, f"{name}.down")
        parts.append(layer)
    head = loaded(nn.Linear(WIDTH, shared.CLASSES), "logits")
    return [*parts, Formula(lambda x: x.mean(1)), head]


def lstm(workload: Workload) -> list[Any]:
    cells = nn.LSTM(WIDTH, WIDTH, workload.depth, batch_first=True)
    for index, parameter in enumerate(sorted(cells.parameters(), key=lambda p: -p.dim())):
        load(parameter, f"cells.w_{index}")
    return [
        loaded(nn.Embedding(workload.tokens, WIDTH), "table"),
        Formula(lambda x, cells: cells(x)[0].reshape(-1, WIDTH), cells),
        loaded(nn.Linear(WIDTH, workload.tokens), "logits"),
    ]


MODELS = {model.__name__: model for model in (mlp, lenet, resnet, encoder, lstm)}


def make_step(workload: Workload, variant: str, is_joint: bool = False) -> Step:
    model = nn.Sequential(*MODELS[workload.name](workload))
    batches = [tuple(map(torch.from_numpy, batch)) for batch in shared.batches(workload)]
    if variant != "contiguous" and len(workload.sample) == 3:
        model = model.to(memory_format=torch.channels_last)
        batches = [(x.clone(memory_format=torch.channels_last), label) for x, label in batches]
    if is_joint:
        # As in oarlock, each rank keeps its own running statistics.
        model = nn.parallel.DistributedDataParallel(
            model, forward_sync_buffers=False, gradient_as_bucket_view=True
        )
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)

    def loss_of(x: Any, label: Any) -> Any:
        return nn.functional.cross_entropy(model(x), label)

    forward = torch.compile(loss_of) if variant == "compile" else loss_of

    def step(index: int) -> float:
        optimizer.zero_grad()
        loss = forward(*batches[index % len(batches)])
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


if __name__ == "__main__":
    serve_workload(make_step, torch.set_num_threads)
