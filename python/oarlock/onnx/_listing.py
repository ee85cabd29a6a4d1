"""The steps of the Plan that runs a model, in the manner of Halide's listings."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.onnx._loaded import LoadedModel
from oarlock.onnx._schemas import describe

_INPUT, _VIEW = "input", "view"


class Stage(NamedTuple):
    name: str
    kernel: str
    shape: Sequence[int]
    layout: Sequence[int] = ()
    place: str = ""
    fused: Sequence[str] = ()
    new_bytes: int = 0
    scratch_bytes: int = 0


def stages_of(model: LoadedModel, inputs: list[Any]) -> list[Stage]:
    """The inputs, the steps, and then the outputs that no step is named for."""
    outputs = model.run(inputs)
    report = model._last_report
    assert report
    names = {
        describe(node): next(filter(None, node.output), "") for node in model._source.graph.node
    }
    made = [names.get(origin, "value") for origin in report.origins()]
    later = collections.Counter(made)
    stages = [Stage(name, _INPUT, each.shape) for name, each in zip(model.input_names, inputs)]
    for name, kernel, (fused, results, scratch, _) in zip(
        made, model.last_kernels(), report.steps()
    ):
        later[name] -= 1
        shape, layout, _ = results[0]
        own = f"{name}_{later[name]}" if later[name] else name
        stages.append(
            Stage(
                own,
                kernel.name,
                shape,
                layout,
                kernel.place,
                fused,
                sum(r[2] for r in results),
                scratch,
            )
        )
    for name, output in zip(model.output_names, outputs):
        if name not in (*made, *model.input_names):
            stages.append(Stage(name, _VIEW, output.shape))
    return [stage._replace(name=re.sub(r"\W", "_", stage.name, flags=re.ASCII)) for stage in stages]


def _steps(stages: Sequence[Stage]) -> list[Stage]:
    return [stage for stage in stages if stage.kernel not in (_INPUT, _VIEW)]


def schedule(stages: Sequence[Stage]) -> str:
    lines = [
        f"Func {stage.name} = pipeline.get_func({index});" for index, stage in enumerate(stages)
    ]
    for stage in _steps(stages):
        calls = [f'compute_on("{stage.place}")', f'kernel("{stage.kernel}")']
        calls += [f'fuse("{op_type}")' for op_type in stage.fused]
        calls += [f"reorder_storage({', '.join(map(str, stage.layout))})"] * bool(stage.layout)
        lines.append(f"{stage.name}.{'.'.join(calls)};")
    return "\n".join([*lines, f"// {len(_steps(stages))} kernels"])


def loop_nest(stages: Sequence[Stage]) -> str:
    """Each result's axes as they lie in memory. A kernel may block and reorder them."""
    lines = []
    for stage in _steps(stages):
        axes = stage.layout or range(len(stage.shape))
        lines.append(f"produce {stage.name}:")
        lines += [
            f"{'  ' * depth}for d{axis} in [0, {stage.shape[axis]}):"
            for depth, axis in enumerate(axes, 1)
        ]
        lines.append(f"{'  ' * (len(axes) + 1)}{stage.name}(...) = {stage.kernel}")
    return "\n".join(lines)


def lowered_statement(stages: Sequence[Stage]) -> str:
    lines = []
    for stage in stages:
        memory = f"allocate {stage.new_bytes} bytes" if stage.new_bytes else "in place"
        notes = [stage.place, memory, f"{stage.scratch_bytes} of scratch", *stage.fused]
        lines.append(
            f"{stage.name}{list(stage.shape)} = {stage.kernel}"
            + f"  // {', '.join(notes)}" * bool(stage.place)
        )
    return "\n".join(lines)
