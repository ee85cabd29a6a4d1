"""Every registered op has an OpTest class in this folder."""

from pathlib import Path

import pytest

from oarlock import registry
from op_support.suite import classes_in

# These take blocks, arrays, rank tables or SelectedRows,
# or run for their effects, so whole Programs test them.
CONTROL_FLOW = {
    "while",
    "conditional_block",
    "select_input",
    "tensor_array_to_tensor",
    "lod_rank_table",
    "max_sequence_len",
    "lod_tensor_to_array",
    "array_to_lod_tensor",
    "reorder_lod_tensor_by_rank",
    "shrink_rnn_memory",
    "merge_selected_rows",
    "get_tensor_from_selected_rows",
    "selected_rows_like",
    "write_to_array",
    "read_from_array",
    "lod_array_length",
    "beam_search_decode",
    "print",
    "py_func",
}


@pytest.fixture(scope="module")
def classes():
    return list(classes_in(Path(__file__).parent))


def public_ops():
    types = set(registry.op_types()) - CONTROL_FLOW
    # The secure ops have theirs in ../secure.
    others = ("prim.", "test.", "mpc_")
    return {op for op in types if not op.startswith(others) and not op.endswith("_grad")}


def test_each_op_has_a_class(classes):
    assert public_ops() - {case.op_type for case in classes} == set()


def test_each_differentiable_op_has_a_gradient_check(classes):
    differentiable = {op for op in public_ops() if registry.schema(op).differentiable}
    checked = {case.op_type for case in classes if hasattr(case, "test_gradient")}
    assert differentiable - checked == set()
