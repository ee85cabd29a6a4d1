"""ONNX and Caffe models, and Turret's engines."""

from __future__ import annotations

import hashlib
import io
import json
import math
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import onnx

import oarlock.onnx
from oarlock import turret
from oarlock.turret import _stored
from tools.fuzz import damage
from tools.fuzz.running import Case, describe, interrupted_if_long, naming

_QUIET = turret.loggers.ConsoleLogger(turret.Severity.INTERNAL_ERROR)
_MOST_BYTES = 20_000

_PROTOTXT = b"""input: "x" input_shape { dim: [1, 2, 6, 6] }
layer { name: "c" type: "Convolution" bottom: "x" top: "c"
  convolution_param { num_output: 2 kernel_size: 3 pad: 1 stride: 1 dilation: 1 group: 1 } }
layer { name: "n" type: "BatchNorm" bottom: "c" top: "c" batch_norm_param { eps: 0.001 } }
layer { name: "s" type: "Scale" bottom: "c" top: "c" scale_param { bias_term: true axis: 1 } }
layer { name: "r" type: "ReLU" bottom: "c" top: "c" relu_param { negative_slope: 0.1 } }
layer { name: "e" type: "Eltwise" bottom: "c" bottom: "x" top: "e"
  eltwise_param { operation: SUM coeff: 1 coeff: -1 } }
layer { name: "l" type: "LRN" bottom: "e" top: "l" lrn_param { local_size: 3 alpha: 1 beta: 0.5 } }
layer { name: "d" type: "Deconvolution" bottom: "l" top: "d"
  convolution_param { num_output: 2 kernel_size: 3 stride: 2 } }
layer { name: "p" type: "Pooling" bottom: "d" top: "p"
  pooling_param { pool: MAX kernel_size: 5 stride: 4 pad: 0 } }
layer { name: "t" type: "Slice" bottom: "p" top: "a" top: "b"
  slice_param { axis: 1 slice_point: 1 } }
layer { name: "j" type: "Concat" bottom: "b" bottom: "a" top: "j" concat_param { axis: 2 } }
layer { name: "h" type: "Reshape" bottom: "j" top: "h"
  reshape_param { shape { dim: [0, -1, 1, 1] } } }
layer { name: "f" type: "InnerProduct" bottom: "h" top: "f" inner_product_param { num_output: 3 } }
layer { name: "y" type: "Softmax" bottom: "f" top: "y" include { phase: TEST } }
"""
_BLOBS: dict[bytes, list[tuple[int, ...]]] = {
    b"c": [(2, 2, 3, 3), (2,)],
    b"n": [(2,), (2,), (1,)],
    b"s": [(2,), (2,)],
    b"d": [(2, 2, 3, 3), (2,)],
    b"f": [(3, 18), (3,)],
}


def onnx_models(folder: Path) -> Case:
    """The package onnx's node tests, with their inputs fed or made initializers."""
    path, tests = folder / "model.onnx", Path(onnx.__file__).parent / "backend/test/data/node"
    sizes = {
        test: sum(file.stat().st_size for file in test.rglob("*.*"))
        for test in sorted(tests.iterdir())
    }
    small = [test for test, size in sizes.items() if size < _MOST_BYTES]

    def one(random: Random) -> None:
        test = random.choice(small)
        describe(test.name)
        model, feeds = onnx.load(test / "model.onnx"), {}
        for index, port in enumerate(model.graph.input):
            if port.type.HasField("tensor_type"):
                tensor = onnx.load_tensor(test / f"test_data_set_0/input_{index}.pb")
                tensor.name = port.name
                if random.random() < 0.5:
                    model.graph.initializer.append(tensor)
                else:
                    feeds[port.name] = onnx.numpy_helper.to_array(tensor)
        path.write_bytes(damage.of_message(random, model.SerializeToString()))
        # A small model may rightly ask for a large constant.
        with naming(path, may_lack_memory=True):
            loaded = oarlock.onnx.load(path)
        with interrupted_if_long():
            loaded.run(feeds)

    return one


def _caffemodel() -> bytes:
    def blob(shape: tuple[int, ...]) -> list[Any]:
        sizes = [[1, 0, size] for size in shape]
        return [7, 2, [[7, 2, sizes], [5, 2, np.ones(math.prod(shape), np.float32).tobytes()]]]

    return damage.serialized(
        [[100, 2, [[1, 2, name], *map(blob, shapes)]] for name, shapes in _BLOBS.items()]
    )


def _built(folder: Path, prototxt: bytes, caffemodel: bytes) -> turret.InferenceEngine | None:
    paths = folder / "deploy.prototxt", folder / "net.caffemodel"
    paths[0].write_bytes(prototxt)
    paths[1].write_bytes(caffemodel)
    builder = turret.InferenceEngineBuilder(_QUIET)
    network = builder.create_network()
    with naming(folder):
        blobs = turret.caffe.import_caffemodel(network, *paths)
    if not blobs:
        return None
    network.mark_output("result", list(blobs.values())[-1])
    return builder.build(network)


def _execute(engine: turret.InferenceEngine) -> None:
    with turret.ExecutionContext(engine) as context, interrupted_if_long():
        buffer = context.create_buffer()
        buffer.batch_size = 1
        context.execute(buffer)


def caffe_models(folder: Path) -> Case:
    weights = _caffemodel()
    _built(folder, _PROTOTXT, weights)

    def one(random: Random) -> None:
        kind = random.random()
        if kind < 0.3:
            engine = _built(folder, _PROTOTXT, damage.of_message(random, weights))
        else:
            text = (damage.of_bytes if kind < 0.4 else damage.of_text)(random, _PROTOTXT)
            describe(set(text.splitlines()) - set(_PROTOTXT.splitlines()))
            engine = _built(folder, text, weights)
        if engine:
            _execute(engine)

    return one


def engines(folder: Path) -> Case:
    """Mostly with the checksum mended, which would else refuse them all."""
    stream, engine = io.BytesIO(), _built(folder, _PROTOTXT, _caffemodel())
    assert engine is not None
    engine.serialize(stream)
    whole = stream.getvalue()

    def one(random: Random) -> None:
        parts, kind = list(_stored._parts(whole)), random.random()
        if kind < 0.4:
            parts[0] = json.dumps(damage.of_json(random, json.loads(parts[0]))).encode()
        elif kind < 0.8:
            parts[1] = damage.of_message(random, parts[1])
        else:
            at = random.randrange(len(parts))
            parts[at] = damage.of_bytes(random, parts[at])
        body = b"".join(_stored._LENGTH.pack(len(part)) + part for part in parts)
        body = damage.of_bytes(random, body) if random.random() < 0.1 else body
        content = _stored._HEAD.pack(_stored._MAGIC, 1, hashlib.sha256(body).digest()) + body
        content = damage.of_bytes(random, content) if random.random() < 0.05 else content
        _execute(turret.InferenceRuntime(_QUIET).deserialize_engine(io.BytesIO(content)))

    return one
