"""A converter for each ONNX op. One that has none here runs by its function body in ONNX."""

from oarlock.onnx._ops import (  # noqa: F401
    casts,
    control,
    elementwise,
    indexing,
    normalization,
    optimizers,
    products,
    quantized,
    random,
    recurrent,
    reductions,
    regions,
    resampling,
    sequences,
    shapes,
    signals,
    windows,
)

# Experimental ops that ONNX no longer describes.
WITHDRAWN = ("ATen", "ConstantFill", "Scale")
