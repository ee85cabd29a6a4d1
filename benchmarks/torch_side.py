"""PyTorch's side of the training step, in each memory format and with each eager Adam."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.worker import RATE, Step, serve

FORMATS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
ADAMS = {"plain": {"foreach": False}, "foreach": {"foreach": True}, "fused": {"fused": True}}


def make_model(arrays: dict[str, Any]) -> Any:
    def convolution(index: int) -> list[Any]:
        weight = arrays[f"conv{index}.w_0"]
        layer = nn.Conv2d(weight.shape[1], weight.shape[0], 3, padding=1, bias=False)
        layer.weight.data.copy_(weight)
        return [layer, nn.BatchNorm2d(len(weight)), nn.ReLU(inplace=True), nn.MaxPool2d(2)]

    def dense(name: str) -> Any:
        layer = nn.Linear(*arrays[f"{name}.w_0"].shape, bias=f"{name}.b_0" in arrays)
        layer.weight.data.copy_(arrays[f"{name}.w_0"].T)
        if layer.bias is not None:
            layer.bias.data.copy_(arrays[f"{name}.b_0"])
        return layer

    hidden = dense("hidden")
    head = [hidden, nn.BatchNorm1d(hidden.out_features), nn.ReLU(inplace=True), dense("logits")]
    return nn.Sequential(*convolution(0), *convolution(1), nn.Flatten(), *head)


def make_step(arrays: dict[str, Any], memory_format: Any, adam: dict[str, bool]) -> Step:
    model = make_model(arrays).to(memory_format=memory_format)
    optimizer = torch.optim.Adam(model.parameters(), RATE, **adam)
    images = [batch.clone(memory_format=memory_format) for batch in arrays["image"]]
    labels = arrays["label"].squeeze(2)

    def step(index: int) -> float:
        index %= len(images)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[index]), labels[index])
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def main(inputs: str, threads: int) -> None:
    torch.set_num_threads(threads)
    arrays = {name: torch.from_numpy(array) for name, array in np.load(inputs).items()}
    serve(
        {
            f"PyTorch {torch.__version__}, {layout}, {adam} Adam": make_step(
                arrays, FORMATS[layout], ADAMS[adam]
            )
            for layout in FORMATS
            for adam in ADAMS
        }
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
