"""Compares what InferShape says while a Program is built with what a run gave."""

from oarlock.fluid.framework import Block, Program
from oarlock.testing._case import Case
from oarlock.testing._run import Run, names_by_slot, output_variable


def check_inference(run: Run) -> None:
    block = _one_op_block(run.case)
    # Where sizes come as tensors, InferShape takes the overridden attribute's word, true or not.
    sizes_are_hints = any(
        value.data.dtype.kind == "i" and run.case.slot_of(value).optional
        for value in run.case.inputs
    )
    for value in run.case.outputs:
        declared, real = block.var(output_variable(value.name)), run.tensor(value.name)
        shape = real.shape()
        fits = len(declared.shape) == len(shape) and all(
            sizes_are_hints or said in (-1, size) for said, size in zip(declared.shape, shape)
        )
        levels = len(real.recursive_sequence_lengths())
        if not fits or declared.dtype != real._dtype() or declared.lod_level != levels:
            raise AssertionError(
                f"{run.describe()}: output {value.name} is {real._dtype().name} {list(shape)} with "
                f"{levels} LoD levels, but InferShape said {declared.dtype.name} "
                f"{list(declared.shape)} with {declared.lod_level}"
            )


def _one_op_block(case: Case) -> Block:
    block = Program().global_block()
    for name, value in {value.name: value for value in case.inputs}.items():
        block.create_var(
            name=name,
            shape=value.data.shape,
            dtype=value.data.dtype,
            lod_level=len(value.lod or []),
        )
    for value in case.outputs:
        block.create_var(name=output_variable(value.name))
    block.append_op(
        type=case.op_type,
        inputs=names_by_slot((value.slot, value.name) for value in case.inputs),
        outputs=names_by_slot((value.slot, output_variable(value.name)) for value in case.outputs),
        attrs=case.attrs,
    )
    return block
