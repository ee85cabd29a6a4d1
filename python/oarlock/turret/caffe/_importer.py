"""Walks the layers of a Caffe net."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from oarlock.errors import Error, InvalidValueError, StateError
from oarlock.turret import layers
from oarlock.turret.caffe import PluginFactory
from oarlock.turret.caffe._files import Block, read_blobs, read_prototxt
from oarlock.turret.caffe._layers import CONVERTERS, CaffeLayer, dimensions
from oarlock.turret.foundational import DataType
from oarlock.turret.graph import NetworkDefinition, Tensor

# These serve training, or choose among kernels.
_IGNORED = {
    *("param", "blobs_lr", "weight_decay", "blob_share_mode", "loss_weight", "propagate_down"),
    *("phase", "engine", "filler", "weight_filler", "bias_filler", "force_nd_im2col"),
    *("loss_param", "dropout_param", "moving_average_fraction", "stable_prod_grad"),
    *("name", "state", "force_backward", "debug_info"),
}


@contextlib.contextmanager
def _parsing(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (Error, OSError) as error:
        raise StateError(f"{what}: {error}") from None


def _check_all_read(block: Block) -> None:
    if strays := sorted(set(block.unread()) - _IGNORED):
        raise InvalidValueError(f"expected only settings that are supported, but got {strays}")


def _is_for_inference(layer: Block) -> bool:
    def fits(rule: Block) -> bool:
        return rule.get("phase", "TEST") == "TEST" and not rule.all("stage", str)

    included, excluded = layer.all("include", Block), layer.all("exclude", Block)
    return any(map(fits, included)) if included else not any(map(fits, excluded))


def _kind(layer: Block) -> str:
    """Older files write INNER_PRODUCT for "InnerProduct"."""
    return layer.get("type", "").replace("_", "").lower()


class _Importer:
    def __init__(self, network: NetworkDefinition, factory: PluginFactory) -> None:
        self._network, self._factory = network, factory
        self.blobs: dict[str, Tensor] = {}

    def add_inputs(self, names: Sequence[str], shapes: Sequence[Sequence[int]]) -> None:
        if len(shapes) != len(names) or not all(shapes):
            raise InvalidValueError(f"expected a shape for each of {names}, but got {shapes}")
        for name, shape in zip(names, shapes):
            self.blobs[name] = self._network.add_input(name, DataType.FLOAT, dimensions(shape[1:]))

    def add_layer(self, layer: Block, weights: list[NDArray[Any]]) -> None:
        name, tops, bottoms = layer.get("name", ""), layer.all("top", str), layer.all("bottom", str)
        if missing := [each for each in bottoms if each not in self.blobs]:
            raise InvalidValueError(f"it reads {missing}, which no earlier layer gives")
        inputs = [self.blobs[each] for each in bottoms]
        made: Any
        if self._factory.is_plugin(name):
            made = layers.plugin(inputs, self._factory.create(name, [w.ravel() for w in weights]))
        elif _kind(layer) == "input":
            blocks = layer.get("input_param", Block()).all("shape", Block)
            shapes = [each.all("dim", int) for each in blocks]
            self.add_inputs(tops, shapes * len(tops) if len(shapes) == 1 else shapes)
            made = [self.blobs[top] for top in tops]
        else:
            made = CONVERTERS[_kind(layer)](CaffeLayer(layer, inputs, weights, len(tops)))
        if not self._factory.is_plugin(name):
            _check_all_read(layer)
        outputs = [made] if isinstance(made, Tensor) else list(made or ())
        if len(outputs) != len(tops):
            raise InvalidValueError(f"expected {len(outputs)} tops, but got {tops}")
        self.blobs.update(zip(tops, outputs))

    def check_supported(self, listed: Sequence[Block]) -> None:
        unknown = {
            each.get("name", ""): each.get("type", "")
            for each in listed
            if _kind(each) not in (*CONVERTERS, "input")
            and not self._factory.is_plugin(each.get("name", ""))
        }
        if unknown:
            raise InvalidValueError(f"these layers need a plug-in for their types: {unknown}")


def import_net(
    network: NetworkDefinition, deploy: str, model: str, factory: PluginFactory
) -> dict[str, Tensor]:
    importer = _Importer(network, factory)
    with _parsing(f"cannot import {model}"):
        weights = read_blobs(model)
    with _parsing(f"cannot import {deploy}"):
        net = read_prototxt(deploy)
        sizes = net.all("input_dim", int)
        shapes = [each.all("dim", int) for each in net.all("input_shape", Block)]
        shapes += [sizes[i : i + 4] for i in range(0, len(sizes), 4)]
        importer.add_inputs(net.all("input", str), shapes)
        listed = [each for key in ("layers", "layer") for each in net.all(key, Block)]
        if not listed:
            raise InvalidValueError("expected layers, but got none")
        listed = list(filter(_is_for_inference, listed))
        importer.check_supported(listed)
        for layer in listed:
            name = layer.get("name", "")
            with _parsing(f"the layer {name!r}"):
                importer.add_layer(layer, weights.get(name, []))
        for key in ("layers", "layer"):
            net.fields.pop(key, None)
        _check_all_read(net)
    return importer.blobs
