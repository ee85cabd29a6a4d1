"""oarlock's side of the training step. It writes the weights and batches that both sides use."""

from __future__ import annotations

from typing import Any

import numpy as np

import oarlock
from benchmarks.worker import RATE, Task, given_task, serve
from oarlock._cli import generated_digits, selection
from oarlock._cli.network import Feed, Network, as_feed

BATCH_SIZE = 128


def make_batches(sizes: list[int]) -> list[Feed]:
    data = generated_digits.generate().train
    random = np.random.default_rng(0)
    picks = [random.choice(len(data), size, replace=False) for size in sizes]
    return [as_feed(data.images[pick], data.labels[pick]) for pick in picks]


def main(task: Task) -> None:
    oarlock.set_flags({"FLAGS_num_threads": task.threads, "FLAGS_allow_tf32": task.tf32})
    network = Network(seed=1, place=selection.place(task.place))
    batches = make_batches([BATCH_SIZE] * 16)
    arrays: dict[str, Any] = {key: np.stack([b[key] for b in batches]) for key in batches[0]}
    for parameter in network.program.global_block().all_parameters():
        arrays[parameter.name] = np.array(network.scope.var(parameter.name).get_tensor())
    np.savez(task.inputs, **arrays)
    serve(lambda: {"oarlock": lambda index: network.step(batches[index % len(batches)], RATE)})


if __name__ == "__main__":
    main(given_task())
