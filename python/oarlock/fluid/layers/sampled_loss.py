"""Classifiers that score only a few of very many classes."""

import math
from collections.abc import Sequence

import numpy as np

from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply
from oarlock.fluid.layers.activation import exp, log, log_softmax
from oarlock.fluid.layers.arithmetic import clip, reduce_any, reduce_mean
from oarlock.fluid.layers.indexing import index_sample
from oarlock.fluid.layers.manipulation import concat, unsqueeze
from oarlock.fluid.layers.random import uniform_random_batch_size_like
from oarlock.fluid.layers.tensor import assign
from oarlock.fluid.param_attr import ParamLike

_SAMPLERS = ("uniform", "log_uniform", "custom_dist")


def nce(
    input: Variable,
    label: Variable,
    num_total_classes: int,
    sample_weight: Variable | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    num_neg_samples: int | None = None,
    name: str | None = None,
    sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Variable:
    """Each sample's noise-contrastive loss, as a mean over the true class and the drawn ones."""
    if sampler not in _SAMPLERS:
        raise InvalidValueError(f"nce: sampler must be one of {_SAMPLERS}, but got {sampler!r}")
    layer, negatives = Layer("nce", name), num_neg_samples or 10
    inputs = {
        "Input": input,
        "Label": label,
        "Weight": layer.parameter(
            param_attr, [num_total_classes, layer.size_of(input, 1)], input.dtype
        ),
        "Bias": layer.bias(bias_attr, [num_total_classes, 1], input.dtype),
        "SampleWeight": sample_weight,
        "CustomDistProbs": None
        if custom_dist is None
        else assign(np.array(custom_dist, "float32")),
    }
    attrs = {"num_total_classes": num_total_classes, "num_neg_samples": negatives, "seed": seed}
    attrs |= {"sampler": _SAMPLERS.index(sampler), "is_sparse": is_sparse}
    return layer.call("nce", inputs, attrs) / (negatives + 1)


def hsigmoid(
    input: Variable,
    label: Variable,
    num_classes: int,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    name: str | None = None,
    path_table: Variable | None = None,
    path_code: Variable | None = None,
    is_custom: bool = False,
    is_sparse: bool = False,
) -> Variable:
    """The loss along each label's path in a tree. A custom one has num_classes inner nodes."""
    if is_custom != (path_table is not None):
        raise InvalidValueError(
            "hsigmoid: path_table and path_code go with is_custom=True, and only so"
        )
    layer, nodes = Layer("hierarchical_sigmoid", name), num_classes - (not is_custom)
    inputs = {"X": input, "Label": label, "PathTable": path_table, "PathCode": path_code}
    inputs["W"] = layer.parameter(param_attr, [nodes, layer.size_of(input, 1)], input.dtype)
    inputs["Bias"] = layer.bias(bias_attr, [nodes, 1], input.dtype)
    return layer.call(layer.key, inputs, {"num_classes": num_classes, "is_sparse": is_sparse})


def sampled_softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    num_samples: int,
    num_true: int = 1,
    remove_accidental_hits: bool = True,
    use_customized_samples: bool = False,
    customized_samples: Variable | None = None,
    customized_probabilities: Variable | None = None,
    seed: int = 0,
) -> Variable:
    """The cross entropy among the true classes and num_samples that are drawn log-uniformly."""
    classes, chances = customized_samples, customized_probabilities
    if not use_customized_samples:
        count = Layer("sampled_softmax").size_of(logits, 1)
        span = math.log1p(count)
        drawn = uniform_random_batch_size_like(
            logits, [-1, num_samples], "float64", max=span, min=0, seed=seed
        )
        classes = concat([label, clip(exp(drawn) - 1, 0, count - 1).astype(label.dtype)], 1)
        ranks = classes.astype("float64") + 1
        chances = log(1 + 1 / ranks) * (num_samples / span)
    if classes is None or chances is None:
        raise InvalidValueError("use_customized_samples needs the samples and their probabilities")
    scores = index_sample(logits, classes) - log(chances)
    if remove_accidental_hits:
        hits = apply("equal", {"X": unsqueeze(classes, [2]), "Y": unsqueeze(label, [1])})
        is_drawn = np.arange(num_true + num_samples) >= num_true
        scores = scores - reduce_any(hits, 2).astype(scores.dtype) * (is_drawn * 1e20)
    return -reduce_mean(log_softmax(scores)[:, :num_true], 1, keep_dim=True)
