"""The stored values of secure programs: dealt from plain ones, saved, and put together again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import _core, fluid, registry
from oarlock._blame import blaming
from oarlock._files import AnyPath, Writer, holding, write_all
from oarlock.errors import InvalidValueError, StateError
from oarlock.fluid import core
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Program
from oarlock.fluid.io._variables import is_persistable, writers_of
from oarlock.mpc import layers
from oarlock.mpc._link import ROLES
from oarlock.mpc._restore import restore
from oarlock.mpc._secrecy import fits_shares
from oarlock.mpc._shares import get_shares, make_shares, reconstruct

Values = dict[str, NDArray[Any]]


def _stored(program: Program) -> list[Variable]:
    return sorted(filter(is_persistable, program.list_vars()), key=lambda variable: variable.name)


def _value(scope: core.Scope, name: str) -> NDArray[Any]:
    found = scope.find_var(name)
    if found is None or not found.get_tensor()._is_initialized():
        raise StateError(f"'{name}' has no value. Run the startup program, or load it, first")
    return np.array(found.get_tensor())


def scope_with(values: Mapping[str, NDArray[Any]], scope: core.Scope | None = None) -> core.Scope:
    scope = scope or core.Scope()
    for name, value in values.items():
        scope.var(name).get_tensor().set(value)
    return scope


def _plain_secrets(secure: Program, scope: core.Scope) -> Values:
    block = secure.global_block()
    factors = {}
    for op in block.ops:
        if op.type == "mpc_adam":
            factors[op.input("Moment1")[0]] = op.attr("gradient_scale")
            factors[op.input("Moment2")[0]] = op.attr("gradient_scale") ** 2
    secrets = {}
    for variable in _stored(secure):
        if fits_shares(variable):
            value = _value(scope, variable.name)
            if value.shape != variable.shape[1:]:
                raise InvalidValueError(
                    f"the plain value of '{variable.name}' must have shape "
                    f"{list(variable.shape[1:])}, but got {list(value.shape)}"
                )
            secrets[variable.name] = value.astype(np.float64) * factors.get(variable.name, 1)
    return secrets


def dealt_values(secure: Program, scope: core.Scope) -> list[Values]:
    """For each party, its shares of the plain values in the scope, and the public ones."""
    secrets = _plain_secrets(secure, scope)
    public = {v.name: _value(scope, v.name) for v in _stored(secure) if v.name not in secrets}
    dealt = [dict(public) for _ in ROLES]
    for name, value in secrets.items():
        with blaming(f"cannot share '{name}'"):
            words = make_shares(value)
        for role in ROLES:
            dealt[role][name] = get_shares(words, role)
    return dealt


def share_from_party_0(secure: Program, scope: core.Scope) -> None:
    """Replaces each party's plain values with its shares of party 0's."""
    secrets = _plain_secrets(secure, scope)
    with fluid.program_guard(sharing := Program(), Program()):
        shares = [layers.share(fluid.data(n, v.shape, "float64")) for n, v in secrets.items()]
    scope_with(
        dict(zip(secrets, fluid.Executor().run(sharing, secrets, shares, scope=scope))), scope
    )


def _ends(program: Program) -> tuple[list[str], list[str]]:
    """The inputs of the forward pass, and the results that it does not read itself."""
    block = program.clone(for_test=True).global_block()
    written: set[str] = set()
    feeds: dict[str, None] = {}
    fetches: dict[str, None] = {}
    for op in block.ops:
        for name in op.input_arg_names:
            fetches.pop(name, None)
            if name not in written and not block.var(name).persistable:
                feeds[name] = None
        written.update(op.output_arg_names)
        is_activation = op.input("Label") in (op.input("X"), op.input("Logits")) and op.input(
            "Label"
        )
        for slot in registry.schema(op.type).outputs:
            if slot.intermediate == bool(is_activation) and not slot.optional:
                fetches.update(
                    {n: None for n in op.output(slot.name) if not block.var(n).persistable}
                )
    return list(feeds), list(fetches)


def model_files(
    program: Program,
    scope: core.Scope,
    file: Path,
    ends: tuple[Sequence[str], Sequence[str]] | None = None,
) -> dict[Path, Writer]:
    """What `load_inference_model` reads. No party's address is in it."""
    program = program.clone()
    block = program.global_block()
    for index, op in reversed(list(enumerate(block.ops))):
        if op.type == "mpc_init":
            block._remove_op(index)
    with fluid.scope_guard(scope):
        writers = writers_of(file.parent, None, _stored(program))
    feeds, fetches = ends or _ends(program)
    return writers | {file: holding(_core.serialize_model(program.desc, feeds, fetches))}


def _party_folder(folder: AnyPath, role: int) -> Path:
    return Path(folder, f"model_share_{role}")


def save_shared(
    secure: Program, folder: AnyPath, filename: AnyPath, fetches: Sequence[str]
) -> None:
    feeds, leaves = _ends(secure)
    writers: dict[Path, Writer] = {}
    for role, values in enumerate(dealt_values(secure, fluid.global_scope())):
        file = _party_folder(folder, role) / filename
        writers |= model_files(secure, scope_with(values), file, (feeds, fetches or leaves))
    write_all(writers)


def save_reconstructed(folder: AnyPath, filename: AnyPath, plain_file: Path) -> None:
    scopes, models = [core.Scope() for _ in ROLES], []
    for role, scope in enumerate(scopes):
        with fluid.scope_guard(scope):
            models.append(
                fluid.io.load_inference_model(
                    _party_folder(folder, role), fluid.Executor(), filename
                )
            )
    secure, feeds, targets = models[0]
    plain, values = restore(secure), {}
    for variable in _stored(plain):
        with blaming(f"cannot reconstruct '{variable.name}' from {folder}"):
            parts = [_value(scope, variable.name) for scope in scopes]
            is_shared = parts[0].dtype == np.int64
            values[variable.name] = reconstruct(parts, np.float32) if is_shared else parts[0]
    ends = feeds, [target.name for target in targets]
    write_all(model_files(plain, scope_with(values), plain_file, ends))
