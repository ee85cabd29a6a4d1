"""Where graphs begin and end, and graphs within graphs."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock._graph import control, moves
from oarlock._graph.tensor import Tensor, is_float
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.ngraph.exceptions import NgraphTypeError, UserInputError
from oarlock.ngraph.impl._function import Function, as_result
from oarlock.ngraph.impl._node import (
    Constant,
    Data,
    Name,
    Node,
    Parameter,
    as_array,
    make,
    of_one_type,
    value_of,
)
from oarlock.ngraph.impl._shapes import PartialShape
from oarlock.ngraph.impl._types import dtype_of
from oarlock.ngraph.ops._arguments import (
    Ints,
    check_dims,
    check_one_type,
    fixed_dims,
    stand_in,
    wholes,
)


def parameter(shape: Ints | PartialShape, dtype: Any = np.float32, name: Name = None) -> Parameter:
    """A size of -1 is free."""
    if not isinstance(shape, PartialShape) and not (
        isinstance(shape, list | tuple)
        and all(isinstance(size, numbers.Integral) and -1 <= int(size) < 2**63 for size in shape)
    ):
        raise UserInputError(f"a parameter's shape must be a list of sizes, but got {shape!r}")
    return Parameter(dtype, shape, name)


def constant(value: Any, dtype: Any = None, name: Name = None) -> Constant:
    array = as_array(value, None if dtype is None else dtype_of(dtype))
    return Constant(array.dtype, array.shape, array, name)


def result(data: Data, name: Name = None) -> Node:
    return as_result(data, name)


def get_output_element(data: Node, index: int) -> Node:
    return make("GetOutputElement", None, lambda x: x, data.output(index))


def function_call(function_to_call: Function, args: Sequence[Data]) -> Node:
    if not isinstance(function_to_call, Function):
        raise NgraphTypeError(f"function_call: expected a Function, but got {function_to_call!r}")
    wanted, args = function_to_call._inputs, list(args)

    def lower(*tensors: Tensor) -> list[Tensor]:
        if len(args) != len(wanted):
            raise InvalidValueError(f"expected {len(wanted)} arguments, but got {len(args)}")
        for value, tensor in zip(wanted, tensors):
            check_dims(
                value.step.origin, tensor, *(tensor.dims if value.dims is None else value.dims)
            )
            if tensor.dtype != value.dtype:
                raise InvalidTypeError(f"{value.step.origin} is {value.dtype}, but got {tensor}")
        return function_to_call._inline(*tensors)

    types = [value.dtype for value in function_to_call._outputs]
    # A call without arguments still needs a tensor, to find its builder.
    return make("FunctionCall", None, lower, *(args or [0]), gives=types)


def reduce(
    node: Data,
    initial_value: Data,
    reduction_function: Function | Callable[[Node, Node], Node],
    reduction_axes: Ints | None = None,
    name: Name = None,
) -> Node:
    """Folds from the left. The function is applied to all the results' elements at once."""
    data, initial = of_one_type(node, initial_value)
    if isinstance(reduction_function, Function):
        function = reduction_function
    elif not callable(reduction_function):
        raise NgraphTypeError(f"reduce: expected a function, but got {reduction_function!r}")
    else:
        pair = [Parameter(value_of(data).dtype, []) for _ in range(2)]
        function = Function(reduction_function(*pair), pair)

    def lower(x: Tensor, start: Tensor, axes: list[int] | None) -> Tensor:
        signature = [(v.dtype, v.dims) for v in function._inputs + function._outputs]
        if signature != [(x.dtype, ())] * 3 or len(function._outputs) != 1:
            raise InvalidTypeError(
                f"expected a function of two {x.dtype} to one, but got {function}"
            )
        check_one_type(x, start)
        listed = range(x.rank) if axes is None else sorted({*map(x.axis, wholes(axes, "axes"))})
        kept = [axis for axis in range(x.rank) if axis not in listed]
        rows = moves.regroup(moves.transpose(x, [*listed, *kept]), [len(listed), len(kept)])

        def body(turn: Tensor, states: list[Tensor]) -> tuple[None, list[Tensor], list[Tensor]]:
            row = moves.take(rows, turn)
            (folded,) = function._inline(moves.reshape_like(states[0], row), row)
            return None, [moves.expand(folded, moves.shape_of(row))], []

        first = moves.expand(moves.scalar(start), [moves.size_of(rows, 1)])
        (last,), _ = control.loop(x.builder, moves.size_of(rows, 0), None, [first], body)
        return moves.reshape(last, [fixed_dims(x)[axis] for axis in kept])

    return make("Reduce", name, lower, data, initial, axes=reduction_axes)


def _backward(
    targets: Sequence[Tensor], seeds: Sequence[Tensor], sources: Sequence[Tensor]
) -> list[Tensor]:
    builder = sources[0].builder
    if any(source.is_constant for source in sources):
        raise InvalidValueError("cannot differentiate by a value that also decides a shape")
    names = [builder.call("assign", target, folds=False).name for target in targets]
    seeded = [builder.name_of(seed) for seed in seeds] or [""] * len(names)
    found = builder.block._append_backward(names, seeded, [each.name for each in sources], [])
    # Saving and export keep a Program's forward ops alone.
    for block in map(builder.program.desc.block, range(builder.program.desc.num_blocks())):
        for op in map(block.op, range(block.op_size())):
            op._set_attr("op_role", 0)
    feeds = frozenset().union(*(each.feeds for each in (*targets, *seeds)))
    return [
        moves.reshape_like(Tensor(builder, x.dtype, x.dims, found[x.name], feeds=feeds), x)
        if x.name in found
        else moves.full(builder, moves.shape_of(x), 0, x.dtype)
        for x in sources
    ]


def gradients(
    targets: Data, parameters: Sequence[Node], seeds: Data = None, name: Name = None
) -> Node:
    """An output for each parameter: the gradient of the targets' sum, or of sum(target * seed).

    `targets` is a node or a list of them, and `seeds` is alike.
    """
    is_list = isinstance(targets, list | tuple)
    ends, sources = list(targets) if is_list else [targets], list(parameters)
    weights = [] if seeds is None else list(seeds) if is_list else [seeds]
    if not sources or not all(isinstance(each, Parameter) for each in sources):
        raise UserInputError(
            f"gradients: expected parameters to differentiate by, but got {sources}"
        )
    if not ends or len(weights) not in (0, len(ends)):
        raise UserInputError(f"gradients: expected targets and a seed for each, but got {ends}")
    weights = [of_one_type(end, weight)[1] for end, weight in zip(ends, weights)]

    def parted(tensors: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        if not all(is_float(each.dtype) for each in tensors):
            raise InvalidTypeError(f"expected real targets and parameters, but got {list(tensors)}")
        parts = [tensors[: len(ends)], tensors[len(ends) : -len(sources)], tensors[-len(sources) :]]
        for target, seed in zip(*parts[:2]):
            check_dims("a seed", seed, *target.dims)
        return parts

    return make(
        "Gradients",
        name,
        lambda *tensors: _backward(*parted(tensors)),
        *ends,
        *weights,
        *sources,
        gives=range(-len(sources), 0),
        outline=lambda *tensors: [stand_in(x, x.dims) for x in parted(tensors)[2]],
    )
