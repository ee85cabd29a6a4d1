"""Products, norms and parts of matrices."""

from collections.abc import Sequence

from oarlock._dtypes import DType, to_var_type
from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.initializer import Normal
from oarlock.fluid.layers._helper import Layer, apply, listed, simple, without_gradient
from oarlock.fluid.layers.manipulation import expand, reshape, transpose
from oarlock.fluid.layers.tensor import assign
from oarlock.fluid.param_attr import ParamAttr, ParamLike


def addmm(
    input: Variable,
    x: Variable,
    y: Variable,
    alpha: float = 1.0,
    beta: float = 1.0,
    name: str | None = None,
) -> Variable:
    """beta * input + alpha * x @ y."""
    return apply("addmm", {"Input": input, "X": x, "Y": y}, name, Alpha=alpha, Beta=beta)


def addcmul(
    input: Variable,
    tensor1: Variable,
    tensor2: Variable,
    value: float = 1.0,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """input + value * tensor1 * tensor2."""
    return assign(input + tensor1 * tensor2 * value, out)


def bmm(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The product of each pair of matrices."""
    return apply("bmm", {"X": x, "Y": y}, name)


def dot(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """The inner product along the last axis."""
    return apply("dot", {"X": x, "Y": y}, name)


def cross(input: Variable, other: Variable, dim: int | None = None) -> Variable:
    """The cross product along `dim`, by default the first axis of size 3."""
    return apply("cross", {"X": input, "Y": other}, dim=dim)


def kron(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    """The Kronecker product."""
    return Layer("kron", name).call("kron", {"X": x, "Y": y}, out=out)


def dist(x: Variable, y: Variable, p: float = 2) -> Variable:
    """The p-norm of x - y."""
    return apply("dist", {"X": x, "Y": y}, p=p)


def cos_sim(X: Variable, Y: Variable) -> Variable:
    """The cosine between each row of X and that of Y, or its only one."""
    return apply("cos_sim", {"X": X, "Y": Y})


def l2_normalize(
    x: Variable, axis: int, epsilon: float = 1e-12, name: str | None = None
) -> Variable:
    """x over its length along `axis`."""
    return simple("norm", x, name, axis=0 if len(x.shape) == 1 else axis, epsilon=epsilon)


def clip_by_norm(x: Variable, max_norm: float, name: str | None = None) -> Variable:
    """x, scaled down to the length max_norm if it is longer."""
    return simple("clip_by_norm", x, name, max_norm=max_norm)


def logsumexp(
    x: Variable,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """log(sum(exp(x))), without overflow."""
    axes = None if dim is None else listed(dim)
    return simple("logsumexp", x, name, out, axis=axes, keepdim=keepdim, reduce_all=not axes)


def fsp_matrix(x: Variable, y: Variable) -> Variable:
    """The mean over pixels of each channel of x times each of y."""
    return apply("fsp", {"X": x, "Y": y})


def bilinear_tensor_product(
    x: Variable,
    y: Variable,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
) -> Variable:
    """x W y + bias, for `size` matrices W."""
    layer = Layer("bilinear_tensor_product", name)
    weight = layer.parameter(param_attr, [size, layer.size_of(x, 1), layer.size_of(y, 1)], x.dtype)
    inputs = {"X": x, "Y": y, "Weight": weight, "Bias": layer.bias(bias_attr, [1, size], x.dtype)}
    return layer.activate(layer.call(layer.key, inputs), act)


def spectral_norm(
    weight: Variable,
    dim: int = 0,
    power_iters: int = 1,
    eps: float = 1e-12,
    name: str | None = None,
) -> Variable:
    """The weight over an estimate of its largest singular value."""
    layer, inputs, columns = Layer("spectral_norm", name), {"Weight": weight}, 1
    for axis in range(len(weight.shape)):
        columns *= layer.size_of(weight, axis) if axis != dim else 1
    for slot, size in (("U", layer.size_of(weight, dim)), ("V", columns)):
        inputs[slot] = layer.parameter(ParamAttr(trainable=False), [size], weight.dtype, Normal())
    return layer.call("spectral_norm", inputs, {"dim": dim, "power_iters": power_iters, "eps": eps})


def t(input: Variable, name: str | None = None) -> Variable:
    """The transpose of a matrix. A vector stays as it is."""
    if len(input.shape) > 2:
        raise InvalidValueError(f"t: the input must have rank 2 or less, but got {input}")
    return transpose(input, [1, 0], name) if len(input.shape) == 2 else input


def trace(
    input: Variable,
    offset: int = 0,
    dim1: int = 0,
    dim2: int = 1,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """The sum along a diagonal."""
    return simple("trace", input, name, out, offset=offset, axis1=dim1, axis2=dim2)


def tril(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    """Zeros above that diagonal."""
    return simple("tril_triu", input, name, diagonal=diagonal, lower=True)


def triu(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    """Zeros below that diagonal."""
    return simple("tril_triu", input, name, diagonal=diagonal, lower=False)


def diag(diagonal: Variable) -> Variable:
    """The square matrix with this diagonal."""
    return simple("diag", diagonal if isinstance(diagonal, Variable) else assign(diagonal))


def diag_embed(input: Variable, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Variable:
    """Matrices whose diagonals are the last axis of the input."""
    return simple("diag_embed", input, offset=offset, dim1=dim1, dim2=dim2)


def eye(
    num_rows: int,
    num_columns: int | None = None,
    batch_shape: Sequence[int] | None = None,
    dtype: DType = "float32",
) -> Variable:
    """Ones on the diagonal, for each index of batch_shape."""
    one = apply("eye", {}, num_rows=num_rows, num_columns=num_columns, dtype=to_var_type(dtype))
    if batch_shape:
        one = expand(reshape(one, [1] * len(batch_shape) + list(one.shape)), [*batch_shape, 1, 1])
    return without_gradient(one)
