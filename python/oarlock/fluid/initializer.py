"""Initializers: each appends the op that gives a variable its first value."""

import abc
import hashlib
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock import _dtypes
from oarlock.errors import InvalidValueError
from oarlock.fluid import _constants
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Block, Operator

__all__ = [
    "MSRA",
    "Constant",
    "ConstantInitializer",
    "Initializer",
    "MSRAInitializer",
    "Normal",
    "NormalInitializer",
    "NumpyArrayInitializer",
    "TruncatedNormal",
    "TruncatedNormalInitializer",
    "Uniform",
    "UniformInitializer",
    "Xavier",
    "XavierInitializer",
]


class Initializer(abc.ABC):
    @abc.abstractmethod
    def __call__(self, var: Variable, block: Block) -> Operator:
        """Appends to `block` the op that writes `var`."""


def _fill(op_type: str, var: Variable, block: Block, **attrs: Any) -> Operator:
    attrs = {"shape": var.shape, "dtype": var.dtype, **attrs}
    return block.append_op(op_type, outputs={"Out": var}, attrs=attrs)


def _draw(op_type: str, var: Variable, block: Block, seed: int, **attrs: Any) -> Operator:
    # One seed for the whole program would give equal weights to all layers of a shape.
    if seed == 0 and block.program.random_seed != 0:
        key = f"{block.program.random_seed} {block.idx} {block.desc.op_size()}"
        digest = hashlib.blake2s(key.encode(), digest_size=4).digest()
        seed = int.from_bytes(digest, "little") % (2**31 - 1) + 1
    return _fill(op_type, var, block, seed=seed, **attrs)


def _fans(var: Variable) -> tuple[int, int]:
    shape = var.shape
    if len(shape) < 2:
        return math.prod(shape), math.prod(shape)
    if len(shape) == 2:
        return shape[0], shape[1]
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])


def _draw_for_fan(var: Variable, block: Block, seed: int, uniform: bool, fan: float) -> Operator:
    """Values of variance 2 / fan."""
    if fan <= 0 and math.prod(var.shape) > 0:
        raise InvalidValueError(f"the fans of '{var.name}' must be positive, but got {fan}")
    deviation = math.sqrt(2 / fan) if fan > 0 else 1.0
    if uniform:
        limit = math.sqrt(3) * deviation
        return _draw("uniform_random", var, block, seed, min=-limit, max=limit)
    return _draw("gaussian_random", var, block, seed, std=deviation)


class ConstantInitializer(Initializer):
    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        self._value = value
        self._attrs = {**_constants.fill_attrs(value), "force_cpu": force_cpu}

    def __call__(self, var: Variable, block: Block) -> Operator:
        return _fill("fill_constant", var, block, **self._attrs)


class UniformInitializer(Initializer):
    def __init__(
        self,
        low: float = -1.0,
        high: float = 1.0,
        seed: int = 0,
        diag_num: int = 0,
        diag_step: int = 0,
        diag_val: float = 1.0,
    ) -> None:
        self._seed = seed
        self._attrs = {"min": low, "max": high}
        self._attrs.update(diag_num=diag_num, diag_step=diag_step, diag_val=diag_val)

    def __call__(self, var: Variable, block: Block) -> Operator:
        return _draw("uniform_random", var, block, self._seed, **self._attrs)


class NormalInitializer(Initializer):
    _op_type = "gaussian_random"

    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        self._loc, self._scale, self._seed = loc, scale, seed

    def __call__(self, var: Variable, block: Block) -> Operator:
        return _draw(self._op_type, var, block, self._seed, mean=self._loc, std=self._scale)


class TruncatedNormalInitializer(NormalInitializer):
    """Normal values within two deviations of the mean."""

    _op_type = "truncated_gaussian_random"


class XavierInitializer(Initializer):
    """Values of variance 2 / (fan_in + fan_out)."""

    def __init__(
        self,
        uniform: bool = True,
        fan_in: int | None = None,
        fan_out: int | None = None,
        seed: int = 0,
    ) -> None:
        self._uniform, self._given_fans, self._seed = uniform, (fan_in, fan_out), seed

    def __call__(self, var: Variable, block: Block) -> Operator:
        fans = [own if given is None else given for own, given in zip(_fans(var), self._given_fans)]
        return _draw_for_fan(var, block, self._seed, self._uniform, sum(fans))


class MSRAInitializer(Initializer):
    """Values of variance 2 / fan_in."""

    def __init__(self, uniform: bool = True, fan_in: int | None = None, seed: int = 0) -> None:
        self._uniform, self._fan_in, self._seed = uniform, fan_in, seed

    def __call__(self, var: Variable, block: Block) -> Operator:
        fan_in = _fans(var)[0] if self._fan_in is None else self._fan_in
        return _draw_for_fan(var, block, self._seed, self._uniform, fan_in)


class NumpyArrayInitializer(Initializer):
    """A copy of `value`, which must have the variable's shape, in the variable's dtype."""

    def __init__(self, value: ArrayLike) -> None:
        self._value = np.array(value)

    def __call__(self, var: Variable, block: Block) -> Operator:
        if self._value.squeeze().shape != tuple(size for size in var.shape if size != 1):
            raise InvalidValueError(
                f"the initial value of '{var.name}' must have shape {list(var.shape)}, "
                f"but got {list(self._value.shape)}"
            )
        values = _constants.array_attrs(self._value.astype(_dtypes.to_numpy(var.dtype)))
        return _fill("assign_value", var, block, **values)


Constant = ConstantInitializer
Uniform = UniformInitializer
Normal = NormalInitializer
TruncatedNormal = TruncatedNormalInitializer
Xavier = XavierInitializer
MSRA = MSRAInitializer
