"""For tests that compare a Plan's optimizations with their absence."""

from contextlib import contextmanager

import numpy as np

import oarlock

PASSES = [
    "merge_steps",
    "drop_dead_steps",
    "fuse_bias",
    "keep_halves",
    "skip_round_trips",
    "fuse_batch_norm",
    "fuse_cross_entropy",
    "recompute",
    "fuse_elementwise",
    "reuse_memory",
    "fold_constants",
    "recognize_functions",
    "fuse_attention",
    "integer_products",
    "pack_weights",
    "fuse_bottlenecks",
]
KERNELS = ["winograd", "patch_convolution", "plain_depthwise", "blocked_matmul", "vector_norms"]
OPTIMIZATIONS = PASSES + KERNELS


@contextmanager
def flags(**values):
    values = {f"FLAGS_{name}": value for name, value in values.items()}
    before = oarlock.get_flags(values)
    oarlock.set_flags(values)
    try:
        yield
    finally:
        oarlock.set_flags(before)


def without(*names):
    return flags(**dict.fromkeys(names, False))


def kernel_names(exe):
    return [kernel.name for kernel in exe.last_kernels()]


def error(got, expected, least_scale=1e-30):
    """The largest difference, as a share of the largest expected value."""
    assert got.shape == expected.shape
    return np.abs(got - expected).max() / max(np.abs(expected).max(), least_scale)
