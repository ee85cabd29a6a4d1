"""Layers on shares. Their arguments are those of fluid's, unless they say otherwise."""

from oarlock.mpc.layers._arithmetic import (
    elementwise_add, elementwise_mul, elementwise_sub, mean, mul, reduce_sum, relu, reshape, scale,
    sigmoid, softmax, square, sum, tanh,
)
from oarlock.mpc.layers._exchange import (
    equal, greater_equal, greater_than, less_equal, less_than, not_equal, reveal, share,
)
from oarlock.mpc.layers._measures import (
    mean_normalize, precision_recall, sigmoid_cross_entropy_with_logits, softmax_with_cross_entropy,
    square_error_cost,
)
from oarlock.mpc.layers._networks import (
    batch_norm, conv2d, create_mpc_parameter, dynamic_gru, fc, pool2d,
)

__all__ = [
    "batch_norm", "conv2d", "create_mpc_parameter", "dynamic_gru", "elementwise_add",
    "elementwise_mul", "elementwise_sub", "equal", "fc", "greater_equal", "greater_than",
    "less_equal", "less_than", "mean", "mean_normalize", "mul", "not_equal", "pool2d",
    "precision_recall", "reduce_sum", "relu", "reshape", "reveal", "scale", "share", "sigmoid",
    "sigmoid_cross_entropy_with_logits", "softmax", "softmax_with_cross_entropy", "square",
    "square_error_cost", "sum", "tanh",
]
