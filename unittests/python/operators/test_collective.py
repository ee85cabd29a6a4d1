"""In a world of one. unittests/python/distributed has the other worlds."""

from op_support.arguments import named
from op_support.norms import batch_norm
from op_support.suite import Suite

suite = Suite(globals())

for op_type in (
    *(
        f"c_{name}_{kind}"
        for name in ("allreduce", "reduce")
        for kind in ("sum", "max", "min", "prod")
    ),
    *("allreduce", "alltoall", "barrier", "broadcast", "c_broadcast", "c_reducescatter"),
    *("c_concat", "c_identity", "c_split", "c_sync_calc_stream"),
):
    suite.add(op_type, "", {"X": suite.normal(3, 4)}, lambda x: x)
for op_type in ("c_allgather", "c_scatter"):
    suite.add(op_type, "", {"X": suite.normal(3, 4)}, lambda x: x, {"nranks": 1})
for op_type in ("c_sync_comm_stream", "c_wait_comm", "c_wait_compute"):
    given = {"X": named("x", [suite.normal(3), suite.normal(2, 2)])}
    suite.add(op_type, "", given, lambda xs: {"Out": named("out", xs)}, of=["out0", "out1"])

_vectors = {slot: suite.positive(3) for slot in ("Scale", "Bias", "Mean", "Variance")}
suite.add("sync_batch_norm", "", {"X": suite.normal(4, 3, 5), **_vectors}, batch_norm)
