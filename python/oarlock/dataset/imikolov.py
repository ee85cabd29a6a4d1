"""The Penn Treebank's text, as Mikolov prepared it for language models."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from oarlock.dataset import common
from oarlock.errors import InvalidValueError
from oarlock.reader import Reader

__all__ = ["DataType", "build_dict", "test", "train"]


class DataType:
    NGRAM = 1  # A sample is n ids.
    SEQ = 2  # A sample is a sentence of at most n ids, and the same from its second word on.


def _sentences(parts: str) -> list[list[str]]:
    url = "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz"
    path = common.download(url, "imikolov", "30177ea32e27c525793142b6bf2c8e2d")
    return [
        ["<s>", *line.split(), "<e>"] for line in common._lines(path, rf"data/ptb\.({parts})\.txt$")
    ]


def build_dict(min_word_freq: int = 50) -> dict[str, int]:
    counts = Counter(word for sentence in _sentences("train|valid") for word in sentence)
    return common._numbered_by_count(counts, min_word_freq)


def _reader(part: str, word_idx: Mapping[str, int], n: int, data_type: int) -> Reader:
    if data_type != DataType.SEQ and (data_type != DataType.NGRAM or n < 1):
        raise InvalidValueError(
            f"expected SEQ, or NGRAM and a positive n, but got {data_type} and {n}"
        )
    sentences = [
        [word_idx.get(word, word_idx["<unk>"]) for word in words] for words in _sentences(part)
    ]

    def samples() -> Iterator[tuple[Any, ...]]:
        for ids in sentences:
            if data_type == DataType.NGRAM:
                yield from zip(*(ids[start:] for start in range(n)))
            elif n <= 0 or len(ids) - 1 <= n:
                yield ids[:-1], ids[1:]

    return samples


def train(word_idx: Mapping[str, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    return _reader("train", word_idx, n, data_type)


def test(word_idx: Mapping[str, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    return _reader("valid", word_idx, n, data_type)
