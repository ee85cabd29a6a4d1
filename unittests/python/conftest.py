import pytest

import oarlock
from oarlock import fluid


@pytest.fixture
def exe():
    """An Executor, with fresh default programs, names, scope and random numbers."""
    oarlock.seed(1)
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.unique_name.guard(),
        fluid.scope_guard(fluid.Scope()),
    ):
        yield fluid.Executor(fluid.CPUPlace())
