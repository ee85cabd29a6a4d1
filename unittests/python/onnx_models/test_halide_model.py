import re
import subprocess

import numpy as np
import pytest

import oarlock
from oarlock._compile import _loaded_library
from oarlock.errors import InvalidValueError, StateError
from oarlock.onnx import Layout, Model
from onnx_support import assert_close, in_onnxruntime, normal, parse, residual_network
from optimization_support import kernel_names

SUM = parse("(float[N,3] left, float[N,3] right) => (float[N,3] sum) { sum = Add (left, right) }")


def built(proto, *arguments):
    model = Model()
    model.BuildFromOnnxModel(proto, *arguments)
    return model


@pytest.mark.parametrize(
    "method", ["OptimizeSchedule", "PrintLoopNest", "PrintLoweredStatement", "Benchmark"]
)
def test_an_empty_model_refuses(method):
    with pytest.raises(StateError, match="BuildFromOnnxModel"):
        getattr(Model(), method)()


def test_funcs_are_numbered_after_the_inputs():
    assert "Func sum = pipeline.get_func(2);\n" in built(SUM).OptimizeSchedule()


def test_listings_show_the_plan_that_runs(capsys):
    model = built(residual_network(), {"N": 2, "H": 20, "W": 14})
    schedule = model.OptimizeSchedule()
    model.run([normal(2, 3, 20, 14)])
    ran = kernel_names(model.pipeline)
    assert re.findall(r'kernel\("(.*?)"\)', schedule) == ran
    model.PrintLoopNest()
    nest = capsys.readouterr().out
    assert re.findall(r"\.\.\.\) = (.*)", nest) == ran and "in [0, 14)" in nest
    model.PrintLoweredStatement()
    assert re.findall(r"= (\S+)  //", capsys.readouterr().out) == ran
    assert model.Benchmark(2) > 0


def test_scalars_come_as_vectors_and_an_initializer_may_be_an_output():
    graph = "(int32 a) => (int32 twice, float e) { twice = Add (a, a) }"
    outputs = built(parse(graph, e=np.float32(2.5))).run([np.int32(-4)])
    assert_close(outputs, [np.int32([-8]), np.float32([2.5])], 0)


def test_the_native_layout():
    x = np.asfortranarray(normal(4, 3))
    (result,) = built(SUM, None, Layout.Native).run([x, x])
    assert result.flags.f_contiguous and np.array_equal(result, 2 * x)
    with pytest.raises(InvalidValueError, match="contiguous"):
        built(SUM).run([x, x])


def test_declarations_are_held_to():
    with pytest.raises(RuntimeError, match="'right'"):
        built(SUM).run([normal(1, 3), normal(2, 3)])
    with pytest.raises(RuntimeError, match="'y'"):
        built(parse("(float[2] x) => (float[3] y) { y = Neg (x) }"))


CALLER = """
#include <stdio.h>
#include "net.h"
int main(void) {
  float image[3 * 8 * 8];
  if (fread(image, sizeof image, 1, stdin) != 1) return 2;
  classify_buffer in = {image, 4, {1, 3, 8, 8}}, out;
  if (classify(&in, &out) != 0 || out.rank != 2) return 3;
  fwrite(out.data, sizeof(float), out.shape[0] * out.shape[1], stdout);
  in.shape[1] = 2;
  if (classify(&in, &out) != 1 || out.data != NULL) return 4;
  fputs(classify_error(), stderr);
  return 0;
}
"""


def test_a_c_program_calls_what_compile_writes(tmp_path):
    proto, image = residual_network(), normal(1, 3, 8, 8)
    built(proto).Compile("classify", "net", tmp_path)
    (tmp_path / "main.c").write_text(CALLER)
    library = _loaded_library("liboarlock.so")
    subprocess.run(["cc", "-c", "main.c"], cwd=tmp_path, check=True)
    link = ["main.o", library, f"-Wl,-rpath,{library.parent}", "-o", "main"]
    subprocess.run(
        ["c++", "-std=c++20", f"-I{oarlock.get_include()}", "net.cpp", *link],
        cwd=tmp_path,
        check=True,
    )
    done = subprocess.run(
        [tmp_path / "main"], input=image.tobytes(), capture_output=True, check=True
    )
    assert_close(np.frombuffer(done.stdout, np.float32), in_onnxruntime(proto, [image])[0][0])
    assert b"'image'" in done.stderr


@pytest.mark.parametrize(("function", "library"), [("2fast", "net"), ("classify", "../net")])
def test_compile_refuses_bad_names(tmp_path, function, library):
    with pytest.raises(InvalidValueError, match=r"2fast|\.\./net"):
        built(SUM).Compile(function, library, tmp_path)
