"""The aliases last as long as their process, so each of these starts its own."""

import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMPAT = ("-W", "error", "-m", "oarlock", "compat")
PYTEST = ("-m", "pytest", "-p", "oarlock.compat", "-W", "error", "-q")
either_launcher = pytest.mark.parametrize("launcher", [COMPAT, PYTEST], ids=["compat", "pytest"])

CASE = """
import unittest
class Test(unittest.TestCase):
    def test(self):
        print("the test ran")
        assert {passes}
{ending}
"""


@pytest.mark.parametrize(
    ("launcher", "summary"),
    [(COMPAT, "Ran 18 tests"), (PYTEST, "17 passed, 1 skipped")],
    ids=["compat", "pytest"],
)
def test_a_file_with_the_usual_imports(python, tmp_path, launcher, summary):
    assert summary in python(*launcher, shutil.copy(HERE / "usual_imports.py", tmp_path))


def test_device_tests_pass_on_the_example_plug_in(python):
    flags = [f"--plugin={name}=example" for name in ("npu", "mlu", "xpu")]
    assert "Ran 65 tests" in python(*COMPAT, *flags, HERE / "on_devices.py")


def test_without_a_plug_in_the_error_says_how_to_load_one(python):
    tests = [f"Test{name}.test_log" for name in ("NPU", "MLU", "XPU")]
    output = python(*COMPAT, HERE / "on_devices.py", *tests, status=1)
    for name in ("npu", "mlu", "xpu"):
        assert f"oarlock.load_plugin(path, name='{name}'" in output


@pytest.mark.parametrize("passes", [True, False])
@pytest.mark.parametrize("ending", ["", "unittest.main()", "unittest.main(exit=False)"])
def test_tests_run_once_and_the_status_tells(python, write, ending, passes):
    file = write("case.py", CASE.format(passes=passes, ending=ending))
    assert python(*COMPAT, file, status=int(not passes)).count("the test ran") == 1


@pytest.mark.parametrize(("value", "summary"), [(11, "1 passed"), (0, "1 failed")])
def test_test_functions_are_run_by_pytest(python, write, value, summary):
    text = f"def test_first(_ndarray_1x1x4x4): assert _ndarray_1x1x4x4.min() == {value}"
    assert summary in python(*COMPAT, write("test_it.py", text), status=int(not value))


def test_a_script_gets_its_arguments_and_folder(python, write):
    write("folder/neighbour.py", "")
    write("folder/script.py", "import sys, neighbour; print(__name__, sys.argv); sys.exit(7)")
    output = python(*COMPAT, "folder/script.py", "-v", "--plugin", "x", status=7)
    assert output == "__main__ ['folder/script.py', '-v', '--plugin', 'x']\n"


def test_a_scripts_own_error_keeps_its_traceback(python, write):
    assert 'script.py", line 2' in python(*COMPAT, write("script.py", "\nopen('no')"), status=1)
    assert "absent.py" in python(*COMPAT, "absent.py", status=1)


@either_launcher
def test_siblings_are_the_users_files_and_run_once(python, write, launcher):
    write("suite/op_test.py", "raise SystemExit('this is Paddles own harness')")
    write("suite/testsuite.py", "mine = True")
    write("suite/test_above.py", "import sys; sys.runs = getattr(sys, 'runs', 0) + 1")
    write("suite/test_long_first.py", "")
    write("suite/sequence/test_pool.py", "value = 3")
    write("suite/npu/test_beside.py", "")
    file = write(
        "suite/npu/test_it.py",
        """
        import sys, unittest
        import test_above, test_beside, testsuite
        import paddle.fluid.tests.unittests.test_above as above
        import paddle.fluid.tests.unittests.npu.test_beside as beside
        from paddle.fluid.tests.unittests import test_long_first as long_first
        from paddle.fluid.tests.unittests.testsuite import mine
        from sequence.test_pool import value
        import op_test, test_long_first

        class Test(op_test.OpTest):
            def test(self):
                assert above is test_above and sys.runs == 1 and beside is test_beside
                assert long_first is test_long_first and mine is True and value == 3
        """,
    )
    output = python(*launcher, file)
    assert "Ran 1 test" in output or "1 passed" in output


@either_launcher
def test_a_class_on_an_absent_siblings_base_fails(python, write, launcher):
    file = write(
        "test_it.py",
        """
        import unittest

        from paddle.fluid.tests.unittests.test_conv2d_op import TestConv2DOp
        from test_softmax_op import stable_softmax

        class TestMine(TestConv2DOp):
            def setUp(self):
                pass

        # From Python 3.12, unittest has another exit status where no test could start.
        class TestOther(unittest.TestCase):
            def test_softmax_is_imported(self):
                self.assertIn("stable_softmax", globals())
        """,
    )
    assert "does not ship test_conv2d_op.py" in python(*launcher, file, status=1)


def test_a_conftest_can_import_paddle(python, write):
    write("conftest.py", "import paddle; paddle.enable_static()")
    assert "1 passed" in python(*PYTEST, write("test_it.py", "def test(): pass"))


def test_aliasing_is_opt_in_and_yields_to_an_imported_paddle(python, write):
    assert "No module named 'op_test'" in python("-c", "import oarlock.compat, op_test", status=1)
    write("paddle.py", "")
    install = "import oarlock; oarlock.compat.install()"
    assert "already imported" in python("-c", f"import paddle; {install}", status=1)
    python("-c", f"{install}; import paddle; {install}; assert paddle.seed is oarlock.seed")
