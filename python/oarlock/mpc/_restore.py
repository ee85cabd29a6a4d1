"""The reverse of the rewrite: the plain form of a secure program's forward pass."""

from typing import Any

from oarlock import registry
from oarlock._dtypes import VarType
from oarlock.errors import UnimplementedError
from oarlock.fluid.framework import Block, Operator, Program
from oarlock.mpc._rewrite import MOVES, TWINS, declare, moved_attrs, schema_attrs
from oarlock.mpc._secrecy import PREFIX

_Slots = dict[str, list[str]]


def _as_classes(block: Block, inputs: _Slots) -> None:
    """A label that is fed takes integers, as in the plain model."""
    label = block.var(inputs["Label"][0])
    if not any(label.name in op.input_arg_names + op.output_arg_names for op in block.ops):
        label.desc.set_dtype(VarType.INT64)
    elif label.dtype != VarType.INT64:
        inputs["Label"] = [label.astype("int64").name]


def _append_twin(block: Block, op: Operator, inputs: _Slots, outputs: _Slots) -> None:
    op_type, attrs = op.type.removeprefix(PREFIX), schema_attrs(op)
    if attrs.get("use_relu"):
        raise UnimplementedError(f"the op '{op.type}' with use_relu has no plain form")
    if "Sigmoid" in outputs:
        block.append_op("sigmoid", {"X": inputs["X"]}, {"Out": outputs.pop("Sigmoid")})
    if "Softmax" in outputs:
        logits, label = (op.block.var(inputs[slot][0]) for slot in ("Logits", "Label"))
        attrs["soft_label"] = logits.shape == label.shape
        block.append_op(
            "softmax", {"X": logits.name}, {"Out": outputs["Softmax"]}, {"axis": attrs["axis"]}
        )
        if not attrs["soft_label"]:
            _as_classes(block, inputs)
        outputs["Softmax"] = [block.create_var().name]
    plain = registry.schema(op_type)
    block.append_op(
        op_type,
        inputs,
        {slot.name: outputs.get(slot.name) for slot in plain.outputs},
        {attr.name: attrs[attr.name] for attr in plain.attrs if attr.name in attrs},
    )


def _append(block: Block, op: Operator) -> None:
    inputs = {slot: op.input(slot) for slot in op.input_names}
    outputs = {slot: op.output(slot) for slot in op.output_names}
    attrs: dict[str, Any] = {}
    op_type = op.type
    if op_type.startswith(PREFIX) and op_type.removeprefix(PREFIX) in TWINS:
        return _append_twin(block, op, inputs, outputs)
    if op_type in ("mpc_share", "mpc_reveal"):
        op_type, attrs = (
            "cast",
            {"in_dtype": block.var(inputs["X"][0]).dtype, "out_dtype": VarType.FP32},
        )
    elif op_type == "mpc_lookup_table_v2" and op.attr("padding_idx") == -1:
        op_type, inputs = "matmul_v2", {"X": inputs["Ids"], "Y": inputs["W"]}
    elif op_type in MOVES:
        attrs = moved_attrs(op, -1)
    elif op_type in ("reshape", "reshape2"):
        attrs = {"shape": op.attr("shape")[1:]}
    elif all(op.block.var(name).dtype != VarType.INT64 for name in op.input_arg_names):
        attrs = schema_attrs(op)
    else:
        raise UnimplementedError(f"the op '{op.type}' has no plain form")
    block.append_op(op_type, inputs, outputs, attrs)


def restore(secure: Program) -> Program:
    """Its secrets are float32."""
    plain = Program()
    block = plain.global_block()
    for op in secure.clone(for_test=True).global_block().ops:
        for name in op.input_arg_names:
            if not block.has_var(name):
                like = op.block.var(name)
                is_shared = like.dtype == VarType.INT64
                declare(
                    block, like, like.shape[is_shared:], VarType.FP32 if is_shared else like.dtype
                )
        if op.type != "mpc_init":
            _append(block, op)
    return plain
