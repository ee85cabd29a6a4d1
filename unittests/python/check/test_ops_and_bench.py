"""`oarlock ops` and `oarlock bench`."""

import re

import pytest

from oarlock import registry
from oarlock._cli.main import main


@pytest.fixture
def output(capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def test_all_ops_are_listed_with_their_places_and_docs(output):
    rows = {line.split()[0]: line for line in output("ops").splitlines()}
    assert list(rows) == registry.op_types()
    assert re.fullmatch(r"relu +cpu,(gpu,)?mkldnn\S* +max\(x, 0\)\.", rows["relu"])
    assert [line.split()[0] for line in output("ops", "pool?d").splitlines()] == [
        "pool2d",
        "pool3d",
    ]


def test_one_op_is_shown_whole(output):
    shown = output("ops", "pool2d", "concat")
    for line in (
        r"X +floats",
        r"ksize +int\[\] +required",
        r"strides +int\[\] +\[1, 1\]",
        r"mkldnn +prim.pool/onednn +float32",
        r"X +any dtype +list",
        r"AxisTensor +integers +optional, no gradient",
    ):
        assert re.search(rf"^  {line}$", shown, re.M), line


def test_bench_times_both_directions_on_each_place(output):
    arguments = ["--shape", "2,4,9,9", "--shape", "Filter=6,2,3,3", "--attr", "groups=2"]
    shown = output("bench", "conv2d", *arguments, "--attr", "strides=2,1", "--milliseconds", "1")
    assert "Input=float32[2, 4, 9, 9], Filter=float32[6, 2, 3, 3], strides=[2, 1]" in shown
    for row in (
        r"cpu +forward +[\d.]+ ms  prim.conv/",
        r"cpu +backward +[\d.]+ ms  .*prim.conv_filter/",
        r"mkldnn +forward +[\d.]+ ms  .*prim.conv/onednn",
        r"mkldnn +backward +[\d.]+ ms  .*prim.conv_filter/onednn",
    ):
        assert re.search(f"^{row}", shown, re.M), row


@pytest.mark.parametrize("op_type", ["adam", "matmul_v2", "lookup_table_v2", "sequence_pool"])
def test_bench_draws_a_case(output, op_type):
    shown = output("bench", op_type, "--dtype", "float64", "--milliseconds", "1")
    assert "float64[512, 512]" in shown
    assert ("backward" in shown) == registry.schema(op_type).differentiable


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ops rleu", "Did you mean 'relu'?"),
        ("bench pool?d", "expected one op"),
        ("bench while", "cannot be timed alone"),
        ("bench tanh --dtype flaot32", "Did you mean 'float32'?"),
        ("bench tanh --shape 2,-3", "expected sizes such as 8,64"),
        ("bench tanh --shape 9999999999,9999999999", "cannot make inputs of tanh"),
        ("bench conv2d --shape Filtr=1", "Did you mean 'Filter'?"),
        ("bench conv2d --shape 2,3", "Input must have rank 4"),
        ("bench conv2d --attr stride=2,2", "Did you mean 'strides'?"),
        ("bench conv2d --attr strides", "expected NAME=VALUE"),
        ("bench conv2d --attr groups=two", "must be int, but got 'two'"),
        ("bench conv2d --shape 1,2,3,3 --attr groups=0", "conv2d"),
        ("bench fold --shape 1,2,3,3 --attr strides=0,0", "fold"),
        ("bench matmul_v2 --shape 2,3 --shape Y=4,5", "cannot multiply"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err
