"""Sets of sentence pairs. A sample is (source, target, target from its second id)."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from oarlock.dataset import common

MARKS = ("<s>", "<e>", "<unk>")
_START, _END, _UNKNOWN = range(3)


def pairs(path: str, pattern: str) -> list[list[list[str]]]:
    lines = (line.strip().split("\t") for line in common._lines(path, pattern))
    return [[side.split() for side in sides] for sides in lines if len(sides) == 2]


def numbered(words: Sequence[str], reverse: bool) -> dict[Any, Any]:
    return dict(enumerate(words)) if reverse else {word: i for i, word in enumerate(words)}


def samples(
    sentences: Iterable[Sequence[list[str]]], *vocabularies: Sequence[str]
) -> Iterator[tuple[list[int], ...]]:
    tables = [{word: i for i, word in enumerate(words)} for words in vocabularies]
    for sides in sentences:
        source, target = (
            [ids.get(word, _UNKNOWN) for word in side] for side, ids in zip(sides, tables)
        )
        yield [_START, *source, _END], [_START, *target], [*target, _END]
