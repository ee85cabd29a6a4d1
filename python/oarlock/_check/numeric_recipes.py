"""Recipes for constants, functions, optimizers, products and quantizers."""

import itertools
import math

import numpy as np

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw, Shape


@recipe("rrelu")
def _without_noise(draw: Draw) -> Arguments:
    # It has no seed, so no two runs in training can be compared.
    return {"is_test": True}


@recipe("prim.polygamma")
def _polygamma(draw: Draw) -> Arguments:
    return {"order": draw.attr("order", 0.0, 1.0)}


@recipe("isclose", "allclose")
def _closeness(draw: Draw) -> Arguments:
    return {"rtol": draw.attr("rtol", "1e-5", "0.5"), "atol": draw.attr("atol", "1e-8", "2")}


_STATES = {
    "ftrl": ["SquaredAccumulator"],
    "adamax": ["InfNorm"],
    "rmsprop": ["MeanSquare"],
}


@recipe("*adagrad", *_STATES)
def _sums_of_squares(draw: Draw) -> Arguments:
    shape = draw.shape()
    states = {slot: draw.array(shape, 0.5, 2) for slot in _STATES.get(draw.op_type, ["Moment"])}
    if draw.op_type == "rmsprop":
        states["MeanGrad"] = draw.array(shape, -0.5, 0.5)
    return {"Param": draw.array(shape), **states}


@recipe("sparse_momentum")
def _sparse_momentum(draw: Draw) -> Arguments:
    shape = draw.shape(draw.integer(1, 3))
    axis, count = draw.integer(0, len(shape) - 1), draw.size()
    return {
        "Param": draw.array(shape),
        "Velocity": draw.array(shape),
        "Grad": draw.array((*shape[:axis], count, *shape[axis + 1 :])),
        "Index": draw.array((count,), 0, shape[axis] - 1, "int64"),
        "axis": axis,
    }


@recipe("lars_momentum")
def _lars(draw: Draw) -> Arguments:
    shapes = [draw.shape(), (draw.size(),)]
    slots = ["Param", "Grad", "Velocity", *draw.attr("master", [], ["MasterParam"])]
    return {slot: [draw.array(shape) for shape in shapes] for slot in slots} | {
        "LearningRate": [draw.array((1,), 0.1, 0.9) for _ in shapes],
        "lars_weight_decay": draw.attr("lars_weight_decay", [0.25], [0.0, 0.5]),
    }


@recipe("check_finite_and_unscale")
def _unscaling(draw: Draw) -> Arguments:
    return {"Scale": draw.array((1,), 1, 9)}


@recipe("update_loss_scaling")
def _loss_scaling(draw: Draw) -> Arguments:
    flags = {slot: draw.array((1,), 0, 1, "bool") for slot in ("FoundInfinite", "StopUpdate")}
    counts = {slot: draw.array((1,), 0, 2, "int32") for slot in ("InGoodSteps", "InBadSteps")}
    return {**flags, **counts, "PrevLossScaling": draw.array((1,), 1, 9), "incr_ratio": 2.0}


def _arrays(draw: Draw, **shapes: Shape) -> Arguments:
    return {slot: draw.array(shape) for slot, shape in shapes.items()}


@recipe("addmm")
def _addmm(draw: Draw) -> Arguments:
    (rows, inner), columns = draw.shape(2), draw.size()
    added = draw.attr("Input's shape", (rows, columns), (1, columns), (rows, 1))
    return _arrays(draw, Input=added, X=(rows, inner), Y=(inner, columns))


@recipe("multi_dot")
def _chain(draw: Draw) -> Arguments:
    sizes = [*draw.shape(2), *(draw.size() for _ in range(draw.integer(1, 3)))]
    shapes: list[Shape] = list(itertools.pairwise(sizes))
    shapes[0] = draw.attr("first", shapes[0], shapes[0], shapes[0][1:])
    shapes[-1] = draw.attr("last", shapes[-1], shapes[-1], shapes[-1][:1])
    return {"X": [draw.array(shape) for shape in shapes]}


@recipe("einsum")
def _einsum(draw: Draw) -> Arguments:
    others = ("ijk->kj", "iji", "ij,ij->i", "i,j", "...j,jk", "ij,jk,ki->", "kij,kj->ik")
    equation = draw.attr("equation", "ij,jk->ik", *others)
    sizes = dict(zip("ijk", draw.shape(3))) | {".": 2}
    terms = equation.partition("->")[0].split(",")
    operands = [draw.array([sizes.get(letter, 2) for letter in term]) for term in terms]
    return {"Operands": operands, "equation": equation}


@recipe("cross")
def _cross(draw: Draw) -> Arguments:
    shape = draw.shape(2)
    return _arrays(draw, X=(*shape, 3), Y=(*shape, 3))


@recipe("bilinear_tensor_product")
def _bilinear(draw: Draw) -> Arguments:
    (rows, left), right, out = draw.shape(2), draw.size(), draw.size()
    return _arrays(draw, X=(rows, left), Y=(rows, right), Weight=(out, left, right), Bias=(1, out))


@recipe("spectral_norm")
def _spectral_norm(draw: Draw) -> Arguments:
    shape, dim = draw.shape(3), draw.attr("dim", 0, 1)
    vectors = {"U": shape[dim], "V": shape[1 - dim] * shape[2]}
    given = {slot: draw.array((size,), 0.2, 1) for slot, size in vectors.items()}
    return given | {"Weight": draw.array(shape), "dim": dim}


@recipe("center_loss")
def _center_loss(draw: Draw) -> Arguments:
    (rows, width), classes = draw.shape(2), draw.size()
    given = _arrays(draw, X=(rows, width), Centers=(classes, width), CenterUpdateRate=(1,))
    return given | {"Label": draw.array((rows,), 0, classes - 1, "int64"), "cluster_num": classes}


@recipe("gru_unit", "lstm_unit")
def _cell(draw: Draw) -> Arguments:
    rows, size = state = draw.shape(2)
    if draw.op_type == "lstm_unit":
        return _arrays(draw, X=(rows, 4 * size), C_prev=state)
    gates = 3 * size
    return _arrays(
        draw, Input=(rows, gates), HiddenPrev=state, Weight=(size, gates), Bias=(1, gates)
    )


@recipe("*moving_average_abs_max*")
def _moving_scale(draw: Draw) -> Arguments:
    slots = ["InAccum", "InState", *(["InScale"] if draw.op_type.startswith("fake") else [])]
    return {slot: draw.array((1,), 0.5, 2) for slot in slots}


@recipe("fake_quantize_range_abs_max")
def _window_scale(draw: Draw) -> Arguments:
    window = draw.array((draw.size(),), 0.5, 2)
    given = {"InScale": window[[window.argmax()]], "InScales": window, "window_size": len(window)}
    return given | {"Iter": draw.array((1,), 0, 9, "int64")}


@recipe("fc")
def _fully_connected(draw: Draw) -> Arguments:
    shape, width = draw.shape(draw.attr("rank", 2, 3)), draw.size()
    split, spare = draw.attr("in_num_col_dims", 1, len(shape) - 1), draw.attr("padding", 0, 0, 4)
    weights = (math.prod(shape[split:]) + spare, width + spare)
    given = _arrays(draw, Input=shape, W=weights, Bias=(width,))
    return given | {"in_num_col_dims": split, "padding_weights": spare > 0}


@recipe("assign_value", "prim.constant")
def _listed_values(draw: Draw) -> Arguments:
    shape = draw.shape()
    if draw.op_type == "prim.constant":
        names = ["floats", "ints"]
    else:
        names = ["fp32_values", "bool_values", "int32_values", "int64_values"]
    name = draw.choice(names)
    dtype = "float64" if name == names[0] else "bool" if "bool" in name else "int32"
    values = draw.array(shape, dtype=dtype).ravel()
    listed = (values if name == names[0] else values.astype(int)).tolist()
    return dict.fromkeys(names) | {"shape": list(shape), name: listed}


@recipe("fill_constant", "fill_constant_batch_size_like")
def _filled(draw: Draw) -> Arguments:
    text = draw.attr("str_value", "", "", "3", "-2.5", "inf", "nan", "9007199254740993")
    return {"shape": list(draw.shape()), "str_value": text}


@recipe("*uniform_random", "*gaussian_random", "prim.fill")
def _shaped(draw: Draw) -> Arguments:
    return {"shape": list(draw.shape())}


@recipe("*reduce_prod")
def _product(draw: Draw) -> Arguments:
    x = draw.array(draw.shape())
    if x.size > 12 and x.dtype.kind not in "biu":
        # Whether a long product leaves its dtype's range on the way depends on the order.
        ordinary = np.isfinite(x) & (x != 0)
        x[ordinary] = (
            x[ordinary] / np.abs(x[ordinary]) * draw.random.uniform(0.8, 1.25, ordinary.sum())
        )
    return {"X": x}


@recipe("fused_elemwise_activation")
def _fusion(draw: Draw) -> Arguments:
    pair = [
        draw.attr("binary", "elementwise_add", "elementwise_mul"),
        draw.attr("unary", "relu", "scale", "gelu", "tanh", "sigmoid"),
    ]
    return {"functor_list": draw.attr("functor_list", pair, pair[::-1])}
