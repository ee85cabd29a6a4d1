"""Every code block of the README and the docs runs, in a folder that has what it names."""

import os
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

from oarlock import fluid, turret
from tools.environment import MPI
from tools.shell import BUILD, ROOT, activated

PAGES = {
    path.name: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
# Blocks that other tests run, and check more closely.
ELSEWHERE = {
    ("adding-an-op.md", "cpp"): "extension/test_manual.py",
    ("distributed.md", "python"): "distributed/test_jobs.py",
    ("gpu.md", "cpp"): "gpu/test_build.py",
}
# The only commands that are not run here.
LEFT_OUT = {
    "./dev test": "it runs this test",
    "pip install": "`./dev package` does so",
    "mpirun --host a,b": "distributed/test_jobs.py does so between network namespaces",
    "./dev gpu-check": "it takes a GPU, or a second build",
}
NEEDS_THE_GPU_BUILD = re.compile("--place gpu|simulated")
PRELUDES = {
    "adding-an-op.md": "import oarlock; oarlock.load_ops('squareplus.cc')",
    "testing.md": "from op_support.suite import Suite",
}
RUN_ITS_TESTS = """
import unittest
assert unittest.main(exit=False).result.wasSuccessful()
"""
TRAIN = "import paddle.fluid as fluid; fluid.Executor().run()"
NPU_TEST = """
import numpy as np, op_test, paddle
class TestRelu(op_test.OpTest):
    def test_output(self):
        self.op_type, self.inputs, self.outputs = "relu", {"X": -np.ones(2)}, {"Out": np.zeros(2)}
        self.check_output_with_place(paddle.NPUPlace(0))
"""


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```({language})\n(.*?)^```", PAGES[page], re.S | re.M)


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    """With a trained model, and 64 blank images in Fashion-MNIST's place."""
    folder = tmp_path_factory.mktemp("docs")
    (data := folder / "data/fashion_mnist").mkdir(parents=True)
    for part in ("train", "t10k"):
        (data / f"{part}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, 64, 28, 28) + bytes(64 * 784)
        )
        (data / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 64) + bytes(64))
    for name in ("dev", "examples", "build", ".venv"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "train.py").write_text(TRAIN.replace("paddle", "oarlock"))
    (folder / "test_relu_op_npu.py").write_text(NPU_TEST)
    (folder / "squareplus.cc").write_text(blocks("adding-an-op.md", "cpp")[0][1])
    np.save(folder / "batch.npy", np.ones((1, 3), "float32"))
    with (
        fluid.program_guard(fluid.Program(), startup := fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
    ):
        result, executor = fluid.layers.fc(fluid.data("x", [-1, 3]), 2), fluid.Executor()
        executor.run(startup)
        for name in ("model", "MODEL"):
            fluid.io.save_inference_model(folder / name, "x", result, executor)
    execute(["oarlock", "train"], folder)
    return folder


def execute(command, folder):
    env = activated() | {
        "OARLOCK_DATA": str(folder / "data"),
        "PYTHONPATH": str(ROOT / "unittests"),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_btl": "sm,self",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "PYTEST_ADDOPTS": "test_relu_op_npu.py",
    }
    env["PATH"] += f"{os.pathsep}{MPI}/bin"
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_commands_run_and_then_its_python(page, furnished, tmp_path):
    folder = shutil.copytree(furnished, tmp_path / "folder", symlinks=True)
    code = {"sh": "oarlock new-op soft_gate\n" * (page == "check.md"), "python": ""}
    for language, text in blocks(page):
        if (page, language) not in ELSEWHERE:
            code[language] += text
    lines = [line for line in code["sh"].splitlines() if not line.startswith(tuple(LEFT_OUT))]
    if not (BUILD / "libsimulated_gpu.so").exists():
        lines = [line for line in lines if not NEEDS_THE_GPU_BUILD.search(line)]
    # Without the `||`, -e would pass over a failure before `&&`.
    execute(["bash", "-exc", "\n".join(lines).replace(" && ", " || exit 1; ")], folder)
    (folder / "page.py").write_text(
        "\n".join([PRELUDES.get(page, ""), code["python"], RUN_ITS_TESTS])
    )
    execute([sys.executable, "page.py"], folder)


def test_links_lead_to_files_and_headings():
    for page, text in PAGES.items():
        home = ROOT if page == "README.md" else ROOT / "docs"
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", re.sub("```.*?```|`.*?`", "", text, flags=re.S)
        ):
            assert (home / (target or page)).exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (home / (target or page)).read_text(), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ], (page, anchor)


def test_turrets_page_names_each_layer():
    words = set(re.findall(r"\w+", PAGES["turret.md"]))
    assert {name.removesuffix("_v2") for name in turret.layers.__all__ if name.islower()} <= words
