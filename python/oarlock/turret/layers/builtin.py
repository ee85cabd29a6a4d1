"""The layers that are TensorRT's own, and their enums."""

from oarlock.turret.layers._elementwise import (
    ActivationType,
    ElementWiseOperation,
    ScaleMode,
    UnaryOperation,
    builtin_activation,
    elementwise,
    scale,
    unary,
)
from oarlock.turret.layers._plugin import plugin
from oarlock.turret.layers._pooling import (
    PoolingType,
    builtin_pooling,
    local_response_normalization,
)
from oarlock.turret.layers._products import (
    convolution_2d,
    deconvolution_2d,
    fully_connected,
    matrix_multiply,
)
from oarlock.turret.layers._recurrence import (
    RNNDirection,
    RNNGateType,
    RNNInputMode,
    RNNOperation,
    rnn,
    rnn_v2,
)
from oarlock.turret.layers._reductions import (
    ReduceOperation,
    TopKOperation,
    ragged_softmax,
    reduce,
    softmax,
    top_k,
)
from oarlock.turret.layers._shapes import concat, gather, padding, shuffle_and_reshape

__all__ = [
    "ActivationType",
    "ElementWiseOperation",
    "PoolingType",
    "RNNDirection",
    "RNNGateType",
    "RNNInputMode",
    "RNNOperation",
    "ReduceOperation",
    "ScaleMode",
    "TopKOperation",
    "UnaryOperation",
    "builtin_activation",
    "builtin_pooling",
    "concat",
    "convolution_2d",
    "deconvolution_2d",
    "elementwise",
    "fully_connected",
    "gather",
    "local_response_normalization",
    "matrix_multiply",
    "padding",
    "plugin",
    "ragged_softmax",
    "reduce",
    "rnn",
    "rnn_v2",
    "scale",
    "shuffle_and_reshape",
    "softmax",
    "top_k",
    "unary",
]
