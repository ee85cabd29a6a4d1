"""What Python still holds stays valid, whatever else has gone."""

import gc

import numpy as np
import pytest

from fluid_support import start
from oarlock import fluid
from oarlock.fluid import layers

VALUES = np.arange(4096, dtype="float32")
HOLDS = {
    "variable": (lambda variable: variable, lambda held: held.get_tensor()),
    "tensor": (lambda variable: variable.get_tensor(), lambda held: held),
    "view": (lambda variable: variable.get_tensor().__array__(copy=False)[:], lambda held: held),
    "dlpack": (lambda variable: np.from_dlpack(variable.get_tensor()), lambda held: held),
}


def reuse_freed_memory():
    gc.collect()
    for _ in range(8):
        fluid.core.LoDTensor().set(-VALUES)


@pytest.mark.parametrize("kind", HOLDS)
@pytest.mark.parametrize("is_child", [False, True])
def test_it_outlives_its_scope(kind, is_child):
    hold, read = HOLDS[kind]
    root = fluid.Scope()
    variable = (root.new_scope() if is_child else root).var("x")
    variable.get_tensor().set(VALUES)
    held = hold(variable)
    root.drop_kids()
    del root, variable
    reuse_freed_memory()
    np.testing.assert_array_equal(read(held), VALUES)


@pytest.mark.parametrize("kind", ["view", "dlpack"])
def test_a_view_outlives_a_value_of_another_shape(kind):
    variable = fluid.Scope().var("x")
    variable.get_tensor().set(VALUES)
    view = HOLDS[kind][0](variable)
    variable.get_tensor().set(np.zeros(3))
    reuse_freed_memory()
    np.testing.assert_array_equal(view, VALUES)


def test_a_child_scope_outlives_its_parent():
    root = fluid.Scope()
    root.var("x").get_tensor().set(VALUES)
    child = root.new_scope()
    del root
    reuse_freed_memory()
    found = child.find_var("x")
    assert found is None or np.array_equal(found.get_tensor(), VALUES)
    child.var("y").get_tensor().set(VALUES)
    np.testing.assert_array_equal(child.find_var("y").get_tensor(), VALUES)


def test_results_and_reports_outlive_later_runs_and_their_executor(exe):
    result = layers.relu(fluid.data("x", [4096]) * 2) + 1
    start(exe)
    own = fluid.Executor()
    (tensor,) = own.run(feed={"x": VALUES}, fetch_list=[result], return_numpy=False)
    (array,) = own.run(feed={"x": VALUES}, fetch_list=[result])
    kernels = own.last_kernels()
    own.run(feed={"x": -VALUES}, fetch_list=[result])
    own.close()
    del own
    reuse_freed_memory()
    np.testing.assert_array_equal([np.array(tensor), array], [2 * VALUES + 1] * 2)
    assert kernels[0].place == "cpu"
