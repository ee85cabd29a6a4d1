"""Recurrent layers that are one op."""

import math

from oarlock._dtypes import DType
from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.initializer import Initializer, Uniform
from oarlock.fluid.layers._helper import Layer
from oarlock.fluid.layers.cells import _swapped
from oarlock.fluid.layers.dense import fc
from oarlock.fluid.layers.manipulation import concat
from oarlock.fluid.param_attr import ParamLike

_GRU_ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")


def _cells(layer: Layer, size: int, gates: int) -> int:
    if size <= 0 or size % gates:
        raise InvalidValueError(
            f"{layer.key}: size must be {gates} times the cells, but got {size}"
        )
    return size // gates


def _lstm_bias(
    layer: Layer, attr: ParamLike, cells: int, peepholes: bool, dtype: DType
) -> Variable:
    return layer.parameter(attr, [1, cells * (7 if peepholes else 4)], dtype, is_bias=True)


def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: DType = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """The hidden and cell states along each sequence. The input holds the `size` gates already."""
    layer = Layer("lstm", name)
    cells = _cells(layer, size, 4)
    inputs = {"Input": input, "H0": h_0, "C0": c_0}
    inputs["Weight"] = layer.parameter(param_attr, [cells, size], dtype)
    inputs["Bias"] = _lstm_bias(layer, bias_attr, cells, use_peepholes, dtype)
    attrs = {
        "use_peepholes": use_peepholes,
        "is_reverse": is_reverse,
        "gate_activation": gate_activation,
        "cell_activation": cell_activation,
        "candidate_activation": candidate_activation,
    }
    outputs = layer.append("lstm", inputs, attrs)
    return outputs["Hidden"], outputs["Cell"]


def dynamic_lstmp(
    input: Variable,
    size: int,
    proj_size: int,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    proj_activation: str = "tanh",
    dtype: DType = "float32",
    name: str | None = None,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> tuple[Variable, Variable]:
    """dynamic_lstm, with the hidden state projected to proj_size."""
    layer = Layer("lstmp", name)
    cells = _cells(layer, size, 4)
    inputs = {"Input": input, "H0": h_0, "C0": c_0}
    inputs["Weight"] = layer.parameter(param_attr, [proj_size, size], dtype)
    inputs["ProjWeight"] = layer.parameter(param_attr, [cells, proj_size], dtype)
    inputs["Bias"] = _lstm_bias(layer, bias_attr, cells, use_peepholes, dtype)
    attrs = {
        "use_peepholes": use_peepholes,
        "is_reverse": is_reverse,
        "gate_activation": gate_activation,
        "cell_activation": cell_activation,
        "candidate_activation": candidate_activation,
        "proj_activation": proj_activation,
        "cell_clip": cell_clip,
        "proj_clip": proj_clip,
    }
    outputs = layer.append("lstmp", inputs, attrs)
    return outputs["Projection"], outputs["Cell"]


def _gru_parameters(
    layer: Layer, cells: int, dtype: DType, param_attr: ParamLike, bias_attr: ParamLike
) -> dict[str, Variable | None]:
    weight = layer.parameter(param_attr, [cells, 3 * cells], dtype)
    return {"Weight": weight, "Bias": layer.bias(bias_attr, [1, 3 * cells], dtype)}


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """The `size` hidden states along each sequence. The input holds three times as many gates."""
    layer = Layer("gru")
    parameters = _gru_parameters(layer, size, input.dtype, param_attr, bias_attr)
    attrs = {"is_reverse": is_reverse, "origin_mode": origin_mode}
    names = {"gate_activation": gate_activation, "activation": candidate_activation}
    return layer.call("gru", {"Input": input, "H0": h_0, **parameters}, attrs | names)


def gru_unit(
    input: Variable,
    hidden: Variable,
    size: int,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Variable, Variable, Variable]:
    """One step on `size` gates: the next state, the reset one, and the gates."""
    layer = Layer("gru_unit")
    names = {"activation": activation, "gate_activation": gate_activation}
    if not set(names.values()) <= set(_GRU_ACTIVATIONS):
        raise InvalidValueError(f"gru_unit: expected one of {_GRU_ACTIVATIONS}, but got {names}")
    parameters = _gru_parameters(layer, _cells(layer, size, 3), input.dtype, param_attr, bias_attr)
    attrs = {attr: _GRU_ACTIVATIONS.index(name) for attr, name in names.items()}
    inputs = {"Input": input, "HiddenPrev": hidden, **parameters}
    outputs = layer.append("gru_unit", inputs, attrs | {"origin_mode": origin_mode})
    return outputs["Hidden"], outputs["ResetHiddenPrev"], outputs["Gate"]


def lstm_unit(
    x_t: Variable,
    hidden_t_prev: Variable,
    cell_t_prev: Variable,
    forget_bias: float = 0.0,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """One step, with its own projection of the input: the next hidden and cell states."""
    layer = Layer("lstm_unit", name)
    gates = fc(
        concat([x_t, hidden_t_prev], 1), 4 * layer.size_of(cell_t_prev, 1), 1, param_attr, bias_attr
    )
    outputs = layer.append(
        "lstm_unit", {"X": gates, "C_prev": cell_t_prev}, {"forget_bias": forget_bias}
    )
    return outputs["H"], outputs["C"]


def lstm(
    input: Variable,
    init_h: Variable,
    init_c: Variable,
    max_len: int,
    hidden_size: int,
    num_layers: int,
    dropout_prob: float = 0.0,
    is_bidirec: bool = False,
    is_test: bool = False,
    name: str | None = None,
    default_initializer: Initializer | None = None,
    seed: int = -1,
) -> tuple[Variable, Variable, Variable]:
    """Layers of LSTM over [batch, time, width]: all outputs, and the last hidden and cell states.

    The states are [layers * directions, batch, hidden_size]. Any length will do, whatever max_len.
    """
    layer, sides, gates = Layer("lstm", name), 1 + is_bidirec, 4 * hidden_size
    bound = 1 / math.sqrt(hidden_size)
    widths = [layer.size_of(input, 2)] * sides + [sides * hidden_size] * sides * (num_layers - 1)
    shapes = [[gates, size] for width in widths for size in (width, hidden_size)]
    weights = [
        layer.parameter(None, shape, input.dtype, default_initializer or Uniform(-bound, bound))
        for shape in shapes + [[gates]] * len(shapes)
    ]
    attrs = {"mode": "LSTM", "hidden_size": hidden_size, "num_layers": num_layers}
    attrs |= {"is_bidirec": is_bidirec, "input_size": widths[0], "seed": max(seed, 0)}
    inputs = {"Input": _swapped(input), "PreState": [init_h, init_c], "WeightList": weights}
    out, hidden, cell = (layer.temporary() for _ in range(3))
    outputs = {"Out": out, "State": [hidden, cell]}
    outputs |= {slot: layer.temporary(stop_gradient=True) for slot in ("Reserve", "DropoutState")}
    layer.block.append_op(
        "rnn", inputs, outputs, attrs | {"dropout_prob": dropout_prob, "is_test": is_test}
    )
    return _swapped(out), hidden, cell
