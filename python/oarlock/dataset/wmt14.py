"""A small part of WMT 2014's French and English. Ids 0, 1 and 2 are start, end and unknown."""

from typing import Any

from oarlock.dataset import _translation, common
from oarlock.reader import Reader

__all__ = ["get_dict", "test", "train"]

_MOST_WORDS = 80


def _archive() -> str:
    url = "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz"
    return common.download(url, "wmt14", "0791583d57d5beb693b9414c5b36798c")


def _vocabularies(size: int) -> list[list[str]]:
    return [
        [word.strip() for word in common._lines(_archive(), rf"{side}\.dict$")[:size]]
        for side in ("src", "trg")
    ]


def get_dict(dict_size: int, reverse: bool = True) -> tuple[Any, ...]:
    """For the source and the target: the word of each id, or without `reverse` the other way."""
    return tuple(_translation.numbered(words, reverse) for words in _vocabularies(dict_size))


def _reader(part: str, size: int) -> Reader:
    pairs, words = _translation.pairs(_archive(), f"{part}/{part}$"), _vocabularies(size)
    short = [pair for pair in pairs if max(len(pair[0]) + 2, len(pair[1])) <= _MOST_WORDS]
    return lambda: _translation.samples(short, *words)


def train(dict_size: int) -> Reader:
    return _reader("train", dict_size)


def test(dict_size: int) -> Reader:
    return _reader("test", dict_size)
