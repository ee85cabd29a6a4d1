"""The ops that take or give SelectedRows, driven by hand."""

import numpy as np
import pytest

from oarlock.fluid import core
from oarlock.fluid.op import Operator
from op_support.optimizers import adam, momentum

HEIGHT, WIDTH = 6, 3


class Bench:
    def __init__(self):
        self.scope = core.Scope()
        self.random = np.random.default_rng(0)

    def dense(self, name, array=None):
        array = self.random.uniform(1, 2, (HEIGHT, WIDTH)) if array is None else np.array(array)
        self.scope.var(name).get_tensor().set(array, core.CPUPlace())
        return array

    def sparse(self, name, rows):
        """Returns the tensor that it stands for."""
        values = self.random.standard_normal((len(rows), WIDTH))
        variable = self.scope.var(name).get_selected_rows()
        variable.set_height(HEIGHT)
        variable.set_rows(rows)
        variable.get_tensor().set(values, core.CPUPlace())
        variable.sync_index()
        dense = np.zeros((HEIGHT, WIDTH))
        np.add.at(dense, np.array(rows, int), values)
        return dense

    def run(self, op_type, **arguments):
        Operator(op_type, **arguments).run(self.scope, core.CPUPlace())

    def expect(self, name, expected):
        actual = np.array(self.scope.find_var(name).get_tensor())
        np.testing.assert_allclose(actual, expected, rtol=1e-12, strict=True)

    def expect_rows(self, name, rows, dense):
        variable = self.scope.find_var(name).get_selected_rows()
        assert (list(variable.rows()), variable.height()) == (rows, HEIGHT)
        np.testing.assert_allclose(np.array(variable.get_tensor()), dense[rows], rtol=1e-12)


@pytest.fixture
def bench():
    return Bench()


SGD = {"Param": "p", "Grad": "g", "LearningRate": "rate", "ParamOut": "p"}
ROWS = [[4, 0, 4], []]


@pytest.mark.parametrize("rows", ROWS)
def test_sgd_with_a_sparse_gradient(bench, rows):
    param, grad, rate = bench.dense("p"), bench.sparse("g", rows), bench.dense("rate", [0.5])
    bench.run("sgd", **SGD)
    bench.expect("p", param - rate * grad)


def test_sgd_into_another_variable_leaves_the_parameter(bench):
    param, grad, rate = bench.dense("p"), bench.sparse("g", [1]), bench.dense("rate", [0.5])
    bench.run("sgd", **SGD | {"ParamOut": "next"})
    bench.expect("next", param - rate * grad)
    bench.expect("p", param)


def test_sgd_with_a_sparse_parameter(bench):
    param, grad = bench.sparse("p", [5, 1, 3]), bench.sparse("g", [3, 5, 3])
    rate = bench.dense("rate", [0.5])
    bench.run("sgd", **SGD)
    bench.expect_rows("p", [5, 1, 3], param - rate * grad)


def test_sgd_refuses_a_row_that_the_parameter_lacks(bench):
    param = bench.sparse("p", [5, 1])
    bench.sparse("g", [1, 2])
    bench.dense("rate", [0.5])
    with pytest.raises((IndexError, ValueError), match="sgd"):
        bench.run("sgd", **SGD)
    bench.expect_rows("p", [5, 1], param)


@pytest.mark.parametrize("rows", ROWS)
def test_momentum_with_a_sparse_gradient(bench, rows):
    inputs = bench.dense("p"), bench.sparse("g", rows), bench.dense("rate", [0.5]), bench.dense("v")
    bench.run("momentum", **SGD, Velocity="v", VelocityOut="v", mu=0.9)
    expected = momentum(*inputs, mu=0.9)
    bench.expect("p", expected["ParamOut"])
    bench.expect("v", expected["VelocityOut"])


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("lazy", [False, True])
def test_adam_with_a_sparse_gradient(bench, rows, lazy):
    old = {slot: bench.dense(slot) for slot in ("Param", "Moment1", "Moment2")}
    powers = {slot: bench.dense(slot, [0.5]) for slot in ("Beta1Pow", "Beta2Pow")}
    grad, rate = bench.sparse("g", rows), bench.dense("rate", [0.1])
    in_place = {slot + end: slot for slot in old | powers for end in ("", "Out")}
    bench.run("adam", **in_place, Grad="g", LearningRate="rate", lazy_mode=lazy)

    new = adam(old["Param"], grad, rate, old["Moment1"], old["Moment2"], *powers.values())
    changes = np.isin(np.arange(HEIGHT), rows)[:, None] | (not lazy)
    for slot in old:
        bench.expect(slot, np.where(changes, new[f"{slot}Out"], old[slot]))
    for slot in powers:
        bench.expect(slot, new[f"{slot}Out"])


@pytest.mark.parametrize("out", ["total", "a"])
def test_sum_merges_rows(bench, out):
    total = bench.sparse("a", [4, 0, 4]) + bench.sparse("b", []) + bench.sparse("c", [2, 0])
    bench.run("sum", X=["a", "b", "c"], Out=out)
    bench.expect_rows(out, [0, 2, 4], total)


def test_sum_of_no_rows_has_none(bench):
    total = bench.sparse("a", []) + bench.sparse("b", [])
    bench.run("sum", X=["a", "b"], Out="total")
    bench.expect_rows("total", [], total)


def test_sum_passes_over_data_without_rows(bench):
    total = bench.sparse("a", [1])
    bench.sparse("b", [2, 3])
    bench.scope.var("b").get_selected_rows().set_rows([])
    bench.run("sum", X=["b", "a"], Out="total")
    bench.expect_rows("total", [1], total)


@pytest.mark.parametrize("names", [["dense", "sparse"], ["sparse", "dense"]])
@pytest.mark.parametrize("out", ["total", "dense"])
def test_sum_with_a_tensor_is_a_tensor(bench, names, out):
    total = bench.dense("dense") + bench.sparse("sparse", [4, 0, 4])
    bench.run("sum", X=names, Out=out)
    bench.expect(out, total)


def test_lookup_table_reads_a_sparse_table(bench):
    table, ids = bench.sparse("w", [5, 1, 3]), bench.dense("ids", [[3], [5], [3]])
    bench.run("lookup_table", W="w", Ids="ids", Out="out")
    bench.expect("out", table[ids[:, 0]])


def test_lookup_table_gives_a_sparse_gradient(bench):
    bench.dense("w")
    bench.dense("ids", [[3], [5]])
    arriving = bench.dense("out@GRAD", np.arange(6.0).reshape(2, WIDTH))
    gradients = {"Out@GRAD": "out@GRAD", "W@GRAD": "w@GRAD"}
    bench.run("lookup_table_grad", W="w", Ids="ids", is_sparse=True, **gradients)
    expected = np.zeros((HEIGHT, WIDTH))
    expected[[3, 5]] = arriving
    bench.expect_rows("w@GRAD", [3, 5], expected)


def test_a_row_past_the_height_is_refused(bench):
    param = bench.dense("p")
    bench.sparse("g", [0, 1])
    bench.dense("rate", [0.5])
    with pytest.raises((IndexError, ValueError), match=str(HEIGHT)):
        bench.scope.var("g").get_selected_rows().set_rows([0, HEIGHT])
        bench.run("sgd", **SGD)
    bench.expect("p", param)
