"""What `./dev gpu-check` does on a GPU, and what stands in for each stage in a rehearsal."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.gpu_check import archive, machine, tree
from tools.gpu_check.runner import Shell, Stage
from tools.shell import ROOT, DevError, cores

LEAST_ACCURACY = 0.90
_LEAST_AFTER_ONE_EPOCH = 0.85
_REHEARSED_ARCHITECTURE = "90"
_SIMULATED = "simulated"
# Each process holds a context of some hundred MiB on the card.
_MOST_PROCESSES = 16

_PROBE = """
import sys, oarlock
from oarlock import fluid, registry
if not oarlock.__file__.startswith(sys.argv[2]):
    sys.exit(f"expected the oarlock in {sys.argv[2]}, but got {oarlock.__file__}")
fluid.Executor(oarlock.CustomPlace(sys.argv[1], 0))
types = registry.op_types()
there = [t for t in types if any(k.place == sys.argv[1] for k in registry.kernels(t))]
print(f"{len(there)} of {len(types)} op types have kernels on the place {sys.argv[1]}")
"""


def _last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2]


def judge_explanation(output: str) -> str:
    verdict = _last_line(output)
    if not verdict.endswith(": no host fallback"):
        raise DevError(verdict)
    return verdict


def judge_training(summary_file: Path, least: float) -> str:
    summary = json.loads(summary_file.read_text())
    data, accuracy = summary["data"], summary["test_accuracy"]
    findings = (
        f"test accuracy {accuracy:.4f} on {data}, after {summary['seconds']:.1f} s "
        f"on {summary['place']}"
    )
    if data != "Fashion-MNIST" or not accuracy >= least:
        raise DevError(f"expected at least {least:.2f} on Fashion-MNIST, but got {findings}")
    return findings


@dataclass(frozen=True)
class Check:
    """Works in `folder` alone, on a copy of the tree."""

    folder: Path
    archive_path: Path
    rehearses: bool

    def stages(self) -> list[Stage]:
        """One at a time, so that the benchmark has the card to itself; the longest come last."""
        return [
            Stage("unpack", self._unpack, is_vital=True),
            Stage("build", self._build, is_vital=True),
            Stage("place", self._probe, 0.02, is_vital=True),
            Stage("explain", self._explain, 0.02),
            Stage("train", self._train, 0.05),
            Stage("benchmark", self._benchmark, 0.1),
            Stage("gpu-tests", self._gpu_tests, 0.07),
            Stage("op-tests", self._op_tests, 0.1),
            Stage("check", self._check, 0.07),
        ]

    @property
    def _tree(self) -> Path:
        return self.folder / "tree"

    @property
    def _place(self) -> str:
        return _SIMULATED if self.rehearses else "gpu"

    def _environment(self) -> dict[str, str]:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("FLAGS_", "OARLOCK_", "PYTEST_"))
        }
        packages = filter(None, [str(self._tree / "python"), env.get("PYTHONPATH")])
        return env | {
            "PATH": machine.search_path(),
            "PYTHONPATH": os.pathsep.join(packages),
            "PYTHONUNBUFFERED": "1",
        }

    def _python(self, shell: Shell, *arguments: str | Path, **variables: str) -> str:
        env = self._environment() | {"XDG_CACHE_HOME": str(self.folder / archive.CACHE)}
        return shell.run(sys.executable, *arguments, cwd=self._tree, env=env | variables)

    def _with_the_place(self) -> dict[str, str]:
        simulator = f"{_SIMULATED}={self._tree}/build/libsimulated_gpu.so"
        return {"OARLOCK_PLUGINS": simulator, "SIMULATED_GPU_MB": "512"} if self.rehearses else {}

    def _unpack(self, _: Shell) -> str:
        archive.unpack(self.archive_path, ROOT, self.folder)
        tree.mirror(ROOT, self._tree)
        sizes = self.archive_path.stat().st_size / archive.MIB, tree.size(ROOT) / archive.MIB
        return "an archive of {:.1f} MiB, and a tree of {:.1f} MiB".format(*sizes)

    def _build(self, shell: Shell) -> str:
        env = self._environment()
        architecture = _REHEARSED_ARCHITECTURE if self.rehearses else "native"
        shell.run(
            *("cmake", "-S", ".", "-B", "build", "-G", "Ninja"),
            "-DOARLOCK_DEVELOP=ON",
            "-DOARLOCK_CUDA=ON",
            f"-DCMAKE_CUDA_ARCHITECTURES={architecture}",
            f"-DOARLOCK_DEPS={self.folder / archive.DEPS}",
            f"-DPython_EXECUTABLE={sys.executable}",
            cwd=self._tree,
            env=env,
        )
        jobs = env.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(cores())
        targets = ["all", "simulated_gpu"] if self.rehearses else ["all"]
        # With -k 0 the log has the errors of every file.
        ninja = ("ninja", "-C", "build", "-k", "0", "-j", jobs, *targets)
        shell.run(*ninja, cwd=self._tree, env=env, telling=r"error:|undefined reference")
        return f"{jobs} jobs, CUDA architecture {architecture}"

    def _probe(self, shell: Shell) -> str:
        """Without the place, the tests would skip it and pass."""
        arguments = ("-c", _PROBE, self._place, self._tree)
        return _last_line(self._python(shell, *arguments, **self._with_the_place()))

    def _explain(self, shell: Shell) -> str:
        output = self._python(shell, "-m", "oarlock", "explain", "--place", "gpu")
        return judge_explanation(output) + (" (a sketch)" if "A sketch:" in output else "")

    def _train(self, shell: Shell) -> str:
        output = self.folder / "trained"
        flags = ["--epochs", "1"] if self.rehearses else ["--place", "gpu"]
        self._python(shell, "-m", "oarlock", "train", "--offline", "--output", output, *flags)
        least = _LEAST_AFTER_ONE_EPOCH if self.rehearses else LEAST_ACCURACY
        return judge_training(output / "summary.json", least)

    def _benchmark(self, shell: Shell) -> str:
        if not machine.has_package("torch"):
            raise DevError(f"{sys.executable} has no torch")
        flags = ["--rehearse"] if self.rehearses else []
        return self._python(shell, "-m", "benchmarks.gpu_step", *flags).strip()

    def _pytest(self, shell: Shell, *arguments: str, **variables: str) -> str:
        # An OpTest is seeded by class, so a class stays in one process.
        parallel = ["-p", "xdist.plugin", "--dist", "loadscope", "-n", str(_processes())]
        output = self._python(
            shell,
            *("-m", "pytest", "-q", "--tb=short", "-rsfE"),
            *(parallel if machine.has_package("xdist") else []),
            *arguments,
            # Our warnings are errors, and plug-ins that happen to be installed may warn.
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
            OMP_NUM_THREADS="1",
            **self._with_the_place(),
            **variables,
        )
        counts = _last_line(output)
        if "passed" not in counts:
            raise DevError(f"no test ran: {counts}")
        return counts

    def _gpu_tests(self, shell: Shell) -> str:
        return self._pytest(shell, "unittests/python/gpu")

    def _op_tests(self, shell: Shell) -> str:
        tests = "unittests/python/operators" + ("/test_matmul.py" if self.rehearses else "")
        return self._pytest(shell, tests, OARLOCK_TEST_ONLY_PLACE=self._place)

    def _check(self, shell: Shell) -> str:
        few = ["conv2d", "relu", "softmax", "--cases", "2"] if self.rehearses else []
        flags = ["--place", self._place, "--jobs", str(_processes()), *few]
        output = self._python(shell, "-m", "oarlock", "check", *flags, **self._with_the_place())
        return _last_line(output)


def _processes() -> int:
    return min(cores(), _MOST_PROCESSES)
