import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.training_step import check_same_losses
from tools import tidy
from tools.environment import once
from tools.probe_installation import gpu_libraries, strays
from tools.shell import ROOT, DevError


def test_a_step_runs_again_after_a_failure_or_a_new_recipe(tmp_path):
    stamp, runs = tmp_path / "stamps/step", []
    for recipe in "aab":
        once(stamp, recipe, "", lambda recipe=recipe: runs.append(recipe))
    with pytest.raises(ZeroDivisionError):
        once(stamp, "c", "", lambda: 1 / 0)
    once(stamp, "b", "", lambda: runs.append("b"))
    assert runs == ["a", "b", "b"]


def test_a_missing_compiler_is_named_before_anything_is_installed(tmp_path):
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    command = [sys.executable, shutil.copy(ROOT / "dev", tmp_path), "build"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("dev: no C++ compiler was found")
    assert not (tmp_path / ".venv").exists()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_recent_files_are_told_by_git(tmp_path):
    def git(*words, **env):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *words], cwd=tmp_path, env=os.environ | env, check=True)

    git("init")
    for name in ("old", "edited", "new", "untracked"):
        (tmp_path / name).write_text(name)
    git("add", "old", "edited")
    git("commit", "-m", "old", GIT_COMMITTER_DATE="2020-01-01T00:00:00")
    git("add", "new")
    git("commit", "-m", "new")
    (tmp_path / "edited").write_text("again")
    assert tidy.touched_within_a_day(tmp_path) == {"edited", "new", "untracked"}


def test_a_touched_header_is_checked_through_a_source(tmp_path):
    (tmp_path / "platform").mkdir()
    includes = {"deep.h": "", "b.h": "deep.h", "a.cc": "b.h", "b.cc": "b.h", "other.cc": ""}
    for name, header in includes.items():
        (tmp_path / "platform" / name).write_text(f'#include "platform/{header}"')

    def covering(*names):
        compiled = [f"platform/{name}" for name in includes if name.endswith(".cc")]
        sources = tidy.sources_covering(tmp_path, {f"platform/{name}" for name in names}, compiled)
        return [Path(source).name for source in sources]

    assert covering("b.h") == ["b.cc"]
    assert covering("deep.h", "other.cc") == ["a.cc", "other.cc"]
    assert covering("deep.h", "b.cc") == ["b.cc"]
    assert covering("deleted.cc") == []


def test_cuda_sources_are_tidied_by_the_host_compilers_command(tmp_path, capsys):
    (tmp_path / "kernels").mkdir()
    for name in ("host.cc", "both.cu", "nvcc_alone.cu", "unbuilt.cc"):
        (tmp_path / "kernels" / name).touch()
    entries = [
        {"directory": str(tmp_path), "file": f"kernels/{name}", "command": f"{compiler} -c {name}"}
        for compiler, name in [
            ("/cuda/bin/nvcc", "both.cu"),
            ("c++ -x c++", "both.cu"),
            ("ccache nvcc", "nvcc_alone.cu"),
            ("c++", "host.cc"),
        ]
    ]
    (tmp_path / "commands.json").write_text(json.dumps(entries))
    commands = tidy.host_commands(tmp_path, tmp_path / "commands.json")
    assert commands == {"kernels/both.cu": entries[1], "kernels/host.cc": entries[3]}

    assert tidy.chosen_sources(tmp_path, commands, False) == ["kernels/both.cu", "kernels/host.cc"]
    assert capsys.readouterr().err.endswith(": kernels/nvcc_alone.cu, kernels/unbuilt.cc\n")
    assert tidy.chosen_sources(tmp_path, commands, True) == ["kernels/host.cc"]


def test_gpu_libraries_are_found_in_a_package(tmp_path):
    (tmp_path / "lib").mkdir()
    for name in ("_gpu.py", "lib/liboarlock.so", "lib/liboarlock_gpu.so", "lib/libcudart.so.13"):
        (tmp_path / name).touch()
    found = [path.name for path in gpu_libraries(tmp_path)]
    assert found == ["libcudart.so.13", "liboarlock_gpu.so"]


def test_libraries_from_outside_the_package_are_strays():
    fine = {Path("/env/oarlock/lib/liboarlock.so"), Path("/lib/libc.so.6")}
    cached, system, built = map(
        Path, ["/cache/liboarlock_dnnl.so", "/lib/libstdc++.so.6", "/src/build/libx.so"]
    )
    places = Path("/env/oarlock"), Path("/src")
    assert strays(fine | {system}, fine, *places) == []
    assert strays(fine | {cached, built}, fine | {system}, *places) == [cached, system, built]


@pytest.mark.parametrize("theirs", [[2.001, 1.0], [2.0, 1.02], [2.0, float("nan")]])
def test_the_benchmark_refuses_a_peer_that_computes_something_else(theirs):
    check_same_losses("peer", [2.000001, 1.001], [2.0, 1.0])
    with pytest.raises(DevError, match="but peer has"):
        check_same_losses("peer", theirs, [2.0, 1.0])
