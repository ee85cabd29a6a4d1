"""Tests of secure ops and programs."""

import multiprocessing
import os
import traceback
import unittest
from collections.abc import Callable, Collection, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock import fluid, testing
from oarlock.fluid import core
from oarlock.mpc._checks import LAZY_ONE, SecureRun
from oarlock.mpc._link import ROLES
from oarlock.mpc._secrecy import PREFIX
from oarlock.mpc._shares import Shares
from oarlock.testing._gradients import GradientCheck
from oarlock.testing._op_test import _names
from oarlock.testing._outputs import Tolerance
from oarlock.testing._precision import Array

__all__ = ["OpTest", "TestOpBase"]

# Fixed point has no use for less.
_LEAST_ATOL = 1e-4
# PaddleFL's tests allow 500% and more.
_MOST_GRADIENT_ERROR = 0.01


class OpTest(testing.OpTest):
    """For an `mpc_*` op it runs three parties, and compares what their shares add up to.

    A secret among `inputs` and `outputs` is plain floats, or what `lazy_share` gives. Gradients
    are compared with the plain op's. Other ops are checked as ever.
    """

    @staticmethod
    def lazy_share(plain: ArrayLike) -> Shares:
        """Shares that are the same for all three parties, and so hide nothing."""
        word = (np.asarray(plain, np.float64) * LAZY_ONE).astype(np.int64)
        return np.stack([word, word])

    @staticmethod
    def lazy_reconstruct(shares: ArrayLike) -> Array:
        return np.asarray(np.asarray(shares)[0] / LAZY_ONE)

    def _check_outputs_on(
        self, places: Sequence[core.Place], tolerance: Tolerance, skipped: Collection[str] | None
    ) -> None:
        if not getattr(self, "op_type", "").startswith(PREFIX):
            return super()._check_outputs_on(places, tolerance, skipped)
        for place in places:
            run = SecureRun(self._read_case(), place)
            run.check_outputs(
                max(tolerance.atol, _LEAST_ATOL), tolerance.rtol or 0, _names(skipped)
            )

    def _check_gradients_on(self, places: Sequence[core.Place], check: GradientCheck) -> None:
        if not getattr(self, "op_type", "").startswith(PREFIX):
            return super()._check_gradients_on(places, check)
        for place in places:
            SecureRun(self._read_case(), place).check_gradients(
                check.inputs,
                check.outputs,
                min(check.max_relative_error, _MOST_GRADIENT_ERROR),
                check.given_gradients,
                check.given_seeds,
                check.random_seed,
            )


def _play(target: Callable[..., object], arguments: dict[str, Any], report: Connection) -> None:
    try:
        with fluid.program_guard(fluid.Program(), fluid.Program()), fluid.scope_guard(core.Scope()):
            target(**arguments)
        report.send(None)
    except Exception:
        report.send(traceback.format_exc())


class TestOpBase(unittest.TestCase):
    """PaddleFL's base for tests in which each party builds and runs a program."""

    server = os.environ.get("TEST_REDIS_IP", "localhost")
    port = int(os.environ.get("TEST_REDIS_PORT", "9937"))
    party_num = 3

    def multi_party_run(self, target: Callable[..., object], **kwargs: Any) -> tuple[Any, ...]:
        """Forks `target(role=..., **kwargs)` for each party. Returns `(True,)`, or else fails."""
        context = multiprocessing.get_context("fork")
        parties = []
        for role in ROLES:
            result, report = context.Pipe(duplex=False)
            with report:
                process = context.Process(
                    target=_play, args=(target, {**kwargs, "role": role}, report)
                )
                process.start()
            parties.append((process, result))
        failures = []
        for role, (process, result) in enumerate(parties):
            with result:
                try:
                    failure = result.recv()
                except EOFError:
                    failure = "its process died"
            process.join()
            if failure:
                failures.append(f"party {role}: {failure}")
        if failures:
            self.fail("\n".join(failures))
        return (True,)
