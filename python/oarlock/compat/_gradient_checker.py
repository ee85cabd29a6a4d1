"""`gradient_checker`: compares whole Jacobians of a Program with central differences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from oarlock import _dtypes, fluid
from oarlock.compat._static import as_list
from oarlock.errors import InvalidValueError
from oarlock.fluid import Program, Variable
from oarlock.fluid.core import Place

__all__ = ["double_grad_check", "grad_check"]

_Array = npt.NDArray[Any]
_Variables = Variable | Sequence[Variable]


class _Function:
    """The outputs `y` of a Program at one point `x`. Differentiating appends to the Program."""

    def __init__(
        self,
        x: _Variables,
        y: _Variables,
        x_init: Any,
        place: Place | None,
        program: Program | None,
    ) -> None:
        self.inputs: list[Variable] = as_list(x)
        self.outputs: list[Variable] = as_list(y)
        if not self.inputs or not self.outputs:
            raise InvalidValueError(f"expected inputs and outputs to check, but got {x} and {y}")
        self._program = self.outputs[0].block.program if program is None else program
        self._executor = fluid.Executor(place)
        self._executor.run(fluid.default_startup_program())
        self._feed: dict[str, _Array] = {}
        values = self._run(self.inputs) if x_init is None else as_list(x_init)
        if len(values) != len(self.inputs):
            raise InvalidValueError(f"expected {len(self.inputs)} in x_init, but got {len(values)}")
        for variable, value in zip(self.inputs, values):
            self._set(variable, value)
        self._random = np.random.default_rng(0)

    def differentiate(self, given_seeds: _Variables | None) -> None:
        """Becomes its own gradient, which is a function of the outputs' gradients too."""
        seeds = as_list(given_seeds)
        for seed, value in zip(seeds, self._run(seeds)):
            self._set(seed, value)
        seeds = seeds or [self._new_seed(output) for output in self.outputs]
        gradients = fluid.gradients(self.outputs, self.inputs, seeds)
        self.outputs = [gradient for gradient in gradients if gradient is not None]
        if not self.outputs:
            raise InvalidValueError(f"no output has a gradient for any of {self.inputs}")
        self.inputs += seeds

    def check(self, eps: float, atol: float, rtol: float, raise_exception: bool) -> bool:
        numeric = [self._numeric_jacobians(x, eps) for x in self.inputs]
        for index, y in enumerate(self.outputs):
            for x, by_output, actual in zip(self.inputs, numeric, self._analytic_jacobians(y)):
                expected = by_output[index]
                wrong = np.argwhere(~np.isclose(actual, expected, rtol, atol))
                if len(wrong) and raise_exception:
                    row, column = wrong[0]
                    raise RuntimeError(
                        f"{len(wrong)} of the {actual.size} derivatives of {y.name} by {x.name} "
                        f"are wrong on {self._executor.place}. That of element {row} by element "
                        f"{column} is {actual[row, column]}, but differences give "
                        f"{expected[row, column]}"
                    )
                if len(wrong):
                    return False
        return True

    def _run(self, fetches: Sequence[Variable]) -> list[_Array]:
        if not fetches:
            return []
        tensors = self._executor.run(self._program, self._feed, fetches, return_numpy=False)
        return [np.array(tensor) for tensor in tensors]

    def _set(self, variable: Variable, value: Any) -> None:
        self._feed[variable.name] = np.array(value, _dtypes.to_numpy(variable.dtype), order="C")

    def _new_seed(self, output: Variable) -> Variable:
        shape = self._run([output])[0].shape
        name = fluid.unique_name.generate("gradient_checker.seed")
        seed = self._program.global_block().create_var(name, shape, output.dtype)
        self._set(seed, self._random.uniform(-1, 1, shape))
        return seed

    def _numeric_jacobians(self, x: Variable, eps: float) -> list[_Array]:
        """For each output, a matrix of its elements by those of `x`."""
        point = self._feed[x.name].reshape(-1)
        jacobians = [np.zeros((value.size, point.size)) for value in self._run(self.outputs)]
        for column, origin in enumerate(point.tolist()):
            for sign in (1, -1):
                point[column] = origin + sign * eps
                for jacobian, value in zip(jacobians, self._run(self.outputs)):
                    jacobian[:, column] += sign * value.ravel().astype(np.float64)
            point[column] = origin
        return [jacobian / (2 * eps) for jacobian in jacobians]

    def _analytic_jacobians(self, y: Variable) -> list[_Array]:
        """For each input, a matrix of the elements of `y` by its own."""
        seed = self._new_seed(y)
        weights = self._feed[seed.name].reshape(-1)
        jacobians = [np.zeros((weights.size, self._feed[x.name].size)) for x in self.inputs]
        gradients = fluid.gradients(y, self.inputs, seed)
        found = {index: grad for index, grad in enumerate(gradients) if grad is not None}
        for row in range(weights.size):
            weights[:] = 0
            weights[row] = 1
            for index, value in zip(found, self._run(list(found.values()))):
                jacobians[index][row] = value.ravel()
        return jacobians


def grad_check(
    x: _Variables,
    y: _Variables,
    x_init: Any = None,
    place: Place | None = None,
    program: Program | None = None,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Without `x_init`, the inputs have the values that the startup program gives them."""
    return _Function(x, y, x_init, place, program).check(eps, atol, rtol, raise_exception)


def double_grad_check(
    x: _Variables,
    y: _Variables,
    x_init: Any = None,
    y_grads: _Variables | None = None,
    place: Place | None = None,
    program: Program | None = None,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    function = _Function(x, y, x_init, place, program)
    function.differentiate(y_grads)
    return function.check(eps, atol, rtol, raise_exception)
