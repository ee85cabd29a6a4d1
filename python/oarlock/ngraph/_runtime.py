from __future__ import annotations

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import InvalidValueError
from oarlock.ngraph.exceptions import NgraphTypeError, UserInputError
from oarlock.ngraph.impl._function import Function, as_runtime_errors

_BACKENDS = ("CPU", "INTERPRETER", "IE")
_log = logging.getLogger("oarlock.ngraph")


class Runtime:
    """Each backend's name stands for the CPU."""

    def __init__(self, backend_name: str = "CPU") -> None:
        if backend_name not in _BACKENDS:
            raise UserInputError(f"expected a backend among {_BACKENDS}, but got {backend_name!r}")
        self.backend_name = backend_name

    def __repr__(self) -> str:
        return f"<Runtime: Backend='{self.backend_name}'>"

    def computation(self, node_or_function: Function, *inputs: object) -> Computation:
        if not isinstance(node_or_function, Function):
            raise NgraphTypeError(f"expected a Function, but got {type(node_or_function)}")
        return Computation(self, node_or_function)


class Computation:
    """Called with a value for each parameter, it gives a list of new arrays."""

    def __init__(self, runtime: Runtime, function: Function) -> None:
        self.runtime = runtime
        self.function = function

    def __repr__(self) -> str:
        names = ", ".join(self.function._model.input_names)
        return f"<Computation: {self.function.get_name()}({names})>"

    def __call__(self, *values: Any) -> list[NDArray[Any]]:
        model, arrays = self.function._model, []
        if len(values) != len(model.input_names):
            raise UserInputError(f"expected values for {model.input_names}, but got {len(values)}")
        for declared, array in zip(model._inputs.values(), map(np.asarray, values)):
            if array.dtype.kind not in "biufV":
                raise UserInputError(
                    f"the input '{declared.name}' must be {declared}, but got {array.dtype}"
                )
            if array.dtype != declared.dtype:
                _log.warning(
                    "the input '%s' is converted from %s to %s",
                    declared.name,
                    array.dtype,
                    declared.dtype,
                )
            if array.ndim == 0:
                array = np.broadcast_to(array, [abs(size) for size in declared.sizes])
            try:
                declared.check_shape(array.shape)
            except InvalidValueError as error:
                raise UserInputError(str(error)) from None
            arrays.append(array.astype(declared.dtype, copy=False))
        with as_runtime_errors():
            return model.run(arrays)


def runtime(backend_name: str = "CPU") -> Runtime:
    return Runtime(backend_name)


def get_runtime() -> Runtime:
    return Runtime()
