"""`get_datautils` and its class."""

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock import fluid
from oarlock import reader as readers
from oarlock._files import AnyPath, drafting, write_all
from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable, name_of
from oarlock.fluid.framework import Program, default_main_program, switch_main_program
from oarlock.mpc import _current, _models, _shares
from oarlock.mpc._link import ROLES
from oarlock.mpc._rewrite import rewrite
from oarlock.mpc._settings import require_aby3
from oarlock.mpc._shares import ONE, Shares, as_words

__all__ = ["Aby3DataUtils", "get_datautils"]

_Reader = Callable[[], Iterable[Any]]
_SECURE_MODEL, _MODEL = "__model__.mpc", "__model__"
_WORD = np.dtype("<i8")


def _part(part_name: AnyPath, role: int) -> Path:
    if role not in ROLES:
        raise InvalidValueError(f"a party's id must be 0, 1 or 2, but got {role!r}")
    return Path(f"{os.fspath(part_name)}.part{int(role)}")


class Aby3DataUtils:
    make_shares = staticmethod(_shares.make_shares)
    get_shares = staticmethod(_shares.get_shares)
    reconstruct = staticmethod(_shares.reconstruct)

    @staticmethod
    def encrypt(number: float) -> Shares:
        """The three words of one number."""
        return _shares.make_shares(float(number))

    @staticmethod
    def decrypt(shares: ArrayLike) -> float:
        words = as_words(shares, "shares")
        if words.shape != (3,):
            raise InvalidValueError(f"a number has three words, but got shape {list(words.shape)}")
        return int(words.sum()) / ONE

    @staticmethod
    def save_shares(share_reader: _Reader, part_name: AnyPath) -> None:
        """Writes each party's part of what `make_shares` gave to `<part_name>.part<role>`."""
        with (
            drafting([_part(part_name, role) for role in ROLES]) as drafts,
            contextlib.ExitStack() as stack,
        ):
            files = [stack.enter_context(draft.open("xb")) for draft in drafts.values()]
            for shares in share_reader():
                for role, file in enumerate(files):
                    file.write(_shares.get_shares(shares, role).astype(_WORD).tobytes())

    @staticmethod
    def load_shares(
        part_name: AnyPath, id: int, shape: Sequence[int], append_share_dim: bool = True
    ) -> _Reader:
        """A reader of one party's `[2, *shape]`. The file does not tell the shape."""
        path, sizes = _part(part_name, id), [2, *shape] if append_share_dim else [*shape]
        if min(sizes, default=0) < 1:
            raise InvalidValueError(f"the sizes of shares must be positive, but got {sizes}")
        record = math.prod(map(int, sizes)) * _WORD.itemsize

        def reader() -> Iterator[Shares]:
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                if size % record:
                    raise InvalidValueError(
                        f"{path} must hold shares of shape {sizes}, which take {record} bytes "
                        f"each, but it has {size} bytes"
                    )
                for _ in range(size // record):
                    yield np.frombuffer(file.read(record), _WORD).astype(np.int64).reshape(sizes)

        return reader

    @staticmethod
    def batch(reader: _Reader, batch_size: int, drop_last: bool = False) -> _Reader:
        """A reader of `[2, batch, ...]`."""
        batches = readers.batch(reader, batch_size, drop_last)
        return lambda: (np.stack(samples, axis=1) for samples in batches())

    @staticmethod
    def transpile(program: Program | None = None) -> Program:
        """Rewrites the program in place. After `init`, all three also share party 0's values."""
        program = program or default_main_program()
        secure = rewrite(program)
        if _current.is_configured():
            _models.share_from_party_0(secure, fluid.global_scope())
        return program._adopt(secure.desc)

    @staticmethod
    def encrypt_model(
        program: Program,
        mpc_model_dir: AnyPath | None = None,
        model_filename: AnyPath | None = None,
        *,
        targets: Sequence[Variable | str] | None = None,
    ) -> None:
        """Saves `rewrite(program, targets)` and each party's shares in `model_share_<role>`."""
        fetches = [name_of(target, "targets") for target in targets or ()]
        secure = rewrite(program, targets)
        _models.save_shared(secure, mpc_model_dir or ".", model_filename or _SECURE_MODEL, fetches)

    @staticmethod
    def decrypt_model(
        mpc_model_dir: AnyPath,
        plain_model_path: AnyPath,
        mpc_model_filename: AnyPath | None = None,
        plain_model_filename: AnyPath | None = None,
    ) -> None:
        """Saves the forward pass of the three `model_share_<role>` as a plain inference model."""
        plain_file = Path(plain_model_path, plain_model_filename or _MODEL)
        _models.save_reconstructed(mpc_model_dir, mpc_model_filename or _SECURE_MODEL, plain_file)

    @staticmethod
    def load_mpc_model(
        exe: fluid.Executor,
        mpc_model_dir: AnyPath,
        mpc_model_filename: AnyPath = _SECURE_MODEL,
        inference: bool = False,
    ) -> Any:
        """Loads one party's folder as the main program, or returns (program, feeds, targets)."""
        program, feeds, targets = fluid.io.load_inference_model(
            mpc_model_dir, exe, mpc_model_filename
        )
        if inference:
            return program, feeds, targets
        switch_main_program(program)
        return program

    @staticmethod
    def save_trainable_model(
        exe: fluid.Executor,
        model_dir: AnyPath,
        model_filename: AnyPath | None = None,
        program: Program | None = None,
    ) -> None:
        """Saves a plain or secure program whole, with its optimizer and all its values."""
        file = Path(model_dir, model_filename or _MODEL)
        write_all(
            _models.model_files(program or default_main_program(), fluid.global_scope(), file)
        )


def get_datautils(protocol_name: str) -> Aby3DataUtils:
    require_aby3(protocol_name)
    return Aby3DataUtils()
