"""Every rank runs this file. Each op is held to NumPy, and its gradient to that of a simulation."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from oarlock import distributed, fluid, ops
from oarlock.fluid import layers
from optimization_support import flags
from ranks_job import PLACE

RANK, SIZE = distributed.rank(), distributed.world_size()
LAST = SIZE - 1
# For each rank.
XS = np.random.default_rng(0).uniform(0.5, 2, (SIZE, 2 * SIZE, SIZE)) * [-1, *[1] * LAST]


def everywhere(value):
    return np.stack([value] * SIZE)


def on_last(value):
    return np.stack([*[0 * value] * LAST, value])


def parts(x, axis=0):
    return np.stack(np.split(x, SIZE, axis))


# The op, its attributes, and all ranks' results from all ranks' X.
CASES = [
    *(
        case
        for name, f in {"sum": np.sum, "max": np.max, "min": np.min, "prod": np.prod}.items()
        for case in (
            (f"c_allreduce_{name}", {}, lambda xs, f=f: everywhere(f(xs, 0))),
            (f"c_reduce_{name}", {"root_id": LAST}, lambda xs, f=f: on_last(f(xs, 0))),
        )
    ),
    ("allreduce", {"reduce_type": 3}, lambda xs: everywhere(xs.min(0))),
    ("c_broadcast", {"root": LAST}, lambda xs: everywhere(xs[LAST])),
    ("broadcast", {}, lambda xs: everywhere(xs[0])),
    ("c_allgather", {"nranks": SIZE}, lambda xs: everywhere(np.vstack(xs))),
    ("c_reducescatter", {"nranks": SIZE}, lambda xs: parts(xs.sum(0))),
    ("c_scatter", {"nranks": SIZE, "root": LAST}, lambda xs: parts(xs[LAST])),
    ("alltoall", {}, lambda xs: np.hstack([parts(x) for x in xs])),
    ("barrier", {}, np.copy),
    ("c_sync_calc_stream", {}, np.copy),
]
each_case = pytest.mark.parametrize(("op_type", "attrs", "joint"), CASES, ids=[c[0] for c in CASES])


def with_gradient(exe, op_type, attrs, seed):
    x = fluid.data("x", XS.shape[1:], "float64")
    out = x.block.create_var()
    x.block.append_op(op_type, {"X": x}, {"Out": out}, attrs)
    (grad,) = fluid.gradients(out, x, layers.assign(seed))
    return exe.run(feed={"x": XS[RANK]}, fetch_list=[out, grad])


@each_case
def test_results_and_gradients_of_the_sum_of_all_losses(exe, op_type, attrs, joint):
    seeds = np.random.default_rng(1).normal(size=joint(XS).shape)
    out, grad = with_gradient(exe, op_type, attrs, seeds[RANK])
    assert_allclose(out, joint(XS)[RANK], rtol=1e-14)
    for at in np.ndindex(grad.shape):
        move = np.zeros(XS.shape)
        move[RANK][at] = 1e-6
        slope = np.sum((joint(XS + move) - joint(XS - move)) * seeds) / 2e-6
        assert grad[at] == pytest.approx(slope, abs=1e-6)


@each_case
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int32", "uint64"])
def test_other_dtypes_on_the_place(op_type, attrs, joint, dtype):
    xs = np.abs(XS * 2).astype(int).astype(dtype)
    with flags(check_kernels=True):
        got = getattr(ops, op_type)(X=xs[RANK], place=PLACE, **attrs)
    assert_array_equal(got, joint(xs)[RANK].astype(dtype), strict=True)


@each_case
def test_more_than_mpi_can_count_goes_in_pieces(monkeypatch, op_type, attrs, joint):
    monkeypatch.setattr("oarlock.distributed._mpi._MOST_AT_ONCE", 5)
    assert_allclose(getattr(ops, op_type)(X=XS[RANK], **attrs), joint(XS)[RANK], rtol=1e-14)


def test_complex_numbers_on_the_place():
    assert ops.c_allreduce_sum(X=np.array([1 + 2j]), place=PLACE) == SIZE * (1 + 2j)
    has_mock = os.path.exists(os.getenv("OARLOCK_TEST_NCCL", ""))
    assert has_mock == (getattr(distributed._world.world(), "_nccl", None) is not None)


def test_the_ops_of_one_model_over_several_ranks(exe):
    seed, own = XS[0], {"rank": RANK, "nranks": SIZE}
    for op_type, attrs, given, want, want_grad in [
        ("c_identity", {}, seed, XS[RANK], SIZE * seed),
        ("c_allreduce_sum", {"use_model_parallel": True}, seed, XS.sum(0), seed),
        ("c_concat", own, np.hstack(XS[::-1]), np.hstack(XS), XS[LAST - RANK]),
        ("c_split", own, parts(seed, 1)[RANK], parts(XS[RANK], 1)[RANK], seed),
    ]:
        with fluid.program_guard(fluid.Program()):
            assert_allclose(with_gradient(exe, op_type, attrs, given)[0], want)
        with fluid.program_guard(fluid.Program()):
            assert_allclose(with_gradient(exe, op_type, attrs, given)[1], want_grad)


def test_nan_wins_and_odd_shapes_pass():
    x = np.float32([np.nan if RANK == LAST else 1, np.nan if RANK == 0 else 1, RANK])
    assert_array_equal(ops.c_allreduce_max(X=x), [np.nan, np.nan, LAST])
    assert ops.c_allreduce_sum(X=np.array(1.5)) == SIZE * 1.5
    assert ops.c_allgather(X=np.zeros((0, 3), bool), nranks=SIZE).shape == (0, 3)
    assert ops.c_wait_comm(X=[x[2:], x[2:] + 1])[1] == RANK + 1


def test_ops_whose_results_nothing_reads_run_in_order(exe, monkeypatch):
    x, labels = layers.ones([2], "float32"), []
    for op_type in ("barrier", "c_allreduce_max", "barrier", "c_allreduce_max"):
        x.block.append_op(op_type, {"X": x}, {"Out": x.block.create_var()})
    if SIZE > 1:
        monkeypatch.setattr(
            distributed._world.world(), "exchange", lambda label, *_: labels.append(label)
        )
    exe.run()
    ran = [use.op_type for use in exe.last_kernels() if "collective" in use.name]
    assert ran == ["barrier", "c_allreduce_max"] * 2
    assert [label.split()[0] for label in labels] == ran * (SIZE > 1)


@pytest.mark.parametrize(
    ("op_type", "attrs", "message"),
    [
        ("c_allgather", {"nranks": SIZE + 1}, f"nranks must be {SIZE}"),
        ("c_broadcast", {"root": SIZE}, f"one of {SIZE} ranks"),
        ("c_reduce_sum", {"root_id": SIZE}, f"one of {SIZE} ranks"),
        ("c_allreduce_sum", {"ring_id": 1}, "ring_id must be 0"),
        ("c_reducescatter", {"nranks": 7}, "divide among 7"),
    ],
)
def test_wrong_attributes_are_refused(op_type, attrs, message):
    with pytest.raises(ValueError, match=f"{op_type}.*{message}"):
        getattr(ops, op_type)(X=XS[RANK], **attrs)


@pytest.mark.skipif(SIZE == 1, reason="it takes two to differ")
def test_ranks_that_differ_are_told_and_can_go_on():
    with pytest.raises(
        ValueError, match=rf"rank 0 .* float64\[2\], but rank {LAST} .* float64\[3\]"
    ):
        ops.c_allreduce_sum(X=np.ones(2 + (RANK == LAST)))
    with pytest.raises(ValueError, match=r"rank 0 is at barrier\(\), but rank 1 at c_broadcast"):
        ops.c_broadcast(X=np.ones(2)) if RANK else distributed.barrier()
    assert distributed.all_reduce(1) == SIZE


def test_values_of_python():
    assert distributed.all_gather({"rank": RANK}) == [{"rank": rank} for rank in range(SIZE)]
    assert distributed.broadcast(str(RANK), LAST) == str(LAST)
    assert_array_equal(
        distributed.all_reduce([RANK, -RANK], "max"), np.int64([LAST, 0]), strict=True
    )
    assert distributed.all_reduce(0.5 if RANK == LAST else 0) == 0.5
    assert distributed.mean(3 if RANK == LAST else np.nan, RANK == LAST) == 3
    assert distributed.on_first_rank(lambda: RANK + 7) == 7
    with pytest.raises(ZeroDivisionError):
        distributed.on_first_rank(lambda: 1 / 0)
    assert oarlock._core.num_threads() >= 1


def test_metrics():
    scores, labels = np.random.default_rng(2).random((2, 41, 1))
    joint, own = fluid.metrics.CompositeMetric(), fluid.metrics.CompositeMetric()
    for metric, choose in ((joint, np.copy), (own, distributed.own_part)):
        for kind in (fluid.metrics.Auc, fluid.metrics.Precision):
            metric.add_metric(kind())
        metric.update(choose(scores), choose(labels.round()))
    for _ in range(2):
        assert distributed.reduced(own).eval() == pytest.approx(joint.eval())


@pytest.mark.parametrize(
    "samples", [list(range(23)), lambda: iter(range(23))], ids=["list", "reader"]
)
def test_the_reader_shares_each_batch_evenly(samples):
    reader = distributed.ShardedReader(samples, 11, seed=3, buffer_size=16)
    epochs = [list(zip(*distributed.all_gather(list(reader())), strict=True)) for _ in range(2)]
    for epoch in epochs:
        assert [sum(map(len, batch)) for batch in epoch] == [11, 11, 1]
        assert all(np.ptp(list(map(len, batch))) <= 1 for batch in epoch)
        assert sorted(sample for batch in epoch for part in batch for sample in part) == [
            *range(23)
        ]
    assert epochs[0] != epochs[1]
    again = distributed.ShardedReader(samples, 11, seed=3, buffer_size=16)
    again.set_state({"epoch": 1, "position": 0})
    next(again())
    reader.set_state(again.state())
    assert list(reader()) == [batch[RANK] for batch in epochs[1][1:]]
    assert len(list(again())) == 3
    assert again.epoch == reader.epoch + 1 == 3
    assert len(list(distributed.ShardedReader(samples, 11, drop_last=True)())) == 2
