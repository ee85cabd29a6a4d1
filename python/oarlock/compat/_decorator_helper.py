"""`decorator_helper`: decorators of test methods."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from oarlock import fluid

__all__ = ["many_times", "prog_scope"]


@contextlib.contextmanager
def prog_scope() -> Iterator[None]:
    """Gives each call of the decorated function new default programs, names and scope."""
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
        fluid.unique_name.guard(),
    ):
        yield


def many_times(times: int) -> Callable[[Callable[..., object]], Callable[..., None]]:
    def decorate(function: Callable[..., object]) -> Callable[..., None]:
        @functools.wraps(function)
        def repeated(*arguments: Any, **keywords: Any) -> None:
            for _ in range(times):
                function(*arguments, **keywords)

        return repeated

    return decorate
