"""What all layers do: name things, make parameters and append ops."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from oarlock import _dtypes, registry
from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid import _constants, unique_name
from oarlock.fluid._variable import Parameter, Variable
from oarlock.fluid.framework import Block, default_main_program, default_startup_program
from oarlock.fluid.initializer import Constant, Initializer, Xavier
from oarlock.fluid.param_attr import ParamLike, _to_attr

# Integers that may be known only at run time: as one tensor, or as a list that holds some.
Sizes: TypeAlias = Sequence[int | Variable] | Variable


def initialize_once(variable: Variable, initializer: Initializer) -> None:
    """Gives the startup program a twin of the variable, and an op to fill it unless it has one."""
    block = default_startup_program().global_block()
    is_filled = block.has_var(variable.name) and any(
        variable.name in op.output_arg_names for op in block.ops
    )
    if isinstance(variable, Parameter):
        twin: Variable = block.create_parameter(
            variable.name, variable.shape, variable.dtype, variable.trainable
        )
    else:
        twin = block.create_var(variable.name, variable.shape, variable.dtype, persistable=True)
    if not is_filled:
        initializer(twin, block)


class Layer:
    """One call of a layer function. Its variables are `<name>.w_0`, `<name>.tmp_0` and so on."""

    def __init__(self, key: str, name: str | None = None, block: Block | None = None) -> None:
        self.key = key
        self.name = unique_name.generate(key) if name is None else name
        self.block = block or default_main_program().current_block()

    def shape_of(self, variable: Variable, rank: int | None = None) -> tuple[int, ...]:
        if not isinstance(variable, Variable):
            raise InvalidTypeError(
                f"{self.key}: the input must be a Variable, but got {variable!r}"
            )
        if rank is not None and len(variable.shape) != rank:
            raise InvalidValueError(
                f"{self.key}: the input must have rank {rank}, but got {variable}"
            )
        return variable.shape

    def size_of(self, variable: Variable, axis: int) -> int:
        """A size that a parameter's shape depends on."""
        shape = self.shape_of(variable)
        if not -len(shape) <= axis < len(shape) or shape[axis] < 0:
            raise InvalidValueError(
                f"{self.key}: the input must have a known size at axis {axis}, but got {variable}"
            )
        return shape[axis]

    def temporary(self, **settings: Any) -> Variable:
        # After unique_name.guard the counters may repeat a name that the program has.
        blocks = self.block.program.blocks
        while True:
            name = unique_name.generate(f"{self.name}.tmp")
            if not any(block.has_var(name) for block in blocks):
                return self.block.create_var(name, **settings)

    def parameter(
        self,
        attr: ParamLike,
        shape: Sequence[int],
        dtype: DType,
        default_initializer: Initializer | None = None,
        is_bias: bool = False,
    ) -> Parameter:
        given = _to_attr(attr)
        name = given.name or unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
        block = self.block.program.global_block()
        is_shared = block.has_var(name) and isinstance(block.var(name), Parameter)
        trainable = not block.var(name).stop_gradient if is_shared else given.trainable
        parameter = block.create_parameter(name, shape, dtype, trainable)
        if not is_shared:
            parameter.regularizer = given.regularizer
            parameter.optimize_attr = {"learning_rate": given.learning_rate}
            parameter.gradient_clip_attr = given.gradient_clip
            parameter.do_model_average = given.do_model_average
        is_drawn = not is_bias and parameter.dtype in _dtypes.FLOATS
        fallback = default_initializer or (Xavier() if is_drawn else Constant())
        initialize_once(parameter, given.initializer or fallback)
        return parameter

    def append(
        self,
        op_type: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        **given: Variable | None,
    ) -> dict[str, Variable]:
        """Appends an op. Outputs that are not given are made, but for the optional ones."""
        outputs = {}
        for slot in registry.schema(op_type).outputs:
            if (variable := given.get(slot.name)) is not None:
                outputs[slot.name] = variable
            elif not slot.optional:
                outputs[slot.name] = self.temporary(stop_gradient=slot.no_grad)
        self.block.append_op(op_type, inputs, outputs, attrs)
        return outputs

    def call(
        self,
        op_type: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        out: Variable | None = None,
    ) -> Variable:
        """Appends an op, and returns its main output."""
        main = next(slot.name for slot in registry.schema(op_type).outputs if not slot.intermediate)
        return self.append(op_type, inputs, attrs, **{main: out})[main]

    def activate(self, x: Variable, act: str | None) -> Variable:
        return x if act is None else self.call(act, {"X": x})

    def bias(self, attr: ParamLike, shape: Sequence[int], dtype: DType) -> Parameter | None:
        return None if attr is False else self.parameter(attr, shape, dtype, is_bias=True)

    def add_bias(self, x: Variable, attr: ParamLike, axis: int) -> Variable:
        if attr is False:
            return x
        bias = self.parameter(attr, [self.size_of(x, axis)], x.dtype, is_bias=True)
        return self.call("elementwise_add", {"X": x, "Y": bias}, {"axis": axis})

    def constant(self, value: Any, dtype: DType, shape: Sequence[int] = (1,)) -> Variable:
        attrs = {
            "shape": shape,
            "dtype": _dtypes.to_var_type(dtype),
            **_constants.fill_attrs(value),
        }
        return without_gradient(self.call("fill_constant", {}, attrs))

    def sizes(
        self, given: Sizes, attr: str, tensor_slot: str, list_slot: str
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The inputs and attributes that pass `given` to an op."""
        if isinstance(given, Variable):
            return {tensor_slot: given}, {}
        if not isinstance(given, list | tuple) or not any(isinstance(s, Variable) for s in given):
            return {}, {attr: given}
        tensors = [s if isinstance(s, Variable) else self.constant(s, VarType.INT64) for s in given]
        return {list_slot: tensors}, {attr: [-1 if isinstance(s, Variable) else s for s in given]}


def scalar(given: Any, attr: str, slot: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs and attributes that pass a number, or a Variable that holds one, to an op."""
    return ({slot: given}, {}) if isinstance(given, Variable) else ({}, {attr: given})


def without_gradient(variable: Variable) -> Variable:
    variable.stop_gradient = True
    return variable


def simple(
    op_type: str, x: Variable, name: str | None = None, out: Variable | None = None, **attrs: Any
) -> Variable:
    """A layer that is one op of one input."""
    slot = registry.schema(op_type).inputs[0].name
    return Layer(op_type, name).call(op_type, {slot: x}, attrs, out)


def apply(
    op_type: str, inputs: Mapping[str, Any], name: str | None = None, /, **attrs: Any
) -> Variable:
    """A layer that is one op. Returns its main output."""
    return Layer(op_type, name).call(op_type, inputs, attrs)


def apply_all(
    op_type: str,
    inputs: Mapping[str, Any],
    slots: Sequence[str],
    name: str | None = None,
    /,
    **attrs: Any,
) -> tuple[Variable, ...]:
    """Likewise, but returns these outputs."""
    layer = Layer(op_type, name)
    optional = [slot.name for slot in registry.schema(op_type).outputs if slot.optional]
    given = {slot: layer.temporary() for slot in slots if slot in optional}
    outputs = layer.append(op_type, inputs, attrs, **given)
    return tuple(outputs[slot] for slot in slots)


def listed(value: Any, count: int = 1) -> list[Any]:
    """A list as it is, or `count` times anything else."""
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0:
        return list(value)
    return [value] * count
