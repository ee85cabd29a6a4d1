"""Secure inference and training on Fashion-MNIST in three processes, beside their plain selves."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import figures
from benchmarks.inference.int8 import trained_network
from tools.parties import in_three_processes

_TEST_IMAGES, _TEST_BATCH = 500, 20
_BATCH, _HIDDEN = 128, 128
_RATES = {"SGD": 0.2, "Adam": 2e-3}
# Adam costs about fifteen times as much for each step.
_STEPS = {"SGD": 468, "Adam": 100}

_Array = NDArray[Any]


def _measured(started: float) -> tuple[float, int]:
    from oarlock import mpc

    return time.perf_counter() - started, mpc.traffic().bytes_sent


def _print_cost(label: str, costs: list[tuple[float, int]], count: int) -> None:
    seconds, sent = zip(*costs)
    print(f"  {label}: {max(seconds) / count * 1e3:.0f} ms and {sum(sent) / count / 1e6:.1f} MB")


def _classify(role: int, folder: str, shares: _Array) -> tuple[_Array, tuple[float, int]]:
    from oarlock import fluid, mpc

    executor, own = fluid.Executor(), Path(folder, f"model_share_{role}")
    program, (image,), targets = mpc.data_utils.aby3.load_mpc_model(executor, own, inference=True)
    started, batches = time.perf_counter(), np.split(shares, _TEST_IMAGES // _TEST_BATCH, axis=1)
    logits = [executor.run(program, {image: batch}, targets)[0] for batch in batches]
    return np.concatenate(logits, axis=1), _measured(started)


def _report_inference() -> None:
    from oarlock import fluid, mpc
    from oarlock._cli.network import as_feed
    from oarlock.dataset import fashion_mnist

    test, network = fashion_mnist._dataset().test, trained_network()
    images, labels = as_feed(test.images[:_TEST_IMAGES], test.labels[:_TEST_IMAGES]).values()
    words = mpc.make_shares(images)
    with tempfile.TemporaryDirectory() as folder, fluid.scope_guard(network.scope):
        (plain,) = network.executor.run(
            network.test_program, {"image": images}, [network.logits.name]
        )
        mpc.data_utils.aby3.encrypt_model(network.program, folder, targets=[network.logits])
        results = in_three_processes(
            _classify, [[folder, mpc.get_shares(words, r)] for r in range(3)]
        )
    secure = mpc.reconstruct([logits for logits, _ in results])
    right = [np.mean(logits.argmax(1) == labels[:, 0]) for logits in (plain, secure)]
    print(f"The CNN of `oarlock train`, on {_TEST_IMAGES} test images")
    print(f"  right: {right[0]:.1%} plain, {right[1]:.1%} secure")
    print(f"  the largest difference of a logit: {np.abs(plain - secure).max():.1e}")
    _print_cost("an image", [cost for _, cost in results], _TEST_IMAGES)
    agreement = 100 * np.mean(plain.argmax(1) == secure.argmax(1))
    figures.print_goal("percent of classes that agree", agreement, least=99)


def _batches(rule: str, images: _Array, labels: _Array) -> Iterator[tuple[_Array, _Array, _Array]]:
    for step in range(_STEPS[rule]):
        part = slice(step * _BATCH, (step + 1) * _BATCH)
        yield (
            images[part],
            labels[part],
            np.full(1, _RATES[rule] * (1 - step / _STEPS[rule]), np.float32),
        )


def _mlp(layers: Any, optimizers: Any, rule: str, image: Any, label: Any) -> Any:
    """`layers` and `optimizers` are fluid's or the secure ones. Returns the logits."""
    from oarlock import fluid

    def dense(x: Any, shape: tuple[int, int], name: str, act: str | None) -> Any:
        first = np.random.default_rng(shape).normal(0, np.sqrt(2 / shape[0]), shape)
        weight = fluid.ParamAttr(f"{name}.w", fluid.initializer.NumpyArrayInitializer(first))
        return layers.fc(x, shape[1], param_attr=weight, bias_attr=f"{name}.b", act=act)

    logits = dense(dense(image, (784, _HIDDEN), "hidden", "relu"), (_HIDDEN, 10), "logits", None)
    loss = layers.mean(layers.softmax_with_cross_entropy(logits, label, soft_label=True))
    settings = {"epsilon": 1e-4} if rule == "Adam" else {}
    getattr(optimizers, rule)(fluid.data("rate", [1]), **settings).minimize(loss)
    return logits


def _train(
    role: int, rule: str, images: _Array | None, labels: _Array | None
) -> tuple[dict[str, _Array], tuple[float, int]]:
    """Party 0 owns the images, and party 1 the labels."""
    from oarlock import fluid, mpc

    image = mpc.layers.share(fluid.data("image", [-1, 784]), party_id=0)
    label = mpc.layers.share(fluid.data("label", [-1, 10]), party_id=1)
    _mlp(mpc.layers, mpc.optimizer, rule, image, label)
    executor, rows = fluid.Executor(), _STEPS[rule] * _BATCH
    executor.run(fluid.default_startup_program())
    images = np.zeros((rows, 784), np.float32) if images is None else images
    labels = np.zeros((rows, 10), np.float32) if labels is None else labels
    started = time.perf_counter()
    for batch in _batches(rule, images, labels):
        executor.run(feed=dict(zip(("image", "label", "rate"), batch)))
    names = [parameter.name for parameter in fluid.default_main_program().all_parameters()]
    shares = {name: np.array(fluid.global_scope().var(name).get_tensor()) for name in names}
    return shares, _measured(started)


def _report_training(rule: str) -> None:
    from oarlock import fluid, mpc
    from oarlock.dataset import fashion_mnist

    data = fashion_mnist._dataset()
    images, tests = (
        s.images.reshape(-1, 784).astype(np.float32) / 255 for s in (data.train, data.test)
    )
    labels = np.eye(10, dtype=np.float32)[data.train.labels]
    results = in_three_processes(
        _train, [[rule, images, None], [rule, None, labels], [rule, None, None]]
    )
    main, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor()
    with fluid.program_guard(main, startup), fluid.scope_guard(scope := fluid.Scope()):
        image, label = fluid.data("image", [-1, 784]), fluid.data("label", [-1, 10])
        logits = _mlp(fluid.layers, fluid.optimizer, rule, image, label)

        def percent_right() -> float:
            (scores,) = executor.run(main.clone(for_test=True), {"image": tests}, [logits.name])
            return float(100 * np.mean(scores.argmax(1) == data.test.labels))

        executor.run(startup)
        for batch in _batches(rule, images, labels):
            executor.run(main, dict(zip(("image", "label", "rate"), batch)))
        plain = percent_right()
        for name in results[0][0]:
            secret = mpc.reconstruct([shares[name] for shares, _ in results], np.float32)
            scope.var(name).get_tensor().set(secret)
        secure = percent_right()
    print(
        f"\nAn MLP after {_STEPS[rule]} steps of {rule}: {plain:.2f}% plain, {secure:.2f}% secure"
    )
    _print_cost("a step", [cost for _, cost in results], _STEPS[rule])
    figures.print_goal("points apart", abs(plain - secure), most=1)


def report(options: argparse.Namespace) -> None:
    _report_inference()
    for rule in _RATES:
        _report_training(rule)
