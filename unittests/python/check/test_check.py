"""`oarlock check`, run as a user would. Its ops stay out of this process's registry."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from oarlock._cli.main import main

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
LOAD = ("--load", HERE / "planted_ops.py")

# Where each fault must show, and the most elements that its shrunk case may have.
FAULTS = {
    "test.wrong_by_two_percent": ("float32", "the gradient of X", 1),
    "test.wrong_by_a_tiny_gradient": ("float32", "the gradient of X", 1),
    "test.wrong_below_zero": ("float32", "the gradient of X", 1),
    "test.wrong_axis": ("float32", "the gradient of X", 2),
    "test.wrong_in_float32": ("float32", "output Out", 1),
    "test.wrong_for_nan": ("float32", "expected nan", 1),
    "test.wrong_on_overflow": ("float32", "output Out", 1),
    "test.wrong_gradient_in_float32": ("float32", "the gradient of X", 1),
    "test.wrong_past_a_vector": ("float32", "the gradient of X", 24),
    "test.wrong_in_uint16": ("uint16", "on a second run", 1),
    "test.wrong_broadcast": ("float32", "the gradient of Y", 2),
    "test.wrong_accumulation": ("float32", "the gradient of X", 2),
}


def python(*arguments, plugins=""):
    environment = {**os.environ, "OARLOCK_PLUGINS": plugins}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def check(*arguments, plugins=""):
    return python("-m", "oarlock", "check", *arguments, plugins=plugins)


def printed_class(text):
    return re.search(r"^import (runpy|unittest)$.*?unittest.main\(\)\n", text, re.M | re.S)[0]


def run_printed(text, folder, plugins=""):
    (file := folder / "printed.py").write_text(printed_class(text))
    return python(file, plugins=plugins)


def first_input(text):
    body = re.search(r"self\.inputs = (\{.*?\})\n", printed_class(text), re.S)[1]
    return next(iter(eval(body, {"np": np}).values()))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    xml, page = folder / "new" / "check.xml", folder / "check.html"
    status, output = check("test.right*", "test.wrong*", *LOAD, "--junit", xml, "--html", page)
    return status, output, ElementTree.parse(xml).getroot(), page.read_text()


def failure_of(root, op_type, name):
    return root.find(f".//testcase[@classname='{op_type}'][@name='{name}']/failure")


@pytest.mark.parametrize("op_type", FAULTS)
def test_a_fault_is_found_and_shrunk_to_a_class_that_fails(planted, op_type, tmp_path):
    dtype, words, most_elements = FAULTS[op_type]
    failure = failure_of(planted[2], op_type, f"cpu.{dtype}")
    assert words in failure.get("message")
    assert first_input(failure.text).size <= most_elements
    status, output = run_printed(failure.text, tmp_path)
    assert status == 1 and "FAILED (failures=1)" in output and words in output, output


def test_a_printed_class_passes_once_the_op_is_right(planted, tmp_path):
    for op_type in ("test.wrong_in_float32", "test.wrong_by_two_percent"):
        text = failure_of(planted[2], op_type, "cpu.float32").text
        status, output = run_printed(text.replace(op_type, "test.right_tanh"), tmp_path)
        assert status == 0, output


def test_only_the_faulty_fail(planted):
    status, output, root, _ = planted
    assert status == 1
    assert {suite.get("name") for suite in root if suite.get("failures") != "0"} == set(FAULTS)
    assert failure_of(root, "test.wrong_in_float32", "cpu.float64") is None
    assert f"Ops: 6 passed, {len(FAULTS)} failed, 0 skipped" in output
    assert len(re.findall(r"^test.right_\w+ +ok \d+/[1-9]", output, re.M)) == 6


def test_the_reports_agree(planted):
    _, _, root, page = planted
    assert int(root.get("tests")) == len(root.findall(".//testcase"))
    assert int(root.get("failures")) == page.count(">fail</a>") >= len(FAULTS)
    assert all(f'<h2 id="{op_type}">' in page for op_type in FAULTS)
    assert not re.search(r"src=|https?:|<link", page)


def test_the_printed_command_repeats_the_failure(planted):
    text = failure_of(planted[2], "test.wrong_broadcast", "cpu.float32").text
    status, output = python("-m", *shlex.split(text.rpartition("To repeat: ")[2]))
    assert status == 1
    assert printed_class(output) == printed_class(text)


@pytest.mark.parametrize("seed", [1, 2])
def test_right_ops_pass_on_other_seeds(seed):
    status, output = check("test.right*", *LOAD, "--seed", seed)
    assert status == 0, output


def test_a_crash_or_a_hang_is_one_ops_failure(tmp_path):
    ops = ("test.dies", "test.hangs", "relu")
    status, output = check(*ops, *LOAD, "--timeout", 5, "--jobs", 1, "--cases", 3)
    assert status == 1
    assert "test.dies on cpu crashed the process with SIGKILL" in output
    assert "test.hangs on cpu did not finish a case within 5 s" in output
    assert "Ops: 1 passed, 2 failed" in output
    assert first_input(output).size <= 4
    assert run_printed(output, tmp_path)[0] == -9


def test_what_was_not_checked_is_told():
    status, output = check("test.picky*", "test.misnamed_recipe", "test.deaf", "while", *LOAD)
    assert status == 1
    assert "no valid case of test.picky was found" in output
    assert "expected 13 rows of 11" in output
    assert re.search(r"test.picky_with_recipe +ok", output)
    assert "must give names among ['X'], but gave ['Z']" in output
    assert re.search(r"test.deaf +ok.*never exercised: mode", output)
    assert re.search(r"while .*not checkable alone: it runs a block", output)


def test_a_wrong_plugin_is_found(tmp_path):
    example = ROOT / "examples/plugin"
    right = (example / "kernels.cc").read_text()
    wrong = right.replace("return x <= 0 ? 0 : x;", "return 0 < x ? x : 0;")
    assert wrong != right
    (tmp_path / "kernels.cc").write_text(wrong)
    sources = [tmp_path / "kernels.cc", example / "device.cc"]
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", f"-I{example}"]
    subprocess.run(["c++", *flags, *sources, "-o", tmp_path / "lossy.so"], check=True)

    plugins = f"example,lossy={tmp_path / 'lossy.so'}"
    status, output = check("relu", "--place", "example", "--place", "lossy", plugins=plugins)
    assert status == 1
    assert re.search(r"^relu +ok \d+/\d+ +FAILED", output, re.M)
    assert '{"X": np.array([np.nan], "float32")}' in output
    status, output = run_printed(output, tmp_path, plugins)
    assert status == 1 and "is 0.0, expected nan" in output, output


def test_checking_nothing_is_no_success(capsys):
    assert main(["check", "cast", "--place", "mkldnn"]) == 1
    printed = capsys.readouterr()
    assert "no kernel on mkldnn" in printed.out
    assert "nothing was checked" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sofmax"], "no op 'sofmax'. Did you mean 'softmax'?"),
        (["zzz*"], "no op 'zzz*'"),
        (["relu", "--place", "mkl"], "no place 'mkl'. Did you mean 'mkldnn'?"),
        (["--load", "missing.py"], "missing.py"),
        (["--load", "broken.py"], "broken.py:2: ZeroDivisionError"),
        (["--load", "notes.txt"], "expected a .cc"),
        (["relu", "--html", "."], "Is a directory"),
    ],
)
def test_bad_arguments(arguments, message, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("broken.py").write_text("\n1 / 0\n")
    Path("notes.txt").write_text("no library")
    assert main(["check", *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["--cases", "0"], ["--seed", "-1"], ["--jobs", "two"]])
def test_bad_numbers(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check", *arguments])
    assert "expected a whole number" in capsys.readouterr().err
