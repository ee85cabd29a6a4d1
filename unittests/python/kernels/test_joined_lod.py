"""Offsets that a kernel makes reach the later ops of its Plan."""

import numpy as np
import pytest

from oarlock import fluid


def sequences(*lengths):
    rows = np.arange(sum(lengths), dtype=np.float32)[:, None]
    return fluid.create_lod_tensor(rows, [list(lengths)], fluid.CPUPlace())


def after_concat(op_type, attrs):
    program = fluid.Program()
    with fluid.program_guard(program):
        joined = fluid.layers.concat([fluid.data(name, [-1, 1], lod_level=1) for name in "ab"])
        out = program.global_block().create_var()
        program.global_block().append_op(op_type, {"X": joined}, {"Out": out}, attrs)
    executor = fluid.Executor(fluid.CPUPlace())
    return lambda a, b: executor.run(program, {"a": a, "b": b}, [out], return_numpy=False)[0]


def test_one_binding_serves_other_offsets():
    pooled = after_concat("sequence_pool", {"pooltype": "SUM"})
    assert np.array(pooled(sequences(1, 3), sequences(3))).ravel().tolist() == [0, 6, 3]
    assert np.array(pooled(sequences(3, 1), sequences(3))).ravel().tolist() == [3, 3, 3]


@pytest.mark.parametrize("op_type", ["relu", "fill_zeros_like"])
def test_they_arrive_whether_or_not_the_rows_are_read(op_type):
    out = after_concat(op_type, {})(sequences(1, 3), sequences(0, 2))
    assert out.recursive_sequence_lengths() == [[1, 3, 0, 2]]
