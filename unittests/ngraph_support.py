"""Holds an nGraph node to expected values."""

import numpy as np
from numpy.testing import assert_allclose

from oarlock import ngraph as ng


def parameters_for(arrays):
    return [ng.parameter(array.shape, array.dtype) for array in arrays]


def run(function, fed, *args, **kwargs):
    parameters = parameters_for(fed)
    return ng.runtime().computation(function(*parameters, *args, **kwargs), *parameters)(*fed)


def _compare(results, wanted, real_type):
    assert len(results) == len(wanted)
    for result, want in zip(results, wanted):
        assert result.shape == want.shape
        assert result.dtype == (real_type if want.dtype == float else want.dtype)
        assert_allclose(result.astype(float), want.astype(float), rtol=2e-5, atol=5e-6)


def check(function, fed, *args, want, **kwargs):
    """`function(*inputs, *args)` for parameters, for parameters of free sizes, and for constants.

    `want` is an array or a list of them. One of float64 stands for the real type that was fed.
    """
    fed = list(map(np.asarray, fed))
    wanted = list(map(np.asarray, want if isinstance(want, list) else [want]))
    real_type = next((each.dtype for each in fed if each.dtype.kind == "f"), np.float32)
    fixed, free = parameters_for(fed), [ng.parameter([-1] * a.ndim, a.dtype) for a in fed]
    for inputs, values in ((fixed, fed), (free, fed), (list(map(ng.constant, fed)), [])):
        node = function(*inputs, *args, **kwargs)
        results = ng.runtime().computation(node, *inputs[: len(values)])(*values)
        _compare(results, wanted, real_type)
        for index, result in enumerate(results):
            assert ng.utils.types.get_dtype(node.get_output_element_type(index)) == result.dtype
            assert node.get_output_partial_shape(index).relaxes(ng.impl.PartialShape(result.shape))
            assert values or node.get_output_shape(index) == result.shape
