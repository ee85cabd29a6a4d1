import os

import pytest

import network_references
import oarlock
from oarlock import fluid
from oarlock.fluid.op import Operator
from oarlock.testing import _op_test

ONLY_PLACE = os.environ.get("OARLOCK_TEST_ONLY_PLACE")


def pytest_collectstart():
    """What a file or a test draws does not depend on which came before it."""
    network_references.reseed()


def pytest_runtest_setup():
    network_references.reseed()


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


@pytest.fixture(autouse=ONLY_PLACE is not None)
def on_one_device(monkeypatch):
    """Runs OpTests on that place alone. An op that is listed there must not visit the host."""
    usual = _op_test.places_for

    def places_for(case):
        places = [place for place in usual(case) if place.name == ONLY_PLACE]
        return places or pytest.skip(f"{case.op_type} has no such kernel on {ONLY_PLACE}")

    def run(self, scope, place, run=Operator.run):
        run(self, scope, place)
        if place.name == ONLY_PLACE:
            assert [kernel for kernel in self.last_kernels() if kernel.place == "cpu"] == []

    monkeypatch.setattr(_op_test, "places_for", places_for)
    monkeypatch.setattr(Operator, "run", run)
