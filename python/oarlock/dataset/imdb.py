"""Film reviews, by Maas and others. A sample is (word ids, 0 for praise or 1 for blame)."""

import string
from collections import Counter
from collections.abc import Iterator, Mapping

from oarlock.dataset import common
from oarlock.reader import Reader

__all__ = ["test", "train", "word_dict"]


def _reviews(parts: str) -> Iterator[tuple[list[str], int]]:
    url = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz"
    path = common.download(url, "imdb", "7c2ac02c03563afcf9b574c7e56c153a")
    for name, text in common._members(path, rf"aclImdb/({parts})/(pos|neg)/.*\.txt$"):
        words = text.translate(None, string.punctuation.encode()).lower().split()
        yield [word.decode(errors="replace") for word in words], int("/neg/" in name)


def word_dict() -> dict[str, int]:
    """The words that occur over 150 times."""
    counts = Counter(word for words, _ in _reviews("train|test") for word in words)
    return common._numbered_by_count(counts, 150)


def _reader(part: str, word_idx: Mapping[str, int]) -> Reader:
    unknown = word_idx["<unk>"]
    samples = [
        ([word_idx.get(word, unknown) for word in words], label) for words, label in _reviews(part)
    ]
    samples.sort(key=lambda sample: sample[1])
    return lambda: iter(samples)


def train(word_idx: Mapping[str, int]) -> Reader:
    """All praise comes first, so shuffle it."""
    return _reader("train", word_idx)


def test(word_idx: Mapping[str, int]) -> Reader:
    return _reader("test", word_idx)
