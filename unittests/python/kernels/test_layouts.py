"""Inside a Plan, a transpose is a view. Every kernel must give the same result from such a view."""

import numpy as np
import pytest

from oarlock import fluid, get_flags, registry, set_flags

SHAPE = (3, 4, 5, 6)
CHANNELS = {"Scale": (4,), "Bias": (4,)}
WINDOW = {"ksize": [2, 3], "strides": [2, 1], "paddings": [1, 1]}
PATCHES = {"kernel_sizes": [2, 2], "strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1]}
# The op, its inputs' shapes, and its attributes.
CALLS = [
    ("tanh", {"X": SHAPE}, {}),
    ("gelu", {"X": SHAPE}, {}),
    ("softmax", {"X": SHAPE}, {"axis": 1}),
    ("log_softmax", {"X": SHAPE}, {}),
    ("elementwise_mul", {"X": SHAPE, "Y": SHAPE}, {}),
    ("elementwise_sub", {"X": SHAPE, "Y": (4, 5)}, {"axis": 1}),
    ("elementwise_max", {"X": (3, 1, 5, 6), "Y": (3, 4, 1, 6)}, {}),
    ("cast", {"X": SHAPE}, {"out_dtype": 6}),
    ("reduce_sum", {"X": SHAPE}, {"dim": [1, 3]}),
    ("reduce_max", {"X": SHAPE}, {"dim": [0], "keep_dim": True}),
    ("mean", {"X": SHAPE}, {}),
    ("reshape2", {"X": SHAPE}, {"shape": [6, 60]}),
    ("unsqueeze2", {"X": SHAPE}, {"axes": [2]}),
    ("transpose2", {"X": SHAPE}, {"axis": [2, 0, 3, 1]}),
    ("slice", {"Input": SHAPE}, {"axes": [1, 3], "starts": [1, 2], "ends": [3, 5]}),
    ("concat", {"X": SHAPE}, {"axis": 2}),
    ("expand", {"X": SHAPE}, {"expand_times": [1, 2, 1, 2]}),
    ("top_k_v2", {"X": SHAPE}, {"k": 2, "axis": 2}),
    ("dropout", {"X": SHAPE}, {"fix_seed": True, "seed": 1}),
    ("matmul_v2", {"X": SHAPE, "Y": (3, 4, 6, 2)}, {}),
    ("matmul_v2", {"X": (6, 5), "Y": (7, 6)}, {"trans_x": True, "trans_y": True}),
    ("mul", {"X": SHAPE, "Y": (120, 7)}, {}),
    ("conv2d", {"Input": SHAPE, "Filter": (6, 2, 3, 2)}, {"groups": 2, "paddings": [1, 1]}),
    ("conv2d_transpose", {"Input": SHAPE, "Filter": (4, 3, 3, 2)}, {"strides": [2, 1]}),
    ("pool2d", {"X": SHAPE}, WINDOW | {"pooling_type": "max"}),
    ("pool2d", {"X": SHAPE}, WINDOW | {"pooling_type": "avg"}),
    ("unfold", {"X": SHAPE}, PATCHES),
    ("batch_norm", {"X": SHAPE, **CHANNELS, "Mean": (4,), "Variance": (4,)}, {}),
    ("group_norm", {"X": SHAPE, **CHANNELS}, {"groups": 2}),
    ("layer_norm", {"X": (7, 4), **CHANNELS}, {}),
    ("lrn", {"X": SHAPE}, {"alpha": 0.5}),
    ("add_position_encoding", {"X": (3, 5, 6)}, {}),
]
ORDERS = {
    "channels_last": lambda rank: [0, *range(2, rank), 1][:rank],
    "reversed": lambda rank: list(range(rank))[::-1],
}


@pytest.fixture(params=[False, True], ids=["cpu", "mkldnn"])
def executor(request):
    before = get_flags("FLAGS_use_mkldnn")
    set_flags({"FLAGS_use_mkldnn": request.param})
    yield fluid.Executor(fluid.CPUPlace())
    set_flags(before)


def run(executor, op, shapes, attrs, order_of):
    """The output and the gradients, with every tensor stored in the given order of axes."""
    random, feed, program = np.random.default_rng(0), {}, fluid.Program()
    block, schema = program.global_block(), registry.schema(op)

    def fed(name, shape, dtype="float32"):
        order = order_of(len(shape))
        values = random.uniform(0.5, 2, shape) if name == "Variance" else random.normal(size=shape)
        feed[name] = values.astype(dtype).transpose(order).copy()
        stored = fluid.data(name, feed[name].shape, dtype)
        stored.stop_gradient = False
        return fluid.layers.transpose(stored, np.argsort(order).tolist())

    with fluid.program_guard(program):
        inputs = {slot: fed(slot, shape) for slot, shape in shapes.items()}
        outputs = {slot.name: block.create_var() for slot in schema.outputs}
        twice = {"X": [inputs["X"]] * 2} if op == "concat" else {}
        block.append_op(op, inputs | twice, outputs, attrs)
        output = outputs[schema.outputs[0].name]
        sources = [inputs[s.name] for s in schema.inputs if s.name in inputs and not s.no_grad]
        arriving = fed("arriving", output.shape, "float64" if op == "cast" else "float32")
        gradients = fluid.gradients(output, sources, arriving)
    return executor.run(program, feed, [output, *gradients])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("op", "shapes", "attrs"), CALLS, ids=[call[0] for call in CALLS])
def test_a_view_gives_the_plain_result(executor, op, shapes, attrs, order):
    expected = run(executor, op, shapes, attrs, lambda rank: list(range(rank)))
    actual = run(executor, op, shapes, attrs, ORDERS[order])
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 0, 1e-5 * np.abs(wanted).max(), strict=True)
