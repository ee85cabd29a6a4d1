"""Bad input raises, names its cause, and leaves the device and the parameters as they were."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock
from gpu_support import NAME, PLACE, on_device
from oarlock import fluid, ops
from oarlock.fluid import layers

TABLE = np.arange(12, dtype="float32").reshape(6, 2)


def look_up(index):
    return ops.lookup_table_v2(W=TABLE, Ids=np.array([0, index]), place=PLACE)[1]


@pytest.mark.parametrize("index", [6, -1, 2**40])
def test_an_index_out_of_range(index):
    with pytest.raises(IndexError, match=rf"lookup_table_v2.*\[0, 6\), but got {index}"):
        look_up(index)
    assert_array_equal(look_up(5), TABLE[5])


@pytest.mark.parametrize("op_type", ["elementwise_div", "elementwise_mod", "elementwise_floordiv"])
@pytest.mark.parametrize("dividend", [np.int32(-7), np.uint64(2**63)])
def test_an_integer_divided_by_zero(op_type, dividend):
    x = np.array([dividend])
    with pytest.raises(ValueError, match=f"{op_type}.*cannot divide the integer {dividend} by 0"):
        getattr(ops, op_type)(X=x, Y=0 * x, place=PLACE)


def test_too_much_memory():
    with pytest.raises(MemoryError, match=r"fill_constant.*out of memory: \d+ bytes are wanted"):
        ops.fill_constant(shape=[2**40], place=PLACE)
    assert_array_equal(look_up(5), TABLE[5])


@pytest.mark.skipif(NAME != "simulated", reason="it takes the simulator's small memory")
def test_cached_blocks_give_way_to_a_larger_one():
    for megabytes in (200, 400):
        assert on_device(np.zeros(megabytes << 20, "uint8")).shape() == [megabytes << 20]


def test_no_such_device():
    with pytest.raises(RuntimeError, match=rf"{NAME}:99 is not available: .* has \d+ devices"):
        fluid.Executor(oarlock.CustomPlace(NAME, 99))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("optimizer", ["SGD", "Momentum", "Adam"])
def test_a_failed_step_updates_nothing(exe, optimizer, is_sparse):
    ids = fluid.data("ids", [2, 1], "int64")
    loss = layers.mean(layers.square(layers.fc(layers.embedding(ids, [6, 2], is_sparse), 3) - 1))
    getattr(fluid.optimizer, optimizer)(*[0.1, 0.9][: 1 + (optimizer == "Momentum")]).minimize(loss)
    exe = fluid.Executor(PLACE)
    exe.run(fluid.default_startup_program())

    def state():
        variables = filter(fluid.io.is_persistable, fluid.default_main_program().list_vars())
        return [np.array(fluid.global_scope().find_var(v.name).get_tensor()) for v in variables]

    for _ in range(8):
        exe.run(feed={"ids": [[1], [2]]})
    before = state()
    with pytest.raises(IndexError, match=r"(?s)lookup_table.*but got 7.*test_faults.py"):
        exe.run(feed={"ids": [[1], [7]]})
    np.testing.assert_equal(state(), before)
    exe.run(feed={"ids": [[1], [2]]})
    assert not all(map(np.array_equal, state(), before))


def test_a_fault_goes_to_the_thread_that_caused_it():
    def work(index):
        for _ in range(100):
            if index < 6:
                assert_array_equal(look_up(index), TABLE[index])
            else:
                with pytest.raises(IndexError, match=f"but got {index}"):
                    look_up(index)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 7, 2, 9]))


def test_a_fault_is_not_left_for_the_next_run(exe):
    ids, shape = fluid.data("ids", [1, 1], "int64"), fluid.data("shape", [1], "int32")
    out = layers.reshape(layers.embedding(ids, [6, 2]), layers.scale(shape))
    exe = fluid.Executor(PLACE)
    exe.run(fluid.default_startup_program())
    with pytest.raises(IndexError, match="but got 7"):
        exe.run(feed={"ids": [[7]], "shape": [3]}, fetch_list=[out])
    assert exe.run(feed={"ids": [[5]], "shape": [2]}, fetch_list=[out])[0].shape == (2,)
