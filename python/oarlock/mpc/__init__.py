"""Three parties compute on secret shares (ABY3). docs/mpc.md is the manual."""

from oarlock.mpc import backward, data_utils, initializer, input, layers, optimizer
from oarlock.mpc._current import traffic
from oarlock.mpc._keys import make_keys
from oarlock.mpc._link import Traffic
from oarlock.mpc._rewrite import rewrite
from oarlock.mpc._shares import get_shares, make_shares, reconstruct
from oarlock.mpc._simulation import Simulation
from oarlock.mpc._start import init
from oarlock.mpc.input import data
from oarlock.mpc.testing import OpTest

__all__ = [
    "OpTest",
    "Simulation",
    "Traffic",
    "backward",
    "data",
    "data_utils",
    "get_shares",
    "init",
    "initializer",
    "input",
    "layers",
    "make_keys",
    "make_shares",
    "optimizer",
    "reconstruct",
    "rewrite",
    "traffic",
]
