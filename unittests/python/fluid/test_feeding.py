"""Readers, feeders, loaders and data sets."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oarlock import dataset, fluid, reader
from oarlock.fluid import layers


def five():
    return iter(range(5))


def failing():
    yield (np.zeros(1, "float32"),)
    raise KeyError("from the reader")


@pytest.mark.parametrize(
    ("decorated", "expected"),
    [
        (reader.batch(five, 2), [[0, 1], [2, 3], [4]]),
        (reader.batch(five, 2, drop_last=True), [[0, 1], [2, 3]]),
        (reader.firstn(reader.chain(five, five), 6), [0, 1, 2, 3, 4, 0]),
        (reader.compose(five, five), [(i, i) for i in range(5)]),
        (reader.map_readers(pow, five, five), [1, 1, 4, 27, 256]),
        (reader.buffered(reader.cache(five), 2), [0, 1, 2, 3, 4]),
        (reader.xmap_readers(str, five, 3, 2, order=True), list("01234")),
    ],
)
def test_a_decorated_reader_can_be_read_twice(decorated, expected):
    assert list(decorated()) == list(decorated()) == expected


def test_shuffling_keeps_every_sample():
    samples = list(reader.shuffle(lambda: iter(range(100)), 30)())
    assert samples != sorted(samples) == list(range(100))


@pytest.mark.parametrize(
    "decorated", [reader.buffered(failing, 2), reader.xmap_readers(str, failing, 2, 2)]
)
def test_an_error_crosses_the_thread(decorated):
    with pytest.raises(KeyError, match="from the reader"):
        list(decorated())


def test_a_feeder_makes_sequences_of_ragged_samples(exe):
    words, label = layers.data("words", [1], dtype="int64", lod_level=1), layers.data("label", [1])
    feed = fluid.DataFeeder([words, label], fluid.CPUPlace()).feed([([1, 2, 3], 0.5), ([4], 1)])
    assert feed["words"].recursive_sequence_lengths() == [[3, 1]]
    assert_array_equal(feed["words"], [[1], [2], [3], [4]])
    assert_array_equal(feed["label"], [[0.5], [1]])


@pytest.mark.parametrize("iterable", [True, False])
def test_a_loader_gives_each_batch_in_each_epoch(exe, iterable):
    x = fluid.data("x", [None, 1])
    total, sums = layers.reduce_sum(x), []
    loader = fluid.io.DataLoader.from_generator([x], capacity=2, iterable=iterable)
    loader.set_sample_generator(lambda: (([i],) for i in range(5)), 2, drop_last=False)
    for _ in range(2):
        if iterable:
            sums += [exe.run(feed=feed, fetch_list=[total])[0].item() for feed in loader()]
            continue
        loader.start()
        sums += [exe.run(fetch_list=[total])[0].item() for _ in range(3)]
        with pytest.raises(fluid.core.EOFException):
            exe.run(fetch_list=[total])
        loader.reset()
    assert sums == [1, 5, 4] * 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_DATA", str(tmp_path))
    return lambda name: (tmp_path / name).mkdir() or tmp_path / name


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_housing_is_scaled_and_split(folder, mark, end):
    path = folder("uci_housing") / "housing.data"
    path.write_bytes((mark + end.join(" ".join([str(i)] * 14) for i in range(5))).encode())
    ((features, price),) = dataset.uci_housing.test()()
    assert_allclose([*features, *price], [0.5] * 13 + [4])
    assert len(list(dataset.uci_housing.train()())) == 4


@pytest.mark.parametrize("text", ["", "1 2 3\n", "x " * 14, "nan " * 14])
def test_bad_housing_is_named(folder, text):
    (folder("uci_housing") / "housing.data").write_text(text)
    with pytest.raises(ValueError, match=r"housing\.data: expected"):
        dataset.uci_housing.train()


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_images_come_between_minus_one_and_one(folder, name):
    files = {
        "images-idx3": struct.pack(">4i", 2051, 1, 28, 28) + bytes([0, 255] * 392),
        "labels-idx1": struct.pack(">2i", 2049, 1) + bytes([7]),
    }
    home = folder(name)
    for kind, content in files.items():
        for split in ("train", "t10k"):
            (home / f"{split}-{kind}-ubyte.gz").write_bytes(gzip.compress(content))
    ((image, label),) = getattr(dataset, name).test()()
    assert (image.tolist(), label) == ([-1, 1] * 392, 7)


def test_cifar_is_read_from_its_archive(folder):
    batch = pickle.dumps({b"data": np.full((2, 3072), 255, "uint8"), b"labels": [3, 9]}, 2)
    entry = tarfile.TarInfo("cifar-10-batches-py/test_batch")
    entry.size = len(batch)
    with tarfile.open(folder("cifar") / "cifar-10-python.tar.gz", "w:gz") as archive:
        archive.addfile(entry, io.BytesIO(batch))
    assert [(x.sum(), label) for x, label in dataset.cifar.test10()()] == [(3072, 3), (3072, 9)]


def test_a_download_is_kept_only_if_its_checksum_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset.common, "DATA_HOME", str(tmp_path / "cache"))
    (source := tmp_path / "file").write_bytes(b"data")
    with pytest.raises(ValueError, match="MD5"):
        dataset.common.download(source.as_uri(), "set", "0" * 32)
    assert list((tmp_path / "cache/set").iterdir()) == []
    path = dataset.common.download(source.as_uri(), "set", hashlib.md5(b"data").hexdigest())
    assert path == str(tmp_path / "cache/set/file")


def test_a_py_reader_feeds_a_data_parallel_program(exe):
    source = layers.py_reader(2, [[-1, 1], [-1, 1]], ["float32", "float32"])
    x, y = layers.read_file(source)
    loss = layers.mse_loss(layers.fc(x, 1), y)
    fluid.optimizer.SGD(0.3).minimize(loss)
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(loss.name)
    source.decorate_paddle_reader(lambda: ([([1], [3]), ([-1], [1])] for _ in range(20)))
    exe.run(fluid.default_startup_program())
    source.start()
    losses = [exe.run(program, fetch_list=[loss])[0].item() for _ in range(20)]
    source.reset()
    assert losses[-1] < 1e-6 < losses[0]
