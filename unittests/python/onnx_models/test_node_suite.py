"""The tests that come with the package onnx, as they are and in other forms."""

import copy
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.runner import Runner

from oarlock.errors import UnimplementedError
from oarlock.onnx import backend

DATA = Path(onnx.__file__).parent / "backend/test/data"
NODES = sorted((DATA / "node").iterdir())
MODELS = sorted(
    folder for kind in ("simple", "pytorch-*") for folder in DATA.glob(f"{kind}/test_*")
)
REFUSED = re.compile(
    "string|strnorm|regex|tfidf|image_decoder|label_encoder|tree_ensemble|gradient_of"
)
# These expect the very numbers of NumPy's generator.
RANDOM = re.compile("bernoulli|training_dropout(_default)?(_mask)?$")
# These expect rounding errors of 2e-7 where the result is 0.
NOISY = re.compile("dft_inverse")
CASES = [
    each for each in NODES + MODELS if not (REFUSED.search(each.name) or RANDOM.search(each.name))
]


def read(path, info):
    kind, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[info.type.WhichOneof("value")]
    return convert(kind.FromString(path.read_bytes()))


def case(folder):
    model = onnx.load(folder / "model.onnx")
    stored = {each.name for each in model.graph.initializer}
    ports = {
        "input": [i for i in model.graph.input if i.name not in stored],
        "output": model.graph.output,
    }
    return model, *(
        [read(folder / f"test_data_set_0/{kind}_{i}.pb", info) for i, info in enumerate(infos)]
        for kind, infos in ports.items()
    )


def as_it_is(model, inputs):
    return model, inputs


def with_free_sizes(model, inputs):
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            dim.Clear()
    return model, inputs


def with_stored_inputs(model, inputs):
    stored = {each.name for each in model.graph.initializer}
    infos = [copy.copy(info) for info in model.graph.input if info.name not in stored]
    fed = []
    for index, (info, value) in enumerate(zip(infos, inputs)):
        if index > 0 and info.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(value, info.name))
        else:
            fed.append(value)
    return model, fed


def compare(got, expected, atol):
    assert len(got) == len(expected)
    for ours, theirs in zip(got, expected):
        if isinstance(theirs, list):
            compare(ours, theirs, atol)
        else:
            assert ours.shape == theirs.shape
            Runner.assert_similar_outputs([theirs], [ours], rtol=1e-3, atol=atol)


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_gives_the_expected_outputs(folder):
    for form in (as_it_is, with_free_sizes, with_stored_inputs):
        model, inputs, expected = case(folder)
        model, inputs = form(model, inputs)
        compare(
            backend.prepare(model).run(inputs),
            expected,
            1e-6 if NOISY.search(folder.name) else 1e-7,
        )


@pytest.mark.parametrize(
    "folder", [f for f in NODES + MODELS if REFUSED.search(f.name)], ids=lambda f: f.name
)
def test_is_refused_at_load(folder):
    with pytest.raises(UnimplementedError):
        backend.prepare(onnx.load(folder / "model.onnx"))


@pytest.mark.parametrize(
    "folder", [f for f in NODES if RANDOM.search(f.name)], ids=lambda f: f.name
)
def test_draws_possible_values(folder):
    model, inputs, expected = case(folder)
    got = backend.run_model(model, inputs)[0]
    assert (got.shape, got.dtype) == (expected[0].shape, expected[0].dtype)
    kept = 1 if "bernoulli" in folder.name else inputs[0] / (1 - inputs[1])
    assert np.all((got == 0) | np.isclose(got, kept))
