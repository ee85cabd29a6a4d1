"""`Model`, with the interface of the class of that name in Halide's ONNX front end."""

from __future__ import annotations

import enum
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from oarlock._graph.tensor import Tensor, is_float
from oarlock._places import CUDAPlace
from oarlock.errors import InvalidValueError, StateError, UnimplementedError
from oarlock.onnx import _c_library, _listing
from oarlock.onnx._feeds import declared_dims
from oarlock.onnx._loaded import LoadedModel, load
from oarlock.onnx._tensors import dtype_of

_USUAL_SIZE = 128


class Layout(enum.Enum):
    """Which axis of an array is contiguous: the first, or as usual the last."""

    Native = 0
    NumPy = 1


class _NoModelError(InvalidValueError, AssertionError):
    pass


class _MismatchError(InvalidValueError, RuntimeError):
    pass


def _check_output(info: onnx.ValueInfoProto, dtype: np.dtype[Any], sizes: Sequence[int]) -> None:
    code, dims = info.type.tensor_type.elem_type, declared_dims(info.type)
    fits = dims is None or (
        len(dims) == len(sizes)
        and all(isinstance(dim, str) or size in (dim, -1) for dim, size in zip(dims, sizes))
    )
    if not fits or (code and dtype_of(code) != dtype):
        raise _MismatchError(
            f"the output '{info.name}' is declared as {onnx.helper.printable_value_info(info)}, "
            f"but is {dtype.name}{list(sizes)}"
        )


class Model:
    """Unlike `load`, it holds outputs to their declarations. `pipeline` is the loaded model."""

    def __init__(self) -> None:
        self.pipeline: LoadedModel | None = None
        self._on_gpu: LoadedModel | None = None
        self._sizes: Mapping[str, int] = {}
        self._layout = Layout.NumPy

    def BuildFromOnnxModel(
        self,
        onnx_model: onnx.ModelProto | bytes | str,
        expected_dim_sizes: Mapping[str, int] | None = None,
        layout: Layout = Layout.NumPy,
    ) -> None:
        """A string is the serialized model. `expected_dim_sizes` serves listings and benchmarks."""
        if not onnx_model:
            raise _NoModelError(f"expected an ONNX model, but got {onnx_model!r}")
        try:
            model = load(onnx_model.encode() if isinstance(onnx_model, str) else onnx_model)
        except UnimplementedError as error:
            raise InvalidValueError(str(error)) from None
        for each in model._inputs.values():
            if each.is_sequence or each.is_optional or 0 in each.sizes:
                raise InvalidValueError(
                    f"the input '{each.name}' must be a tensor with elements, but is {each}"
                )
        for info in model._source.graph.output if model._general else ():
            if isinstance(value := model._whole().values[info.name], Tensor):
                _check_output(info, value.dtype, value.dims)
        self.pipeline, self._on_gpu = model, None
        self._sizes, self._layout = dict(expected_dim_sizes or {}), Layout(layout)

    def _model(self, device: str = "") -> LoadedModel:
        if self.pipeline is None:
            raise StateError("the model is not initialized: call BuildFromOnnxModel first")
        if device != "CUDA":
            return self.pipeline
        self._on_gpu = self._on_gpu or load(self.pipeline._as_proto(), CUDAPlace(0))
        return self._on_gpu

    def run(self, inputs: Sequence[NDArray[Any]], device: str = "") -> list[NDArray[Any]]:
        """An output of rank 0 has the shape (1,)."""
        model, sizes = self._model(device), dict[str, int]()
        if len(inputs) != len(model.input_names):
            raise InvalidValueError(
                f"expected the inputs {model.input_names}, but got {len(inputs)} values"
            )
        order: Any = "C" if self._layout == Layout.NumPy else "F"
        for declared, array in zip(model._inputs.values(), map(np.asarray, inputs)):
            if not (array.flags.c_contiguous or array.flags[order]):
                raise InvalidValueError(
                    f"the input '{declared.name}' must be contiguous, but has the "
                    f"strides {array.strides}"
                )
            dims = array.shape if declared.dims is None else declared.dims
            wanted = [
                sizes.setdefault(d, n) if isinstance(d, str) and d else n if d == "" else d
                for d, n in zip(dims, array.shape)
            ]
            if (
                array.dtype != declared.dtype
                or len(dims) != array.ndim
                or wanted != list(array.shape)
            ):
                raise _MismatchError(
                    f"the input '{declared.name}' must be {declared} with the sizes {sizes}, "
                    f"but got {array.dtype}{list(array.shape)}"
                )
        outputs = model.run(list(inputs))
        for info, output in zip(model._source.graph.output, outputs):
            _check_output(info, output.dtype, output.shape)
        return [np.array(output, order=order, ndmin=1) for output in outputs]

    def _samples(self) -> list[NDArray[Any]]:
        """Integers are 0, which serves as an index."""
        random, arrays = np.random.default_rng(0), []
        for each in self._model()._inputs.values():
            shape = [
                d if isinstance(d, int) else self._sizes.get(d, _USUAL_SIZE)
                for d in each.dims or ()
            ]
            arrays.append(
                np.asarray(random.random(shape) * is_float(each.dtype)).astype(each.dtype)
            )
        return arrays

    def _stages(self) -> list[_listing.Stage]:
        return _listing.stages_of(self._model(), self._samples())

    def OptimizeSchedule(self) -> str:
        """Binds the Plan for the expected sizes, and returns its steps as text."""
        return _listing.schedule(self._stages())

    def PrintLoopNest(self) -> None:
        print(_listing.loop_nest(self._stages()))

    def PrintLoweredStatement(self) -> None:
        print(_listing.lowered_statement(self._stages()))

    def Benchmark(self, num_iters: int = 5, device: str = "") -> float:
        """The mean time of a run, in nanoseconds."""
        model, inputs = self._model(device), self._samples()
        if num_iters < 1:
            raise InvalidValueError(f"num_iters must be 1 or more, but got {num_iters}")
        model.run(inputs)
        started = time.perf_counter_ns()
        for _ in range(num_iters):
            model.run(inputs)
        return (time.perf_counter_ns() - started) / num_iters

    def Compile(
        self, func_name: str, lib_name: str, folder: str | os.PathLike[str] | None = None
    ) -> None:
        """Writes <lib_name>.h, .cpp and _model/, by default into the temporary folder."""
        _c_library.write(self._model(), func_name, lib_name, Path(folder or tempfile.gettempdir()))
