"""Layers written in Python."""

from __future__ import annotations

import abc
import io
import json
import pickle
from typing import Any, BinaryIO, TypeVar

import numpy as np

from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.turret.foundational import Dimensions

__all__ = ["PluginBase", "PluginFactory", "auto_register"]


class PluginBase(abc.ABC):
    @classmethod
    @abc.abstractmethod
    def module_name(cls) -> str:
        """What a stored engine calls this class."""

    @abc.abstractmethod
    def get_num_outputs(self) -> int: ...

    @abc.abstractmethod
    def get_output_dimensions(self, in_dims: list[Dimensions]) -> list[Dimensions]: ...

    @abc.abstractmethod
    def enqueue(
        self,
        batch_size: int,
        inputs: list[np.intp],
        outputs: list[np.intp],
        workspace: np.intp,
        stream: Any,
    ) -> Any:
        """The addresses are those of float32 batches, which `turret.as_array` views."""

    def configure(
        self, in_dims: list[Dimensions], out_dims: list[Dimensions], max_batch_size: int
    ) -> Any:
        """At the build, but not when an engine is loaded."""
        return None

    def get_workspace_size(self, max_batch_size: int) -> int:
        return 0

    def initialize(self) -> Any:
        """When an engine is built or loaded."""
        return None

    def terminate(self) -> Any:
        """When the engine is released."""
        return None

    def serialize(self, stream: BinaryIO) -> None:
        pickle.dump(self, stream)

    @classmethod
    def deserialize(cls, stream: BinaryIO) -> Any:
        return pickle.load(stream)


_Class = TypeVar("_Class", bound=type[PluginBase])
_auto_registered: dict[str, type[PluginBase]] = {}


def _name_of(klass: type[PluginBase]) -> str:
    if not (isinstance(klass, type) and issubclass(klass, PluginBase)):
        raise InvalidTypeError(f"expected a subclass of PluginBase, but got {klass!r}")
    name = klass.module_name()
    if not isinstance(name, str):
        raise InvalidTypeError(f"{klass.__name__}.module_name must give a str, but gave {name!r}")
    return name


def auto_register(cls: _Class) -> _Class:
    """Registers the class with every PluginFactory."""
    _auto_registered[_name_of(cls)] = cls
    return cls


def _stored(plugin: PluginBase, inputs: int, outputs: int) -> bytes:
    header = {"name": _name_of(type(plugin)), "num_inputs": inputs, "num_outputs": outputs}
    stream = io.BytesIO()
    stream.write(json.dumps(header).encode() + b"\0")
    plugin.serialize(stream)
    return stream.getvalue()


class PluginFactory:
    """The classes whose `deserialize` the loading of an engine may call."""

    def __init__(self) -> None:
        self._classes: dict[str, type[PluginBase]] = {}
        self.created: list[PluginBase] = []

    def register_plugin(self, klass: type[PluginBase]) -> None:
        self._classes[_name_of(klass)] = klass

    def create(self, stream: BinaryIO) -> PluginBase:
        header = bytearray()
        while (byte := stream.read(1)) not in (b"", b"\0"):
            header += byte
        try:
            name = str(json.loads(header)["name"])
        except (KeyError, TypeError, ValueError):
            raise InvalidValueError(
                f"expected the header of a stored plug-in, but got {bytes(header[:60])!r}"
            ) from None
        known = _auto_registered | self._classes
        if name not in known:
            raise InvalidValueError(
                f"expected a registered plug-in, one of {sorted(known)}, but got {name!r}"
            )
        plugin = known[name].deserialize(stream)
        if not isinstance(plugin, PluginBase):
            raise InvalidTypeError(f"{name}: deserialize must give a plug-in, but gave {plugin!r}")
        self.created.append(plugin)
        return plugin
