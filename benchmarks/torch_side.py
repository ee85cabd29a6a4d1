"""PyTorch's side of the training step, in each memory format and with each eager Adam."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.worker import RATE, Step, Task, given_task, serve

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


def make_step(
    arrays: dict[str, Any], memory_format: Any, adam: dict[str, bool], device: str
) -> Step:
    model = make_model(arrays).to(device, memory_format=memory_format)
    optimizer = torch.optim.Adam(model.parameters(), RATE, **adam)
    images = [batch.clone(memory_format=memory_format) for batch in arrays["image"]]
    labels = arrays["label"].squeeze(2)
    if device != "cpu":
        # Both sides take each batch from the host. PyTorch's is pinned before the clock starts.
        images, labels = [batch.pin_memory() for batch in images], labels.pin_memory()

    def step(index: int) -> float:
        index %= len(images)
        optimizer.zero_grad()
        image, label = (
            batches[index].to(device, non_blocking=True) for batches in (images, labels)
        )
        loss = nn.functional.cross_entropy(model(image), label)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def main(task: Task) -> None:
    torch.set_num_threads(task.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = task.tf32
    device = {"cpu": "cpu", "gpu": "cuda"}[task.place]
    arrays = {name: torch.from_numpy(array) for name, array in np.load(task.inputs).items()}
    serve(
        lambda: {
            f"PyTorch {torch.__version__}, {layout}, {adam} Adam": make_step(
                arrays, FORMATS[layout], ADAMS[adam], device
            )
            for layout in FORMATS
            for adam in ADAMS
        }
    )


if __name__ == "__main__":
    main(given_task())
