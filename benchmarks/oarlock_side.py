"""oarlock's side of the training step. It writes the weights and batches that both sides use."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

import oarlock
from benchmarks.worker import RATE, serve
from oarlock._cli import generated_digits
from oarlock._cli.network import Feed, Network, as_feed

BATCH_SIZE = 128


def make_batches(sizes: list[int]) -> list[Feed]:
    data = generated_digits.generate().train
    random = np.random.default_rng(0)
    picks = [random.choice(len(data), size, replace=False) for size in sizes]
    return [as_feed(data.images[pick], data.labels[pick]) for pick in picks]


def main(inputs: str, threads: int) -> None:
    oarlock.set_flags({"FLAGS_num_threads": threads})
    network = Network(seed=1)
    batches = make_batches([BATCH_SIZE] * 16)
    arrays: dict[str, Any] = {key: np.stack([b[key] for b in batches]) for key in batches[0]}
    for parameter in network.program.global_block().all_parameters():
        arrays[parameter.name] = np.array(network.scope.var(parameter.name).get_tensor())
    np.savez(inputs, **arrays)
    serve({"oarlock": lambda index: network.step(batches[index % len(batches)], RATE)})


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
