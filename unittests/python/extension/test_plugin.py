"""Places from plug-ins."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock import registry

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


def python(plugins, *arguments):
    environment = {**os.environ, "OARLOCK_PLUGINS": plugins}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    return result.returncode, result.stdout + result.stderr


def altered(folder, alteration=""):
    library = folder / "altered.so"
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT}", f"-DALTER={alteration}", "-o", library]
    subprocess.run([*command, HERE / "altered_plugin.c"], check=True)
    return library


def test_the_example_runs_programs():
    status, output = python("example", "-m", "pytest", "-q", HERE / "on_the_example_plugin.py")
    assert status == 0, output


def test_the_example_runs_turret_s_plug_in_layers():
    status, output = python("example", "-m", "pytest", "-q", HERE / "../turret_api/test_plugins.py")
    assert status == 0, output


def test_the_examples_kernels_pass_the_op_tests():
    chosen = "relu or gelu or log or reciprocal or pow or mul or elementwise_add or elementwise_sub"
    chosen += " or elementwise_div or reduce_sum or expand or lookup_table or sgd"
    folder = ROOT / "unittests/python/operators"
    status, output = python(
        "example", "-m", "pytest", "-q", folder, "-k", f"({chosen}) and not large and not 16"
    )
    assert status == 0, output


def test_one_plugin_may_serve_several_places():
    script = (
        "import numpy, oarlock as o\n"
        "for place in o.NPUPlace(0), o.MLUPlace(1), o.XPUPlace(0):\n"
        "    print(o.ops.relu(X=numpy.array([-1.0, 2]), place=place))"
    )
    assert python("npu=example, mlu=example,xpu=example", "-c", script) == (0, "[0. 2.]\n" * 3)


SELECT = """
import numpy, oarlock as o
o.set_flags({'FLAGS_check_kernels': True})
scope, place = o.fluid.Scope(), o.CustomPlace('plain_c', 0)
scope.var('x').get_tensor().set(numpy.float32([1, 2, 3]), place)
scope.var('m').get_tensor().set([True, False, True], place)
op = o.fluid.op.Operator('masked_select', X='x', Mask='m', Y='y')
op.run(scope, place)
print(numpy.array(scope.var('y').get_tensor()), op.last_kernels()[0].name)
"""


def test_a_plugin_may_be_plain_c_and_size_its_output(tmp_path):
    assert python(str(altered(tmp_path)), "-c", SELECT) == (0, "[1. 3.] masked_select/c\n")


def test_a_kernels_bad_request_raises(tmp_path):
    status, output = python(str(altered(tmp_path, 'slot = "Z"')), "-c", SELECT)
    assert status == 1 and "op 'masked_select'" in output and "'Z'" in output


@pytest.mark.parametrize(
    ("alteration", "words"),
    [
        ("table.abi = 7", "altered.so has ABI version 7, but this oarlock takes version 1"),
        ("table.size = 24", "says it has 24"),
        ("table.copy = NULL", "lacks copy"),
        ("second.run = NULL", "kernel 1 of"),
        ('second.op_type = "rellu"', "no such op type. Did you mean 'relu'"),
        ('table.name = "cpu"', "'cpu': that place exists"),
        ('table.name = "Two words"', "but got 'Two words'"),
        ("devices = 0", "but has 0"),
        ("devices = -1", "cannot start: no driver"),
        ("return NULL", "gave null"),
    ],
)
def test_a_refused_plugin_leaves_the_registry_as_it_was(tmp_path, alteration, words):
    before = registry.places(), registry.kernels("masked_select")
    with pytest.raises(oarlock.Error, match=words):
        oarlock.load_plugin(altered(tmp_path, alteration))
    assert (registry.places(), registry.kernels("masked_select")) == before


def test_a_file_that_is_no_plugin_is_named(tmp_path):
    (tmp_path / "text.so").write_text("words")
    whole = altered(tmp_path).read_bytes()
    (tmp_path / "cut.so").write_bytes(whole[: len(whole) // 3])
    for path in (
        tmp_path / "missing.so",
        tmp_path / "text.so",
        tmp_path / "cut.so",
        Path(oarlock._core.__file__),
    ):
        with pytest.raises((ValueError, OSError), match=path.name):
            oarlock.load_plugin(path)


@pytest.mark.parametrize("place", [oarlock.NPUPlace(0), oarlock.MLUPlace(0), oarlock.XPUPlace(0)])
def test_a_place_without_its_plugin_says_how_to_load_one(place):
    with pytest.raises(RuntimeError, match=rf"load_plugin\(path, name='{place.name}'\)"):
        oarlock.ops.relu(X=np.zeros(1), place=place)
