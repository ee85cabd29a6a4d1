"""Semantic roles, from the test set of the CoNLL-2005 task.

A sample is nine lists of ids for one verb of a sentence: the words, the five words around the verb,
the verb, whether a word is among those five, and the labels.
"""

import gzip
import itertools
from collections.abc import Iterator, Sequence

from oarlock.dataset import common
from oarlock.reader import Reader

__all__ = ["get_dict", "get_embedding", "test"]

_MD5 = {
    "/conll05st-tests.tar.gz": "387719152ae52d60422c016e92a742fc",
    "%2FwordDict.txt": "ea7fb7d4c75cc6254716f0177a506baa",
    "%2FverbDict.txt": "0d2977293bbb6cbefab5b0f97db1e77c",
    "%2FtargetDict.txt": "d8c7f03ceb5fc2e5a0fa7503a4353751",
    "%2Femb": "bf436eb0faa1f6f9103017f8be57cdb7",
}


def _file(name: str) -> str:
    return common.download(
        f"http://paddlemodels.bj.bcebos.com/conll05st{name}", "conll05st", _MD5[name]
    )


def _entries(kind: str) -> list[str]:
    path = _file(f"%2F{kind}Dict.txt")
    with common._reading(path, "text in UTF-8"):
        return [line.strip() for line in common._text_lines(path)]


def get_dict() -> tuple[dict[str, int], ...]:
    """The ids of words, of verbs and of labels."""
    roles = sorted({label[2:] for label in _entries("target") if label[:2] in ("B-", "I-")})
    labels = [f"{place}-{role}" for role in roles for place in "BI"] + ["O"]
    return tuple(
        {name: i for i, name in enumerate(names)}
        for names in (_entries("word"), _entries("verb"), labels)
    )


def get_embedding() -> str:
    """The path of a file that has a header of 16 bytes, and then 32 float32 for each word."""
    return _file("%2Femb")


def _labels(brackets: Sequence[str]) -> Iterator[str]:
    """From a column such as (A0*, *, *), (V*)."""
    role = None
    for mark in brackets:
        if mark.startswith("("):
            role = mark[1:].partition("*")[0]
            yield f"B-{role}"
        else:
            yield "O" if role is None else f"I-{role}"
        role = None if mark.endswith(")") else role


def _propositions(path: str) -> Iterator[tuple[Sequence[str], str, list[str]]]:
    words, props = (
        gzip.decompress(next(common._members(path, rf"test\.wsj\.{kind}\.gz$"))[1])
        .decode()
        .splitlines()
        for kind in ("words", "props")
    )
    rows = ([word.strip(), *columns.split()] for word, columns in zip(words, props, strict=True))
    for is_sentence, lines in itertools.groupby(rows, key=lambda row: len(row) > 1):
        if is_sentence:
            sentence, verbs, *columns = zip(*lines, strict=True)
            for verb, brackets in zip((verb for verb in verbs if verb != "-"), columns):
                yield sentence, verb, list(_labels(brackets))


def test() -> Reader:
    """The only part that is free, so the book trains on it."""
    word_ids, verb_ids, label_ids = get_dict()
    path, samples = _file("/conll05st-tests.tar.gz"), []
    with common._reading(path, "words and their propositions"):
        for sentence, verb, labels in _propositions(path):
            at, size = labels.index("B-V"), len(sentence)
            ids = [word_ids.get(word, 0) for word in ("bos", "bos", *sentence, "eos", "eos")]
            constants = [[value] * size for value in (*ids[at : at + 5], verb_ids[verb])]
            marks = [int(abs(i - at) <= 2) for i in range(size)]
            samples.append((ids[2:-2], *constants, marks, [label_ids[label] for label in labels]))
    return lambda: iter(samples)
