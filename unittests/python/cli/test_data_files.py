import gzip
import struct

import numpy as np
import pytest

from oarlock.dataset._idx import DataError, read_idx
from oarlock.dataset._images import read_folder

ITEMS = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
either_form = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


def refusal(path, content):
    path.write_bytes(content)
    with pytest.raises(DataError) as caught:
        read_idx(path, (2, 3))
    assert str(caught.value).startswith(f"{path}: expected")
    return str(caught.value)


@either_form
@pytest.mark.parametrize("name", ["items", "items.gz"])
def test_a_file_is_read_whatever_its_name_says(tmp_path, idx_bytes, pack, name):
    (tmp_path / name).write_bytes(pack(idx_bytes(ITEMS)))
    np.testing.assert_array_equal(read_idx(tmp_path / name, (2, 3)), ITEMS)


@either_form
def test_a_file_is_refused_wherever_it_is_cut(tmp_path, idx_bytes, pack):
    whole = pack(idx_bytes(ITEMS))
    for size in range(len(whole)):
        refusal(tmp_path / "cut", whole[:size])


@either_form
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda b: b[:-5], "24 bytes of data for the shape [4, 2, 3], but got 19"),
        (lambda b: b + b"\0", "but got more"),
        (lambda b: b[:7], "a header of 16 bytes, but got 7"),
        (lambda b: b"<html>", "00 00 08 03, but it begins with 3c 68 74 6d"),
        (lambda b: b"\0\0\x0d" + b[3:], "begins with 00 00 0d 03"),
        (lambda b: b[:4] + struct.pack(">3I", 4, 3, 2) + b[16:], "but got 4 of shape [3, 2]"),
        (lambda b: b[:4] + struct.pack(">3I", 0, 2, 3), "but got 0 of shape"),
        (lambda b: b[:4] + b"\xff" * 4 + b[8:], "25769803770 bytes"),
    ],
)
def test_an_error_says_what_came(tmp_path, idx_bytes, pack, damage, words):
    assert words in refusal(tmp_path / "bad", pack(damage(idx_bytes(ITEMS))))


def test_a_wrong_gzip_checksum_is_noticed(tmp_path, idx_bytes):
    packed = bytearray(gzip.compress(idx_bytes(ITEMS), compresslevel=0))
    packed[-9] ^= 1
    assert "damaged" in refusal(tmp_path / "bad.gz", packed)


def test_a_folder_gives_both_splits(folder):
    data = read_folder(folder, "tiny")
    assert (data.train.images.shape, len(data.test)) == ((21, 28, 28), 10)
    assert data.test.labels.tolist() == list(range(10))


@pytest.mark.parametrize(
    ("labels", "words"),
    [([0] * 9, "expected 10 labels.*but got 9"), ([0] * 9 + [10], "0 to 9, but label 9 is 10")],
)
def test_labels_must_fit_the_images(folder, idx_bytes, labels, words):
    (folder / "t10k-labels-idx1-ubyte.gz").write_bytes(idx_bytes(labels))
    with pytest.raises(DataError, match=f"t10k-labels-idx1-ubyte.gz: .*{words}"):
        read_folder(folder, "tiny")


def test_what_is_missing_is_named(folder):
    with pytest.raises(DataError, match=r"nowhere: .*no such folder"):
        read_folder(folder / "nowhere", "tiny")
    (folder / "train-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(DataError, match=r"train-labels-idx1-ubyte\.gz, but there is neither"):
        read_folder(folder, "tiny")
