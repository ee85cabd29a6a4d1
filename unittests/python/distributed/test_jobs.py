import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oarlock import distributed, fluid
from oarlock.distributed._launch import share_of
from ranks_job import train
from ranks_support import HERE, mpirun
from tools import launch
from tools.environment import MPI
from tools.shell import ROOT, cores

PYTEST = (
    "-m",
    "pytest",
    "-q",
    "-x",
    "--color=no",
    "-p",
    "no:cacheprovider",
    "-p",
    "no:xdist",
    "-o",
    "tmp_path_retention_count=9",
)
NVCC = shutil.which("nvcc")
CUDA_HEADERS = Path(NVCC or "bin/nvcc").resolve().parents[1] / "include"
FILES = HERE / "ranked_ops.py", HERE / "ranked_training.py"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("alone") / "checkpoint", 21)


@pytest.fixture
def job(tmp_path):
    return ROOT / "unittests/ranks_job.py", tmp_path / "checkpoint", tmp_path / "result.npy"


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_the_ranked_tests(ranks):
    assert (
        len(re.findall(r"\d+ passed in", mpirun(ranks, *PYTEST, *FILES, OMP_NUM_THREADS="1")))
        == ranks
    )


def test_without_a_launcher_they_are_a_world_of_one_without_mpi():
    script = "import sys, pytest; sys.modules['mpi4py'] = None; sys.exit(pytest.main(sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", script, *PYTEST[2:], *FILES], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize(
    ("trouble", "message", "ranks"),
    [
        ("killed", "signal 9", 3),
        (
            "stopped",
            "rank 0: waited over 4 s for the other ranks in sync_batch_norm of",
            1,
        ),
        ("raises", "ZeroDivisionError", 1),
        ("leaves", "but rank 1 at its end", 1),
    ],
)
def test_one_rank_s_trouble_ends_the_job_and_other_ranks_resume(
    job, unbroken, trouble, message, ranks
):
    assert re.search(message, mpirun(2, *job, trouble, succeeds=False, OARLOCK_TIMEOUT="4"))
    assert not job[2].exists()
    if ranks > 1:
        mpirun(ranks, *job)
    assert_allclose(train(job[1], 21), unbroken, rtol=0, atol=1e-10)


@pytest.mark.skipif(not launch.can_make_machines(), reason="network namespaces need root and `ip`")
def test_two_machines_train_and_resume(job, unbroken):
    with launch.two_machines() as machines:
        output = mpirun(machines, *job, "killed", succeeds=False)
        assert len(set(re.findall(r"network (\S+)", output))) == 2
        assert fluid.io._checkpoints.read(job[1])[0]["extra"][0] == 11
        mpirun(machines, *job)
    assert_allclose(np.load(job[2]), unbroken, rtol=0, atol=1e-10)


def test_the_train_command_runs_on_two_ranks_and_resumes_on_one(tmp_path):
    arguments = ["-m", "oarlock", "train", "--built-in", "--epochs", "2", "--batch-size", "195"]
    arguments += ["--output", tmp_path, "--checkpoint", tmp_path / "checkpoint"]
    assert mpirun(2, *arguments).count("Test accuracy") == 1
    joint = json.loads((tmp_path / "summary.json").read_text())
    assert (joint["ranks"], len(joint["losses"])) == (2, 44)
    assert joint["losses"][-2] < joint["losses"][0] / 4
    assert "after step 44" in mpirun(1, *arguments)
    assert (
        json.loads((tmp_path / "summary.json").read_text())["test_accuracy"]
        == joint["test_accuracy"]
    )
    assert "expected a run with" in mpirun(1, *arguments, "--seed", "2", succeeds=False)


def on_devices(*arguments, **settings):
    chosen = "-k", "on_the_place or (joined_batch and (momentum or clipped))"
    return mpirun(2, *PYTEST, *FILES, *chosen, *arguments, OARLOCK_PLUGINS="example", **settings)


def test_a_device_s_tensors_pass_through_the_host():
    assert on_devices().count("90 passed") == 2


def test_they_do_so_with_a_warning_where_nccl_is_missing():
    output = on_devices("-W", "default", OARLOCK_TEST_NCCL="/no/libnccl.so")
    assert output.count("90 passed") == 2
    assert "NCCL cannot be used" in output


@pytest.mark.skipif(not (NVCC and (CUDA_HEADERS / "nccl.h").exists()), reason="there is no nccl.h")
def test_they_stay_on_the_devices_with_a_mock_of_nccl(tmp_path):
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", f"-I{CUDA_HEADERS}", f"-I{MPI}/include"]
    command = ["c++", *flags, HERE / "mock_nccl.cc", MPI / "lib/libmpi.so", f"-Wl,-rpath,{MPI}/lib"]
    subprocess.run([*command, "-o", tmp_path / "mock.so"], check=True)
    assert on_devices(OARLOCK_TEST_NCCL=str(tmp_path / "mock.so")).count("90 passed") == 2


def test_ranks_share_the_cores():
    # In one write, or the ranks' words may mix.
    script = (
        "import os, oarlock; oarlock.distributed.init(); "
        "numbers = map(str, [oarlock._core.num_threads(), *os.sched_getaffinity(0)]); "
        "os.write(1, ' '.join(['cores', *numbers, ';']).encode())"
    )
    lines = re.findall(r"cores ([\d ]+)", mpirun(2, "-c", script))
    shares = [line.split() for line in lines]
    assert [int(share[0]) for share in shares] == [len(share) - 1 for share in shares]
    assert len({core for share in shares for core in share[1:]}) == cores()


def test_cores_are_split_among_the_ranks_that_may_use_the_same():
    whole = set(range(1000, 1005))
    assert [share_of([whole] * 2, rank) for rank in (0, 1)] == [[1000, 1001], [1002, 1003, 1004]]
    assert share_of([{1000}, {1001, 1002}], 1) == [1001, 1002]
    assert share_of([{1000, 1001}] * 3, 2) == [1000]


def test_a_launched_rank_without_mpi4py_says_what_to_install():
    script = "import sys, oarlock; sys.modules['mpi4py'] = None; oarlock.distributed.init()"
    assert "pip install oarlock[mpi]" in mpirun(2, "-c", script, succeeds=False)


def test_the_manual_s_example(tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/distributed.md").read_text(), re.S
    )
    first, again = (mpirun(ranks, "-c", example, folder=tmp_path) for ranks in (2, 3))
    losses = list(map(float, re.findall(r"loss (\S+)", first)))
    assert (len(losses), "loss" in again) == (10, False)
    assert losses[-1] < losses[0] / 100


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda: distributed.init(timeout=-1), ValueError, "time-out"),
        (lambda: distributed.distributed_optimizer("adam"), TypeError, "optimizers"),
        (
            lambda: distributed.distributed_optimizer(fluid.optimizer.SGD(1), accumulate_steps=0),
            ValueError,
            "steps",
        ),
        (lambda: distributed.ShardedReader(iter([]), 2), TypeError, "sequence or a reader"),
        (lambda: distributed.ShardedReader([], 0), ValueError, "batch_size"),
        (lambda: distributed.all_reduce(1, "mean"), ValueError, "'mean'"),
        (lambda: distributed.broadcast(1, 1), ValueError, "root"),
    ],
)
def test_bad_arguments_are_refused(act, error, message):
    with pytest.raises(error, match=message):
        act()
