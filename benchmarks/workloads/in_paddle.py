"""The workloads in PaddlePaddle's dynamic graph, with oneDNN or without."""

from __future__ import annotations

from typing import Any

import paddle
from paddle import nn

from benchmarks.worker import RATE, Step
from benchmarks.workloads import shared
from benchmarks.workloads.shared import WIDTH, Workload, first_weights
from benchmarks.workloads.side import serve_workload


def load(parameter: Any, name: str) -> None:
    parameter.set_value(first_weights(name, tuple(parameter.shape)))


def loaded(layer: Any, name: str) -> Any:
    load(layer.weight, f"{name}.w")
    if getattr(layer, "bias", None) is not None:
        load(layer.bias, f"{name}.b")
    return layer


class Formula(nn.Layer):  # type: ignore[misc]
    def __init__(self, formula: Any, *parts: Any) -> None:
        super().__init__()
        self.formula, self.parts = formula, nn.LayerList(parts)

    def forward(self, x: Any) -> Any:
        return self.formula(x, *self.parts)


def mlp(workload: Workload) -> list[Any]:
    parts = []
    for index in range(workload.depth):
        parts += [loaded(nn.Linear(512 if index else 784, 512), f"hidden{index}"), nn.ReLU()]
    return [*parts, loaded(nn.Linear(512, shared.CLASSES), "logits")]


def lenet(workload: Workload) -> list[Any]:
    def stage(name: str, inputs: int, filters: int) -> list[Any]:
        return [loaded(nn.Conv2D(inputs, filters, 5), name), nn.ReLU(), nn.MaxPool2D(2)]

    head = [nn.Flatten(), loaded(nn.Linear(800, shared.CLASSES), "logits")]
    return [*stage("first", 1, 20), nn.BatchNorm2D(20), *stage("second", 20, 50), *head]


def resnet(workload: Workload) -> list[Any]:
    def unit(name: str, inputs: int, filters: int, size: int, stride: int = 1) -> Any:
        convolution = nn.Conv2D(inputs, filters, size, stride, size // 2, bias_attr=False)
        return nn.Sequential(loaded(convolution, name), nn.BatchNorm2D(filters))

    parts = [unit("stem", 3, shared.STAGES[0], 3), nn.ReLU()]
    for name, inputs, outputs in shared.residual_blocks(workload):
        body = nn.Sequential(
            unit(f"{name}.first", inputs, outputs, 3, outputs // inputs),
            nn.ReLU(),
            unit(f"{name}.second", outputs, outputs, 3),
        )
        skip = nn.Identity() if inputs == outputs else unit(f"{name}.skip", inputs, outputs, 1, 2)
        parts += [Formula(lambda x, body, skip: body(x) + skip(x), body, skip), nn.ReLU()]
    head = loaded(nn.Linear(shared.STAGES[-1], shared.CLASSES), "logits")
    return [*parts, nn.AdaptiveAvgPool2D(1), nn.Flatten(), head]


def encoder(workload: Workload) -> list[Any]:
    parts = [loaded(nn.Embedding(workload.tokens, WIDTH), "table")]
    for name in (f"layer{index}" for index in range(workload.depth)):
        layer = nn.TransformerEncoderLayer(
            WIDTH, shared.HEADS, shared.FEED_FORWARD, workload.dropout, "gelu"
        )
        for part in ("q", "k", "v", "out"):
            loaded(getattr(layer.self_attn, f"{part}_proj"), f"{name}.{part}")
        loaded(layer.linear1, f"{name}.up")
        loaded(layer.linear2, f"{name}.down")
        parts.append(layer)
    head = loaded(nn.Linear(WIDTH, shared.CLASSES), "logits")
    return [*parts, Formula(lambda x: x.mean(1)), head]


def lstm(workload: Workload) -> list[Any]:
    cells = nn.LSTM(WIDTH, WIDTH, workload.depth)
    for index, parameter in enumerate(sorted(cells.parameters(), key=lambda p: -p.ndim)):
        load(parameter, f"cells.w_{index}")
    return [
        loaded(nn.Embedding(workload.tokens, WIDTH), "table"),
        Formula(lambda x, cells: cells(x)[0].reshape([-1, WIDTH]), cells),
        loaded(nn.Linear(WIDTH, workload.tokens), "logits"),
    ]


MODELS = {model.__name__: model for model in (mlp, lenet, resnet, encoder, lstm)}


def make_step(workload: Workload, variant: str) -> Step:
    paddle.set_flags({"FLAGS_use_mkldnn": variant == "onednn"})
    model = nn.Sequential(*MODELS[workload.name](workload))
    batches = [tuple(map(paddle.to_tensor, batch)) for batch in shared.batches(workload)]
    optimizer = paddle.optimizer.Adam(RATE, parameters=model.parameters())

    def step(index: int) -> float:
        x, label = batches[index % len(batches)]
        optimizer.clear_grad(set_to_zero=False)
        loss = nn.functional.cross_entropy(model(x), label)
        loss.backward()
        optimizer.step()
        return float(loss)

    return step


if __name__ == "__main__":
    serve_workload(make_step, paddle.base.core.set_num_threads)
