"""Collects the nodes that stand for lowered steps, and computes their free sizes in the graph."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper

import oarlock
from oarlock._graph.tensor import FLOAT64, INT64, DType
from oarlock.errors import UnimplementedError
from oarlock.onnx._export.probes import ADVICE, Lowered, Step, Varying

OPSET, IR_VERSION = 18, 8


def is_fixed(number: Varying) -> bool:
    return len(set(map(repr, number))) == 1


class GraphWriter:
    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered
        self._nodes: list[onnx.NodeProto] = []
        self.arrays: dict[str, NDArray[Any]] = dict(lowered.weights.values())
        taken = {*lowered.feeds, *lowered.results, *self.arrays}
        self._fresh = (name for n in itertools.count() if (name := f"v{n}") not in taken)
        self._names = {value: name for value, (name, _) in lowered.weights.items()}
        # Where each varying size was first seen: in a value's shape, as the product of some axes.
        self._seen: dict[Varying, tuple[str, int, int]] = {}
        self._computed: dict[Varying, str] = {}
        for name, (value, _, _) in lowered.feeds.items():
            if value is not None:
                self._define(value, name)

    def node(self, op_type: str, *inputs: str, output: int = 0, **attrs: Any) -> str:
        names = [next(self._fresh) for _ in range(output + 1)]
        self._nodes.append(helper.make_node(op_type, inputs, names, **attrs))
        return names[output]

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = next(self._fresh)
        self.arrays[name] = np.asarray(value, dtype)
        return name

    def cast(self, name: str, dtype: DType) -> str:
        return self.node("Cast", name, to=helper.np_dtype_to_tensor_dtype(dtype))

    def name_of(self, value: int) -> str:
        return self._names[value]

    def numbers(self, numbers: Sequence[Varying], dtype: DType = INT64) -> str:
        """As a vector."""
        if all(map(is_fixed, numbers)):
            return self.constant(np.array([each[0] for each in numbers]).astype(dtype))
        parts = [
            self.numbers([each], dtype) if is_fixed(each) else self._follow(each, dtype)
            for each in numbers
        ]
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=0)

    def _size(self, size: Varying) -> str:
        if size not in self._computed:
            name, start, end = self._seen[size]
            sizes = self.node("Shape", name, start=start, end=end)
            self._computed[size] = sizes if end == start + 1 else self.node("ReduceProd", sizes)
        return self._computed[size]

    def _follow(self, number: Varying, dtype: DType) -> str:
        """A whole multiple of a size seen before, plus a number; or a real one, or its inverse."""
        if dtype == INT64 and number in self._seen:
            return self._size(number)
        for size in self._seen if all(isinstance(each, int) for each in number) else ():
            other = next(i for i, each in enumerate(size) if each != size[0])
            slope = Fraction(number[other] - number[0], size[other] - size[0])
            offsets = tuple(n - slope * s for n, s in zip(number, size))
            if slope.denominator == 1 and is_fixed(offsets):
                scaled = self.node("Mul", self._size(size), self.constant(int(slope), INT64))
                return self.cast(
                    self.node("Add", scaled, self.constant(int(offsets[0]), INT64)), dtype
                )
        for size, exponent in itertools.product(
            self._seen if dtype.kind not in "biu" else (), (1, -1)
        ):
            factors = [n / s**exponent for n, s in zip(number, size)]
            if all(math.isclose(each, factors[0], rel_tol=1e-12) for each in factors):
                operands = self.constant(factors[0], FLOAT64), self.cast(self._size(size), FLOAT64)
                return self.cast(self.node("Mul" if exponent == 1 else "Div", *operands), dtype)
        raise UnimplementedError(f"one of its numbers does not simply follow a size. {ADVICE}")

    def _define(self, value: int, name: str) -> None:
        self._names[value] = name
        shape = self.lowered.shapes[value]
        for start, end in sorted(
            itertools.combinations(range(len(shape) + 1), 2), key=lambda p: p[1] - p[0]
        ):
            size = tuple(map(math.prod, zip(*shape[start:end])))
            if not is_fixed(size):
                self._seen.setdefault(size, (name, start, end))

    def write(self, writers: Mapping[str, Callable[[StepWriter], str]]) -> onnx.ModelProto:
        lowered = self.lowered
        if lacking := sorted(
            {f"{s.source} (through {s.type})" for s in lowered.steps if s.type not in writers}
        ):
            raise UnimplementedError(f"these ops have no counterpart: {', '.join(lacking)}")
        read = {value for step in lowered.steps for each in step.inputs.values() for value in each}
        for step in lowered.steps:
            (result, *others) = itertools.chain(*step.outputs.values())
            try:
                if any(each in read or each in lowered.results.values() for each in others):
                    raise UnimplementedError("only its first output has a counterpart")
                self._define(result, writers[step.type](StepWriter(self, step, result)))
            except UnimplementedError as error:
                raise UnimplementedError(f"op '{step.source}': {error}") from None
        outputs = []
        for name, value in lowered.results.items():
            if self._names[value] != name:
                self._nodes.append(helper.make_node("Identity", [self._names[value]], [name]))
            sizes = [size[0] if is_fixed(size) else None for size in lowered.shapes[value]]
            outputs.append(_info(name, lowered.dtypes[value], sizes))
        used = {*lowered.results, *(name for node in self._nodes for name in node.input)}
        graph = helper.make_graph(
            self._nodes,
            "program",
            [_info(name, dtype, sizes) for name, (_, dtype, sizes) in lowered.feeds.items()],
            outputs,
            [
                onnx.numpy_helper.from_array(a, name)
                for name, a in sorted(self.arrays.items())
                if name in used
            ],
        )
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="oarlock",
            producer_version=oarlock.__version__,
        )


def _info(name: str, dtype: DType, sizes: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), sizes)


class StepWriter:
    """What a primitive's writer sees."""

    def __init__(self, graph: GraphWriter, step: Step, result: int) -> None:
        self.graph = graph
        self.step = step
        self.node = graph.node
        self.dtype = graph.lowered.dtypes[result]
        self.shape = graph.lowered.shapes[result]
        self.inputs = [graph.name_of(value) for each in step.inputs.values() for value in each]

    def __getitem__(self, name: str) -> Any:
        """An attribute that no size changes."""
        if not is_fixed(self.varying(name)):
            raise UnimplementedError(f"its {name} depend on the input's size. {ADVICE}")
        return self.step.attrs[0][name]

    def varying(self, name: str) -> Varying:
        return tuple(attrs[name] for attrs in self.step.attrs)

    def listed(self, name: str) -> list[Varying]:
        if len({len(each) for each in self.varying(name)}) > 1:
            raise UnimplementedError(f"it holds a table that depends on the input's size. {ADVICE}")
        return list(zip(*self.varying(name)))

    def input_shape(self, slot: str = "X") -> list[Varying]:
        return self.graph.lowered.shapes[self.step.inputs[slot][0]]

    def number(self, value: float) -> str:
        return self.graph.constant(value, self.dtype)

    def integers(self, values: ArrayLike) -> str:
        return self.graph.constant(values, INT64)
