import numpy as np
import onnx
import pytest

from oarlock import fluid
from oarlock._cli.network import Network
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.fluid import layers
from oarlock.onnx import export, load
from onnx_support import assert_close, in_onnxruntime, ints, normal, one_node, residual_network


def test_a_model_is_fine_tuned_and_written_in_both_ways(exe, tmp_path):
    model = load(residual_network(), trainable=True)
    assert {each.name for each in model.program.all_parameters() if each.trainable} == {
        *("w0", "w1", "w2", "w3", "w4", "b1", "b4", "scale", "shift")
    }
    with fluid.program_guard(model.program, startup := fluid.Program()):
        label = fluid.data("label", [-1, 1], "int64")
        loss = layers.mean(layers.softmax_with_cross_entropy(model.variable("logits"), label))
        fluid.optimizer.Adam(0.01).minimize(loss)
    exe.run(startup)
    images, labels = normal(8, 3, 8, 8), np.arange(8)[:, None]
    model.run([images])
    losses = [
        exe.run(model.program, {"image": images, "label": labels}, [loss])[0] for _ in range(80)
    ]
    assert losses[-1] < losses[0] / 10
    trained = model.run([images])
    assert trained[0].argmax(1).tolist() == list(range(8))
    export(model, tmp_path / "whole.onnx")
    export(
        model.program, tmp_path / "part.onnx", "image", "logits", shapes={"image": [-1, 3, 8, 8]}
    )
    for path in tmp_path.iterdir():
        onnx.checker.check_model(path, full_check=True)
        assert_close(in_onnxruntime(onnx.load(path), [images]), trained)


X, IMAGE = normal(2, 3, 4), normal(2, 4, 5, 4)


@pytest.mark.parametrize(
    ("op_type", "fed", "stored", "attrs"),
    [
        ("Conv", IMAGE, [normal(2, 2, 3, 2), normal(2)], {"group": 2, "auto_pad": "SAME_LOWER"}),
        ("ConvTranspose", X, [normal(3, 2, 3), normal(2)], {"strides": [2], "output_padding": [1]}),
        ("LayerNormalization", X, [normal(4), normal(4)], {}),
        ("Gather", ints(-1, 0, 2), [], {}),
        ("PRelu", X, [normal(3, 1)], {}),
        ("MatMul", X, [normal(4, 9)], {}),
        ("GRU", X, [normal(1, 6, 4), normal(1, 6, 2)], {"hidden_size": 2}),
        ("LSTM", X, [normal(1, 8, 4), normal(1, 8, 2)], {"hidden_size": 2, "direction": "reverse"}),
    ],
)
@pytest.mark.parametrize("free", [False, True])
def test_gradients_match_differences(exe, op_type, fed, stored, attrs, free):
    proto = one_node(op_type, 18, [fed], stored or [normal(3, 2)], free=free, **attrs)
    if op_type == "Gather":
        proto.graph.node[0].input.reverse()
    model = load(proto, trainable=True)
    with fluid.program_guard(model.program):
        gradients = fluid.backward.append_backward(
            layers.reduce_sum(layers.sin(model.variable("y0")))
        )
    assert gradients
    values = exe.run(model.program, {"x0": fed}, [gradient for _, gradient in gradients])
    for (parameter, _), gradient in zip(gradients, values):
        tensor = fluid.global_scope().find_var(parameter.name).get_tensor()
        before, step = np.array(tensor), normal(*gradient.shape, scale=2e-3)
        ends = []
        for moved in (before + step, before - step, before):
            tensor.set(np.asarray(moved), fluid.CPUPlace())
            ends.append(np.sin(model.run([fed])[0], dtype=np.float64).sum())
        assert (ends[0] - ends[1]) / 2 == pytest.approx((gradient * step).sum(), rel=0.02, abs=2e-5)


def attention(x):
    rows = layers.transpose(layers.reshape(x, [0, 4, -1]), [0, 2, 1])
    weights = layers.softmax(
        layers.matmul(layers.fc(rows, 4, 2), rows, transpose_y=True, alpha=0.5)
    )
    return layers.layer_norm(layers.matmul(weights, rows) + rows, begin_norm_axis=2)


NETWORKS = {
    "attention": attention,
    "conv2d": lambda x: layers.conv2d(x, 6, 3, 2, 1, groups=2, act="relu"),
    "conv2d_transpose": lambda x: layers.conv2d_transpose(x, 3, filter_size=3, stride=2, padding=1),
    "max_pool": lambda x: layers.pool2d(x, 3, "max", 2, 1, ceil_mode=True),
    "mean_pool": lambda x: layers.pool2d(x, 3, "avg", 2, 1),
    "global_pool": lambda x: layers.pool2d(x, pool_type="avg", global_pooling=True),
    "norms": lambda x: layers.instance_norm(layers.group_norm(layers.batch_norm(x), 2)),
    "lrn": layers.lrn,
    "dropout": lambda x: layers.dropout(x, 0.25),
    "activations": lambda x: layers.sums(
        [
            getattr(layers, name)(x)
            for name in [
                "gelu",
                "swish",
                "hard_swish",
                "elu",
                "relu6",
                "softplus",
                "tanh",
                "sigmoid",
                "leaky_relu",
                "selu",
                "round",
            ]
        ]
    ),
    "prelu": lambda x: layers.prelu(x, "channel"),
    "resize": lambda x: layers.resize_nearest(layers.resize_bilinear(x, scale=2), [5, 7]),
    "pad": lambda x: layers.pad2d(
        layers.pad(x, [0, 0, 1, 0, 0, 2, 1, 1], 3.0), [1, 0, 2, 1], "reflect"
    ),
    "split": lambda x: layers.concat(layers.split(x, [1, 3], 1)[::-1], 1),
    "slice": lambda x: layers.strided_slice(x[:, 1:3], [2, 3], [0, 5], [6, 0], [2, -1]),
    "reductions": lambda x: layers.reduce_mean(x, [0, 2])
    + layers.reduce_max(x)
    + layers.reduce_sum(x),
    "argmax": lambda x: layers.argmax(x, 1),
    "topk": lambda x: layers.topk(x, 2)[0],
    "embedding": lambda x: fluid.embedding(layers.argmax(x, 1), [4, 3], padding_idx=1),
    "one_hot": lambda x: fluid.one_hot(layers.argmin(x, 1), 4),
    "comparison": lambda x: layers.cast(x > 0.5, "float32") * layers.clip(x, -1.0, 1.0),
    "cumsum": lambda x: layers.cumsum(x, 2, exclusive=True, reverse=True),
    "expand": lambda x: layers.stack([layers.expand(x, [1, 2, 1, 1])] * 2, 1),
    "l2_normalize": lambda x: layers.l2_normalize(layers.flatten(x, 2), 1),
    "pixel_shuffle": lambda x: layers.pixel_shuffle(x, 2),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_an_exported_program_serves_any_batch(exe, name):
    result = NETWORKS[name](fluid.data("x", [-1, 4, 6, 6]))
    program = fluid.default_main_program()
    exe.run(fluid.default_startup_program())
    proto = export(program, inputs="x", outputs=result)
    onnx.checker.check_model(proto, full_check=True)
    for x in (normal(1, 4, 6, 6), normal(5, 4, 6, 6)):
        expected = exe.run(program.clone(for_test=True), {"x": x}, [result.name])
        assert_close(in_onnxruntime(proto, [x]), expected)
        assert_close(load(proto).run([x]), expected)


def test_the_forward_pass_is_cut_from_a_training_program():
    network = Network(seed=1)
    batch = {"image": normal(4, 1, 28, 28), "label": np.arange(4)[:, None]}
    network.step(batch, 0.01)
    proto = export(network.program, None, "image", network.logits, scope=network.scope)
    feed = {"image": batch["image"]}
    expected = network.executor.run(
        network.test_program, feed, [network.logits.name], scope=network.scope
    )
    assert_close(in_onnxruntime(proto, [batch["image"]]), expected)


def test_what_cannot_be_exported_is_named_and_no_file_is_written(exe, tmp_path):
    x, words = fluid.data("x", [-1, 3]), fluid.data("words", [-1, 3], lod_level=1)
    program, path = fluid.default_main_program(), tmp_path / "model.onnx"
    pooled, dense = layers.sequence_pool(words, "sum"), layers.fc(x, 2)
    with pytest.raises(UnimplementedError, match=r"'words'.*LoD"):
        export(program, path, words, pooled)
    with pytest.raises(UnimplementedError, match="where_index"):
        export(program, path, x, layers.where(x > 0))
    with pytest.raises(InvalidValueError, match="absent"):
        export(program, path, x, "absent")
    with pytest.raises((InvalidValueError, RuntimeError), match=r"fc_0\.w_0"):
        export(program, path, x, dense)
    exe.run(fluid.default_startup_program())
    with pytest.raises((InvalidValueError, RuntimeError), match="'x'"):
        export(program, path, (), dense)
    assert not path.exists()
