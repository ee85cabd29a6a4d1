"""What holds of the GPU's place on any machine, with or without one."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import oarlock
from gpu_support import MANUAL, NAME, example, needs_the_build
from oarlock import _core, fluid, registry

without_a_gpu = pytest.mark.skipif(NAME == "gpu", reason="there is a GPU")


def python(script, folder=None):
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def dtypes_on(place, op_type):
    return {kernel.dtype for kernel in registry.kernels(op_type) if kernel.place == place}


def own_types():
    """The secure ops exchange messages from the host, and are no part of the GPU's place."""
    return [op for op in registry.op_types() if not op.startswith(("test.", "mpc_", "prim.mpc_"))]


def test_work_on_the_cpu_loads_nothing_of_cuda(monkeypatch):
    monkeypatch.delenv("OARLOCK_PLUGINS", raising=False)
    maps = python(
        "import oarlock; oarlock.ops.relu(X=[1.0]); oarlock.fluid.Executor().run()\n"
        "print(open('/proc/self/maps').read())"
    )
    assert "liboarlock.so" in maps
    assert not re.search("liboarlock_gpu|libcud|libcublas", maps)


def test_a_build_without_cuda_says_so():
    output = python(
        "import oarlock, pathlib\n"
        "oarlock._gpu.LIBRARY = pathlib.Path('none')\n"
        "try: oarlock.fluid.Executor(oarlock.CUDAPlace(0))\n"
        "except RuntimeError as error: print(error, oarlock.registry.places())"
    )
    assert re.search(r"gpu:0 is not available: .* built without CUDA.*\['cpu', 'mkldnn'", output)


@needs_the_build
@without_a_gpu
def test_a_machine_without_a_gpu_is_told_why():
    place = oarlock.CUDAPlace(0)
    for use in (
        lambda: fluid.Executor(place),
        lambda: oarlock.ops.relu(X=np.ones(1), place=place),
        lambda: fluid.core.LoDTensor().set(np.ones(1), place),
    ):
        with pytest.raises(RuntimeError, match=r"gpu:0 is not available: .*(driver|device)"):
            use()
    assert "gpu" not in registry.places()
    assert not fluid.is_compiled_with_cuda()


@needs_the_build
def test_every_primitive_has_gpu_kernels_for_the_dtypes_of_the_cpus():
    for op_type in own_types():
        if op_type.startswith("prim."):
            for name in [op_type] + [f"{op_type}_grad"] * registry.schema(op_type).differentiable:
                assert dtypes_on("cpu", name) - dtypes_on("gpu", name) == set(), name


@needs_the_build
def test_the_manual_lists_the_few_ops_that_need_the_host():
    on_the_host = {op_type for op_type in own_types() if not dtypes_on("gpu", op_type)}
    listed = MANUAL.split("## Ops that run on the host")[1].split("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", listed)) == on_the_host
    assert len(on_the_host) <= 0.1 * len(own_types())


@needs_the_build
def test_a_sketch_refuses_shapes_that_depend_on_data(exe):
    x = fluid.data("x", [3])
    kept = fluid.layers.masked_select(x, x > 0)
    sketch = _core.Executor(oarlock.CUDAPlace(0), sketch=True)
    program, feed = fluid.default_main_program().desc, {"x": np.ones(3, "float32")}
    with pytest.raises(NotImplementedError, match=r"masked_select.*real device"):
        sketch.run(program, fluid.Scope(), feed, [kept.name], True)


@needs_the_build
@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_the_manuals_op_compiles_and_runs_where_it_can(tmp_path):
    (tmp_path / "cube.cu").write_text(example("cpp"))
    output = python(
        "import numpy as np, oarlock\n"
        "assert oarlock.load_ops('cube.cu') == ['cube']\n"
        "kernels = oarlock.registry.kernels('cube')\n"
        "print(*[k.name for k in kernels if (k.place, k.dtype) == ('gpu', 'float32')])\n"
        f"place = oarlock.{'CUDAPlace(0)' if NAME == 'gpu' else 'CPUPlace()'}\n"
        "print(oarlock.ops.cube(X=np.arange(300, dtype='float32'), place=place)[-1])",
        tmp_path,
    )
    name, last = output.split()
    assert (name, float(last)) == ("cube/cuda", pytest.approx(299**3))
