"""oarlock beside other native code, in processes of its own."""

import importlib.util
import itertools
import subprocess
import sys

import pytest

from tools.build import compiler
from tools.shell import BUILD, ROOT

THROW = """
import ctypes, sys
if sys.argv[2] == "system first":
    ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
import oarlock
ctypes.CDLL(sys.argv[1])
import numpy as np
from oarlock.fluid import core, op

scope, place = core.Scope(), core.CPUPlace()
scope.var("x").get_tensor().set(np.zeros(3, "float32"), place)
for standard in (False, True):
    try:
        op.Operator("test.throw", X="x", Out="y", standard=standard).run(scope, place)
    except IndexError as error:
        print(isinstance(error, oarlock.Error), str(error).splitlines()[0])
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def plug_in(tmp_path_factory):
    library = tmp_path_factory.mktemp("plug_in") / "throwing_op.so"
    source = ROOT / "unittests/framework/throwing_op.cc"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", f"-L{BUILD}", "-loarlock"]
    subprocess.run([*compiler(), source, "-o", library, *flags], check=True)
    return library


@pytest.mark.parametrize("order", ["oarlock first", "system first"])
def test_an_exception_from_an_op_built_by_the_systems_compiler_reaches_python(plug_in, order):
    assert b"libstdc++.so.6" in plug_in.read_bytes()
    own, standard = python("-c", THROW, plug_in, order).splitlines()
    assert own == "True op 'test.throw': cannot take float32[3]"
    assert standard.endswith("a standard exception")


def test_importing_leaves_the_command_lines_libraries_alone():
    modules = python("-c", "import oarlock, sys; print(*sys.modules)").split()
    assert "oarlock._core" in modules
    assert not {"PIL", "tqdm", "urllib.request"} & set(modules)


def test_the_example_fits_its_curve():
    assert float(python(ROOT / "examples/fit_a_curve.py").split()[-1]) < 0.01


STREAMS = """
import ctypes, sys
for step in sys.argv[2:]:
    if step == "oarlock":
        import oarlock
    else:
        library = ctypes.CDLL(sys.argv[1], getattr(ctypes, step))
oarlock.set_flags({"FLAGS_v": 1})  # Logging uses our streams.
print(oarlock.ops.relu(X=[-1.0, 2.0]).tolist(), library.digits(12345))
"""


@pytest.fixture(scope="module")
def user_of_streams(tmp_path_factory):
    library = tmp_path_factory.mktemp("streams") / "streams.so"
    source = """#include <sstream>
    extern "C" int digits(int n) { std::ostringstream out; out << n; return out.str().size(); }"""
    command = [*compiler(), "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return library


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("order", [1, -1], ids=["oarlock first", "system first"])
def test_streams_work_in_both_copies_of_libstdcxx(user_of_streams, mode, order):
    assert python("-c", STREAMS, user_of_streams, *["oarlock", mode][::order]) == "[0.0, 2.0] 5\n"


NEIGHBOURS = {
    "oarlock": """import oarlock
assert oarlock.ops.matmul(X=x, Y=x, place=oarlock.MKLDNNPlace()).sum() == 2**24""",
    "onnxruntime": """import onnxruntime, onnxruntime.datasets as examples
session = onnxruntime.InferenceSession(examples.get_example("sigmoid.onnx"))
assert abs(session.run(None, {"x": np.zeros((3, 4, 5), "float32")})[0].mean() - 0.5) < 1e-6""",
    "torch": "import torch; assert (torch.tensor(x) @ torch.tensor(x)).sum() == 2**24",
    "paddle": "import paddle; assert (paddle.to_tensor(x) @ paddle.to_tensor(x)).sum() == 2**24",
}
# The tests' own environment has only ONNX Runtime.
INSTALLED = [name for name in NEIGHBOURS if importlib.util.find_spec(name)]


@pytest.mark.parametrize("order", list(itertools.permutations(INSTALLED)), ids="-".join)
def test_it_works_beside_other_frameworks_in_any_order(order):
    assert {"oarlock", "onnxruntime"} <= set(order)
    start = "import numpy as np; x = np.ones((256, 256), 'float32')"
    python("-c", "\n".join([start, *(NEIGHBOURS[name] for name in order * 2)]))
