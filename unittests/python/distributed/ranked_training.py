"""Every rank runs this file. Joint training is held to one process on the joined batches."""

import copy
import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oarlock import distributed, fluid
from oarlock.distributed import distributed_optimizer, own_part
from oarlock.fluid import layers, optimizer
from oarlock.fluid.contrib import mixed_precision
from ranks_job import SAMPLES, Job, train

RANK, SIZE = distributed.rank(), distributed.world_size()
BATCHES = list(itertools.islice(itertools.cycle(SAMPLES[i : i + 12] for i in range(0, 49, 12)), 20))
needs_others = pytest.mark.skipif(SIZE == 1, reason="a world of one changes nothing")


def clipped_adam():
    clip, decay = fluid.clip.GradientClipByGlobalNorm(0.5), fluid.regularizer.L2Decay(0.01)
    return optimizer.Adam(0.01, grad_clip=clip, regularization=decay)


OPTIMIZERS = {
    "momentum": lambda: optimizer.Momentum(0.05, 0.9),
    "lazy adam": lambda: optimizer.Adam(0.01, lazy_mode=True),
    "clipped adam": clipped_adam,
    "lamb": lambda: optimizer.Lamb(0.01),
    "lookahead": lambda: optimizer.LookaheadOptimizer(optimizer.SGD(0.1), k=3),
    "merged": lambda: optimizer.GradientMergeOptimizer(clipped_adam(), 3, avg=False),
}


def trained(job, choose=list):
    first = job.parameters()
    for batch in BATCHES:
        job.step(choose(batch))
    assert np.abs(job.parameters() - first).max() > 0.01
    return job.parameters()


def compare(alone, joint):
    assert_allclose(trained(joint, own_part), trained(alone), rtol=0, atol=1e-10)


@pytest.mark.parametrize("shards", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_parameters_are_those_of_the_joined_batch(name, shards):
    make = OPTIMIZERS[name]
    settings = {"sync_batch_norm": True, "shard_state": shards, "bucket_bytes": 300}
    # Rank 0's seed decides.
    joint = Job(distributed_optimizer(make(), **settings), seed=1 + RANK)
    compare(Job(make()), joint)
    assert all(
        np.array_equal(each, joint.parameters())
        for each in distributed.all_gather(joint.parameters())
    )


def test_accumulation_sums_over_the_ranks_once_for_an_update():
    joint = Job(distributed_optimizer(clipped_adam(), accumulate_steps=4), norm=False)
    compare(Job(optimizer.GradientMergeOptimizer(clipped_adam(), 4), norm=False), joint)
    sums = []
    for batch in BATCHES[:4]:
        joint.step(own_part(batch))
        sums.append(sum("start_sum" in use.name for use in joint.executor.last_kernels()))
    assert sums == [0, 0, 0, int(SIZE > 1)]


@pytest.mark.parametrize("is_outside", [False, True])
@pytest.mark.parametrize("use_bf16", [False, True])
def test_mixed_precision(use_bf16, is_outside):
    def mixed(inner):
        return mixed_precision.decorate(inner, init_loss_scaling=64, use_bf16=use_bf16)

    plain, small = optimizer.SGD(0.05), {"dtype": "float32", "norm": False}
    joint = (
        mixed(distributed_optimizer(plain)) if is_outside else distributed_optimizer(mixed(plain))
    )
    exact, alone = (trained(Job(make(optimizer.SGD(0.05)), **small)) for make in (copy.copy, mixed))
    rounding, error = (
        np.linalg.norm(each - exact) for each in (alone, trained(Job(joint, **small), own_part))
    )
    assert error < 3 * rounding < 0.05


@pytest.mark.parametrize("kind", ["sum", "masked", "tokens"])
def test_other_kinds_of_loss(exe, kind):
    rows = np.random.default_rng(0).normal(size=(7, 2))
    x, weight = fluid.data("x", [-1, 2], "float64"), layers.create_parameter([2], "float64")
    terms, mask = x * weight, layers.cast(x > 0, "float64")
    if kind == "sum":
        loss, settings, want = layers.reduce_sum(terms), {"average": False}, rows.sum(0)
    elif kind == "masked":
        count = layers.reduce_sum(mask)
        loss, settings = layers.reduce_sum(terms * mask) / (count + 1e-300), {"weight": count}
        want = np.maximum(rows, 0).sum(0) / np.sum(rows > 0)
    else:
        loss, settings, want = layers.mean(layers.reshape(terms, [-1])), {}, rows.mean(0) / 2
    _, [(_, grad)] = distributed_optimizer(optimizer.SGD(0.1), **settings).minimize(loss)
    exe.run(fluid.default_startup_program())
    assert_allclose(exe.run(feed={"x": own_part(rows)}, fetch_list=[grad])[0], want, rtol=1e-12)


@needs_others
def test_buckets_are_summed_while_the_backward_pass_runs(monkeypatch):
    job, ranks = (
        Job(distributed_optimizer(optimizer.SGD(0.1), bucket_bytes=1)),
        distributed._world.world(),
    )
    threads, reduce = set(), ranks._sum_quietly
    monkeypatch.setattr(
        ranks, "_sum_quietly", lambda *a: threads.add(threading.get_ident()) or reduce(*a)
    )
    job.step(own_part(BATCHES[0]))
    types = [use.op_type for use in job.executor.last_kernels()]
    assert (
        types.index("prim.start_sum") < types.index("conv2d_grad") < types.index("prim.await_sum")
    )
    assert threads
    assert threading.get_ident() not in threads


@needs_others
def test_each_state_lives_on_one_rank():
    job = Job(distributed_optimizer(optimizer.Adam(), shard_state=True))
    own = [name for name in job.scope.local_var_names() if "moment1" in name]
    names = list(itertools.chain(*distributed.all_gather(own)))
    trained = [each for each in job.program.all_parameters() if each.trainable]
    assert own
    assert len(names) == len(set(names)) == len(trained)


def test_a_clone_for_tests_needs_no_other_rank():
    job = Job(distributed_optimizer(optimizer.SGD(0.1), sync_batch_norm=True, shard_state=True))
    test, feed = job.program.clone(for_test=True), job.feeder.feed(SAMPLES[:5])
    for _ in range(RANK + 1):
        (loss,) = job.executor.run(test, feed, [job.loss.name], scope=job.scope)
    assert_array_equal(distributed.broadcast(loss), loss)


@needs_others
@pytest.mark.parametrize(
    ("differing", "message"),
    [
        ({"width": 6}, r"Rank 0 has .*fc_0.w_0.*\[12, 5\].*job.py.*rank \d has .*\[12, 6\]"),
        ({"norm": False}, r"batch_norm.*but rank \d has the op tanh"),
        ({"rate": 0.2}, r"optimizer.*0\.1.*optimizer.*0\.2"),
        ({"shard_state": True}, "shard_state False.*shard_state True"),
    ],
)
def test_the_first_difference_between_programs_is_named(differing, message):
    given = dict(differing) if RANK == SIZE - 1 else {}
    inner, shards = optimizer.SGD(given.pop("rate", 0.1)), given.pop("shard_state", False)
    with pytest.raises(ValueError, match=message):
        Job(distributed_optimizer(inner, shard_state=shards), **given)


def test_a_checkpoint_goes_on_in_the_middle_of_an_accumulation(tmp_path):
    folder = distributed.broadcast(tmp_path)
    train(folder / "stopped", 4)
    assert_allclose(train(folder / "stopped", 9), train(folder / "whole", 9), rtol=0, atol=1e-12)


def test_each_rank_gets_its_own_random_numbers_back(tmp_path):
    job, path = Job(distributed_optimizer(optimizer.SGD(0.1))), tmp_path / "checkpoint"
    with fluid.scope_guard(job.scope):
        np.random.seed(RANK)
        distributed.save_checkpoint(job.executor, path, job.program, RANK)
        drawn = np.random.random()
        assert distributed.load_checkpoint(job.executor, path, job.program) == 0
    assert np.random.random() == drawn


def test_a_failure_to_save_or_load_reaches_all_ranks(tmp_path):
    job = Job(distributed_optimizer(optimizer.SGD(0.1)))
    with fluid.scope_guard(job.scope):
        with pytest.raises(ValueError, match="is a folder"):
            distributed.save_checkpoint(job.executor, tmp_path, job.program)
        with pytest.raises(FileNotFoundError):
            distributed.load_checkpoint(job.executor, tmp_path / "none", job.program)
    with fluid.scope_guard(fluid.Scope() if RANK == SIZE - 1 else job.scope):  # noqa: SIM117
        with pytest.raises(RuntimeError, match="not initialized"):
            distributed.save_checkpoint(job.executor, tmp_path / "file", job.program)


def test_sequences_through_a_loop_and_two_optimizers():
    def train_with(wrap, choose):
        main, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
        startup.random_seed = 1
        with fluid.program_guard(main, startup), fluid.unique_name.guard():
            x, rnn = fluid.data("x", [-1, 2], "float64", lod_level=1), layers.DynamicRNN()
            with rnn.block():
                step, state = rnn.step_input(x), rnn.memory(shape=[3], dtype="float64")
                rnn.update_memory(state, after := layers.fc([step, state], 3, act="tanh"))
                rnn.output(after)
            recurrent = main.all_parameters()
            loss = layers.mean(layers.square(layers.fc(layers.sequence_last_step(rnn()), 1) - 1))
            rest = [
                each
                for each in main.all_parameters()
                if each.name not in [p.name for p in recurrent]
            ]
            rate = layers.exponential_decay(0.1, 2, 0.5)
            both = [wrap(optimizer.Adam(rate)), wrap(optimizer.Momentum(0.1, 0.5))]
            pairs = both[0].backward(loss)
            for each, own in zip(both, (recurrent, rest)):
                each.apply_gradients(
                    [pair for pair in pairs if pair[0].name in [p.name for p in own]]
                )
        exe, random = fluid.Executor(), np.random.default_rng(0)
        exe.run(startup, scope=scope)
        for count in (7, 1, 5):
            batch = [(random.normal(size=(1 + i % 4, 2)),) for i in range(count)]
            exe.run(main, fluid.DataFeeder([x], None).feed(choose(batch)), scope=scope)
        return np.hstack([np.ravel(scope.var(p.name).get_tensor()) for p in main.all_parameters()])

    joint = train_with(lambda inner: distributed_optimizer(inner, shard_state=True), own_part)
    assert_allclose(joint, train_with(copy.copy, list), rtol=0, atol=1e-10)
