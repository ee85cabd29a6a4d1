"""The ops that make one rank's program a part of a joint one."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock import _dtypes
from oarlock._dtypes import VarType, widened
from oarlock.fluid import layers
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Block, Program
from oarlock.fluid.layers._helper import Layer, simple

# A parameter and its gradient.
Pair = tuple[Variable, Variable]


def synchronize_batch_norms(program: Program) -> None:
    for block in program.blocks:
        for index, op in enumerate(block.ops):
            if op.type == "batch_norm":
                parts = op.desc.inputs(), op.desc.outputs(), op.all_attrs()
                block._remove_op(index)
                block._insert_op(index, "sync_batch_norm", *parts)


def broadcast_in_place(block: Block, name: str, root: int) -> None:
    block.append_op("c_broadcast", {"X": name}, {"Out": name}, {"root": root})


def broadcast_parameters(startup: Program) -> None:
    block = startup.global_block()
    filled = {name for op in block.ops for name in op.output_arg_names}
    done = {op.input("X")[0] for op in block.ops if op.type == "c_broadcast"}
    for parameter in block.all_parameters():
        if parameter.name in filled - done:
            broadcast_in_place(block, parameter.name, 0)


def _counted(loss: Variable) -> Variable | None:
    """What the mean nearest the loss is taken over, or else the nearest input."""
    block, from_data = loss.block, set[str]()
    producers: dict[str, Any] = {}
    for op in block.ops:
        inputs = [name for name in op.input_arg_names if name not in producers]
        from_data.update(n for n in inputs if block.has_var(n) and not block.var(n).persistable)
        if from_data.intersection(op.input_arg_names):
            from_data.update(op.output_arg_names)
        producers.update(dict.fromkeys(op.output_arg_names, op))
    waiting, seen, fed = collections.deque([loss.name]), {loss.name}, None
    while waiting:
        name = waiting.popleft()
        if name not in from_data:
            continue
        if name not in producers:
            fed = fed or name
        elif (op := producers[name]).type in ("mean", "reduce_mean"):
            return block.var(op.input("X")[0])
        else:
            waiting.extend(each for each in op.input_arg_names if each not in seen)
            seen.update(op.input_arg_names)
    return None if fed is None else block.var(fed)


def weighted(loss: Variable, weight: Variable | None) -> Variable:
    """The loss times this rank's share of the joined batch."""
    if weight is None:
        counted = _counted(loss)
        weight = layers.ones([1], "int64") if counted is None else layers.size(counted)
    own = layers.reshape(weight.astype(VarType.FP64), [1])
    total = simple("c_allreduce_sum", own)
    share = (own / (total + (total == 0).astype(VarType.FP64))).astype(loss.dtype)
    share.stop_gradient = True
    return loss * share


def _buckets(pairs: Sequence[Pair], most_bytes: int) -> Iterator[list[Pair]]:
    """Each of one dtype. One ends with the gradient that fills it."""
    open_buckets: dict[VarType, list[Pair]] = {}
    for pair in pairs:
        bucket = open_buckets.setdefault(dtype := widened(pair[1].dtype), [])
        bucket.append(pair)
        count = sum(math.prod(parameter.shape) for parameter, _ in bucket)
        if count * _dtypes.to_numpy(dtype).itemsize >= most_bytes:
            yield open_buckets.pop(dtype)
    yield from open_buckets.values()


class _Inserter:
    def __init__(self, block: Block, index: int) -> None:
        self._block, self.index, self._layer = block, index, Layer("bucket", block=block)

    def add(self, op_type: str, x: Any, out: Any = None, **attrs: Any) -> Any:
        out = self._layer.temporary() if out is None else out
        self._block._insert_op(self.index, op_type, {"X": x}, {"Out": out}, attrs)
        self.index += 1
        return out

    def cast(self, x: Variable, dtype: VarType) -> Any:
        return x if x.dtype == dtype else self.add("cast", x, in_dtype=x.dtype, out_dtype=dtype)

    def start(self, bucket: Sequence[Pair], **attrs: Any) -> Any:
        flat = [
            self.add(
                "prim.reshape", self.cast(grad, widened(grad.dtype)), shape=[math.prod(p.shape)]
            )
            for p, grad in bucket
        ]
        return self.add("prim.start_sum", self.add("concat", flat), **attrs)

    def finish(self, bucket: Sequence[Pair], started: Variable) -> None:
        sizes = [math.prod(parameter.shape) for parameter, _ in bucket]
        parts = [self._layer.temporary() for _ in bucket]
        self.add("split", self.add("prim.await_sum", started), parts, sections=sizes)
        for part, (parameter, grad) in zip(parts, bucket):
            self.add("prim.reshape", self.cast(part, grad.dtype), grad, shape=parameter.shape)


def sum_gradients(
    block: Block, pairs: Sequence[Pair], bucket_bytes: int, partial_sums: Sequence[str] = ()
) -> None:
    """In place. A bucket starts as soon as the block has written its gradients."""
    written = {grad.name: -1 for _, grad in pairs}
    written |= {name: i for i, op in enumerate(block.ops) for name in op.output_arg_names}
    dense = [pair for pair in pairs if pair[1].type != VarType.SELECTED_ROWS]
    dense.sort(key=lambda pair: written[pair[1].name])
    buckets = sorted(_buckets(dense, bucket_bytes), key=lambda each: written[each[-1][1].name])
    started, added = [], 0
    for bucket in buckets:
        inserter = _Inserter(block, first := written[bucket[-1][1].name] + 1 + added)
        # Little is left to overlap with the last, so it spares the change of threads.
        in_background = bucket is not buckets[-1]
        started.append(
            inserter.start(bucket, in_background=in_background, partial_sums=partial_sums)
        )
        added += inserter.index - first
    end = _Inserter(block, block.desc.op_size())
    for bucket, values in zip(buckets, started):
        end.finish(bucket, values)
    for _, grad in pairs:
        if grad.type == VarType.SELECTED_ROWS:
            end.add("prim.gather_rows", grad, grad)
