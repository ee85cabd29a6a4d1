"""The workloads in fluid.layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import oarlock
from benchmarks import instructions
from benchmarks.worker import RATE, Step
from benchmarks.workloads import shared
from benchmarks.workloads.shared import WIDTH, Workload, first_weights
from benchmarks.workloads.side import serve_workload
from oarlock import _core, distributed, fluid
from oarlock.fluid import Variable, layers
from oarlock.fluid.contrib import mixed_precision


def dense(x: Variable, name: str, size: int, act: str | None = None) -> Variable:
    return layers.fc(x, size, len(x.shape) - 1, f"{name}.w", f"{name}.b", act)


def mlp(x: Variable, workload: Workload) -> Variable:
    for index in range(workload.depth):
        x = dense(x, f"hidden{index}", 512, "relu")
    return dense(x, "logits", shared.CLASSES)


def lenet(x: Variable, workload: Workload) -> Variable:
    def stage(x: Variable, name: str, filters: int) -> Variable:
        x = layers.conv2d(x, filters, 5, param_attr=f"{name}.w", bias_attr=f"{name}.b", act="relu")
        return layers.pool2d(x, 2, "max", 2)

    x = stage(layers.batch_norm(stage(x, "first", 20)), "second", 50)
    return dense(layers.flatten(x), "logits", shared.CLASSES)


def resnet(x: Variable, workload: Workload) -> Variable:
    def unit(x: Variable, name: str, filters: int, size: int, stride: int = 1) -> Variable:
        x = layers.conv2d(
            x, filters, size, stride, size // 2, param_attr=f"{name}.w", bias_attr=False
        )
        return layers.batch_norm(x)

    x = layers.relu(unit(x, "stem", shared.STAGES[0], 3))
    for name, inputs, outputs in shared.residual_blocks(workload):
        y = layers.relu(unit(x, f"{name}.first", outputs, 3, outputs // inputs))
        y = unit(y, f"{name}.second", outputs, 3)
        x = layers.relu(y + (x if inputs == outputs else unit(x, f"{name}.skip", outputs, 1, 2)))
    x = layers.pool2d(x, pool_type="avg", global_pooling=True)
    return dense(layers.flatten(x), "logits", shared.CLASSES)


def encoder(x: Variable, workload: Workload) -> Variable:
    def dropped(x: Variable) -> Variable:
        if not workload.dropout:
            return x
        return layers.dropout(x, workload.dropout, dropout_implementation="upscale_in_train")

    def by_head(x: Variable) -> Variable:
        split = layers.reshape(x, [0, 0, shared.HEADS, WIDTH // shared.HEADS])
        return layers.transpose(split, [0, 2, 1, 3])

    x = fluid.embedding(x, [workload.tokens, WIDTH], param_attr="table.w")
    for name in (f"layer{index}" for index in range(workload.depth)):
        query, key, value = (by_head(dense(x, f"{name}.{part}", WIDTH)) for part in "qkv")
        scores = layers.matmul(query, key, transpose_y=True, alpha=key.shape[3] ** -0.5)
        mixed = layers.matmul(dropped(layers.softmax(scores)), value)
        mixed = layers.reshape(layers.transpose(mixed, [0, 2, 1, 3]), [0, 0, WIDTH])
        x = layers.layer_norm(x + dropped(dense(mixed, f"{name}.out", WIDTH)), begin_norm_axis=2)
        inner = dropped(dense(x, f"{name}.up", shared.FEED_FORWARD, "gelu"))
        x = layers.layer_norm(x + dropped(dense(inner, f"{name}.down", WIDTH)), begin_norm_axis=2)
    return dense(layers.reduce_mean(x, 1), "logits", shared.CLASSES)


def lstm(x: Variable, workload: Workload) -> Variable:
    x = fluid.embedding(x, [workload.tokens, WIDTH], param_attr="table.w")
    shape = [workload.depth, -1, WIDTH]
    state = layers.fill_constant_batch_size_like(x, shape, "float32", 0, output_dim_idx=1)
    x = layers.lstm(x, state, state, workload.sample[0], WIDTH, workload.depth, name="cells")[0]
    return dense(layers.reshape(x, [-1, WIDTH]), "logits", workload.tokens)


MODELS: dict[str, Callable[[Variable, Workload], Variable]] = {
    model.__name__: model for model in (mlp, lenet, resnet, encoder, lstm)
}


class Trainer:
    def __init__(self, workload: Workload, bfloat16: bool = False, is_joint: bool = False) -> None:
        self.program, startup = fluid.Program(), fluid.Program()
        with fluid.program_guard(self.program, startup), fluid.unique_name.guard():
            dtype = "int64" if workload.tokens else "float32"
            sample = [None] if workload.tokens else workload.sample
            x = fluid.data("x", [None, *sample], dtype)
            logits = MODELS[workload.name](x, workload)
            label = fluid.data("label", [None], "int64")
            self.loss = layers.mean(layers.softmax_with_cross_entropy(logits, label))
            adam = fluid.optimizer.Adam(RATE)
            optimizer = mixed_precision.decorate(adam, use_bf16=True) if bfloat16 else adam
            (distributed.distributed_optimizer(optimizer) if is_joint else optimizer).minimize(
                self.loss
            )
        self.executor, self.scope = fluid.Executor(fluid.CPUPlace()), fluid.core.Scope()
        self.executor.run(startup, scope=self.scope)
        parameters = self.program.global_block().all_parameters()
        for parameter in parameters:
            if "norm" not in parameter.name:
                values = first_weights(parameter.name, tuple(parameter.shape))
                self.scope.var(parameter.name).get_tensor().set(values)

    def step(self, x: Any, label: Any) -> float:
        feed = {"x": x, "label": label}
        return float(self.executor.run(self.program, feed, [self.loss], scope=self.scope)[0][0])


def make_step(workload: Workload, variant: str) -> Step:
    trainer, batches = Trainer(workload, variant == "bfloat16"), shared.batches(workload)
    if variant == "shapes":
        return in_new_shapes(trainer, *batches[0])
    return lambda index: trainer.step(*batches[index % len(batches)])


def in_new_shapes(trainer: Trainer, x: Any, label: Any) -> Step:
    """Each step takes a number of sequences and a length that none before it has."""
    shapes = [(count + 1, length + 1) for count, length in np.ndindex(x.shape)]
    waiting = np.random.default_rng(0).permutation(shapes).tolist()

    def step(_: int) -> float:
        count, length = waiting.pop()
        return trainer.step(x[:count, :length], label[:count])

    return step


def configure(threads: int) -> None:
    oarlock.set_flags({"FLAGS_num_threads": threads})
    _core.select_vector_target(instructions.our_target())


if __name__ == "__main__":
    serve_workload(make_step, configure)
