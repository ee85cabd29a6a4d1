import numpy as np
import pytest

from network_references import (
    along_channels,
    convolution,
    deconvolution,
    local_response,
    padded,
    pool,
    positive,
    sigmoid,
    signed,
    softmax,
)
from oarlock import turret
from oarlock.turret.testing import execute_inference
from turret_support import assert_all_close

X = signed(2, 4, 6, 7)
FILTERS, MATRIX, BIASES = signed(6, 2, 3, 2), signed(6, 168), signed(6)
A, B, POSITIVE = signed(4), signed(4), positive(4)
INPUT = 'input: "x" input_shape { dim: [10, 4, 6, 7] }\n'
ONES, NONE = [1, 1], [0, 0]
a, b, spread = (along_channels(each, 4) for each in (A, B, POSITIVE))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, content):
    return varint(number * 8 + 2) + varint(len(content)) + content


def caffemodel(name, arrays, is_old=False):
    def blob(array):
        sizes = [varint(size) for size in (1, 1, 1, 1, *array.shape)]
        old = b"".join(varint(8 * n) + size for n, size in enumerate(sizes[-4:], 1))
        return (old if is_old else field(7, field(1, b"".join(sizes[4:])))) + field(
            5, array.tobytes()
        )

    blobs = b"".join(field(6 if is_old else 7, blob(np.float32(each))) for each in arrays)
    return field(2 if is_old else 100, field(4 if is_old else 1, name.encode()) + blobs)


def empty_blob(shape):
    return field(100, field(1, b"it") + field(7, field(7, field(1, b"".join(map(varint, shape))))))


def layer(kind, settings="", bottoms="x"):
    reads = " ".join(f'bottom: "{each}"' for each in bottoms)
    return f'layer {{ name: "it" type: "{kind}" {reads} top: "y" {settings} }}\n'


@pytest.fixture
def infer(tmp_path):
    def infer(text, model=b"", factory=None):
        paths = tmp_path / "deploy.prototxt", tmp_path / "net.caffemodel"
        paths[0].write_bytes(text if isinstance(text, bytes) else text.encode())
        paths[1].write_bytes(model)

        def make(network):
            network.mark_output(
                "output", turret.caffe.import_caffemodel(network, *paths, factory)["y"]
            )

        return [execute_inference({"x": X}, make, 2)]

    return infer


WINDOW = "kernel_h: 3 kernel_w: 2 stride: 2 pad: [1, 0] dilation: 1 dilation: 2 group: 2"
LISTS = [2, 2], [1, 0], [1, 0], [1, 2], 2
CASES = [
    (
        "Convolution",
        f"convolution_param {{ num_output: 6 {WINDOW} weight_filler {{ type: 'xavier' }} }}",
        [FILTERS, BIASES],
        convolution(X, FILTERS, *LISTS) + along_channels(BIASES, 4),
    ),
    (
        "Deconvolution",
        f"convolution_param {{ num_output: 4 {WINDOW} bias_term: false }}",
        [FILTERS[:4]],
        deconvolution(X, FILTERS[:4], *LISTS),
    ),
    (
        "InnerProduct",
        "inner_product_param { num_output: 6 } param { lr_mult: 1 }",
        [MATRIX, BIASES],
        (X.reshape(2, -1) @ MATRIX.T + BIASES)[..., None, None],
    ),
    (
        "InnerProduct",
        "inner_product_param { num_output: 6 axis: -1 transpose: true bias_term: false }",
        [MATRIX[:, :7].T],
        X @ MATRIX[:, :7].T,
    ),
    (
        "Pooling",
        "pooling_param { kernel_size: 3 stride: 2 }",
        [],
        pool(np.nanmax, X, [3, 3], [2, 2], NONE, [1, 0]),
    ),
    (
        "Pooling",
        "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }",
        [],
        pool(np.nanmean, padded(X, ONES, ONES), [3, 3], [2, 2], NONE, [1, 0]),
    ),
    (
        "Pooling",
        "pooling_param { pool: 1 global_pooling: true }",
        [],
        X.mean((2, 3), keepdims=True),
    ),
    ("LRN", "lrn_param { local_size: 3 k: 2 }", [], local_response(X, [1], 1, 1, 1 / 3, 2, 0.75)),
    (
        "LRN",
        "lrn_param { local_size: 3 alpha: 2 norm_region: WITHIN_CHANNEL }",
        [],
        local_response(X, [2, 3], 1, 1, 2 / 9, 1, 0.75),
    ),
    (
        "BatchNorm",
        "batch_norm_param { eps: 0.1 }",
        [A * 2, POSITIVE * 2, [2]],
        (X - a) / np.sqrt(spread + 0.1),
    ),
    ("Scale", "scale_param { bias_term: true }", [A, B], X * a + b),
    ("Scale", "scale_param { axis: 2 }", [BIASES], X * BIASES[:, None]),
    ("Bias", "", [B], X + b),
    ("PReLU", "", [A], np.where(X > 0, X, X * a)),
    ("ReLU", "", [], np.maximum(X, 0)),
    ("ReLU", "relu_param { negative_slope: 2 }", [], np.where(X > 0, X, 2 * X)),
    ("ELU", "elu_param { alpha: .5 }", [], np.where(X > 0, X, np.expm1(X) / 2)),
    ("Clip", "clip_param { min: -1e-1 max: 0.5 }", [], X.clip(-0.1, 0.5)),
    ("Power", "power_param { power: 0.5 scale: -1 shift: 2 }", [], np.sqrt(2 - X)),
    ("AbsVal", "", [], np.abs(X)),
    ("BNLL", "", [], np.log1p(np.exp(X))),
    ("Sigmoid", "", [], sigmoid(X)),
    ("TanH", "", [], np.tanh(X)),
    ("Dropout", "dropout_param { dropout_ratio: 0.5 }", [], X),
    ("Softmax", "", [], softmax(X, 1)),
    (
        "Reduction",
        "reduction_param { operation: SUMSQ axis: 2 coeff: 2 }",
        [],
        2 * np.sum(X**2, (2, 3), keepdims=True),
    ),
    ("Flatten", "", [], X.reshape(2, -1, 1, 1)),
    ("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 0 } }", [], X.reshape(2, 28, 6)),
    (
        "Reshape",
        "reshape_param { axis: 2 num_axes: 1 shape { dim: [2, 3] } }",
        [],
        X.reshape(2, 4, 2, 3, 7),
    ),
    ("Permute", "permute_param { order: [0, 2, 3] }", [], X.transpose(0, 2, 3, 1)),
]


@pytest.mark.parametrize(
    ("kind", "settings", "blobs", "want"), CASES, ids=[case[0] for case in CASES]
)
def test_layers_of_one_bottom(infer, kind, settings, blobs, want):
    assert_all_close(infer(INPUT + layer(kind, settings), caffemodel("it", blobs)), want)


@pytest.mark.parametrize(
    ("kind", "settings", "bottoms", "want"),
    [
        ("Eltwise", "eltwise_param { coeff: [1, -2] }", "pq", X[:, :, :3] - 2 * X[:, :, 3:]),
        ("Eltwise", "eltwise_param { operation: PROD }", "pq", X[:, :, :3] * X[:, :, 3:]),
        ("Concat", "concat_param { axis: 2 }", "qp", np.roll(X, 3, 2)),
        ("Crop", "crop_param { offset: [2, 0] }", "xp", X[:, :, 2:5]),
        ("Scale", "scale_param { axis: 0 }", "pq", X[:, :, :3] * X[:, :, 3:]),
    ],
)
def test_layers_of_two_bottoms(infer, kind, settings, bottoms, want):
    halves = 'layer { type: "Slice" bottom: "x" top: "p" top: "q" slice_param { axis: 2 } }'
    assert_all_close(infer(INPUT + halves + layer(kind, settings, bottoms)), want)


def test_the_older_format_with_a_layer_in_place(infer):
    text = """input: "x" input_dim: 1 input_dim: 4 input_dim: 6 input_dim: 7
    layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1
             inner_product_param < num_output: 6 > }  # A comment: }
    layers { type: RELU bottom: "y" top: "y" }
    layers { type: SOFTMAX_LOSS bottom: "y" top: "y" include: { phase: TRAIN } }"""
    want = np.maximum(X.reshape(2, -1) @ MATRIX.T + BIASES, 0)[..., None, None]
    assert_all_close(infer(text, caffemodel("fc", [MATRIX, BIASES], is_old=True)), want)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_encodings_and_line_ends(infer, encoding, end):
    text = "# é\nlayer { type: 'Input' top: 'x' input_param { shape: { dim: [1, 4, 6, 7] } } }\n"
    assert_all_close(infer((text + layer("TanH")).replace("\n", end).encode(encoding)), np.tanh(X))


def test_a_plug_in_takes_a_layer_s_place(infer):
    class Shift(turret.PluginBase):
        def __init__(self, name, weights):
            (self.amounts,) = weights

        @classmethod
        def module_name(cls):
            return "tests.shift"

        def get_num_outputs(self):
            return 1

        def get_output_dimensions(self, in_dims):
            return in_dims

        def enqueue(self, batch_size, inputs, outputs, workspace, stream):
            x, y = (turret.as_array(each, [batch_size, 168]) for each in (*inputs, *outputs))
            y[:] = x + self.amounts

    factory = turret.caffe.PluginFactory()
    factory.register_plugin("it", Shift)
    text = INPUT + layer("Unheard", "unheard_param { size: 3 }")
    assert_all_close(infer(text, caffemodel("it", [X[0]]), factory), X + X[0])


@pytest.mark.parametrize(
    ("text", "model", "message"),
    [
        ("", b"", "deploy.prototxt: expected layers"),
        (INPUT + layer("ReLU")[:-3], b"", "deploy.prototxt: line 2"),
        ("a {" * 5000, b"", "nested"),
        (INPUT + "layer { top: [", b"", "expected a value"),
        (INPUT + layer("Unheard"), b"", "need a plug-in.*Unheard"),
        (INPUT + layer("ReLU", bottoms="z"), b"", r"'it': it reads \['z'\]"),
        (INPUT + layer("ReLU", bottoms=""), b"", "expected 1 bottoms"),
        (INPUT + layer("ReLU", "relu_param { slope: 1 }"), b"", r"\['slope'\]"),
        (INPUT + layer("ReLU", "relu_param { negative_slope: one }"), b"", "float, but got 'one'"),
        (INPUT + layer("Softmax", "softmax_param { axis: 0 }"), b"", "after the batch"),
        (INPUT + layer("Pooling", "pooling_param { pool: STOCHASTIC }"), b"", "STOCHASTIC"),
        (INPUT + layer("Reshape", "reshape_param { shape { dim: [-1, 7] } }"), b"", "168 elements"),
        (INPUT + layer("Bias"), b"", r"\[\(4,\)\] in the caffemodel, but got \[\]"),
        (
            INPUT + layer("Bias"),
            caffemodel("it", [B])[:-3],
            "net.caffemodel: expected a caffemodel",
        ),
        ('input: "x"' + layer("ReLU"), b"", "a shape for each"),
        (INPUT + layer("Bias"), empty_blob([0] * 70), "'it' has the impossible shape"),
        (INPUT + layer("Bias"), empty_blob([0, 2**62, 2**62]), "'it' has the impossible shape"),
    ],
    ids=range(17),
)
def test_bad_files_are_refused(infer, text, model, message):
    with pytest.raises(RuntimeError, match=message):
        infer(text, model)
