"""Sets flags for a while."""

import contextlib
from collections.abc import Iterator

import oarlock


@contextlib.contextmanager
def flag(name: str, value: bool) -> Iterator[None]:
    before = oarlock.get_flags([name])
    oarlock.set_flags({name: value})
    try:
        yield
    finally:
        oarlock.set_flags(before)


@contextlib.contextmanager
def audited(where: str) -> Iterator[None]:
    """Has each kernel tried for overruns, unwritten outputs and the like before it runs."""
    try:
        with flag("FLAGS_check_kernels", True):
            yield
    except oarlock.errors.KernelFault as fault:
        # The op was made by the harness, whose line would only mislead.
        raise AssertionError(f"{where}: {str(fault).splitlines()[0]}") from None
