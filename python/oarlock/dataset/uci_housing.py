"""Boston's house prices, by Harrison and Rubinfeld. A sample is (13 scaled features, [price])."""

import numpy as np

from oarlock.dataset import common
from oarlock.dataset._table import read_table
from oarlock.reader import Reader

__all__ = ["feature_names", "test", "train"]

feature_names = [
    "CRIM",
    "ZN",
    "INDUS",
    "CHAS",
    "NOX",
    "RM",
    "AGE",
    "DIS",
    "RAD",
    "TAX",
    "PTRATIO",
    "B",
    "LSTAT",
]


def _reader(for_test: bool) -> Reader:
    url = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
    path = common.download(url, "uci_housing", "d4accdce7a25600298819f8e28e8d593")
    with common._reading(path, "lines of 14 numbers"):
        rows = read_table(path, [*feature_names, "MEDV"])
        features, prices = np.hsplit(rows, [13])
        spread = np.ptp(features, 0)
    features = (features - features.mean(0)) / np.where(spread == 0, 1, spread)
    cut = int(len(rows) * 0.8)
    part = slice(cut, None) if for_test else slice(cut)
    return lambda: zip(features[part], prices[part])


def train() -> Reader:
    """The first four fifths."""
    return _reader(for_test=False)


def test() -> Reader:
    return _reader(for_test=True)
