"""`mpc_data_utils`, the extension module of PaddleFL."""

from oarlock.mpc._checks import LAZY_ONE
from oarlock.mpc.data_utils import aby3

aby3_one_share = mpc_one_share = LAZY_ONE
aby3_share = share = aby3.encrypt
aby3_reveal = reveal = aby3.decrypt
