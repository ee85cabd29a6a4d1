"""Shares of arrays, data sets and models, under PaddleFL's names."""

from oarlock.mpc.data_utils.data_utils import Aby3DataUtils, get_datautils

aby3 = Aby3DataUtils()

__all__ = ["Aby3DataUtils", "aby3", "get_datautils"]
