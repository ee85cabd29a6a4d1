"""Imports Caffe models. It needs the `protobuf` package."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from oarlock.turret._checks import instance
from oarlock.turret.graph import NetworkDefinition, Tensor
from oarlock.turret.plugin import PluginBase

__all__ = ["PluginFactory", "import_caffemodel"]

_Factory = Callable[[str, list[NDArray[Any]]], PluginBase]


class PluginFactory:
    """Makes the layers of given names. `weights` are a layer's blobs, each a flat array."""

    def __init__(self) -> None:
        self._factories: dict[str, _Factory] = {}
        self.created: list[PluginBase] = []

    def register_plugin(self, layer_name: str, factory: _Factory) -> None:
        self._factories[layer_name] = factory

    def is_plugin(self, layer_name: str) -> bool:
        return layer_name in self._factories

    def create(self, layer_name: str, weights: list[NDArray[Any]]) -> PluginBase:
        if layer_name not in self._factories:
            raise KeyError(
                f"expected a layer among {list(self._factories)}, but got {layer_name!r}"
            )
        self.created.append(self._factories[layer_name](layer_name, weights))
        return self.created[-1]


def import_caffemodel(
    network: NetworkDefinition,
    deploy: str | os.PathLike[str],
    model: str | os.PathLike[str],
    plugin_factory: PluginFactory | None = None,
) -> Mapping[str, Tensor]:
    """Adds the inputs and layers of a prototxt and a caffemodel. Gives each blob by name."""
    from oarlock.turret.caffe._importer import import_net

    instance("import_caffemodel: network", network, NetworkDefinition)
    return import_net(
        network, os.fspath(deploy), os.fspath(model), plugin_factory or PluginFactory()
    )
