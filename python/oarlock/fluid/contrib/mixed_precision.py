"""Training with products and convolutions in 16-bit floats, and all else in float32."""

from collections.abc import Iterable
from typing import Any

from oarlock._dtypes import VarType
from oarlock.errors import InvalidValueError
from oarlock.fluid import layers, unique_name
from oarlock.fluid._sparse import Gradient
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Block, Operator, Program, program_guard
from oarlock.fluid.layers._helper import Layer
from oarlock.fluid.layers.branches import _only_if
from oarlock.fluid.optimizer._base import Optimizer, _Pairs, _Variables

__all__ = ["AutoMixedPrecisionLists", "OptimizerWithMixedPrecision", "decorate"]

_PRODUCTS = ("bmm", "matmul", "matmul_v2", "mul")
_CONVOLUTIONS = ("conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "depthwise_conv2d")


class AutoMixedPrecisionLists:
    """Which ops run in 16 bits. One that touches a variable of custom_black_varnames does not."""

    def __init__(
        self,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        custom_black_varnames: Iterable[str] | None = None,
    ) -> None:
        added, removed = set(custom_white_list or ()), set(custom_black_list or ())
        if added & removed:
            raise InvalidValueError(
                f"an op cannot be on both lists, but got {sorted(added & removed)}"
            )
        self.white_list = {*_PRODUCTS, *_CONVOLUTIONS, *added} - removed
        self.black_varnames = set(custom_black_varnames or ())


def _narrow_op(block: Block, index: int, dtype: VarType) -> None:
    """Casts the op's float32 inputs, and casts its results back under their old names."""
    op, layer = block.ops[index], Layer("narrowed", block=block)

    def twins(slots: dict[str, list[str]]) -> tuple[dict[str, list[str]], dict[str, str]]:
        wide = [
            n
            for names in slots.values()
            for n in names
            if block._var_recursive(n).dtype == VarType.FP32
        ]
        narrow = {name: layer.temporary(dtype=dtype).name for name in dict.fromkeys(wide)}
        return {slot: [narrow.get(n, n) for n in names] for slot, names in slots.items()}, narrow

    (inputs, read), (outputs, written) = twins(op.desc.inputs()), twins(op.desc.outputs())
    steps: list[tuple[Any, ...]] = [
        *(
            ("cast", {"X": a}, {"Out": b}, {"in_dtype": VarType.FP32, "out_dtype": dtype})
            for a, b in read.items()
        ),
        (op.type, inputs, outputs, op.all_attrs()),
        *(
            ("cast", {"X": b}, {"Out": a}, {"in_dtype": dtype, "out_dtype": VarType.FP32})
            for a, b in written.items()
        ),
    ]
    if read:
        block._remove_op(index)
        for offset, step in enumerate(steps):
            block._insert_op(index + offset, *step)


def _narrow_program(program: Program, lists: AutoMixedPrecisionLists, dtype: VarType) -> None:
    for block in program.blocks:
        for index, op in reversed(list(enumerate(block.ops))):
            names = {*op.input_arg_names, *op.output_arg_names}
            if op.type in lists.white_list and not names & lists.black_varnames:
                _narrow_op(block, index, dtype)


class OptimizerWithMixedPrecision:
    """What `decorate` returns."""

    def __init__(
        self,
        optimizer: Optimizer,
        lists: AutoMixedPrecisionLists,
        dtype: VarType,
        scale: float,
        adaptation: dict[str, Any],
    ) -> None:
        self._optimizer, self._lists, self._dtype = optimizer, lists, dtype
        self._first_scale, self._adaptation = scale, adaptation
        self._scale: Variable | None = None
        self._scaled_loss: Variable | None = None

    def get_loss_scaling(self) -> Variable | None:
        """The persistable factor, once minimize has made one."""
        return self._scale

    def get_scaled_loss(self) -> Variable | None:
        return self._scaled_loss

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: _Variables | None = None,
        no_grad_set: _Variables | None = None,
    ) -> tuple[list[Operator], _Pairs]:
        """Narrows the loss's program. A step whose gradients are not finite updates nothing."""
        program = loss.block.program
        _narrow_program(program, self._lists, self._dtype)
        if self._dtype == VarType.BF16:
            self._scaled_loss = loss
            return self._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set)
        with program_guard(program, startup_program):
            name = unique_name.generate("loss_scaling")
            self._scale = layers.create_global_var(
                [1], self._first_scale, "float32", True, name=name
            )
            self._scaled_loss = loss * self._scale
            pairs = self._optimizer.backward(self._scaled_loss, None, parameter_list, no_grad_set)
            with program._optimizing():
                pairs, overflowed = self._unscaled(pairs)
                with _only_if("mixed precision", layers.logical_not(overflowed)):
                    return self._optimizer.apply_gradients(pairs), pairs

    def _unscaled(self, pairs: _Pairs) -> tuple[_Pairs, Variable]:
        layer, gradients = Layer("unscaled"), [Gradient(grad) for _, grad in pairs]
        values, overflowed = [layer.temporary() for _ in pairs], layer.temporary()
        layer.block.append_op(
            "check_finite_and_unscale",
            {"X": [grad.values for grad in gradients], "Scale": self._scale},
            {"Out": values, "FoundInfinite": overflowed},
        )
        good, bad = (layers.create_global_var([1], 0, "int32", persistable=True) for _ in range(2))
        inputs = {
            "FoundInfinite": overflowed,
            "PrevLossScaling": self._scale,
            "InGoodSteps": good,
            "InBadSteps": bad,
        }
        outputs = {"LossScaling": self._scale, "OutGoodSteps": good, "OutBadSteps": bad}
        layer.append("update_loss_scaling", {"X": values[0], **inputs}, self._adaptation, **outputs)
        return [(p, g.with_values(v)) for (p, _), g, v in zip(pairs, gradients, values)], overflowed


def decorate(
    optimizer: Optimizer,
    amp_lists: AutoMixedPrecisionLists | None = None,
    init_loss_scaling: float = 2**15,
    incr_every_n_steps: int = 1000,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2.0,
    decr_ratio: float = 0.8,
    use_dynamic_loss_scaling: bool = True,
    *,
    use_bf16: bool = False,
) -> OptimizerWithMixedPrecision:
    """In float16 with a scaled loss, or in bfloat16, whose range needs no scale."""
    adaptation = {
        "incr_every_n_steps": incr_every_n_steps,
        "decr_every_n_nan_or_inf": decr_every_n_nan_or_inf,
        "incr_ratio": incr_ratio,
        "decr_ratio": decr_ratio,
        "stop_update": not use_dynamic_loss_scaling,
    }
    lists, dtype = (
        amp_lists or AutoMixedPrecisionLists(),
        VarType.BF16 if use_bf16 else VarType.FP16,
    )
    return OptimizerWithMixedPrecision(optimizer, lists, dtype, init_loss_scaling, adaptation)
