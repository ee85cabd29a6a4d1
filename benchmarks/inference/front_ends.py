"""ResNet-18, built layer by layer through nGraph's and Turret's APIs, beside its ONNX file."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, Protocol

import numpy as np

from benchmarks import figures
from benchmarks.inference import models
from tools import environment
from tools.shell import DevError

_EPSILON, _TURNS_PER_ROUND = 1e-5, 10

Run = Callable[[], Any]


class _Api(Protocol):
    def normed_convolution(self, x: Any, filters: Any, shift: Any, stride: int) -> Any: ...
    def relu(self, x: Any) -> Any: ...
    def add(self, x: Any, y: Any) -> Any: ...
    def max_pool(self, x: Any) -> Any: ...
    def classifier(self, x: Any, weights: Any, bias: Any) -> Any: ...


def _resnet(api: _Api, x: Any, arrays: Iterator[Any]) -> Any:
    """The file's norms are folded. They come back as layers that only shift."""

    def convolve(image: Any, stride: int = 1) -> Any:
        return api.normed_convolution(image, next(arrays), next(arrays), stride)

    x = api.max_pool(api.relu(convolve(x, 2)))
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        y = convolve(api.relu(convolve(x, stride)))
        x = api.relu(api.add(y, convolve(x, stride) if stride > 1 else x))
    return api.classifier(x, *arrays)


class _Ngraph:
    def __init__(self) -> None:
        from oarlock import ngraph

        self.ng: Any = ngraph

    def normed_convolution(self, x: Any, filters: Any, shift: Any, stride: int) -> Any:
        pads, ones = [filters.shape[2] // 2] * 2, np.ones_like(shift)
        y = self.ng.convolution(x, filters, [stride] * 2, pads, pads, [1, 1], "explicit")
        return self.ng.batch_norm_inference(y, ones, shift, 0 * ones, ones - _EPSILON, _EPSILON)

    def relu(self, x: Any) -> Any:
        return self.ng.relu(x)

    def add(self, x: Any, y: Any) -> Any:
        return x + y

    def max_pool(self, x: Any) -> Any:
        return self.ng.max_pool(x, [2, 2], [1, 1], [1, 1], [3, 3])

    def classifier(self, x: Any, weights: Any, bias: Any) -> Any:
        return self.ng.matmul(self.ng.reduce_mean(x, [2, 3]), weights, False, True) + bias

    def runner(self, arrays: list[Any], images: Any) -> Run:
        x = self.ng.parameter(images.shape)
        computation = self.ng.runtime().computation(_resnet(self, x, iter(arrays)), x)
        return lambda: computation(images)[0]


class _Turret:
    def __init__(self) -> None:
        from oarlock import turret

        self.turret, self.layers = turret, turret.layers

    def normed_convolution(self, x: Any, filters: Any, shift: Any, stride: int) -> Any:
        y = self.layers.convolution_2d(x, filters, None, stride, filters.shape[2] // 2)
        ones = np.ones_like(shift)
        return self.layers.batch_normalization(y, 0 * ones, ones, ones + _EPSILON, shift, _EPSILON)

    def relu(self, x: Any) -> Any:
        return self.layers.relu(x)

    def add(self, x: Any, y: Any) -> Any:
        return self.layers.sum(x, y)

    def max_pool(self, x: Any) -> Any:
        return self.layers.max_pooling_2d(x, 3, 2, 1)

    def classifier(self, x: Any, weights: Any, bias: Any) -> Any:
        return self.layers.fully_connected(self.layers.average_pooling_2d(x, 7), weights, bias)

    def runner(self, arrays: list[Any], images: Any, dtype: str = "FLOAT") -> Run:
        turret = self.turret
        builder = turret.InferenceEngineBuilder(turret.loggers.ConsoleLogger(turret.Severity.ERROR))
        builder.max_batch_size = len(images)
        builder.int8_calibrator = turret.Int8Calibrator(images, 1)
        network = builder.create_network(turret.DataType[dtype])
        x = network.add_input("x", turret.DataType.FLOAT, turret.Dimensions.CHW(*images.shape[1:]))
        network.mark_output("y", _resnet(self, x, iter(arrays)))
        context = turret.ExecutionContext(builder.build(network))
        buffer = context.create_buffer()

        def run() -> Any:
            buffer.put("x", images)
            context.execute(buffer)
            return buffer.get("y")[..., 0, 0]

        return run


def _seconds(run: Run) -> float:
    """Of a second run, so that the caches hold this side's weights."""
    run()
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _compare(arrays: list[Any], model: Any, images: Any, turns: int) -> None:
    sides = {
        "ONNX": lambda: model.run([images])[0],
        "nGraph": _Ngraph().runner(arrays, images),
        "Turret": _Turret().runner(arrays, images),
        "Turret in INT8": _Turret().runner(arrays, images, "INT8"),
    }
    want = sides["ONNX"]()
    seconds = dict(zip(sides, zip(*([*map(_seconds, sides.values())] for _ in range(turns)))))
    figures.print_time(f"batch {len(images)}: from ONNX", seconds["ONNX"])
    for name in list(sides)[1:]:
        ratio = median(a / b for a, b in zip(seconds[name], seconds["ONNX"]))
        error = np.abs(sides[name]() - want).max() / np.abs(want).max()
        label = f"  {name}, off by {error:.0e}: its time over that"
        if "INT8" in name:
            print(f"  {label:50}{ratio:9.2f}")
        elif error > 1e-4:
            raise DevError(f"{name} is off by {error} of the largest output")
        else:
            figures.print_goal(label, ratio, most=1.05)


def report(options: argparse.Namespace) -> None:
    environment.install_group("test")
    import onnx

    import oarlock.onnx

    oarlock.set_flags({"FLAGS_num_threads": options.threads})
    graph = onnx.load(path := models.path_of("resnet18")).graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    arrays = [stored[name] for node in graph.node for name in node.input if name in stored]
    model = oarlock.onnx.load(path)
    print("ResNet-18 through each front end")
    for batch in (1, 8):
        images = models.feeds_of("resnet18", batch)["x"]
        _compare(arrays, model, images, options.rounds * _TURNS_PER_ROUND)
