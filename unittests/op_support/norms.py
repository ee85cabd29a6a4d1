"""NumPy references of the normalizations, with the ops' attributes and defaults."""

import numpy as np

from op_support.windows import channels_back, channels_first, per_channel


def _affine(x, scale, bias):
    x = x if scale is None else x * per_channel(scale, x)
    return x if bias is None else x + per_channel(bias, x)


def _standardized(rows, epsilon):
    mean, variance = rows.mean(-1), rows.var(-1)
    return (rows - mean[..., None]) / np.sqrt(variance[..., None] + epsilon), mean, variance


def batch_norm(x, scale, bias, mean, variance, momentum=0.9, epsilon=1e-5, **attrs):
    layout = attrs.get("data_layout", "NCHW")
    x = channels_first(x, layout)
    axes = (0, *range(2, x.ndim))
    frozen = attrs.get("use_global_stats") or (
        attrs.get("is_test") and not attrs.get("trainable_statistics")
    )
    center, spread = (mean, variance) if frozen else (x.mean(axes), x.var(axes))
    inverse = 1 / np.sqrt(spread + epsilon)
    y = _affine((x - per_channel(center, x)) * per_channel(inverse, x), scale, bias)
    return {
        "Y": channels_back(np.maximum(y, 0) if attrs.get("fuse_with_relu") else y, layout),
        "MeanOut": momentum * mean + (1 - momentum) * center,
        "VarianceOut": momentum * variance + (1 - momentum) * spread,
        "SavedMean": center,
        "SavedVariance": inverse,
    }


def layer_norm(x, scale=None, bias=None, begin_norm_axis=1, epsilon=1e-5):
    rows = x.reshape(-1, np.prod(x.shape[begin_norm_axis:]))
    y, mean, variance = _standardized(rows, epsilon)
    return {"Y": _affine(y, scale, bias).reshape(x.shape), "Mean": mean, "Variance": variance}


def group_norm(x, scale=None, bias=None, *, groups, epsilon=1e-5, data_layout="NCHW"):
    x = channels_first(x, data_layout)
    rows = x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups)
    y, mean, variance = _standardized(rows, epsilon)
    y = channels_back(_affine(y.reshape(x.shape), scale, bias), data_layout)
    return {"Y": y, "Mean": mean, "Variance": variance}


def instance_norm(x, scale=None, bias=None, epsilon=1e-5):
    result = group_norm(x, scale, bias, groups=x.shape[1], epsilon=epsilon)
    return {
        "Y": result["Y"],
        "SavedMean": result["Mean"].ravel(),
        "SavedVariance": 1 / np.sqrt(result["Variance"].ravel() + epsilon),
    }


def lrn(x, n=5, k=2.0, alpha=1e-4, beta=0.75, data_format="NCHW"):
    x = channels_first(x, data_format)
    mid = np.empty_like(x)
    for channel in range(x.shape[1]):
        near = x[:, max(channel - (n - 1) // 2, 0) : channel + n // 2 + 1]
        mid[:, channel] = k + alpha * np.square(near).sum(1)
    return {
        "Out": channels_back(x / mid**beta, data_format),
        "MidOut": channels_back(mid, data_format),
    }
