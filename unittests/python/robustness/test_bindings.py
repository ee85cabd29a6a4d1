"""Ways in which Python could reach the C++ objects that would else end the process."""

import itertools
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import oarlock
from oarlock import _core, fluid, ops

CLASSES = [value for value in vars(_core).values() if isinstance(value, type)]


@pytest.mark.parametrize("owner", CLASSES, ids=lambda owner: owner.__name__)
def test_self_must_have_been_made_and_there_are_no_subclasses(owner):
    members = [
        v.fget if isinstance(v, property) else v for n, v in vars(owner).items() if n[0] != "_"
    ]
    for member, unmade in itertools.product(members, (None, owner.__new__(owner))):
        for arguments in ((), (0,), ("x",), (fluid.Scope(), fluid.CPUPlace())):
            with pytest.raises((TypeError, ValueError, RuntimeError)):
                member(unmade, *arguments)
    with pytest.raises(TypeError, match="not an acceptable base type"):
        type("Early", (owner,), {})


def test_an_object_that_was_not_made_is_no_argument():
    y = fluid.layers.relu(fluid.data("x", [2]))
    tensor, scope = (owner.__new__(owner) for owner in (fluid.LoDTensor, fluid.Scope))
    for x, where in ((tensor, fluid.Scope()), (np.float32([1, 2]), scope)):
        with pytest.raises(TypeError, match="__init__ has not run"):
            fluid.Executor().run(feed={"x": x}, fetch_list=[y], scope=where)


@pytest.mark.parametrize("protocol", [0, 1, 4])
@pytest.mark.parametrize("make", [fluid.Program, fluid.Scope, fluid.LoDTensor])
def test_pickling_is_refused(make, protocol):
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(make(), protocol)


def test_any_byte_but_0_is_true():
    assert ops.cast(X=np.uint8([2, 0, 255]).view(bool), in_dtype=0, out_dtype=2).tolist() == [
        1,
        0,
        1,
    ]


@pytest.mark.parametrize(
    "free", [lambda root, kid: kid.erase(["x"]), lambda root, kid: root.drop_kids()]
)
def test_a_value_that_is_freed_may_use_its_scope(free):
    root, seen = fluid.Scope(), []
    kid = root.new_scope()

    class Owner(np.ndarray):
        def __del__(self):
            seen.append(kid.find_var("x"))

    kid.var("x").get_tensor()._share_data_with(oarlock.from_dlpack(Owner(4), copy=False))
    free(root, kid)
    assert seen == [None]


def test_scopes_nest_to_a_limit():
    scope = fluid.Scope()
    for _ in range(1000):
        scope = scope.new_scope()
    with pytest.raises(ValueError, match="at most 1000 deep"):
        scope.new_scope()


FEWER_THREADS = """
import numpy as np
from oarlock import fluid, ops
assert ops.matmul_v2(X=np.ones((300, 300)), Y=np.ones((300, 300))).sum() == 300**3
total = fluid.layers.reduce_sum(fluid.layers.layer_norm(fluid.data("x", [512, 256]), bias_attr="b"))
fluid.backward.append_backward(total)
(executor := fluid.Executor()).run(fluid.default_startup_program())
feed = {"x": np.eye(512, 256, dtype="float32")}
assert (executor.run(feed=feed, fetch_list=["b@GRAD"])[0] == 512).all()
"""


@pytest.mark.parametrize(
    "setting", [{"OMP_THREAD_LIMIT": "1"}, {"OMP_DYNAMIC": "true"}, {"OMP_MAX_ACTIVE_LEVELS": "0"}]
)
def test_openmp_may_be_told_to_give_fewer_threads(setting):
    env = os.environ | setting | {"OMP_NUM_THREADS": "4"}
    subprocess.run([sys.executable, "-c", FEWER_THREADS], env=env, check=True, timeout=120)
