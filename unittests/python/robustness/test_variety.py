"""Ordinary variety in what users pass is read right."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import start
from oarlock import dataset, fluid, onnx, ops
from oarlock._cli.main import main
from oarlock.fluid import layers

TABLE = np.arange(70).reshape(5, 14) ** 2 / 4
NAMES = [*dataset.uci_housing.feature_names, "MEDV"]


def table(separator=" ", end="\n", header=None, point=".", order=slice(None)):
    rows = [[str(number).replace(".", point) for number in row[order]] for row in TABLE]
    return (
        end.join(separator.join(row) for row in [*([header[order]] if header else []), *rows]) + end
    )


@pytest.fixture
def housing(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_DATA", str(tmp_path / "größe 1"))
    (folder := tmp_path / "größe 1/uci_housing").mkdir(parents=True)

    def read(content, name="housing.data"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [np.concatenate(sample) for sample in dataset.uci_housing.train()()]

    return read


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (table(",", "\r\n", NAMES), "housing.data"),
        (table("\t", "\r") + "\r\r", "housing.data"),
        (table(", ", header=[f'"{name.lower()}"' for name in NAMES]), "housing.data"),
        (table(";", point=",") + ";;;\n", "housing.data"),
        (table(",", header=NAMES, order=slice(None, None, -1)), "housing.data"),
        (table("\t").encode("utf-16"), "housing.data"),
        (gzip.compress(table().encode()), "housing.data"),
        (gzip.compress(table().encode()), "housing.data.gz"),
    ],
    ids=lambda given: given[:12] if isinstance(given, str) else "bytes",
)
def test_a_table_in_any_usual_form(housing, content, name):
    features = (TABLE[:, :13] - TABLE[:, :13].mean(0)) / np.ptp(TABLE[:, :13], 0)
    assert_allclose(housing(content, name), np.column_stack([features, TABLE[:, 13]])[:4])


def test_a_damaged_first_row_is_not_taken_for_a_header(housing):
    with pytest.raises(ValueError, match=r"housing\.data.* line 1 .*'O\.0'"):
        housing("O" + table()[1:])


def test_an_archive_that_a_browser_has_unpacked(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_DATA", str(tmp_path))
    (tmp_path / "set").mkdir()
    for given, wanted in (("a.tar", "a.tar.gz"), ("b.tar", "b.tgz"), ("c.txt.gz", "c.txt")):
        (tmp_path / "set" / given).touch()
        assert dataset.common.download(f"unused/{wanted}", "set", "") == str(
            tmp_path / "set" / given
        )


@pytest.mark.parametrize("name", ["größe 模型", "\udcff"])
def test_paths_with_spaces_and_any_letters(exe, tmp_path, name):
    y, folder = layers.fc(fluid.data("x", [-1, 3]), 2), tmp_path / name
    start(exe)
    x = np.ones((1, 3), "float32")
    (expected,) = exe.run(feed={"x": x}, fetch_list=[y])
    fluid.io.save_inference_model(folder, "x", y, exe)
    onnx.export(y.block.program, folder / "model.onnx", "x", y)
    np.save(folder / "x.npy", x)
    program, _, targets = fluid.io.load_inference_model(folder, exe)
    assert_allclose(exe.run(program, {"x": x}, targets)[0], expected)
    assert_allclose(onnx.load(folder / "model.onnx").run([x])[0], expected, 1e-6)
    assert main(["run", str(folder), "--input", f"x={folder}/x.npy"]) == 0


def test_numpys_scalars_and_arrays_as_attributes(exe):
    x = np.arange(6, dtype="float32").reshape(2, 3)
    assert_array_equal(
        ops.scale(X=x, scale=np.float16(2), bias=np.int8(1), bias_after_scale=np.False_), 2 * x + 2
    )
    assert ops.reduce_sum(X=x, dim=np.array([1], "uint8"), keep_dim=np.True_).tolist() == [
        [3],
        [12],
    ]
    assert ops.transpose2(X=x, axis=(np.int64(1), np.uint32(0))).shape == (3, 2)
    assert ops.pool2d(X=x[None, None], pooling_type=np.str_("max"), ksize=np.array([2, 3])) == 5
    image = fluid.data("image", np.array([-1, 2, 6, 6]))
    features = layers.conv2d(
        image, np.int32(4), np.int64(3), np.int8(1), np.array([1, 1]), groups=np.int64(2)
    )
    features = layers.dropout(
        layers.pool2d(features, np.int64(2), pool_stride=np.int64(2)), np.float32(0.5)
    )
    result = layers.fc(layers.reshape(features, np.array([0, -1])), np.int64(5)) * np.float32(2)
    fluid.optimizer.Adam(np.float32(0.1), np.float32(0.5)).minimize(layers.mean(result))
    start(exe)
    assert exe.run(feed={"image": np.ones((3, 2, 6, 6), "float32")}, fetch_list=[result])[
        0
    ].shape == (3, 5)


@pytest.mark.parametrize(
    "array",
    [
        np.frombuffer(np.float32([-1, 2, -3, 4]).tobytes(), "float32"),
        np.frombuffer(b"\0" + np.float32([-1, 2, -3, 4]).tobytes(), "float32", offset=1),
        np.broadcast_to(np.float32(-2), [4]),
        np.array([4, -3, 2, -1], ">f4")[::-1],
    ],
    ids=["read-only", "misaligned", "broadcast", "swapped and reversed"],
)
def test_arrays_that_cannot_be_used_as_they_lie(exe, array):
    y, before = layers.relu(fluid.data("x", [4])), array.copy()
    model = onnx.load(onnx.export(y.block.program, None, "x", y))
    for result in (
        ops.relu(X=array),
        *exe.run(feed={"x": array}, fetch_list=[y]),
        *model.run([array]),
    ):
        assert_array_equal(result, np.maximum(before, 0))
    assert_array_equal(array, before)
