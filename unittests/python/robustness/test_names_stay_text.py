"""A model's names are not trusted: no report or source file takes them for its own syntax."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import oarlock.onnx
from oarlock import fluid
from oarlock._check import reports
from oarlock._check.results import Cell, Failure, OpResult, Request
from tools.build import compiler

NAME = "\"]; evil [label='<script>&amp;]]>*/ #error ??/\\\n\x01\ufffe$é\\"


def results():
    failure = Failure(NAME, NAME)
    cells = {
        (NAME, "float32"): Cell(cases=1, failure=failure),
        ("cpu", "float32"): Cell(cases=1, kernels={NAME}),
    }
    return [OpResult(NAME, cells, unexercised=[NAME]), OpResult(f"{NAME}2", skipped=NAME)]


def test_in_the_html_report():
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attrs: tags.update([tag, *dict(attrs)])
    parser.feed(reports.page(results(), Request(), [NAME, "cpu"]))
    assert "table" in tags and not {"script", "evil", "[label"} & tags


def test_in_junit_xml():
    root = ElementTree.fromstring(reports.junit(results(), Request()).encode())
    assert root[0].get("name") == NAME.replace("\x01", "?").replace("\ufffe", "?")
    assert root.get("failures") == root.get("skipped") == "1"


def test_in_graphviz(exe, tmp_path):
    fluid.layers.relu(fluid.data(NAME, [1]))
    fluid.debugger.draw_block_graphviz(
        fluid.default_main_program().global_block(), path=tmp_path / "p.dot"
    )
    text = (tmp_path / "p.dot").read_text()
    assert "evil" in text and "evil" not in re.sub(r'"(\\.|[^"\\])*"', "", text, flags=re.S)
    # Graphviz would read an entity as its character, and pass control characters on to SVG.
    assert "&amp;amp;" in text and not re.search("[\x01\ufffe]", text)
    if shutil.which("dot"):
        ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", tmp_path / "p.dot"]))


@pytest.fixture
def model():
    x, y = (
        onnx.helper.make_tensor_value_info(NAME + end, onnx.TensorProto.FLOAT, [2]) for end in "xy"
    )
    node = onnx.helper.make_node("Relu", [x.name], [y.name], NAME)
    return onnx.helper.make_model(onnx.helper.make_graph([node], NAME, [x], [y]))


def test_in_a_trace(model, tmp_path):
    with fluid.profiler.profiler("All", None, tmp_path / "trace.json"):
        oarlock.onnx.load(model).run([np.ones(2, "float32")])
    (event,) = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "<script>" in event["args"]["line"]


def test_in_generated_source(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    halide = oarlock.onnx.Model()
    halide.BuildFromOnnxModel(model)
    halide.Compile("run", "library", tmp_path)
    header = subprocess.check_output(
        [*compiler(), "-E", "-trigraphs", "-w", "library.h"], text=True
    )
    assert "evil" in (tmp_path / "library.h").read_text() and "evil" not in header
    assert "evil" not in (tmp_path / "library.cpp").read_text()
