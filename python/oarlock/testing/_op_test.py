"""The OpTest class: Paddle's methods and arguments over this package's checks."""

import logging
import random
import unittest
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from oarlock import registry
from oarlock.fluid import core
from oarlock.testing._case import Case
from oarlock.testing._flags import flag
from oarlock.testing._gradients import GradientCheck, check_gradients, check_second_derivatives
from oarlock.testing._inference import check_inference
from oarlock.testing._outputs import Tolerance, check_outputs
from oarlock.testing._plan import check_plan_outputs
from oarlock.testing._precision import Array
from oarlock.testing._repeat import command_for
from oarlock.testing._run import Run, places_for

_Names = str | Iterable[str]
_Lod = list[list[int]]

_log = logging.getLogger("oarlock.testing")
# A test class that sets one of these is of that place alone.
_FLAGGED_PLACES = {
    "use_npu": core.NPUPlace(0),
    "use_mlu": core.MLUPlace(0),
    "use_xpu": core.XPUPlace(0),
}


class OpTest(unittest.TestCase):
    """Checks one op. `setUp` assigns `op_type`, `inputs`, `outputs` and perhaps `attrs`.

    Arguments that steer Paddle's own machinery are accepted and have no effect: `check_dygraph`,
    `check_eager`, `inplace_atol`, `in_place` and `numeric_grad_delta`.
    """

    op_type: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    attrs: dict[str, Any]

    # Seeds the output gradients and the projections of check_grad.
    gradient_seed = 0
    # Paddle's tests write bfloat16 so. False keeps such inputs integers.
    uint16_is_bfloat16 = True
    # Private by mangling, since test classes assign all sorts of attributes.
    __runs: Sequence[Run] = ()

    @classmethod
    def setUpClass(cls) -> None:
        cls.addClassCleanup(np.random.set_state, np.random.get_state())
        cls.addClassCleanup(random.setstate, random.getstate())
        np.random.seed(123)
        random.seed(124)

    def check_output(
        self,
        atol: float = 1e-5,
        no_check_set: Collection[str] | None = None,
        equal_nan: bool = False,
        check_dygraph: bool = True,
        inplace_atol: float | None = None,
        check_eager: bool = False,
        *,
        rtol: float | None = None,
    ) -> None:
        """Compares the outputs with `self.outputs`, on each place that has a kernel."""
        self._check_outputs_on(self._get_places(), Tolerance(atol, rtol, equal_nan), no_check_set)

    def check_output_with_place(
        self,
        place: core.Place,
        atol: float = 0,
        no_check_set: Collection[str] | None = None,
        equal_nan: bool = False,
        check_dygraph: bool = True,
        inplace_atol: float | None = None,
        check_eager: bool = False,
        *,
        rtol: float | None = None,
    ) -> None:
        self._check_outputs_on([place], Tolerance(atol, rtol, equal_nan), no_check_set)

    def check_output_customized(
        self, checker: Callable[[list[Array]], object], custom_place: core.Place | None = None
    ) -> None:
        """Hands `checker` the outputs named in `self.outputs`, the shortest first."""
        extra = [] if custom_place is None else [custom_place]
        self.__check_customized(checker, [*self._get_places(), *extra])

    def check_output_with_place_customized(
        self, checker: Callable[[list[Array]], object], place: core.Place
    ) -> None:
        self.__check_customized(checker, [place])

    def is_bfloat16_op(self) -> bool:
        """Whether the test's `dtype`, or its attribute `mkldnn_data_type`, says bfloat16."""
        names = {np.dtype(dtype).name for dtype in [getattr(self, "dtype", None)] if dtype}
        asked = (getattr(self, "attrs", None) or {}).get("mkldnn_data_type")
        return bool(names & {"uint16", "bfloat16"}) or asked == "bfloat16"

    def _calc_output(self, place: core.Place) -> tuple[list[core.LoDTensor], list[str]]:
        """calc_output's tensors, and their names."""
        tensors = self.calc_output(place)
        return tensors, [v.name for v in self.__runs[0].case.outputs if v.array is not None]

    def calc_output(self, place: core.Place) -> list[core.LoDTensor]:
        """The tensors of the outputs named in `self.outputs`, in the schema's order."""
        self.__runs = [Run(self._read_case(), place)]
        return _listed_outputs(self.__runs[0])

    def check_grad(
        self,
        inputs_to_check: _Names,
        output_names: _Names,
        no_grad_set: _Names | None = None,
        numeric_grad_delta: float = 0.005,
        in_place: bool = False,
        max_relative_error: float = 0.005,
        user_defined_grads: Sequence[Any] | None = None,
        user_defined_grad_outputs: Sequence[Any] | None = None,
        check_dygraph: bool = True,
        check_eager: bool = False,
    ) -> None:
        """Compares gradients with finite differences, on each place that has a kernel."""
        check = self.__gradient_check(
            inputs_to_check,
            output_names,
            max_relative_error,
            no_grad_set,
            user_defined_grads,
            user_defined_grad_outputs,
        )
        self._check_gradients_on(self._get_places(), check)

    def check_grad_with_place(
        self,
        place: core.Place,
        inputs_to_check: _Names,
        output_names: _Names,
        no_grad_set: _Names | None = None,
        numeric_grad_delta: float = 0.005,
        in_place: bool = False,
        max_relative_error: float = 0.005,
        user_defined_grads: Sequence[Any] | None = None,
        user_defined_grad_outputs: Sequence[Any] | None = None,
        check_dygraph: bool = True,
        numeric_place: core.Place | None = None,
        check_eager: bool = False,
    ) -> None:
        check = self.__gradient_check(
            inputs_to_check,
            output_names,
            max_relative_error,
            no_grad_set,
            user_defined_grads,
            user_defined_grad_outputs,
            numeric_place,
        )
        self._check_gradients_on([place], check)

    def check_double_grad(
        self,
        inputs_to_check: _Names,
        output_names: _Names,
        max_relative_error: float = 0.005,
        place: core.Place | None = None,
    ) -> None:
        """Compares second derivatives with finite differences of the first ones."""
        check = self.__gradient_check(inputs_to_check, output_names, max_relative_error)

        def judge(run: Run) -> None:
            run.backward_kernels = check_second_derivatives(run, check).backward_kernels

        self.__check("second derivatives", [place] if place else self._get_places(), judge)

    def checked_places(self) -> list[core.Place]:
        """The places on which the latest check ran."""
        return [run.place for run in self.__runs]

    def forward_kernels(self) -> list[registry.KernelUse]:
        """The kernels that computed the outputs in the latest check, on all its places."""
        return [kernel for run in self.__runs for kernel in run.forward_kernels]

    def backward_kernels(self) -> list[registry.KernelUse]:
        """The kernels that computed the gradients in the latest check, on all its places."""
        return [kernel for run in self.__runs for kernel in run.backward_kernels]

    @staticmethod
    def np_dtype_to_fluid_dtype(input: Array) -> Array:
        return input

    @staticmethod
    def fluid_dtype_to_np_dtype(dtype: Any) -> Any:
        return dtype

    def get_sequence_batch_size_1_input(
        self, lod: _Lod | None = None, shape: Sequence[int] | None = None
    ) -> tuple[Array, _Lod]:
        """Random float32 rows that form one sequence."""
        return _sequences(lod or [[13]], shape or [13, 23])

    def get_sequence_instance_size_0_input(
        self, lod: _Lod | None = None, shape: Sequence[int] | None = None
    ) -> tuple[Array, _Lod]:
        """Random float32 rows in sequences, with empty ones first, between and last."""
        return _sequences(lod or [[0, 0, 4, 0, 3, 0, 0, 5, 0, 0]], shape or [12, 10])

    def _get_places(self) -> list[core.Place]:
        for name, place in _FLAGGED_PLACES.items():
            if getattr(self, name, False):
                return [place]
        case = self._read_case()
        if case.attrs.get("use_mkldnn"):
            return [core.MKLDNNPlace()]
        return [core.CPUPlace()] if getattr(self, "_cpu_only", False) else places_for(case)

    def __gradient_check(
        self,
        inputs: _Names,
        outputs: _Names,
        limit: float,
        no_grad: _Names | None = None,
        gradients: Sequence[Any] | None = None,
        seeds: Sequence[Any] | None = None,
        numeric_place: core.Place | None = None,
    ) -> GradientCheck:
        return GradientCheck(
            _names(inputs),
            _names(outputs),
            no_grad=frozenset(_names(no_grad)),
            max_relative_error=limit,
            numeric_place=numeric_place or core.CPUPlace(),
            given_gradients=_arrays(gradients),
            given_seeds=_arrays(seeds),
            random_seed=self.gradient_seed,
        )

    def _read_case(self) -> Case:
        for name in ("op_type", "outputs"):
            if not hasattr(self, name):
                raise AttributeError(f"{type(self).__name__}.setUp must assign self.{name}")
        attrs = dict(getattr(self, "attrs", None) or {})
        if getattr(self, "use_mkldnn", False):
            attrs["use_mkldnn"] = True
        inputs = getattr(self, "inputs", {})
        return Case.read(self.op_type, inputs, self.outputs, attrs, self.uint16_is_bfloat16)

    def __check(
        self, what: str, places: Sequence[core.Place], judge: Callable[[Run], None]
    ) -> None:
        case = self._read_case()
        self.__runs = []
        try:
            if not places:
                raise AssertionError(f"{case.op_type}: there is no place to check its {what} on")
            for place in places:
                with flag("FLAGS_allow_tf32", False):
                    self.__runs = [*self.__runs, run := Run(case, place)]
                    judge(run)
                _log.info("checked the %s of %s", what, run.describe(backward=what != "outputs"))
        except AssertionError as failure:
            if command := command_for(self):
                failure.args = (f"{failure}\nTo repeat: {command}",)
            raise

    def __check_customized(
        self, checker: Callable[[list[Array]], object], places: Sequence[core.Place]
    ) -> None:
        def judge(run: Run) -> None:
            check_inference(run)
            check_plan_outputs(run)
            arrays = [np.array(tensor) for tensor in _listed_outputs(run)]
            checker(sorted(arrays, key=lambda array: len(array) if array.ndim else 0))

        self.__check("outputs", places, judge)

    def _check_gradients_on(self, places: Sequence[core.Place], check: GradientCheck) -> None:
        self.__check("gradients", places, lambda run: check_gradients(run, check))

    def _check_outputs_on(
        self, places: Sequence[core.Place], tolerance: Tolerance, skipped: Collection[str] | None
    ) -> None:
        def judge(run: Run) -> None:
            check_outputs(run, tolerance, _names(skipped))
            check_inference(run)
            check_plan_outputs(run)

        self.__check("outputs", places, judge)


def _names(names: _Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def _arrays(given: Any) -> list[Any] | None:
    if given is None:
        return None
    return list(given) if isinstance(given, list | tuple) else [given]


def _listed_outputs(run: Run) -> list[core.LoDTensor]:
    return [run.tensor(value.name) for value in run.case.outputs if value.array is not None]


def _sequences(lod: _Lod, shape: Sequence[int]) -> tuple[Array, _Lod]:
    if sum(lod[-1]) != shape[0]:
        raise ValueError(f"the lengths {lod} must add up to the {shape[0]} rows")
    return np.random.uniform(0.1, 1, shape).astype(np.float32), lod
