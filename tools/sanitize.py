"""`./dev sanitize`: the tests and checks, on builds of their own under the sanitizers."""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path

from tools import environment
from tools.build import build_in, compiler, configure
from tools.shell import BUILD, PYTHON, ROOT, DevError, activated, cores, run, say

_PACKAGE = ROOT / "python/oarlock"
_CONFORMANCE = ROOT.parent / "shared/conformance/run.py"
_PYTEST = (PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--capture=sys")
_MAY_FAIL = "allocator_may_return_null=1"
_SUPPRESSIONS = f"suppressions='{ROOT}/tools/thread_suppressions.txt'"
# An editable install has an import hook, which wins over PYTHONPATH.
_WITHOUT_THE_CHECKOUTS_PACKAGE = """import sys
sys.meta_path[:] = [hook for hook in sys.meta_path if "oarlock" not in type(hook).__module__]
"""
_LIBRARIES = "import oarlock; print(open('/proc/self/maps').read())"

# The compiler's option, the runtime that Python must load first, and its settings.
_KINDS = {
    "address": (
        "address,undefined,float-cast-overflow",
        "libasan.so",
        {
            # Python frees little at its exit, so only the C++ tests look for leaks.
            "ASAN_OPTIONS": f"detect_leaks=0:max_allocation_size_mb=1024:{_MAY_FAIL}",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        },
    ),
    "thread": (
        "thread",
        "libtsan.so",
        {"TSAN_OPTIONS": f"halt_on_error=1:die_after_fork=0:{_MAY_FAIL}:{_SUPPRESSIONS}"},
    ),
}


def _built(kind: str) -> Path:
    """The tree has a package of its own, whose Python files are links to the checkout's."""
    tree = BUILD / kind
    package = tree / "python/oarlock"
    package.mkdir(parents=True, exist_ok=True)
    for source in _PACKAGE.iterdir():
        is_built = source.name in ("lib", "__pycache__") or source.suffix == ".so"
        if not is_built and not (package / source.name).is_symlink():
            (package / source.name).symlink_to(source)
    (tree / "python/sitecustomize.py").write_text(_WITHOUT_THE_CHECKOUTS_PACKAGE)
    if not (tree / "build.ninja").exists():
        say(f"building with the {kind} sanitizer, which takes several minutes")
        options = f"-DOARLOCK_SANITIZE={_KINDS[kind][0]}", f"-DOARLOCK_PACKAGE={package}"
        configure(ROOT, tree, "--fresh", "-DOARLOCK_CUDA=OFF", *options)
    build_in(tree, "all", "oarlock_tests")
    return tree


def _commands(kind: str) -> list[tuple[str | Path, ...]]:
    if kind == "thread":
        tests = "test_concurrency.py", "secure/test_programs.py"
        return [(*_PYTEST, *(f"unittests/python/{test}" for test in tests))]
    commands: list[tuple[str | Path, ...]] = [
        (PYTHON, "-m", "oarlock", "check", "--seed", "0", "--cases", "4"),
        (
            *_PYTEST,
            "-n",
            str(cores()),
            "unittests/python/secure/test_ops.py",
            "unittests/python/robustness/test_lifetimes.py",
        ),
        (PYTHON, "-m", "tools.fuzz", "ops", "programs", "parameters", "engines", "onnx"),
    ]
    if _CONFORMANCE.exists():
        commands.append((PYTHON, "-m", "tools.conformance", _CONFORMANCE))
    return commands


def _failures(kind: str, given: list[str]) -> list[str]:
    tree, (_, runtime, settings) = _built(kind), _KINDS[kind]
    # The runtime looks for the C++ library's functions as it starts.
    first = run(*compiler(), f"-print-file-name={runtime}").strip()
    preloaded = f"{first}:{environment.DEPS}/runtime/liboarlock_stdc++.so"
    in_python = (
        activated() | settings | {"LD_PRELOAD": preloaded, "PYTHONPATH": str(tree / "python")}
    )
    if f"{tree}/liboarlock.so" not in run(PYTHON, "-c", _LIBRARIES, env=in_python):
        raise DevError(f"Python does not load the library in {tree}, so nothing would be checked")
    with_leaks = {name: text.replace("detect_leaks=0:", "") for name, text in settings.items()}
    steps: list[tuple[tuple[str | Path, ...], dict[str, str]]] = (
        [((PYTHON, *given), in_python)]
        if given
        else [
            ((tree / "oarlock_tests", "--gtest_brief=1"), activated() | with_leaks),
            *((command, in_python) for command in _commands(kind)),
        ]
    )
    failed = []
    for command, env in steps:
        say(line := f"{kind}: {' '.join(map(str, command))}")
        if subprocess.call(command, cwd=ROOT, env=env) != 0:
            failed.append(line)
    return failed


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev sanitize")
    parser.add_argument("--only", choices=_KINDS)
    parser.add_argument(
        "--python",
        nargs=argparse.REMAINDER,
        default=[],
        help="run Python with the arguments that follow, and nothing else",
    )
    options = parser.parse_args(arguments)
    compiler()
    environment.set_up()
    environment.install_group("test")
    kinds = [options.only] if options.only else list(_KINDS)
    failed = [line for kind in kinds for line in _failures(kind, options.python)]
    say("\n".join(["these failed:", *failed]) if failed else "the sanitizers found nothing")
    return int(bool(failed))
