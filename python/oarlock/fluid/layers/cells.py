"""Recurrent cells, and `rnn`, which runs one over padded sequences."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

from oarlock._dtypes import DType
from oarlock.errors import UnimplementedError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply
from oarlock.fluid.layers._nested import leaves, map_nested
from oarlock.fluid.layers.activation import sigmoid, tanh
from oarlock.fluid.layers.arithmetic import matmul
from oarlock.fluid.layers.manipulation import concat, reverse, shape, split, transpose, unsqueeze
from oarlock.fluid.layers.sequence import sequence_mask
from oarlock.fluid.layers.stepping import StaticRNN
from oarlock.fluid.layers.tensor import fill_constant_batch_size_like
from oarlock.fluid.param_attr import ParamLike, _to_attr

_Activation: TypeAlias = Callable[[Variable], Variable]


class RNNCell:
    """A subclass defines `call(inputs, states, **kwargs)`, which gives (outputs, next states)."""

    call: Callable[..., tuple[Any, Any]]

    def __call__(self, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not hasattr(self, "call"):
            raise UnimplementedError(f"{type(self).__name__} must define call(inputs, states)")
        return self.call(inputs, states, **kwargs)

    @property
    def state_shape(self) -> Any:
        """Without the batch: one shape, or several that are nested as the states are."""
        raise UnimplementedError(f"{type(self).__name__} needs initial states, or a state_shape")

    @property
    def state_dtype(self) -> Any:
        return "float32"

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: DType | None = None,
        init_value: float = 0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """Constant states, with the batch size of batch_ref."""
        like, dtypes = leaves(batch_ref)[0], leaves(self.state_dtype if dtype is None else dtype)

        def filled(sizes: Any) -> Any:
            if isinstance(sizes, dict):
                return {key: filled(inner) for key, inner in sizes.items()}
            if not all(isinstance(size, int) for size in sizes):
                return [filled(inner) for inner in sizes]
            own = dtypes.pop(0) if len(dtypes) > 1 else dtypes[0]
            batched = list(sizes) if sizes and sizes[0] == -1 else [-1, *sizes]
            return fill_constant_batch_size_like(like, batched, own, init_value, batch_dim_idx)

        return filled(self.state_shape if shape is None else shape)


class _GatedCell(RNNCell):
    def __init__(
        self,
        hidden_size: int,
        param_attr: ParamLike,
        bias_attr: ParamLike,
        gate_activation: _Activation | None,
        activation: _Activation | None,
        dtype: DType,
        name: str,
    ) -> None:
        self.hidden_size = hidden_size
        self._gate, self._activation = gate_activation or sigmoid, activation or tanh
        self._attrs, self._dtype, self._name = (param_attr, bias_attr), dtype, Layer(name).name
        # Those of each projection, which every later call shares.
        self._parameters: dict[str, list[Any]] = {}

    @property
    def state_dtype(self) -> Any:
        return self._dtype

    def _project(self, parts: list[Variable], gates: int, suffix: str = "") -> Variable:
        layer, x = Layer(self._name, self._name), concat(parts, 1)
        shapes = [layer.size_of(x, 1), gates * self.hidden_size], [gates * self.hidden_size]
        attrs = self._parameters.get(suffix) or [
            given and dataclasses.replace(given, name=given.name and given.name + suffix)
            for given in (attr is not False and _to_attr(attr) for attr in self._attrs)
        ]
        weight, bias = (
            attr and layer.parameter(attr, sizes, self._dtype, is_bias=len(sizes) == 1)
            for attr, sizes in zip(attrs, shapes)
        )
        self._parameters[suffix] = [made and made.name for made in (weight, bias)]
        product: Variable = matmul(x, weight)
        return product + bias if bias else product


class GRUCell(_GatedCell):
    """A GRU, whose update gate keeps the old state."""

    def __init__(
        self,
        hidden_size: int,
        param_attr: ParamLike = None,
        bias_attr: ParamLike = None,
        gate_activation: _Activation | None = None,
        activation: _Activation | None = None,
        dtype: DType = "float32",
        name: str = "GRUCell",
    ) -> None:
        super().__init__(
            hidden_size, param_attr, bias_attr, gate_activation, activation, dtype, name
        )

    def call(self, inputs: Variable, states: Variable) -> tuple[Variable, Variable]:
        reset, update = split(self._gate(self._project([inputs, states], 2, "_gate")), 2, 1)
        candidate = self._activation(self._project([inputs, reset * states], 1, "_candidate"))
        hidden = candidate + update * (states - candidate)
        return hidden, hidden

    @property
    def state_shape(self) -> Any:
        return [self.hidden_size]


class LSTMCell(_GatedCell):
    """An LSTM with the gates input, candidate, forget and output. Its states are [hidden, cell]."""

    def __init__(
        self,
        hidden_size: int,
        param_attr: ParamLike = None,
        bias_attr: ParamLike = None,
        gate_activation: _Activation | None = None,
        activation: _Activation | None = None,
        forget_bias: float = 1.0,
        dtype: DType = "float32",
        name: str = "LSTMCell",
    ) -> None:
        super().__init__(
            hidden_size, param_attr, bias_attr, gate_activation, activation, dtype, name
        )
        self._forget_bias = forget_bias

    def call(self, inputs: Variable, states: Any) -> tuple[Variable, list[Variable]]:
        admit, candidate, forget, output = split(self._project([inputs, states[0]], 4), 4, 1)
        kept = states[1] * self._gate(forget + self._forget_bias)
        cell = kept + self._gate(admit) * self._activation(candidate)
        hidden = self._activation(cell) * self._gate(output)
        return hidden, [hidden, cell]

    @property
    def state_shape(self) -> Any:
        return [[self.hidden_size], [self.hidden_size]]


def _swapped(x: Variable) -> Variable:
    """Between batch-major and time-major."""
    return transpose(x, [1, 0, *range(2, len(x.shape))])


def _chosen(flags: Variable, where_set: Variable, elsewhere: Variable) -> Variable:
    """`flags` has the leading axes of the other two."""
    trailing = list(range(len(flags.shape), len(where_set.shape)))
    condition = unsqueeze(flags, trailing) if trailing else flags
    return apply("where", {"Condition": condition, "X": where_set, "Y": elsewhere})


def rnn(
    cell: RNNCell,
    inputs: Any,
    initial_states: Any = None,
    sequence_length: Variable | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """The cell's outputs at each step, and its last states, which stay as they are in padding."""

    def by_step(x: Variable) -> Variable:
        x = x if time_major else _swapped(x)
        return reverse(x, 0) if is_reverse else x

    def as_given(x: Variable) -> Variable:
        x = reverse(x, 0) if is_reverse else x
        return x if time_major else _swapped(x)

    if initial_states is None:
        initial_states = cell.get_initial_states(inputs, batch_dim_idx=int(time_major))
    steps, live = map_nested(by_step, inputs), None
    if sequence_length is not None:
        live = _swapped(sequence_mask(sequence_length, shape(leaves(steps)[0])[0], "bool"))
        live = reverse(live, 0) if is_reverse else live

    loop = StaticRNN()
    with loop.step():
        step, states = map_nested(loop.step_input, steps), map_nested(loop.memory, initial_states)
        outputs, updated = cell(step, map_nested(lambda state: state, states), **kwargs)
        if live is not None:
            is_live = loop.step_input(live)
            updated = map_nested(lambda new, old: _chosen(is_live, new, old), updated, states)
        map_nested(loop.update_memory, states, updated)
        map_nested(loop.output, outputs)
    collected = iter(leaves(loop()))
    return (
        map_nested(lambda _: as_given(next(collected)), outputs),
        map_nested(loop._last_value, states),
    )
