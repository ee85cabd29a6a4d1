"""`python -m benchmarks.inference.side TASK`: one runtime with one model, at one batch size."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import worker

Feeds = dict[str, Any]
Run = Callable[[], Any]


def _oarlock(module: Any, path: str, feeds: Feeds, threads: int) -> Run:
    model = module.load(path)
    return lambda: model.run(feeds)[0]


def _onnxruntime(module: Any, path: str, feeds: Feeds, threads: int) -> Run:
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    session = module.InferenceSession(path, options)
    return lambda: session.run(None, feeds)[0]


def _openvino(module: Any, path: str, feeds: Feeds, threads: int) -> Run:
    core = module.Core()
    model = core.read_model(path)
    # It is faster for fixed shapes.
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


LOADERS = {"oarlock.onnx": _oarlock, "onnxruntime": _onnxruntime, "openvino": _openvino}


def main() -> None:
    runtime, path, inputs, threads = json.loads(sys.argv[1])
    module, feeds = importlib.import_module(runtime), dict(np.load(inputs))

    def load() -> dict[str, worker.Step]:
        run = LOADERS[runtime](module, path, feeds, threads)
        # Part of loading, since that is where oarlock packs its weights.
        run()
        return {"run": lambda _: float(run().flat[0])}

    worker.serve(load)


if __name__ == "__main__":
    main()
