"""ONNX's standard backend interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from oarlock import _core
from oarlock._places import CPUPlace, CUDAPlace, Place
from oarlock.errors import InvalidValueError
from oarlock.onnx._loaded import LoadedModel, load
from oarlock.onnx._one_node import model_of_node

__all__ = [
    "OarlockBackend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _place_of(device: str) -> Place:
    kind, _, index = device.partition(":")
    if kind not in ("CPU", "CUDA") or not (index or "0").isdecimal():
        raise InvalidValueError(
            f"expected the device 'CPU', 'CUDA' or 'CUDA:n', but got {device!r}"
        )
    return CPUPlace() if kind == "CPU" else CUDAPlace(int(index or 0))


class PreparedModel(BackendRep):
    def __init__(self, model: LoadedModel) -> None:
        self.model = model
        self._outputs = namedtupledict("Outputs", model.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or by name."""
        outputs: tuple[Any, ...] = self._outputs(*self.model.run(inputs))
        return outputs


class OarlockBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        return PreparedModel(load(model, _place_of(device)))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """In the opset `opset_version`, by default the newest."""
        names = [name for name in node.input if name]
        values = [inputs[name] for name in names] if isinstance(inputs, Mapping) else inputs
        model, feeds = model_of_node(node, values, kwargs.get("opset_version"))
        return cls.prepare(model, device).run(feeds)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            return _core.is_available(_place_of(device))
        except InvalidValueError:
            return False


is_compatible = OarlockBackend.is_compatible
prepare = OarlockBackend.prepare
run_model = OarlockBackend.run_model
run_node = OarlockBackend.run_node
supports_device = OarlockBackend.supports_device
