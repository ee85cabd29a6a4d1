"""A network with norms and a sparse table, and a script that trains it with checkpoints."""

import argparse
import os
import signal
import sys

import numpy as np

from oarlock import CustomPlace, _core, distributed, fluid
from oarlock.distributed import _nccl
from oarlock.fluid import layers

PLACE = fluid.CPUPlace()
if os.getenv("OARLOCK_PLUGINS") == "example":
    PLACE = CustomPlace("example", distributed.local_rank())
if library := os.getenv("OARLOCK_TEST_NCCL"):
    _nccl.LIBRARY = library
    _core.register_collectives_on("example")
_random = np.random.default_rng(0)
# With batches of 12, each epoch ends with one sample, which most ranks have no part of.
SAMPLES = [
    (_random.normal(size=(2, 4, 4)), _random.integers(9, size=3), _random.integers(3, size=1))
    for _ in range(49)
]


class Job:
    def __init__(self, optimizer, seed=1, dtype="float64", width=5, norm=True):
        self.program, self.startup = fluid.Program(), fluid.Program()
        self.startup.random_seed = seed
        with fluid.program_guard(self.program, self.startup), fluid.unique_name.guard():
            image, words = (
                fluid.data("image", [-1, 2, 4, 4], dtype),
                fluid.data("words", [-1, 3], "int64"),
            )
            label = fluid.data("label", [-1, 1], "int64")
            seen = layers.conv2d(image, 3, 3, bias_attr=False)
            seen = layers.relu(layers.batch_norm(seen)) if norm else layers.tanh(seen)
            read = fluid.embedding(words, [9, 4], is_sparse=True, dtype=dtype)
            logits = layers.fc(layers.fc([seen, read], width, act="tanh"), 3)
            self.loss = layers.mean(layers.softmax_with_cross_entropy(logits, label)) * 2
            optimizer.minimize(self.loss)
        self.feeder = fluid.DataFeeder([image, words, label], None)
        self.executor, self.scope = fluid.Executor(PLACE), fluid.Scope()
        self.executor.run(self.startup, scope=self.scope)

    def step(self, batch):
        return self.executor.run(
            self.program, self.feeder.feed(batch), [self.loss], scope=self.scope
        )

    def parameters(self):
        names = [parameter.name for parameter in self.program.all_parameters()]
        return np.concatenate([np.ravel(self.scope.var(name).get_tensor()) for name in names])


def train(checkpoint, steps, trouble=""):
    """Resumes if it can. Rank 1 meets the trouble before its 12th step."""
    optimizer = distributed.distributed_optimizer(
        fluid.optimizer.Adam(0.01), sync_batch_norm=True, shard_state=True, accumulate_steps=3
    )
    job, reader, done = Job(optimizer), distributed.ShardedReader(SAMPLES, 12), 0
    with fluid.scope_guard(job.scope):
        if distributed.on_first_rank(lambda: os.path.exists(checkpoint)):
            done, state = distributed.load_checkpoint(job.executor, checkpoint, job.program)
            reader.set_state(state)
        while done < steps:
            for batch in reader():
                if done == 11 and distributed.rank() == 1:
                    TROUBLES[trouble]()
                job.step(batch)
                done += 1
                distributed.save_checkpoint(
                    job.executor, checkpoint, job.program, [done, reader.state()]
                )
                if done == steps:
                    break
    return job.parameters()


TROUBLES = {
    "": lambda: None,
    "killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "stopped": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "raises": lambda: 1 / 0,
    "leaves": sys.exit,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("checkpoint", "result"):
        parser.add_argument(name)
    parser.add_argument("trouble", nargs="?", default="")
    options = parser.parse_args()
    print("network", os.readlink("/proc/self/ns/net"), flush=True)
    parameters = train(options.checkpoint, 21, options.trouble)
    distributed.on_first_rank(lambda: np.save(options.result, parameters))
