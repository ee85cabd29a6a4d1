"""The readers of oarlock.dataset, on small files of each form."""

from __future__ import annotations

import gzip
import io
import os
import pickle
import struct
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from oarlock import dataset
from tools.fuzz import damage
from tools.fuzz.running import Case, describe, naming

# A file's content, or its members.
_Content = bytes | dict[str, bytes]

_PAIRS = b"a cat sat\tle chat\nthe dog\tle chien court\n"
_WORDS = b"<s>\n<e>\n<unk>\ncat\n"
_PICTURES = {b"data": np.zeros((1, 3072), np.uint8), b"labels": [3]}
_SETS: dict[str, tuple[Callable[[], Any], dict[str, _Content]]] = {
    "mnist": (
        dataset.mnist.test,
        {
            "t10k-images-idx3-ubyte.gz": struct.pack(">4i", 2051, 2, 28, 28) + bytes(2 * 784),
            "t10k-labels-idx1-ubyte": struct.pack(">2i", 2049, 2) + b"\1\7",
        },
    ),
    "uci_housing": (dataset.uci_housing.train, {"housing.data": (b"1.5 2 " * 7 + b"\n") * 3}),
    "cifar": (
        dataset.cifar.test10,
        {"cifar-10-python.tar.gz": {"c/test_batch": pickle.dumps(_PICTURES, 4)}},
    ),
    "imdb": (
        lambda: dataset.imdb.test(dataset.imdb.word_dict()),
        {"aclImdb_v1.tar.gz": {"aclImdb/test/pos/1.txt": b"Good, good."}},
    ),
    "imikolov": (
        lambda: dataset.imikolov.test(dataset.imikolov.build_dict(0), 2),
        {"simple-examples.tgz": {"data/ptb.valid.txt": b"a b c\nb c\n"}},
    ),
    "movielens": (
        lambda: (dataset.movielens._read.cache_clear(), dataset.movielens.train())[1],  # type: ignore[func-returns-value]
        {
            "ml-1m.zip": {
                "ml-1m/movies.dat": b"1::A Film (1990)::Drama|War\n",
                "ml-1m/users.dat": b"1::F::18::10::48067\n",
                "ml-1m/ratings.dat": b"1::1::5::978300760\n",
            }
        },
    ),
    "wmt14": (
        lambda: dataset.wmt14.test(4),
        {"wmt14.tgz": {"test/test": _PAIRS, "src.dict": _WORDS, "trg.dict": _WORDS}},
    ),
    "wmt16": (lambda: dataset.wmt16.train(5, 5), {"wmt16.tar.gz": {"wmt16/train": _PAIRS}}),
    "conll05st": (
        dataset.conll05.test,
        {
            "wordDict.txt": b"cats\nsit\n",
            "verbDict.txt": b"sit\n",
            "targetDict.txt": b"B-A0\nB-V\nO\n",
            "conll05st-tests.tar.gz": {
                "test.wsj.words.gz": b"cats\nsit\n\n",
                "test.wsj.props.gz": b"- (A0*)\nsit (V*)\n\n",
            },
        },
    ),
}


def _packed(name: str, content: _Content, harm: Callable[[bytes], bytes]) -> bytes:
    """`harm` sees each layer, from the members out."""
    stream = io.BytesIO()
    if isinstance(content, bytes):
        stream.write(content)
    elif name.endswith(".zip"):
        with zipfile.ZipFile(stream, "w") as zipped:
            for member, text in content.items():
                zipped.writestr(zipfile.ZipInfo(member), harm(text), zipfile.ZIP_DEFLATED)
    else:
        with tarfile.open(fileobj=stream, mode="w") as archive:
            for member, text in content.items():
                entry, packed = tarfile.TarInfo(member), _packed(member, text, harm)
                entry.size = len(packed)
                archive.addfile(entry, io.BytesIO(packed))
    inner = harm(stream.getvalue())
    return harm(gzip.compress(inner, 1, mtime=0)) if name.endswith("gz") else inner


def target(folder: Path) -> Case:
    def read(name: str, harm: Callable[[bytes], bytes]) -> list[Any]:
        os.environ["OARLOCK_DATA"] = str(folder)
        (reader, files), home = _SETS[name], folder / name
        home.mkdir(exist_ok=True)
        for file, content in files.items():
            (home / file).write_bytes(_packed(file, content, harm))
        with naming(home):
            return list(reader()())

    def one(random: Random) -> None:
        def harm(content: bytes) -> bytes:
            how = random.choice(
                (damage.of_text if len(content) < 200 else damage.of_bytes, damage.of_bytes)
            )
            return how(random, content) if random.random() < 0.35 else content

        describe(name := random.choice(list(_SETS)))
        try:
            samples = read(name, bytes) if name not in sound else [None]
        except Exception as error:
            raise AssertionError(f"the whole sample of {name} was refused") from error
        assert samples, f"the whole sample of {name} is empty"
        sound.add(name)
        read(name, harm)

    sound: set[str] = set()
    return one
