"""Builds and runs Turret networks for tests."""

import io

import numpy as np
from numpy.testing import assert_allclose

from oarlock import turret
from oarlock.turret import DataType, Dimensions, DimensionType

QUIET = turret.loggers.ConsoleLogger(turret.Severity.INTERNAL_ERROR)


def dims(*shape):
    return Dimensions((size, DimensionType.SPATIAL) for size in shape)


def type_of(array):
    return next(each for each in DataType if each.nptype == array.dtype)


def build(make, fed, dtype=DataType.FLOAT, shared=(), place=None, calibrator=None):
    """`make` takes the inputs x0, x1, ..., shaped like these batches, and gives y0, y1, ..."""
    builder = turret.InferenceEngineBuilder(QUIET, place)
    builder.max_batch_size, builder.int8_calibrator = len(fed[0]) + 2, calibrator
    network = builder.create_network(dtype)
    made = make(
        *(
            network.add_input(f"x{i}", type_of(batch), dims(*batch.shape[1:]), i in shared)
            for i, batch in enumerate(fed)
        )
    )
    for index, tensor in enumerate(made if isinstance(made, tuple | list) else [made]):
        network.mark_output(f"y{index}", tensor)
    return builder.build(network)


def run(engine, fed):
    with turret.ExecutionContext(engine) as context:
        buffer = context.create_buffer()
        for index, batch in enumerate(fed):
            buffer.put(f"x{index}", batch)
        assert context.execute(buffer)
        return [buffer.get(each.name) for each in engine.bindings if not each.is_input]


def stored(engine):
    stream = io.BytesIO()
    engine.serialize(stream)
    return stream.getvalue()


def loaded(content, factory=None, place=None):
    return turret.InferenceRuntime(QUIET, place).deserialize_engine(io.BytesIO(content), factory)


def assert_all_close(results, want, tolerance=1e-5):
    wanted = want if isinstance(want, list) else [want]
    assert [each.shape for each in results] == [each.shape for each in wanted]
    for result, each in zip(results, wanted):
        assert result.dtype == (np.int32 if each.dtype.kind == "i" else np.float32)
        assert_allclose(result, each, rtol=tolerance, atol=tolerance)


def check(make, fed, reference):
    """Also after a reload, for one sample, and with each input in turn shared by all samples."""
    engine = build(make, fed)
    assert_all_close(run(engine, fed), reference(*fed))
    last = [batch[-1:] for batch in fed]
    assert_all_close(run(loaded(stored(engine)), last), reference(*last))
    for index, batch in enumerate(fed):
        repeated = [*fed[:index], np.broadcast_to(batch[:1], batch.shape), *fed[index + 1 :]]
        assert_all_close(run(build(make, fed, shared=[index]), fed), reference(*repeated))
