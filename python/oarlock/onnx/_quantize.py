"""Post-training quantization to int8, in ONNX's own form: QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from oarlock._blame import blaming
from oarlock._core import has_vnni
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.onnx import _survey
from oarlock.onnx._loaded import LoadedModel, load
from oarlock.onnx._source import ModelLike, all_nodes, norms_after_convolutions, subgraphs

Feeds = Mapping[str, Any] | Sequence[Any]
# The first with a scale for each channel.
_LEAST_OPSET = 13


def _attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


class _Rewriter:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = graph = model.graph
        self._arrays = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and (value := _attribute(node, "value", None)):
                self._arrays[node.output[0]] = numpy_helper.to_array(value)
            if node.op_type == "Identity" and node.input[0] in self._arrays:
                self._arrays[node.output[0]] = self._arrays[node.input[0]]
        taken = {
            *self._arrays,
            *(n for node in all_nodes(graph.node) for n in (*node.input, *node.output)),
        }
        self._fresh = (name for n in itertools.count() if (name := f"int8_{n}") not in taken)

    def _constant(self, array: NDArray[Any]) -> str:
        name = next(self._fresh)
        self._arrays[name] = array
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def products(self) -> list[NodeProto]:
        def has_weights(node: NodeProto) -> bool:
            weights = self._arrays.get(node.input[1])
            if weights is None or weights.dtype != np.float32 or node.input[0] in self._arrays:
                return False
            return weights.size > 0 and (node.op_type == "Conv" or weights.ndim == 2)

        kinds = ("Conv", "Gemm", "MatMul")
        return [
            n for n in self.graph.node if n.op_type in kinds and not n.domain and has_weights(n)
        ]

    def fold_norms(self) -> None:
        norms = norms_after_convolutions(self.graph)
        for conv in self.products():
            norm = norms.get(conv.output[0])
            given = [name for name in (*conv.input[1:], *(norm.input[1:] if norm else ())) if name]
            if (
                not norm
                or len(norm.output) > 1
                or _attribute(norm, "training_mode", 0)
                or not set(given) <= self._arrays.keys()
            ):
                continue
            filters, *bias, scale, shift, mean, variance = (self._arrays[name] for name in given)
            factor = scale / np.sqrt(variance + np.float32(_attribute(norm, "epsilon", 1e-5)))
            folded = (filters.T * factor).T, (sum(bias) - mean) * factor + shift
            conv.input[1:] = [self._constant(each.astype(np.float32)) for each in folded]
            conv.output[0] = norm.output[0]
            self.graph.node.remove(norm)

    def activations(self) -> dict[str, bool]:
        """What to quantize, and whether all its readers are to read that."""
        products = self.products()
        chosen = {node.input[0]: False for node in products}
        convolved = {node.output[0] for node in products if node.op_type == "Conv"}
        for node in self.graph.node:
            # A residual that is quantized too lets the convolution add it in integers.
            if node.op_type == "Add" and not convolved.isdisjoint(node.input):
                residual = node.input[node.input[0] in convolved]
                if residual not in self._arrays:
                    chosen[residual] = True
        return chosen

    def _quantized_weights(self, node: NodeProto, bits: int) -> NodeProto:
        weights = self._arrays[node.input[1]]
        axis = 0 if node.op_type == "Conv" or _attribute(node, "transB", 0) else 1
        peaks = np.abs(weights).max(
            tuple(a for a in range(weights.ndim) if a != axis), keepdims=True
        )
        if not np.isfinite(peaks).all():
            raise InvalidValueError(f"expected finite weights, but '{node.input[1]}' has others")
        scales = np.where(peaks > 1e-30, peaks / (2 ** (bits - 1) - 1), 1).astype(np.float32)
        arrays: tuple[NDArray[Any], ...] = (
            np.rint(weights / scales).astype(np.int8),
            scales.ravel(),
            np.zeros(scales.size, np.int8),
        )
        node.input[1] = next(self._fresh)
        return helper.make_node(
            "DequantizeLinear", list(map(self._constant, arrays)), node.input[1:2], axis=axis
        )

    def _round_trip(self, name: str, low: float, high: float) -> list[NodeProto]:
        scale = np.array((high - low) / 255 if high - low > 1e-30 else 1, np.float32)
        settings = [
            self._constant(each) for each in (scale, np.array(round(-low / scale.item()), np.uint8))
        ]
        codes = next(self._fresh)
        return [
            helper.make_node("QuantizeLinear", [name, *settings], [codes]),
            helper.make_node("DequantizeLinear", [codes, *settings], [next(self._fresh)]),
        ]

    def quantize(self, ranges: Mapping[str, tuple[float, float]], bits: int) -> None:
        chosen, products = self.activations(), {node.output[0] for node in self.products()}
        nodes: list[NodeProto] = []
        rounded: dict[str, str] = {}
        for node in self.graph.node:
            is_product = not products.isdisjoint(node.output)
            for index, name in enumerate(node.input):
                if chosen.get(name) or (is_product and index == 0):
                    if name not in rounded:
                        nodes += self._round_trip(name, *ranges[name])
                        rounded[name] = nodes[-1].output[0]
                    node.input[index] = rounded[name]
            nodes += [self._quantized_weights(node, bits), node] if is_product else [node]
        self._keep(nodes)

    def _keep(self, nodes: list[NodeProto]) -> None:
        """Without the float weights that nothing reads any more."""
        read, kept = {each.name for each in self.graph.output}, []
        for node in reversed(nodes):
            if not read.isdisjoint(node.output):
                kept.append(NodeProto.FromString(node.SerializeToString()))
                for each in all_nodes([node]):
                    read.update(each.input, (out.name for g in subgraphs(each) for out in g.output))
        del self.graph.node[:]
        self.graph.node.extend(reversed(kept))
        for entries in (self.graph.initializer, self.graph.input):
            for index in reversed(range(len(entries))):
                if entries[index].name in self._arrays and entries[index].name not in read:
                    del entries[index]


def _calibrate(
    model: onnx.ModelProto, names: list[str], batches: Iterable[Feeds]
) -> dict[str, tuple[float, float]]:
    """Each value's least and largest element, and 0."""
    watched = onnx.ModelProto()
    watched.CopyFrom(model)
    del watched.graph.output[:]
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    loaded, ranges = load(watched), dict[str, tuple[float, float]]()
    for feeds in batches:
        for name, values in zip(names, loaded.run(feeds)):
            low, high = ranges.get(name, (0.0, 0.0))
            ranges[name] = float(values.min(initial=low)), float(values.max(initial=high))
            if not np.isfinite(ranges[name]).all():
                raise InvalidValueError(
                    f"expected finite values, but '{name}' spans {ranges[name]}"
                )
    if not ranges:
        raise InvalidValueError("expected batches to calibrate on, but got none")
    return ranges


def quantize(
    model: ModelLike | LoadedModel, batches: Iterable[Feeds], weight_bits: int | None = None
) -> onnx.ModelProto:
    """The model with its convolutions and matrix products in int8, calibrated on these feeds.

    Weights get 8 bits if this processor has VNNI, and else 7, which every x86 multiplies exactly.
    """
    bits = (8 if has_vnni() else 7) if weight_bits is None else weight_bits
    with blaming("cannot quantize"):
        if bits not in (7, 8):
            raise InvalidValueError(f"weight_bits must be 7 or 8, but got {weight_bits!r}")
        if isinstance(batches, Mapping | np.ndarray):
            raise InvalidTypeError(
                f"expected a list of feeds, but got one {type(batches).__name__}"
            )
        proto = (model if isinstance(model, LoadedModel) else load(model))._as_proto()
        if (opset := _survey.opsets_of(proto).get("", 1)) < _LEAST_OPSET:
            try:
                proto = onnx.version_converter.convert_version(proto, _LEAST_OPSET)
            except (RuntimeError, onnx.version_converter.ConvertError) as error:
                raise InvalidValueError(
                    f"its opset {opset} cannot become {_LEAST_OPSET}: {error}"
                ) from None
        proto.ir_version = max(proto.ir_version, 7)
        rewriter = _Rewriter(proto)
        if not rewriter.products():
            raise InvalidValueError(
                "expected a Conv, Gemm or MatMul with float32 weights, but got none"
            )
        rewriter.fold_norms()
        rewriter.quantize(_calibrate(proto, list(rewriter.activations()), batches), bits)
    return proto
