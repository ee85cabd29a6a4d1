"""Multi30k's English and German, from WMT 2016. Ids 0, 1 and 2 are start, end and unknown."""

from collections import Counter
from typing import Any

from oarlock.dataset import _translation, common
from oarlock.errors import InvalidValueError
from oarlock.reader import Reader

__all__ = ["get_dict", "test", "train", "validation"]

_LANGUAGES = ("en", "de")


def _pairs(part: str) -> list[list[list[str]]]:
    url = "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz"
    return _translation.pairs(
        common.download(url, "wmt16", "0c38be43600334966403524a40dcd81e"), f"wmt16/{part}$"
    )


def _column(language: str) -> int:
    if language not in _LANGUAGES:
        raise InvalidValueError(f"the language must be one of {_LANGUAGES}, but got {language!r}")
    return _LANGUAGES.index(language)


def _vocabulary(column: int, size: int) -> list[str]:
    counts = Counter(word for pair in _pairs("train") for word in pair[column])
    return [*_translation.MARKS, *(word for word, _ in counts.most_common())][:size]


def get_dict(lang: str, dict_size: int, reverse: bool = False) -> Any:
    """The id of each word, or with `reverse` the word of each id."""
    return _translation.numbered(_vocabulary(_column(lang), dict_size), reverse)


def _reader(part: str, source_size: int, target_size: int, language: str) -> Reader:
    source = _column(language)
    words = _vocabulary(source, source_size), _vocabulary(1 - source, target_size)
    pairs = [(pair[source], pair[1 - source]) for pair in _pairs(part)]
    return lambda: _translation.samples(pairs, *words)


def train(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return _reader("train", src_dict_size, trg_dict_size, src_lang)


def test(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return _reader("test", src_dict_size, trg_dict_size, src_lang)


def validation(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    return _reader("val", src_dict_size, trg_dict_size, src_lang)
