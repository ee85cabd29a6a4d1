"""The examples of docs/adding-an-op.md work as they stand."""

import re
import subprocess
import sys
from pathlib import Path

MANUAL = (Path(__file__).parents[3] / "docs" / "adding-an-op.md").read_text()


def example(language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block


def run(folder, script):
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def test_the_python_op(tmp_path):
    script = (
        example("python", "register_op") + "print(oarlock.registry.schema('wave').differentiable)"
    )
    assert run(tmp_path, script).stdout == "True\n"


def test_the_decomposed_op_and_its_kernel(tmp_path):
    (tmp_path / "op.cc").write_text(example("cpp", 'Op("squareplus")'))
    (tmp_path / "kernel.cc").write_text(example("cpp", "void Squareplus"))
    script = example("python", "class TestSquareplus")
    script += """
import oarlock
for file in ("op.cc", "kernel.cc"):
    oarlock.load_ops(file)
    test = TestSquareplus()
    test.setUp(), test.test_output(), test.test_gradient()
    print(test.forward_kernels()[-1].name)
"""
    kernels = run(tmp_path, script).stdout.split()
    assert [kernel.partition("/")[0] for kernel in kernels] == ["prim.div", "squareplus"]


def test_the_shape_rule(tmp_path):
    (tmp_path / "op.cc").write_text(f"""#include "operators/declare.h"
    namespace oarlock {{ OARLOCK_REGISTER() {{
      Op("distance").Input("X").Input("Y").Output("Out").Attr("p", 2.0)
      {example("cpp", "InputOfRank")};
    }} }}""")
    script = """import oarlock; oarlock.load_ops("op.cc")
x, apply = oarlock.fluid.data("x", [5, 3]), oarlock.fluid.layers._helper.apply
print(apply("distance", {"X": x, "Y": x}).shape)"""
    assert run(tmp_path, script).stdout == "(5, 1)\n"
