"""Recipes for functions, optimizers, products and quantizers."""

from oarlock._check.draw import Draw
from oarlock._check.recipes import Arguments, recipe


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
