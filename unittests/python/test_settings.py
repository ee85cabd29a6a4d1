import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import oarlock
from oarlock import _core, fluid


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True
    )


@pytest.fixture
def restored_flags():
    before = oarlock.get_flags(["FLAGS_use_mkldnn", "FLAGS_num_threads"])
    yield before
    oarlock.set_flags(before)


def test_flags_are_set_and_read(restored_flags):
    oarlock.set_flags({"FLAGS_use_mkldnn": False, "FLAGS_num_threads": 3})
    assert oarlock.get_flags("FLAGS_use_mkldnn")["FLAGS_use_mkldnn"] is False
    assert _core.num_threads() == 3


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"FLAGS_num_threads": -1}, "FLAGS_num_threads must be.*'-1'"),
        ({"FLAGS_num_thread": 1}, "'FLAGS_num_threads'"),
    ],
)
def test_a_refused_flag_changes_none(restored_flags, bad, message):
    with pytest.raises(ValueError, match=message):
        oarlock.set_flags({"FLAGS_use_mkldnn": not restored_flags["FLAGS_use_mkldnn"], **bad})
    assert oarlock.get_flags(restored_flags) == restored_flags


def test_flags_come_from_the_environment():
    code = "import oarlock; print(oarlock._core.num_threads())"
    assert run_python(code, FLAGS_num_threads="5").stdout == "5\n"
    assert "FLAGS_num_threads must be" in run_python(code, FLAGS_num_threads="many").stderr


def test_import_leaves_the_large_parts_for_later():
    code = """if True:
        import sys, oarlock
        print(list({"oarlock.fluid", "oarlock.testing", "ml_dtypes"} & set(sys.modules)))
        print(oarlock.fluid.__name__, oarlock.ops.fill_constant(shape=[1], dtype=22).dtype)
    """
    assert run_python(code).stdout == "[]\noarlock.fluid bfloat16\n"


def test_seed_repeats_random_ops():
    def draw(seed):
        oarlock.seed(seed)
        return [oarlock.ops.uniform_random(shape=[4]).tolist() for _ in range(2)]

    first = draw(7)
    assert first == draw(7) != draw(-7)
    assert first[0] != first[1]


def test_vector_targets_can_be_selected():
    try:
        for target in _core.vector_targets():
            _core.select_vector_target(target)
            assert oarlock.ops.exp(X=[0.0]) == 1
        with pytest.raises(ValueError, match="Z80"):
            _core.select_vector_target("Z80")
    finally:
        _core.select_vector_target("")


def test_places_are_values():
    assert fluid.CPUPlace is fluid.core.CPUPlace is oarlock.CPUPlace
    assert len({oarlock.CPUPlace(), oarlock.CPUPlace(), oarlock.MKLDNNPlace()}) == 2
    assert pickle.loads(pickle.dumps(oarlock.NPUPlace(1))) == oarlock.CustomPlace("npu", 1)
    place = fluid.core.Place()
    place.set_place(oarlock.MKLDNNPlace())
    assert place == oarlock.MKLDNNPlace()
    with pytest.raises(ValueError, match="got -1"):
        oarlock.CUDAPlace(-1)


@pytest.mark.parametrize(
    "place", [oarlock.XPUPlace(0), oarlock.MLUPlace(1), oarlock.CustomPlace("toy", 2)]
)
def test_an_unavailable_place_raises_when_used(place):
    for use in (fluid.Executor, lambda place: fluid.LoDTensor().set([1.0], place)):
        with pytest.raises(RuntimeError, match=f"{place.name}:{place.device} is not available"):
            use(place)


def test_version_is_the_project_s():
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert re.findall(r'^version = "(.*)"', project, re.MULTILINE) == [oarlock.__version__]


@pytest.mark.parametrize(("given", "spins"), [({}, 3000), ({"GOMP_SPINCOUNT": "7"}, 7)])
def test_idle_threads_spin_briefly_unless_told_otherwise(given, spins):
    kept = {k: v for k, v in os.environ.items() if k not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    script = "import os, oarlock; print(os.environ.get('GOMP_SPINCOUNT'))"
    result = subprocess.run(
        [sys.executable, "-c", script],
        env={**kept, **given, "OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in result.stderr
    assert result.stdout.strip() == given.get("GOMP_SPINCOUNT", "None")
