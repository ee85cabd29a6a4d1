import numpy as np

from op_support.suite import AS_GIVEN, EVERY, FLOATS, LARGE, SPECIAL, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal


def add_constant(op, name, inputs, attrs, expected):
    add(op, name, inputs, lambda *_: expected, attrs, dtypes=AS_GIVEN)


op = "fill_constant"
for dtype, code in {"bool": 0, "int32": 2, "float16": 4, "float64": 6, "bfloat16": 22}.items():
    attrs = {"shape": [2, 3], "value": 3.5, "dtype": code}
    add_constant(op, dtype, {}, attrs, np.full((2, 3), 3.5).astype(dtype))
add_constant(op, "rank_0", {}, {"value": 2}, np.float32(2))
add_constant(op, "empty", {}, {"shape": [0, 3]}, np.zeros((0, 3), np.float32))
add_constant(op, "large", {}, {"shape": LARGE, "value": 0.1}, np.full(LARGE, 0.1, np.float32))
add_constant(op, "infinity", {}, {"shape": [1], "str_value": "-inf"}, np.float32([-np.inf]))
attrs = {"shape": [1], "dtype": 3, "value": 1, "str_value": str(2**62 + 1)}
add_constant(op, "beyond_float64", {}, attrs, np.array([2**62 + 1]))
inputs = {"ShapeTensor": np.int32([3, 2]), "ValueTensor": np.array([1.5])}
add_constant(op, "tensors", inputs, {"str_value": "7"}, np.full((3, 2), 1.5, np.float32))
inputs = {"ShapeTensorList": [("rows", np.int32([3])), ("columns", np.int64([2]))]}
add_constant(op, "list", inputs, {"shape": [-1, 2], "value": 4}, np.full((3, 2), 4, np.float32))

op, attrs = "fill_constant_batch_size_like", {"shape": [-1, 2], "value": 3, "dtype": 2}
add_constant(op, "rows", {"Input": normal(5, 7)}, attrs, np.full((5, 2), 3, np.int32))
add_constant(op, "lod", {"Input": (normal(5, 7), [[1, 1, 3]])}, attrs, np.full((3, 2), 3, np.int32))
attrs = attrs | {"shape": [2, -1], "input_dim_idx": 1, "output_dim_idx": 1}
add_constant(op, "columns", {"Input": normal(5, 7)}, attrs, np.full((2, 7), 3, np.int32))

add("fill_zeros_like", "", {"X": suite.whole(1, 9, 3, 4)}, np.zeros_like, dtypes=EVERY)
add("fill_zeros_like", "special", {"X": SPECIAL}, np.zeros_like)
add(
    "fill_constant",
    "gradient",
    {"ValueTensor": normal(1)},
    lambda v: np.tile(v, 3),
    {"shape": [3], "dtype": 6},
    dtypes=["float64"],
)
add("fill_any_like", "", {"X": np.ones((3, 4))}, lambda x: x * 7.0, {"value": 7}, dtypes=FLOATS)
add_constant("fill_any_like", "dtype", {"X": SPECIAL}, {"value": 2, "dtype": 2}, np.int32([2] * 7))

for name, code, values in (
    ("bool", 0, np.array([[True, False, True]])),
    ("int32", 2, np.int32([[1, -2], [3, 4]])),
    ("int64", 3, np.array([2**62 + 1, -1])),
    ("fp32", 5, np.float32([[0.1], [np.inf]])),
):
    listed = (values.astype(int) if name == "bool" else values).ravel().tolist()
    attrs = {"shape": values.shape, "dtype": code, f"{name}_values": listed}
    add_constant("assign_value", name, {}, attrs, values)

UPSCALE = {"dropout_implementation": "upscale_in_train"}
for name, attrs, factor in (
    ("is_test", {"dropout_prob": 0.25, "is_test": True}, 0.75),
    ("is_test_upscaled", {"dropout_prob": 0.25, "is_test": True} | UPSCALE, 1),
    ("keeps_all", {"dropout_prob": 0.0}, 1),
    ("drops_all", {"dropout_prob": 1.0} | UPSCALE, 0),
):
    add("dropout", name, {"X": normal(5, 7)}, lambda x, f=factor: x * f, attrs, dtypes=FLOATS)
