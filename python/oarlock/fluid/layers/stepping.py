"""Loops over the steps of sequences, with memories that one step hands to the next."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidValueError, StateError, UnimplementedError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers import _blocks
from oarlock.fluid.layers._helper import Layer, apply, simple, without_gradient
from oarlock.fluid.layers.arithmetic import increment, less_than
from oarlock.fluid.layers.control_flow import (
    array_read,
    array_write,
    create_array,
    tensor_array_to_tensor,
)
from oarlock.fluid.layers.manipulation import concat, shape
from oarlock.fluid.layers.sequence import lod_reset
from oarlock.fluid.layers.tensor import assign, fill_constant_batch_size_like, zeros


def lod_rank_table(x: Variable, level: int = 0) -> Variable:
    """A row (index, length) for each sequence of x, the longest first."""
    return without_gradient(simple("lod_rank_table", x, level=level))


def reorder_lod_tensor_by_rank(x: Variable, rank_table: Variable) -> Variable:
    """The sequences of x, or without a LoD its rows, in the order of the table."""
    return apply("reorder_lod_tensor_by_rank", {"X": x, "RankTable": rank_table})


class _Stepper:
    def __init__(self, name: str | None = None) -> None:
        self._key = type(self).__name__
        self._outer = Layer(self._key, name).block
        self.step_idx = zeros([1], VarType.INT64)
        self._table: Variable | None = None
        # By the name of what a step sees: the variable that carries it, and its next value.
        self._memories: dict[str, list[Variable]] = {}
        self._arrays: list[Variable] = []
        self._results: list[Variable] | None = None
        self._is_open = False

    def _outside(self, method: str) -> contextlib.AbstractContextManager[None]:
        """What is built meanwhile comes before the loop."""
        if not self._is_open:
            raise StateError(f"{self._key}: {method}() belongs inside the block of a step")
        return self._outer.program._building_in(self._outer)

    def _known_table(self, method: str) -> Variable:
        if self._table is None:
            raise StateError(f"{self._key}: step_input() must come before {method}")
        return self._table

    @contextlib.contextmanager
    def _loop(self) -> Iterator[None]:
        if self._is_open or self._results is not None:
            raise StateError(f"{self._key}: the block of a step can be built once only")
        with self._outer.program._child_block() as body:
            self._is_open = True
            yield
            with self._outside("block"):
                count = apply(
                    "max_sequence_len", {"RankTable": self._known_table("the block's end")}
                )
                # Without any step, one pass over no rows gives the results their shapes.
                going = self.step_idx <= count
            memories = self._memories.values()
            _blocks.write_back(self._key, [m[0] for m in memories], [m[1] for m in memories])
            less_than(increment(self.step_idx), count, cond=going)
            self._is_open = False
        _blocks.append_owner("while", body, going, {})
        self._results = [self._collected(array) for array in self._arrays]

    def _collected(self, array: Variable) -> Variable:
        return apply("array_to_lod_tensor", {"X": array, "RankTable": self._table})

    def _step_of(self, sequences: Variable) -> Variable:
        with self._outside("step_input"):
            if self._table is None:
                self._table = lod_rank_table(sequences)
            steps = apply("lod_tensor_to_array", {"X": sequences, "RankTable": self._table})
        return array_read(steps, self.step_idx)

    def _remember(self, carrier: Variable, seen: Variable) -> Variable:
        self._memories[seen.name] = [carrier, seen]
        return seen

    def _update(self, memory: Variable, value: Variable) -> None:
        if getattr(memory, "name", None) not in self._memories:
            raise InvalidValueError(
                f"{self._key}: expected a result of memory(), but got {memory!r}"
            )
        self._memories[memory.name][1] = value

    def output(self, *outputs: Variable) -> None:
        """Collects these over the steps."""
        for output in outputs:
            with self._outside("output"):
                self._arrays.append(create_array(output.dtype))
            array_write(output, self.step_idx, self._arrays[-1])

    def __call__(self) -> Any:
        """What output() collected: one variable, or a list of several."""
        if not self._results:
            raise StateError(f"{self._key}: there are results only after a block with an output()")
        return self._results[0] if len(self._results) == 1 else self._results


class StaticRNN(_Stepper):
    """Runs what is built under `with rnn.step():` for each index of its inputs' first axis."""

    _steps = -1

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._sequences: dict[str, Variable] = {}

    def step(self) -> contextlib.AbstractContextManager[None]:
        return self._loop()

    def step_input(self, x: Variable) -> Variable:
        with self._outside("step_input"):
            whole = lod_reset(x, concat([zeros([1], VarType.INT32), shape(x)[:1]]))
        step = self._step_of(whole)[0]
        self._steps = max(self._steps, x.shape[0])
        self._sequences[step.name] = x
        return step

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        batch_ref: Variable | None = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Variable:
        """Starts as `init`, or as a constant with the batch size of the input behind batch_ref."""
        with self._outside("memory"):
            if init is None:
                if shape is None or batch_ref is None:
                    raise InvalidValueError(
                        "StaticRNN: memory() needs init, or shape and batch_ref"
                    )
                like = self._sequences.get(batch_ref.name, batch_ref)
                init = fill_constant_batch_size_like(
                    like, shape, like.dtype, init_value, ref_batch_dim_idx, init_batch_dim_idx
                )
            carrier = assign(init)
        return self._remember(carrier, assign(carrier))

    def update_memory(self, mem: Variable, var: Variable) -> None:
        self._update(mem, var)

    def step_output(self, o: Variable) -> None:
        self.output(o)

    def _last_value(self, memory: Variable) -> Variable:
        return self._memories[memory.name][0]

    def _collected(self, array: Variable) -> Variable:
        stacked, _ = tensor_array_to_tensor(array, 0, use_stack=True)
        stacked.desc.set_shape([self._steps, *stacked.shape[1:]])
        return stacked


class DynamicRNN(_Stepper):
    """Runs what is built under `with rnn.block():` for each step of sequences with a LoD.

    A step sees the sequences that reach it, the longest first.
    """

    def block(self) -> contextlib.AbstractContextManager[None]:
        return self._loop()

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        if level != 0:
            raise UnimplementedError(f"DynamicRNN: steps are at level 0 of a LoD, but got {level}")
        return self._step_of(x)

    def _running(self, x: Variable) -> Variable:
        return apply("shrink_rnn_memory", {"X": x, "I": self.step_idx, "RankTable": self._table})

    def static_input(self, x: Variable) -> Variable:
        """The rows or sequences of x that belong to the step's sequences."""
        with self._outside("static_input"):
            ranked = reorder_lod_tensor_by_rank(x, self._known_table("static_input()"))
        return self._running(ranked)

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: DType = "float32",
    ) -> Variable:
        """Starts as `init`, or as a constant. An `init` in the input's order needs need_reorder."""
        with self._outside("memory"):
            table = self._known_table("memory()")
            if init is None:
                if shape is None:
                    raise InvalidValueError("DynamicRNN: memory() needs init or shape")
                init = fill_constant_batch_size_like(table, [-1, *shape], dtype, value)
            elif need_reorder:
                init = reorder_lod_tensor_by_rank(init, table)
            carrier = assign(init)
        return self._remember(carrier, self._running(carrier))

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        self._update(ex_mem, new_mem)
