"""The kinds of damage that fuzzing or reading has found, each in its smallest form."""

import hashlib
import json
import pickle
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import oarlock.onnx
from oarlock import dataset, fluid
from oarlock.turret import _stored
from turret_support import loaded

ENGINE = Path(__file__).parents[1] / "formats/format_1/convolution.engine"


@pytest.mark.parametrize("name", [b"input", b"scale", b"Out", b"op_role"])
def test_a_programs_names_must_be_text(exe, name):
    fluid.data("input", [1]) * 2
    content = fluid.default_main_program().serialize_to_string()
    with pytest.raises(ValueError, match=r"expected names in UTF-8, but got .*\\xff"):
        fluid.Program.parse_from_string(content.replace(name, b"\xff" + name[1:]))


def test_a_string_attribute_need_not_be(exe):
    fluid.layers.Print(fluid.data("x", [1]), message="note")
    content = fluid.default_main_program().serialize_to_string().replace(b"note", b"n\xf6te")
    (op,) = fluid.Program.parse_from_string(content).global_block().ops
    assert op.attr("message") == r"n\xf6te"


def test_the_search_for_a_similar_name_reads_only_the_start_of_a_long_one():
    with pytest.raises(ValueError, match="Did you mean"):
        oarlock.registry.schema("relu" * 2_000_000)


def test_a_declared_size_has_a_limit(exe):
    with pytest.raises(ValueError, match=r"may multiply to 2\^56"):
        fluid.data("x", [-1, 2**63 - 1])[:, 1:]


def test_a_model_must_fetch_a_value(exe, tmp_path):
    fluid.io.save_inference_model(tmp_path, "input", fluid.data("input", [1]), exe)
    before, _, after = (tmp_path / "__model__").read_bytes().rpartition(b"input")
    (tmp_path / "__model__").write_bytes(before + b"fetch" + after)
    with pytest.raises(ValueError, match="__model__: each fetch op must have a variable"):
        fluid.io.load_inference_model(tmp_path, exe)


def test_a_nul_does_not_cut_a_message_short(exe):
    y = fluid.data("a\0b", [1]) * 2
    with pytest.raises(RuntimeError, match=r"'a\?b', which is not initialized"):
        exe.run(fetch_list=[y])


PICKLES = {
    "a huge index": b"\x80\x04Nr\xff\xff\xff\x7f",
    "huge bytes": b"\x80\x04\x8e" + struct.pack("<Q", 3 << 30),
    "a huge bytearray": b"\x80\x05\x96" + struct.pack("<Q", 3 << 30),
    "a deep key": b"\x80\x04})" + b"\x85" * 500_000 + b"Ns.",
    "a key that doubles": b"\x80\x04}()" + b"2\x86" * 99 + b"Nu.",
    "a member that doubles": b"\x80\x04\x8f()" + b"2\x86" * 99 + b"\x90.",
    "a dtype that doubles": b"cnumpy\ndtype\n)" + b"2\x86" * 99 + b"\x85R.",
    "a name that is none": pickle.dumps({"StructuredToParameterName@@": {"a": {}}}),
}
LOAD = """
import resource, sys
from oarlock import fluid
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
try:
    fluid.io.load_program_state(sys.argv[1])
except ValueError as error:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, error)
"""


@pytest.mark.parametrize("name", PICKLES)
def test_a_small_pickle_takes_little_memory_time_and_stack(tmp_path, name):
    (path := tmp_path / "model.pdparams").write_bytes(PICKLES[name])
    said = subprocess.check_output([sys.executable, "-c", LOAD, path], text=True, timeout=60)
    assert int(said.split()[0]) < 100_000 and "model.pdparams" in said and "Memory" not in said


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header.update(nlayers=float("inf")),
        lambda header: header["slots"][0].__setitem__(0, "object"),
        lambda header: header["stages"][0].update(shared=1.5),
        lambda header: header["stages"][0].update(feeds=[{}]),
        lambda header: header["stages"][0].update(feeds=[]),
        lambda header: header["stages"][0].update(fetches=["\udc80"]),
    ],
)
def test_an_engines_header_is_checked_beyond_its_checksum(change):
    first, *others = _stored._parts(ENGINE.read_bytes())
    change(header := json.loads(first))
    body = b"".join(struct.pack("<Q", len(p)) + p for p in (json.dumps(header).encode(), *others))
    with pytest.raises(RuntimeError, match="the engine is damaged"):
        loaded(_stored._HEAD.pack(b"OARLOCKE", 1, hashlib.sha256(body).digest()) + body)


def onnx_model(node, inputs=("x",), functions=(), opsets=(("", 17), ("own", 1)), **stored):
    ports = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in (*inputs, "y")
    ]
    opsets = [helper.make_opsetid(*opset) for opset in opsets]
    graph = helper.make_graph([node], "graph", ports[:-1], ports[-1:], **stored)
    return helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString()


def function(name, called, domain="own"):
    body = [helper.make_node(called, [a], [b], domain=domain) for a, b in ("xt", "ty")]
    return helper.make_function("own", name, ["x"], ["y"], body, [])


def sparse(indices):
    return helper.make_sparse_tensor(
        WEIGHT, onnx.numpy_helper.from_array(np.int64(indices)), [2, 2]
    )


WEIGHT = onnx.numpy_helper.from_array(np.float32([1, 2]), "w")
EMPTY_BUT_HUGE = onnx.TensorProto(name="w", data_type=1, dims=[0, 2**62, 2**62])
NEGATION = helper.make_node("Neg", ["x"], ["y"])
CALL = helper.make_node("f0", ["x"], ["y"], domain="own")
DOUBLING = [*(function(f"f{n}", f"f{n + 1}") for n in range(40)), function("f40", "Neg", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (onnx_model(helper.make_node("Add", ["a", "bb"], ["y"])).replace(b"bb", b"b\xff"), "UTF-8"),
        (onnx_model(helper.make_node("Neg", ["x"], ["y"]), "xx"), "names must differ"),
        (onnx_model(CALL, functions=DOUBLING), "may unfold to 1,000,000 nodes"),
        (onnx_model(CALL, functions=[function("f0", "f0")]), "f0 calls itself"),
        (onnx_model(NEGATION, opsets=()), "may be cut short"),
        (onnx_model(helper.make_node("Split", ["x"], ["y", "y"])), "has a value already"),
        (onnx_model(NEGATION, initializer=[WEIGHT, WEIGHT]), "'w' is there twice"),
        (onnx_model(NEGATION, sparse_initializer=[sparse([[0, 0, 1, 1]])]), "are no indices"),
        (onnx_model(NEGATION, sparse_initializer=[sparse([3, 3])]), "must differ"),
        (onnx_model(NEGATION, initializer=[EMPTY_BUT_HUGE]), "impossible shape"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_an_onnx_model_is_refused(content, message):
    with pytest.raises(ValueError, match=message):
        oarlock.onnx.load(content)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Reshape", ["x", "vast"], {}),
        ("Expand", ["x", "vast"], {}),
        ("Tile", ["x", "vast"], {}),
        ("Split", ["x", "vast"], {}),
        ("Slice", ["x", "vast", "vast"], {}),
        ("SplitToSequence", ["vast"], {}),
        ("LRN", ["x"], {"size": 2**40}),
    ],
)
def test_a_declared_size_is_not_unrolled(op_type, inputs, attributes):
    node = helper.make_node(op_type, inputs, ["y"], **attributes)
    ports = [
        helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 2**40, 1]),
        helper.make_tensor_value_info("vast", onnx.TensorProto.INT64, [2**40]),
    ]
    graph = helper.make_graph([node], "graph", ports, [onnx.ValueInfoProto(name="y")])
    with pytest.raises(ValueError, match=f"{op_type}.*expected at most 16,384"):
        oarlock.onnx.load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]))


def test_external_data_needs_no_length_and_stays_found_from_another_folder(tmp_path, monkeypatch):
    (tmp_path / "data").write_bytes(np.float32([7, 8, 9, 10]).tobytes())
    values = onnx.TensorProto(data_type=1, dims=[2], data_location=onnx.TensorProto.EXTERNAL)
    values.external_data.add(key="location", value="data")
    tensor = helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(np.int64([0, 2])), [3])
    node = helper.make_node("Constant", [], ["y"], sparse_value=tensor)
    (tmp_path / "model.onnx").write_bytes(onnx_model(node, inputs=()))
    monkeypatch.chdir(tmp_path)
    model = oarlock.onnx.load("model.onnx")
    monkeypatch.chdir(tmp_path.parent)
    assert oarlock.onnx.load(oarlock.onnx.export(model)).run([])[0].tolist() == [7, 0, 8]


def test_of_two_imports_the_higher_binds():
    content = onnx_model(
        helper.make_node("HardSwish", ["x"], ["y"]), opsets=[("", 17), ("ai.onnx", 11)]
    )
    assert oarlock.onnx.load(content).run([np.float32([4])]) == [4]


def test_an_archive_with_an_unknown_compression_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_DATA", str(tmp_path))
    (path := tmp_path / "movielens/ml-1m.zip").parent.mkdir()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("ml-1m/movies.dat", "")
        archive.filelist[0].compress_type = 77
    with pytest.raises(ValueError, match=r"ml-1m\.zip: expected the tables"):
        dataset.movielens.train()
