"""Turns a plain program into a secure one whose variables have the same names."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from oarlock import registry
from oarlock._dtypes import VarType
from oarlock.errors import InvalidTypeError, UnimplementedError
from oarlock.fluid._variable import Parameter, Variable, name_of
from oarlock.fluid.framework import _BACKWARD, _FORWARD, Block, Operator, Program, program_guard
from oarlock.fluid.layers._helper import Layer
from oarlock.mpc._secrecy import PREFIX
from oarlock.mpc._variables import SecureLayer, as_shared
from oarlock.mpc.backward import append_backward
from oarlock.mpc.optimizer import _GRADIENT_SCALE

# Ops whose secure twins take the same slots and attributes.
TWINS = [
    "batch_norm",
    "conv2d",
    "elementwise_add",
    "elementwise_mul",
    "elementwise_sub",
    "mean",
    "mul",
    "pool2d",
    "relu",
    "scale",
    "sigmoid_cross_entropy_with_logits",
    "softmax_with_cross_entropy",
    "square",
    "sum",
]
# Plain ops that serve for shares, and their attributes that count axes.
MOVES = {
    "assign": (),
    "concat": ("axis",),
    "reduce_sum": ("dim",),
    "slice": ("axes", "decrease_axis"),
    "split": ("axis",),
    "stack": ("axis",),
    "transpose": ("axis",),
    "transpose2": ("axis",),
}
RESHAPES = [
    "flatten",
    "flatten2",
    "flatten_contiguous_range",
    "reshape",
    "reshape2",
    "squeeze",
    "squeeze2",
    "unsqueeze",
    "unsqueeze2",
]
_UPDATES = ("sgd", "adam")
# A twin lacks these, and means what the plain op does whatever they say.
_WITHOUT_EFFECT = ("lazy_mode", "numeric_stable_mode", "min_row_size_to_use_multithread")


def role_of(op: Operator) -> int:
    """Without the mark that Paddle gives to the loss."""
    return int(op.all_attrs().get("op_role", _FORWARD)) & 0xFF


def schema_attrs(op: Operator) -> dict[str, Any]:
    return {attr.name: op.attr(attr.name) for attr in registry.schema(op.type).attrs}


def moved_attrs(op: Operator, shift: int) -> dict[str, Any]:
    """With the axis of the shares put in front, or for a shift of -1 taken away."""
    attrs = schema_attrs(op)
    for name in MOVES[op.type]:
        given = attrs[name]
        axes = [
            axis + shift * (axis >= 0) for axis in (given if isinstance(given, list) else [given])
        ]
        attrs[name] = axes if isinstance(given, list) else axes[0]
    if op.type.startswith("transpose"):
        attrs["axis"] = [0, *attrs["axis"]] if shift > 0 else attrs["axis"][1:]
    return attrs


def declare(block: Block, like: Variable, shape: Sequence[int], dtype: VarType) -> Variable:
    """An input or a stored value of the other program."""
    if isinstance(like, Parameter):
        return block.create_parameter(like.name, shape, dtype, like.trainable)
    settings = like.persistable, like.stop_gradient, like.desc.need_check_feed()
    return block.create_var(like.name, shape, dtype, None, None, *settings)


def needed_for(ops: Sequence[Operator], names: Iterable[str]) -> list[Operator]:
    needed, kept = set(names), []
    for op in reversed(ops):
        if not needed.isdisjoint(op.output_arg_names):
            needed = needed - set(op.output_arg_names) | set(op.input_arg_names)
            kept.append(op)
    return kept[::-1]


def _unsupported(op: Operator, what: str = "") -> UnimplementedError:
    return UnimplementedError(f"the op '{op.type}'{what and ' with '}{what} has no secure form")


class _Rewriter:
    def __init__(self, plain: Block, secure: Block) -> None:
        self._plain = plain
        self._block = secure
        self._layer = SecureLayer("secure", block=secure)
        self._public: set[str] = set()
        self._softmaxes: dict[str, Operator] = {}
        self.rules = {
            **dict.fromkeys([*TWINS, "depthwise_conv2d", *_UPDATES], self._twin),
            **dict.fromkeys(MOVES, self._move),
            **dict.fromkeys(RESHAPES, self._reshape),
            **dict.fromkeys(("sigmoid", "tanh"), self._activation),
            **dict.fromkeys(("matmul", "matmul_v2"), self._matmul),
            **dict.fromkeys(("cross_entropy", "cross_entropy2"), self._cross_entropy),
            "dropout": self._dropout,
            "reduce_mean": self._reduce_mean,
            "softmax": self._softmax,
            "square_error_cost": self._square_error,
        }

    def run(self, ops: Sequence[Operator]) -> None:
        backward = [op for op in ops if role_of(op) & _BACKWARD]
        self._refuse_unsupported([op for op in ops if not role_of(op) & _BACKWARD], backward)
        for op in ops:
            if op in backward[:1]:
                self._differentiate(backward)
            elif not role_of(op) & _BACKWARD:
                with self._block.program._in_role(role_of(op)):
                    self._convert(op)

    def _differentiate(self, backward: Sequence[Operator]) -> None:
        """Only as far as the plain program does."""
        written = [name for op in backward for name in op.output_arg_names]
        if sum(not any("@GRAD" in name for name in op.input_arg_names) for op in backward) > 1:
            raise UnimplementedError("a program with several backward passes has no secure form")
        reached = {name.partition("@GRAD")[0] for name in written}
        blocked = (self._plain.vars.keys() & self._block.vars.keys()) - reached
        append_backward(self._block.var(written[0].removesuffix("@GRAD")), no_grad_set=blocked)

    def _refuse_unsupported(self, ops: Sequence[Operator], backward: Sequence[Operator]) -> None:
        """A forward pass's inputs and parameters are secret. Constants and schedules are not."""
        secret = {name for op in backward for name in op.output_arg_names}
        lacking = set()
        for op in ops:
            reads = set(op.input_arg_names)
            if role_of(op) == _FORWARD and not all(name.endswith("COUNTER@") for name in reads):
                secret |= reads - self._public
            if secret.isdisjoint(reads):
                self._public.update(op.output_arg_names)
                continue
            secret.update(op.output_arg_names)
            if op.type not in self.rules:
                lacking.add(op.type)
        if both := sorted(secret & self._public):
            raise UnimplementedError(
                f"'{both[0]}' holds both a constant and a secret. Give each its own variable"
            )
        if lacking:
            raise UnimplementedError(
                f"these ops have no secure form: {', '.join(sorted(lacking))}. If no result that "
                "you need depends on them, name those that you need in `targets`"
            )

    def _convert(self, op: Operator) -> None:
        if self._public.issuperset(op.output_arg_names):
            inputs = {slot: [self._known(n) for n in op.input(slot)] for slot in op.input_names}
            self._block.append_op(op.type, inputs, self._outputs(op), schema_attrs(op))
        else:
            self.rules[op.type](op)

    def _known(self, name: str) -> Variable:
        if not self._block.has_var(name):
            plain = self._plain.var(name)
            declare(self._block, plain, plain.shape, plain.dtype)
        return self._block.var(name)

    def _secret(self, name: str) -> Variable:
        if name in self._public:
            known = self._known(name).astype("float64")
            return self._layer.call("share", {"X": known})
        if not self._block.has_var(name):
            plain = self._plain.var(name)
            if plain.lod_level:
                raise UnimplementedError(f"sequences cannot be rewritten, but got {plain}")
            declare(self._block, plain, [2, *plain.shape], VarType.INT64)
        return as_shared(self._block.var(name))

    def _operand(self, op: Operator, slot: str = "X") -> Variable:
        return self._secret(op.input(slot)[0])

    def _outputs(self, op: Operator) -> dict[str, list[str]]:
        for plain in map(self._plain.var, op.output_arg_names):
            self._block.create_var(
                plain.name, persistable=plain.persistable, stop_gradient=plain.stop_gradient
            )
        return {slot: op.output(slot) for slot in op.output_names}

    def _result(self, op: Operator, value: Variable, slot: str = "Out") -> None:
        """Gives the value its plain name, and the shape [1] of a full reduction."""
        if value.shape == (2,) and self._plain.var(op.output(slot)[0]).shape == (1,):
            value = self._layer.move("reshape2", value, shape=[2, 1])
        self._block.append_op("assign", {"X": value}, {"Out": self._outputs(op)[slot]})

    def _twin(self, op: Operator) -> None:
        twin = registry.schema(PREFIX + op.type.removeprefix("depthwise_"))
        attrs, takes = schema_attrs(op), {attr.name for attr in twin.attrs}
        for attr in registry.schema(op.type).attrs:
            if attr.name not in (*takes, *_WITHOUT_EFFECT) and attrs[attr.name] != attr.default:
                raise _unsupported(op, f"{attr.name}={attrs[attr.name]!r}")
        attrs = {name: value for name, value in attrs.items() if name in takes}
        if op.type == "adam":
            attrs["gradient_scale"] = _GRADIENT_SCALE
        slots = {s.name: s for s in twin.inputs if (twin.type, s.name) != ("mpc_conv2d", "Bias")}
        inputs = {}
        for name in filter(op.input, op.input_names):
            if name not in slots:
                raise _unsupported(op, f"the input {name}")
            read = self._secret if slots[name].dtypes == ("int64",) else self._known
            inputs[name] = [read(variable) for variable in op.input(name)]
        outputs = {s.name: [self._layer.temporary().name] for s in twin.outputs if not s.optional}
        outputs |= {slot: names for slot, names in self._outputs(op).items() if slot in outputs}
        self._block.append_op(twin.type, inputs, outputs, attrs)

    def _only_input(self, op: Operator) -> dict[str, list[Variable]]:
        first = registry.schema(op.type).inputs[0].name
        if others := [slot for slot in op.input_names if slot != first and op.input(slot)]:
            raise _unsupported(op, f"the input {others[0]}")
        return {first: [self._secret(name) for name in op.input(first)]}

    def _move(self, op: Operator) -> None:
        inputs, attrs = self._only_input(op), moved_attrs(op, 1)
        if op.type == "reduce_sum":
            self._result(op, self._summed(op))
        elif op.type == "slice":
            self._result(op, Layer("secure", block=self._block).call("slice", inputs, attrs))
        else:
            self._block.append_op(op.type, inputs, self._outputs(op), attrs)

    def _reduced_axes(self, op: Operator) -> list[int]:
        rank = len(self._plain.var(op.input("X")[0]).shape)
        axes = range(rank) if op.attr("reduce_all") or not op.attr("dim") else op.attr("dim")
        return [axis % rank + 1 for axis in axes]

    def _summed(self, op: Operator) -> Variable:
        x, axes = self._operand(op), self._reduced_axes(op)
        return (
            self._layer.move("reduce_sum", x, dim=axes, keep_dim=op.attr("keep_dim")) if axes else x
        )

    def _reduce_mean(self, op: Operator) -> None:
        x, axes = self._operand(op), self._reduced_axes(op)
        sizes = [x.shape[axis] for axis in axes]
        if len(axes) == len(x.shape) - 1 and not op.attr("keep_dim"):
            return self._result(op, self._layer.call("mean", {"X": x}))
        if min(sizes, default=1) < 1:
            raise _unsupported(op, "an axis of unknown size")
        self._result(op, self._summed(op) / math.prod(sizes))

    def _reshape(self, op: Operator) -> None:
        ((x,),) = self._only_input(op).values()
        shape = (
            op.attr("shape") if op.has_attr("shape") else self._plain.var(op.output("Out")[0]).shape
        )
        if list(shape).count(-1) > 1:
            raise _unsupported(op, "several unknown sizes")
        self._result(op, self._layer.move("reshape2", x, shape=[2, *shape]))

    def _activation(self, op: Operator) -> None:
        self._result(op, self._layer.activate(self._operand(op), op.type))

    def _softmax(self, op: Operator) -> None:
        self._softmaxes[op.output("Out")[0]] = op
        self._result(op, self._layer.softmax(self._operand(op), op.attr("axis")))

    def _cross_entropy(self, op: Operator) -> None:
        softmax = self._softmaxes.get(op.input("X")[0])
        if softmax is None or softmax.attr("axis") not in (-1, len(self._operand(op).shape) - 2):
            raise _unsupported(op, "an input that is no softmax over the last axis")
        if self._plain.var(op.input("X")[0]).stop_gradient:
            raise _unsupported(op, "a softmax that stops gradients")
        if op.attr("ignore_index") != -100:
            raise _unsupported(op, "ignore_index")
        inputs = {"Logits": self._operand(softmax), "Label": self._operand(op, "Label")}
        attrs = {"soft_label": op.has_attr("soft_label") and op.attr("soft_label")}
        self._result(
            op, self._layer.append("softmax_with_cross_entropy", inputs, attrs)["Loss"], "Y"
        )

    def _square_error(self, op: Operator) -> None:
        difference = self._operand(op) - self._operand(op, "Y")
        self._result(op, self._layer.activate(difference, "square"))

    def _dropout(self, op: Operator) -> None:
        if not op.attr("is_test"):
            raise _unsupported(op, "is_test=False")
        is_scaled = op.attr("dropout_implementation") == "downgrade_in_infer"
        self._result(op, self._operand(op) * (1 - op.attr("dropout_prob") if is_scaled else 1))

    def _matmul(self, op: Operator) -> None:
        x, y, attrs = self._operand(op), self._operand(op, "Y"), op.all_attrs()
        if len(x.shape) < 3 or len(y.shape) != 3 or attrs.get("head_number", 1) != 1:
            raise _unsupported(op, "a vector, or a stack of matrices as Y")
        factors = {"X": x, "Y": y}
        for slot, factor in factors.items():
            if attrs.get(f"transpose_{slot}") or attrs.get(f"trans_{slot.lower()}"):
                *others, row, column = range(len(factor.shape))
                factors[slot] = self._layer.move("transpose2", factor, axis=[*others, column, row])
        product = self._layer.call("mul", factors, {"x_num_col_dims": len(x.shape) - 2})
        self._result(op, product * attrs.get("alpha", 1.0))


def rewrite(program: Program, targets: Sequence[Variable | str] | None = None) -> Program:
    """A secure copy, in which inputs, parameters and all that follows from them are shares.

    With `targets`, it is of the forward ops that they need, as for a test. Otherwise SGD and Adam
    are kept. Values are not touched: see `Simulation.deal` and `data_utils.aby3.encrypt_model`.
    """
    if not isinstance(program, Program):
        raise InvalidTypeError(f"rewrite expected a Program, but got {program!r}")
    if program.num_blocks > 1:
        raise UnimplementedError(f"a secure program has one block, but got {program.num_blocks}")
    plain = program.clone(for_test=targets is not None).global_block()
    # The new backward pass takes its own snapshots.
    ops = [op for op in plain.ops if op.type not in ("mpc_init", "prim.snapshot")]
    if targets is not None:
        ops = needed_for(ops, [plain.var(name_of(target, "targets")).name for target in targets])
    secure = Program()
    with program_guard(secure, Program()):
        _Rewriter(plain, secure.global_block()).run(ops)
    return secure
