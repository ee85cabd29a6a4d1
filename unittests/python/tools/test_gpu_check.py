import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from oarlock._cli import generated_digits
from oarlock.dataset._images import read_folder
from tools.gpu_check import archive, stages, tree, write_data
from tools.gpu_check.command import work_folder
from tools.gpu_check.runner import FAILED, NOT_RUN, PASSED, Log, Shell, Stage, run_stages, summary
from tools.shell import ROOT, DevError


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def checkout(tmp_path):
    ignored = ["build/a.o", ".git/HEAD", "python/_core.1.so", "python/__pycache__/a.pyc"]
    files = {
        ".gitignore": "# A comment\n/build/\n/python/_core*.so\n__pycache__/\n",
        "cmake/dependencies.py": "recipe",
        "python/a.py": "a",
        "python/build/b.py": "b",
    }
    return write(tmp_path / "checkout", files | dict.fromkeys(ignored, "ignored"))


def test_the_projects_own_ignore_rules_are_understood():
    files = tree.source_files(ROOT)
    assert {Path("dev"), Path("tools/build.py"), Path(".gitignore")} <= set(files)
    assert not [f for f in files if f.suffix in (".so", ".pyc") or f.parts[0] in (".venv", "dist")]


def test_a_mirror_has_the_sources_and_keeps_what_was_built(checkout, tmp_path):
    copy = tmp_path / "copy"
    tree.mirror(checkout, copy)
    copied = sorted(str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file())
    assert copied == [".gitignore", "cmake/dependencies.py", "python/a.py", "python/build/b.py"]

    write(copy, {"build/mine.o": ""})
    os.utime(copy / "cmake/dependencies.py", (1, 1))
    write(checkout, {"python/a.py": "A"})
    (checkout / "python/build/b.py").unlink()
    tree.mirror(checkout, copy)
    assert (copy / "python/a.py").read_text() == "A"
    assert not (copy / "python/build/b.py").exists()
    assert (copy / "build/mine.o").exists()
    assert (copy / "cmake/dependencies.py").stat().st_mtime == 1


@pytest.fixture
def packed(checkout, tmp_path):
    content = write(tmp_path / "content", {"deps/bin/protoc": "#!", "deps/runtime/a.so": "a" * 999})
    (content / "deps/bin/protoc").chmod(0o755)
    (content / "deps/runtime/b.so").symlink_to("a.so")
    archive.compress(content, checkout, tmp_path / "dist/packed.tar.xz")
    return tmp_path / "dist/packed.tar.xz"


def test_an_archive_keeps_links_and_programs(packed, checkout, tmp_path):
    archive.unpack(packed, checkout, tmp_path / "work")
    assert os.access(tmp_path / "work/deps/bin/protoc", os.X_OK)
    assert (tmp_path / "work/deps/runtime/b.so").readlink() == Path("a.so")


def test_a_stale_or_damaged_archive_is_refused(packed, checkout, tmp_path):
    write(checkout, {"cmake/dependencies.py": "another"})
    with pytest.raises(DevError, match="was packed for another"):
        archive.unpack(packed, checkout, tmp_path / "work")
    whole = packed.read_bytes()
    for damaged in (whole[:-8], whole[: len(whole) // 2], b"", b"not an archive at all"):
        packed.write_bytes(damaged)
        with pytest.raises(DevError, match=r"packed\.tar\.xz is not a whole archive"):
            archive.unpack(packed, checkout, tmp_path / "work")


def test_an_archive_that_leaves_the_tree_no_room_is_not_kept(checkout, tmp_path):
    with (checkout / "large").open("wb") as file:
        file.truncate(60 << 20)
    with pytest.raises(DevError, match=r"4 MiB under 64 MiB .* the tree 60\.0 MiB"):
        archive.compress(write(tmp_path / "content", {"a": ""}), checkout, tmp_path / "dist/a.xz")
    assert list((tmp_path / "dist").iterdir()) == []


def test_the_packed_data_reads_back(tmp_path):
    data = generated_digits.generate()
    write_data.write(data, tmp_path / "data")
    again = read_folder(tmp_path / "data", "")
    np.testing.assert_array_equal(again.train.images, data.train.images)
    np.testing.assert_array_equal(again.test.labels, data.test.labels)


def script(name, code, **options):
    return Stage(
        name, lambda shell: shell.run(sys.executable, "-c", code, cwd=ROOT, env={}), **options
    )


def test_stages_go_on_past_a_failure_until_a_vital_one(tmp_path):
    log = Log(tmp_path / "logs/all")
    chosen = [
        script("crashes", "import os; print('last words', flush=True); os.kill(os.getpid(), 9)"),
        script("fine", "print('a figure')"),
        script("build", "raise SystemExit('no compiler')", is_vital=True),
        script("later", "print('never')"),
    ]
    outcomes = run_stages(chosen, log, 600)
    assert [outcome.verdict for outcome in outcomes] == [FAILED, PASSED, FAILED, NOT_RUN]
    for words in ("status -9\n    last words", "a figure", "no compiler", "it needs build"):
        assert words in summary(outcomes)
    assert "\nlast words\n" in log.path.read_text()
    assert "never" not in log.path.read_text()


def test_a_failure_shows_its_telling_lines(tmp_path):
    shell = Shell(Log(tmp_path / "log"), time.monotonic() + 600)
    command = [sys.executable, "-c", "print('a.cu: error: no', *range(99), sep='\\n'); exit(3)"]
    with pytest.raises(DevError, match=r"^ended with status 3\na\.cu: error: no$"):
        shell.run(*command, cwd=ROOT, env={}, telling="error:")
    with pytest.raises(DevError, match=r"\n97\n98$"):
        shell.run(*command, cwd=ROOT, env={}, telling="nothing like it")


def test_a_stage_that_hangs_is_ended_and_leaves_the_next_its_share(tmp_path):
    deadlines = []
    chosen = [
        script("hangs", "import time; time.sleep(500)"),
        Stage("next", lambda shell: deadlines.append(shell.deadline) or "", share=0.9999),
    ]
    started = time.monotonic()
    hung, following = run_stages(chosen, Log(tmp_path / "log"), 1000)
    assert (hung.verdict, following.verdict) == (FAILED, PASSED)
    assert hung.findings.startswith("ran out of time")
    assert deadlines[0] >= started + 1000


@pytest.mark.parametrize(
    ("data", "accuracy"), [("Fashion-MNIST", 0.8999), ("Fashion-MNIST", np.nan), ("digits", 0.99)]
)
def test_training_must_reach_the_accuracy_on_the_real_data(tmp_path, data, accuracy):
    def judge(data, accuracy):
        found = {"data": data, "test_accuracy": accuracy, "seconds": 3, "place": "gpu:0"}
        (tmp_path / "summary.json").write_text(json.dumps(found))
        return stages.judge_training(tmp_path / "summary.json", stages.LEAST_ACCURACY)

    assert "0.9000 on Fashion-MNIST" in judge("Fashion-MNIST", 0.9)
    with pytest.raises(DevError, match=r"expected at least 0\.90"):
        judge(data, accuracy)


def test_a_host_fallback_fails_its_stage():
    assert stages.judge_explanation("Op\nOn gpu: no host fallback\n") == "On gpu: no host fallback"
    with pytest.raises(DevError, match="in adam"):
        stages.judge_explanation("Op\nOn gpu: 1 host fallback, in adam\n")


def test_only_its_own_folder_is_worked_in(tmp_path):
    for _ in range(2):
        with work_folder(tmp_path / "ours") as folder:
            write(folder, {"tree/a": ""})
    for foreign in (tmp_path, ROOT / "build"):
        with pytest.raises(DevError, match="--keep: expected"), work_folder(foreign):
            pass


def test_all_that_is_missing_is_named_before_anything_is_made(tmp_path):
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    command = [sys.executable, "-S", "-B", shutil.copy(ROOT / "dev", tmp_path), "gpu-check"]
    env = {"PATH": str(tmp_path), "CUDACXX": "no-nvcc"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    for words in ("package pillow", "program no-nvcc", "a compiler", "gpu-check --pack", "torch"):
        assert words in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dev", "tools"]
