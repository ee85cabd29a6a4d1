"""The layer that calls a plug-in."""

from __future__ import annotations

from collections.abc import Iterable

from oarlock._graph.deferred import Step
from oarlock._graph.tensor import FLOAT32
from oarlock.turret import _checks
from oarlock.turret._stages import PluginLayer
from oarlock.turret.foundational import Dimensions
from oarlock.turret.graph import Tensor, check_sizes
from oarlock.turret.layers._making import Layer
from oarlock.turret.plugin import PluginBase


def plugin(
    tensors: Tensor | Iterable[Tensor], instance: PluginBase
) -> Tensor | tuple[Tensor, ...] | None:
    """None, a tensor or a tuple, by the number of outputs."""
    name = (
        f"the plug-in {type(_checks.instance('plugin: instance', instance, PluginBase)).__name__}"
    )
    inputs = list(tensors) if isinstance(tensors, Iterable) else [tensors]
    layer = Layer.of_reals(name, *inputs)
    in_dims = [each.dimensions for each in inputs]
    count = layer.whole("number of outputs", instance.get_num_outputs(), 0)
    out_dims = list(instance.get_output_dimensions(list(in_dims))) if count else []
    layer.require(len(out_dims) == count, f"dimensions for {count} outputs", out_dims)
    step = Step(name, [each._value for each in inputs])
    step.owner = PluginLayer(instance, in_dims, out_dims)
    made = []
    for dims in out_dims:
        check_sizes(
            f"{name}: an output",
            _checks.instance(f"{name}: an output's dimensions", dims, Dimensions),
        )
        value = step.add_output(FLOAT32, [-1, *dims.shape])
        made.append(Tensor(layer.network, value, (each.type for each in dims)))
    if not made:
        layer.network._sinks.append(step)
    return made[0] if count == 1 else tuple(made) or None
