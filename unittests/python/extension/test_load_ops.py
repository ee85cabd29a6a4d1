"""`load_ops` and `oarlock new-op`. An op stays for the life of its process, so each has its own."""

import os
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import oarlock
from oarlock._cli.main import main
from oarlock.errors import CompileError
from tools.build import compiler
from tools.shell import ROOT

FILL = """
#include <stdexcept>

#include "framework/kernel.h"
#include "platform/parallel.h"
#include "value.h"

namespace oarlock {
OARLOCK_REGISTER() {
  Op("fill_with").Input("X").Output("Out").Attr("throws", 0)
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X")); });
  RegisterKernel("fill_with", kCpu, {DataType::kFloat64}, "fill", +[](const KernelContext& ctx) {
    ParallelFor(ctx.Input("X").numel(), 1, [&](int64_t begin, int64_t end) {
      OARLOCK_CHECK_AS(kType, ctx.Int("throws") != 1, "cannot take ", ctx.Input("X"));
      if (ctx.Int("throws") == 2) throw std::out_of_range("a standard exception");
      std::fill(ctx.Out<double>("Out") + begin, ctx.Out<double>("Out") + end, VALUE);
    });
  });
  EXTRA
}
}
"""
PRELUDE = """
import sys, numpy as np, oarlock, pytest
from pathlib import Path
from oarlock import errors, load_ops, ops, registry
"""
PRINT_VALUE = "load_ops('fill.cc'); print(ops.fill_with(X=np.zeros(1))[0])"


def start(code):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def finish(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.strip()


def python(code):
    return finish(start(code))


def write_header(value, extra=""):
    Path("value.h").write_text(f"#define VALUE {value}\n#define EXTRA {extra}\n")


def libraries():
    return list(Path("cache").glob("oarlock/compiled/*/*.so"))


def compilations():
    return Path("commands").read_text().count("-shared")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Holds fill.cc and the cache. The compiler notes its commands, and can be made to stall."""
    folder = tmp_path / "an odd #folder $x"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    Path("fill.cc").write_text(FILL)
    write_header(3)
    Path("cxx").write_text(
        '#!/bin/sh\necho "$@" >> commands\n'
        'case "$*" in *-shared*) if [ -f before ]; then . ./before; fi ;; esac\n'
        f'exec {shlex.join(compiler())} "$@"\n'
    )
    Path("cxx").chmod(0o755)
    monkeypatch.setenv("CXX", shlex.quote(str(folder / "cxx")))
    return folder


def test_a_new_op_passes_its_test_and_fails_it_with_a_wrong_gradient(capsys):
    assert main(["new-op", "soft_gate", "--output", "op"]) == 0
    program, test = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert program == "python"
    done = subprocess.run([sys.executable, test], capture_output=True, text=True)
    assert done.returncode == 0 and "Ran 4 tests" in done.stderr, done.stderr

    source = Path("op/soft_gate.cc")
    source.write_text(source.read_text().replace("(1 - sigmoid)", "(1 + sigmoid)"))
    done = subprocess.run([sys.executable, test], capture_output=True, text=True)
    assert done.returncode == 1 and "failures=2" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Gate", "lower-case"),
        ("../gate", "lower-case"),
        ("2x", "lower-case"),
        ("", "lower-case"),
        ("gate\n", "lower-case"),
        ("lambda", "keyword"),
        ("gate_grad", "_grad"),
        ("relu", "already registered"),
        ("mine", "test_mine.py exists"),
    ],
)
def test_new_op_refuses_and_writes_nothing(name, reason, capsys):
    Path("test_mine.py").write_text("mine")
    before = set(Path().iterdir())
    assert main(["new-op", name]) == 1
    assert reason in capsys.readouterr().err
    assert set(Path().iterdir()) == before and Path("test_mine.py").read_text() == "mine"


def test_processes_share_one_compilation_and_exceptions_reach_python():
    assert [finish(process) for process in [start(PRINT_VALUE) for _ in range(3)]] == ["3.0"] * 3
    (library,) = libraries()
    assert b"libstdc++.so.6" not in library.read_bytes()
    python(f"""
        assert load_ops({str(library)!r}) == load_ops('fill.cc') == load_ops('fill.cc')
        assert load_ops(Path('fill.cc')) == ['fill_with']
        with pytest.raises(errors.InvalidTypeError, match=r"'fill_with': cannot take float64.4."):
            ops.fill_with(X=np.zeros(4), throws=1)
        with pytest.raises(IndexError, match="a standard exception"):
            ops.fill_with(X=np.zeros(4), throws=2)
    """)
    assert compilations() == 1


def test_an_edited_header_counts_in_the_next_process_and_is_refused_in_this_one():
    python("""
        load_ops('fill.cc')
        with pytest.raises(errors.StateError, match="fill.cc.* start a new process"):
            load_ops('fill.cc', flags=['-DOTHER'])
        Path('value.h').write_text(Path('value.h').read_text().replace('3', '4'))
        with pytest.raises(errors.StateError, match="fill.cc.* start a new process"):
            load_ops('fill.cc')
        assert ops.fill_with(X=np.zeros(1)) == 3
    """)
    assert python(PRINT_VALUE) == "4.0"


def test_a_library_that_was_built_again_is_refused():
    python(PRINT_VALUE)
    libraries()[0].rename("fill.so")
    python("""
        load_ops('fill.so')
        Path('newer.so').write_bytes(Path('fill.so').read_bytes() + b'newer')
        Path('newer.so').replace('fill.so')
        with pytest.raises(errors.StateError, match="fill.so.* start a new process"):
            load_ops('fill.so')
    """)


def test_a_duplicate_type_leaves_the_registry_alone_and_can_be_mended():
    write_header(3, extra='Op("relu");')
    python("""
        before = registry.op_types(), registry.kernels('relu')
        with pytest.raises(ValueError, match="fill.cc: the op type 'relu' is already registered"):
            load_ops('fill.cc')
        assert (registry.op_types(), registry.kernels('relu')) == before
        Path('value.h').write_text(Path('value.h').read_text().replace('Op("relu");', ''))
        assert load_ops('fill.cc') == ['fill_with']
    """)


def test_a_killed_build_and_a_cut_library_are_made_again():
    Path("before").write_text('kill -KILL "$PPID"; exit 1')
    killed = start(PRINT_VALUE)
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL and not libraries()
    assert list(Path("cache").rglob("unfinished-*"))
    Path("before").unlink()
    assert python(PRINT_VALUE) == "3.0"
    assert not list(Path("cache").rglob("unfinished-*"))

    (library,) = libraries()
    os.truncate(library, library.stat().st_size // 2)
    with pytest.raises(ValueError, match="whole shared library"):
        oarlock.load_ops(library)
    assert python(PRINT_VALUE) == "3.0"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("int f() { return undeclared_name; }", r"(?s)bad\.cc:1:.*undeclared_name"),
        ('#include "absent.h"', r"absent\.h"),
        ('void g(); extern "C" __attribute__((used)) void f() { g(); }', r"undefined.*g\(\)"),
    ],
)
def test_a_compile_error_carries_the_compilers_text(source, text):
    Path("bad.cc").write_text(source)
    with pytest.raises(CompileError, match=text):
        oarlock.load_ops("bad.cc")
    assert not libraries()


def test_a_source_edited_during_its_build_is_not_cached():
    Path("small.cc").write_text("int one;")
    Path("before").write_text("echo 'int two;' > small.cc")
    with pytest.raises(CompileError, match="changed while it compiled"):
        oarlock.load_ops("small.cc")
    assert not libraries()


def test_other_bad_input(monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"absent\.cc"):
        oarlock.load_ops("absent.cc")
    with pytest.raises(ValueError, match=r"shared library, but got .*value\.h"):
        oarlock.load_ops("value.h")
    with pytest.raises(TypeError, match="but got 3"):
        oarlock.load_ops(3)
    with pytest.raises(TypeError, match="list of compiler flags"):
        oarlock.load_ops("fill.cc", flags="-O3")
    Path("empty.cc").touch()
    with pytest.raises(ValueError, match=r"empty\.cc.*OARLOCK_REGISTER"):
        oarlock.load_ops("empty.cc")
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(CompileError, match=r"no C\+\+ compiler.*no-such-compiler"):
        oarlock.load_ops("fill.cc")


def test_a_plug_in_loads_from_its_source():
    example = ROOT / "examples/plugin"
    Path("one.cc").write_text(f'#include "{example}/device.cc"\n#include "{example}/kernels.cc"\n')
    python("""
        assert oarlock.load_plugin('one.cc', name='npu') == 'npu'
        assert 'npu' in {kernel.place for kernel in registry.kernels('relu')}
    """)
    Path("in_c.c").write_text(
        '#include "platform/plugin.h"\n'
        "const OarlockPlugin* oarlock_plugin(void) { void* class = 0; return class; }\n"
    )
    with pytest.raises(ValueError, match="must give a table"):
        oarlock.load_plugin("in_c.c")
