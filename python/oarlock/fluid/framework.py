"""Programs, their blocks and their ops: live views of the descriptions that C++ holds."""

from __future__ import annotations

import contextlib
import numbers
import os
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from oarlock import _core, _dtypes, registry
from oarlock._dtypes import DType, VarType
from oarlock._dtypes import to_var_type as convert_np_dtype_to_dtype_
from oarlock._origin import user_line
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid import core, unique_name
from oarlock.fluid._variable import Parameter, Variable, name_of

__all__ = [
    "Block",
    "Operator",
    "Parameter",
    "Program",
    "Variable",
    "convert_np_dtype_to_dtype_",
    "cpu_places",
    "cuda_places",
    "default_main_program",
    "default_startup_program",
    "grad_var_name",
    "name_scope",
    "program_guard",
    "switch_main_program",
    "switch_startup_program",
]

# Values of the attribute op_role, as in framework/program.h.
_FORWARD, _BACKWARD, _OPTIMIZE, _LEARNING_RATE = 0, 1, 2, 16


def grad_var_name(var_name: str) -> str:
    return var_name + core.grad_var_suffix()


def _sizes(name: str, shape: Any) -> list[int]:
    try:
        sizes = [-1 if size is None else size for size in shape]
        if all(isinstance(size, numbers.Integral) for size in sizes):
            return [int(size) for size in sizes]
    except TypeError:
        pass
    raise InvalidTypeError(f"the shape of '{name}' must be a list of integers, but got {shape!r}")


class Operator:
    """An op in a Block. To run one by itself, see `fluid.op.Operator`."""

    def __init__(self, block: Block, desc: core.OpDesc) -> None:
        self.block = block
        self.desc = desc

    @property
    def type(self) -> str:
        return self.desc.type()

    def input(self, name: str) -> list[str]:
        return self.desc.input(name)

    def output(self, name: str) -> list[str]:
        return self.desc.output(name)

    @property
    def input_names(self) -> list[str]:
        return list(self.desc.inputs())

    @property
    def output_names(self) -> list[str]:
        return list(self.desc.outputs())

    @property
    def input_arg_names(self) -> list[str]:
        return self.desc.input_arg_names()

    @property
    def output_arg_names(self) -> list[str]:
        return self.desc.output_arg_names()

    @property
    def attr_names(self) -> list[str]:
        return list(self.all_attrs())

    def all_attrs(self) -> dict[str, Any]:
        """Defaults included. A block is given as its index."""
        return self.desc.attrs()

    def has_attr(self, name: str) -> bool:
        return name in self.all_attrs()

    def attr(self, name: str) -> Any:
        if not self.has_attr(name):
            raise InvalidValueError(
                f"op '{self.type}' has no attribute '{name}', only {self.attr_names}"
            )
        return self.all_attrs()[name]

    def _set_attr(self, name: str, val: Any) -> None:
        self.desc._set_attr(name, val)

    def __repr__(self) -> str:
        """Without the attributes that have their default, and those for bookkeeping."""

        def listed(slots: dict[str, list[str]]) -> list[str]:
            return [
                f"{slot}={names[0] if len(names) == 1 else '[' + ', '.join(names) + ']'}"
                for slot, names in slots.items()
                if names
            ]

        is_known = self.type in registry.op_types()
        defaults = {a.name: a.default for a in registry.schema(self.type).attrs} if is_known else {}
        attrs = [
            f"{name}={reprlib.repr(value)}"
            for name, value in self.all_attrs().items()
            if not name.startswith("op_")
            and (tuple(value) if isinstance(value, list) else value) != defaults.get(name)
        ]
        arguments = ", ".join(listed(self.desc.inputs()) + attrs)
        return f"{', '.join(listed(self.desc.outputs()))} = {self.type}({arguments})"


class Block:
    """Ops in order, and the variables that they declare. It also sees those of its parents."""

    def __init__(self, program: Program, idx: int) -> None:
        self.program = program
        self.desc = program.desc.block(idx)
        self._views: dict[str, Variable] = {}

    @property
    def idx(self) -> int:
        return self.desc.id

    @property
    def parent_idx(self) -> int:
        return self.desc.parent

    @property
    def ops(self) -> tuple[Operator, ...]:
        return tuple(Operator(self, self.desc.op(i)) for i in range(self.desc.op_size()))

    @property
    def vars(self) -> dict[str, Variable]:
        return {name: self.var(name) for name in self.desc.var_names()}

    def has_var(self, name: str) -> bool:
        return self.desc.has_var(name)

    def var(self, name: str) -> Variable:
        """The variable of this block itself."""
        if name not in self._views:
            desc = self.desc.find_var(name)
            if desc is None:
                raise InvalidValueError(f"block {self.idx} has no variable '{name}'")
            self._views[name] = (Parameter if desc.is_parameter() else Variable)(self, desc)
        return self._views[name]

    def _var_recursive(self, name: str) -> Variable:
        if self.has_var(name) or self.parent_idx < 0:
            return self.var(name)
        return self.program.block(self.parent_idx)._var_recursive(name)

    def all_parameters(self) -> list[Parameter]:
        return [var for var in self.vars.values() if isinstance(var, Parameter)]

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: DType | None = None,
        lod_level: int | None = None,
        type: VarType | None = None,
        persistable: bool | None = None,
        stop_gradient: bool | None = None,
        need_check_feed: bool | None = None,
    ) -> Variable:
        """Declares a variable. Declaring it again must agree with its shape and dtype."""
        if name is None:
            name = unique_name.generate("_generated_var")
        if not isinstance(name, str) or not name:
            raise InvalidTypeError(f"a variable's name must be a string, but got {name!r}")
        sizes = None if shape is None else _sizes(name, shape)
        code = None if dtype is None else _dtypes.to_var_type(dtype)
        desc = self.desc.var(name)
        if desc.has_shape() and (
            sizes not in (None, desc.shape()) or code not in (None, desc.dtype())
        ):
            wanted = _dtypes.NAMES[desc.dtype() if code is None else code]
            raise InvalidValueError(
                f"{self.var(name)} is already declared, and cannot become {wanted}{sizes or ''}"
            )
        settings: list[tuple[Any, Any]] = [
            (desc.set_type, type),
            (desc.set_lod_level, lod_level),
            (desc.set_shape, sizes),
            (desc.set_dtype, code),
            (desc.set_persistable, persistable),
            (desc.set_stop_gradient, stop_gradient),
            (desc.set_need_check_feed, need_check_feed),
        ]
        for setter, value in settings:
            if value is not None:
                setter(value)
        return self.var(name)

    def create_parameter(
        self, name: str, shape: Sequence[int], dtype: DType, trainable: bool = True
    ) -> Parameter:
        """Declares a parameter in the global block. `layers.create_parameter` also initializes."""
        if any(size < 0 for size in _sizes(name, shape)):
            raise InvalidValueError(
                f"every size of the parameter '{name}' must be known, but got {list(shape)}"
            )
        block = self.program.global_block()
        variable = block.create_var(
            name, shape, dtype, persistable=True, stop_gradient=not trainable
        )
        if not isinstance(variable, Parameter):
            variable.desc.set_is_parameter(True)
            block._views[name] = variable = Parameter(block, variable.desc)
        return variable

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Operator:
        """Checks the op and infers its outputs. A slot takes a Variable, a name or a list."""
        return self._insert_op(self.desc.op_size(), type, inputs, outputs, attrs)

    def _remove_op(self, index: int) -> None:
        self.desc._remove_op(index)

    def _remove_var(self, name: str) -> None:
        self.desc._remove_var(name)
        self._views.pop(name, None)

    def _insert_op(
        self,
        index: int,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> Operator:
        def names(slots: Mapping[str, Any] | None) -> dict[str, list[str]]:
            return {
                slot: [
                    name_of(variable, f"op '{type}': slot {slot}")
                    for variable in (given if isinstance(given, list | tuple) else [given])
                ]
                for slot, given in (slots or {}).items()
                if given is not None
            }

        attrs = {"op_role": self.program._op_role, **(attrs or {})}
        desc = _core.OpDesc(type, names(inputs), names(outputs), attrs, user_line())
        return Operator(self, self.desc._insert_checked(index, desc))

    def __str__(self) -> str:
        title = f"block {self.idx}" + f", within block {self.parent_idx}" * (self.parent_idx >= 0)
        lines = [f"{title}:", *map(repr, self.vars.values()), *map(repr, self.ops)]
        return "\n  ".join(lines)


class Program:
    """Blocks of ops. An Executor runs the first, the global block."""

    def __init__(self) -> None:
        self._adopt(core.ProgramDesc())

    def _adopt(self, desc: core.ProgramDesc) -> Program:
        self.desc = desc
        self._blocks: dict[int, Block] = {}
        self._current_idx = 0
        self._op_role = _FORWARD
        # Each gives the next feed of a reader that has been started, or else nothing.
        self._feed_sources: list[Callable[[], Mapping[str, Any]]] = []
        return self

    @property
    def random_seed(self) -> int:
        """0 means unseeded. A startup program's must be set before parameters are created."""
        return self.desc.random_seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        if not isinstance(seed, numbers.Integral) or not -(2**63) <= seed < 2**63:
            raise InvalidValueError(f"random_seed must be a 64-bit integer, but got {seed!r}")
        self.desc.random_seed = int(seed)

    @property
    def num_blocks(self) -> int:
        return self.desc.num_blocks()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(self.block(index) for index in range(self.num_blocks))

    def block(self, index: int) -> Block:
        if index not in self._blocks:
            self._blocks[index] = Block(self, index)
        return self._blocks[index]

    def global_block(self) -> Block:
        return self.block(0)

    def current_block(self) -> Block:
        """The block that layers append to."""
        return self.block(self._current_idx)

    def list_vars(self) -> Iterator[Variable]:
        for block in self.blocks:
            yield from block.vars.values()

    def all_parameters(self) -> list[Parameter]:
        return [var for var in self.list_vars() if isinstance(var, Parameter)]

    def clone(self, for_test: bool = False) -> Program:
        """A copy with the same names, which therefore shares its values through the Scope.

        `for_test` drops the backward and optimizer ops, and sets `is_test` wherever it applies.
        """
        copy = Program()._adopt(self.desc._clone(for_test))
        originals = {parameter.name: parameter for parameter in self.all_parameters()}
        for parameter in copy.all_parameters():
            original = originals[parameter.name]
            parameter.regularizer = original.regularizer
            parameter.optimize_attr = dict(original.optimize_attr)
            parameter.gradient_clip_attr = original.gradient_clip_attr
            parameter.do_model_average = original.do_model_average
        copy._feed_sources = list(self._feed_sources)
        return copy

    def serialize_to_string(self) -> bytes:
        return self.desc.serialize_to_string()

    @staticmethod
    def parse_from_string(binary_str: bytes) -> Program:
        if not isinstance(binary_str, bytes):
            raise InvalidTypeError(f"expected the bytes of a program, but got {type(binary_str)}")
        return Program()._adopt(core.ProgramDesc(binary_str))

    def _sync_with_cpp(self) -> None:
        """Scripts call this after editing `desc`. The views here are live, and need nothing."""

    @contextlib.contextmanager
    def _building_in(self, block: Block) -> Iterator[None]:
        before, self._current_idx = self._current_idx, block.idx
        try:
            yield
        finally:
            self._current_idx = before

    @contextlib.contextmanager
    def _child_block(self) -> Iterator[Block]:
        child = self.block(self.desc.append_block(self.current_block().desc).id)
        with self._building_in(child):
            yield child

    @contextlib.contextmanager
    def _in_role(self, role: int) -> Iterator[None]:
        """Marks the ops appended meanwhile. `clone(for_test=True)` keeps the forward ones alone."""
        before, self._op_role = self._op_role, role
        try:
            yield
        finally:
            self._op_role = before

    def _optimizing(self) -> contextlib.AbstractContextManager[None]:
        return self._in_role(_OPTIMIZE)

    def _scheduling(self) -> contextlib.AbstractContextManager[None]:
        return self._in_role(_LEARNING_RATE)

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        return str(self)

    def __str__(self) -> str:
        return "\n".join(map(str, self.blocks))


_main_program = Program()
_startup_program = Program()


def default_main_program() -> Program:
    return _main_program


def default_startup_program() -> Program:
    """The program that holds the initializers of parameters."""
    return _startup_program


def _checked(program: Program) -> Program:
    if not isinstance(program, Program):
        raise InvalidTypeError(f"expected a Program, but got {program!r}")
    return program


def switch_main_program(program: Program) -> Program:
    global _main_program
    old, _main_program = _main_program, _checked(program)
    return old


def switch_startup_program(program: Program) -> Program:
    global _startup_program
    old, _startup_program = _startup_program, _checked(program)
    return old


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Makes layers build into these programs. Without a startup program, the current one stays."""
    with contextlib.ExitStack() as stack:
        stack.callback(switch_main_program, switch_main_program(main_program))
        if startup_program is not None:
            stack.callback(switch_startup_program, switch_startup_program(startup_program))
        yield


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Labels ops in Paddle's pictures, and changes no name. Here the user's line does that job."""
    yield


def cpu_places(device_count: int | None = None) -> list[core.CPUPlace]:
    """So many places, by default as the environment's CPU_NUM says, or else one."""
    return [core.CPUPlace()] * (
        int(os.environ.get("CPU_NUM", 1)) if device_count is None else device_count
    )


def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[core.CUDAPlace]:
    """These GPUs, by default the first."""
    ids = [device_ids or 0] if device_ids is None or isinstance(device_ids, int) else device_ids
    return [core.CUDAPlace(index) for index in ids]
