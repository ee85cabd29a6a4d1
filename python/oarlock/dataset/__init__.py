"""Readers of the data sets of Paddle's book. docs/data.md says where their files come from."""

from oarlock.dataset import (
    cifar,
    common,
    conll05,
    fashion_mnist,
    imdb,
    imikolov,
    mnist,
    movielens,
    uci_housing,
    wmt14,
    wmt16,
)

__all__ = [
    "cifar",
    "common",
    "conll05",
    "fashion_mnist",
    "imdb",
    "imikolov",
    "mnist",
    "movielens",
    "uci_housing",
    "wmt14",
    "wmt16",
]
