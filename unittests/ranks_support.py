"""Starts jobs under the mpirun that `./dev test` installs."""

import os
import subprocess
import sys
import tempfile

from tools import launch
from tools.shell import ROOT

HERE = ROOT / "unittests" / "python" / "distributed"
_LIMIT = 240


def mpirun(ranks, *arguments, succeeds=True, folder=None, **settings):
    """Runs Python on so many ranks, or after that start of a command. Returns what was printed."""
    launcher = launch.mpirun(ranks) if isinstance(ranks, int) else ranks
    paths = os.pathsep.join(map(str, (ROOT, ROOT / "unittests")))
    # The ranks' pytests would clear away old folders of each other's, and of the caller's.
    own = tempfile.TemporaryDirectory()
    settings = {"PYTHONPATH": paths, "PYTEST_DEBUG_TEMPROOT": own.name, **settings}
    with own:
        done = subprocess.run(
            [*launcher, sys.executable, *arguments],
            cwd=folder,
            env={**os.environ, **settings},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_LIMIT,
        )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout
