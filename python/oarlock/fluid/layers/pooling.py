"""Pooling over windows and over sequences."""

from typing import Any

from oarlock.errors import UnimplementedError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, simple
from oarlock.fluid.layers._windows import Padding, PerAxis, channel_axis, padding_attrs, per_axis


def _pool(
    rank: int,
    x: Variable,
    name: str | None,
    size: PerAxis,
    stride: PerAxis,
    padding: Padding,
    **attrs: Any,
) -> Variable:
    layer = Layer(f"pool{rank}d", name)
    attrs.update(
        padding_attrs(layer, padding, rank, channel_axis(layer, attrs["data_format"], rank)),
        ksize=per_axis(layer, "pool_size", size, rank),
        strides=per_axis(layer, "pool_stride", stride, rank),
    )
    return layer.call(layer.key, {"X": x}, attrs)


def _adaptive_pool(
    rank: int, x: Variable, size: PerAxis, pool_type: str, require_index: bool, name: str | None
) -> Variable:
    layer = Layer(f"adaptive_pool{rank}d", name)
    if require_index:
        raise UnimplementedError(f"{layer.key}: require_index=True is not implemented")
    ksize = per_axis(layer, "pool_size", size, rank)
    return layer.call(
        f"pool{rank}d", {"X": x}, {"pooling_type": pool_type, "ksize": ksize, "adaptive": True}
    )


def pool2d(
    input: Variable,
    pool_size: PerAxis = -1,
    pool_type: str = "max",
    pool_stride: PerAxis = 1,
    pool_padding: Padding = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    """The "max" or "avg" of each window. If exclusive, an average leaves the padding out."""
    return _pool(
        2,
        input,
        name,
        pool_size,
        pool_stride,
        pool_padding,
        pooling_type=pool_type,
        global_pooling=global_pooling,
        use_cudnn=use_cudnn,
        ceil_mode=ceil_mode,
        exclusive=exclusive,
        data_format=data_format,
    )


def adaptive_pool2d(
    input: Variable,
    pool_size: PerAxis,
    pool_type: str = "max",
    require_index: bool = False,
    name: str | None = None,
) -> Variable:
    """Pooling by whatever windows give an output of pool_size."""
    return _adaptive_pool(2, input, pool_size, pool_type, require_index, name)


def pool3d(
    input: Variable,
    pool_size: PerAxis = -1,
    pool_type: str = "max",
    pool_stride: PerAxis = 1,
    pool_padding: Padding = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCDHW",
) -> Variable:
    """The "max" or "avg" of each window. If exclusive, an average leaves the padding out."""
    return _pool(
        3,
        input,
        name,
        pool_size,
        pool_stride,
        pool_padding,
        pooling_type=pool_type,
        global_pooling=global_pooling,
        use_cudnn=use_cudnn,
        ceil_mode=ceil_mode,
        exclusive=exclusive,
        data_format=data_format,
    )


def adaptive_pool3d(
    input: Variable,
    pool_size: PerAxis,
    pool_type: str = "max",
    require_index: bool = False,
    name: str | None = None,
) -> Variable:
    """Pooling by whatever windows give an output of pool_size."""
    return _adaptive_pool(3, input, pool_size, pool_type, require_index, name)


def sequence_pool(
    input: Variable, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Variable:
    """The average, sum, sqrt, max, first or last of each sequence; pad_value for an empty one."""
    pooltype = pool_type.upper() if isinstance(pool_type, str) else repr(pool_type)
    return simple("sequence_pool", input, pooltype=pooltype, is_test=is_test, pad_value=pad_value)


def sequence_first_step(input: Variable) -> Variable:
    return sequence_pool(input, "first")


def sequence_last_step(input: Variable) -> Variable:
    return sequence_pool(input, "last")
