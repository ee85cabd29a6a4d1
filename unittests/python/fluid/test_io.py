import struct

import pytest
from numpy.testing import assert_array_equal

import oarlock
from fluid_support import parameter, random, start, tensor_of, value_of
from oarlock import fluid
from oarlock.fluid import io, layers

FORMS = pytest.mark.parametrize("filename", [None, "all"])


def state():
    return {name: value_of(name).tobytes() for name in fluid.global_scope().local_var_names()}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def step(exe):
    hidden = layers.batch_norm(layers.fc(fluid.data("x", [None, 3]), 2))
    loss = layers.mean(layers.square(hidden - 1))
    fluid.optimizer.Adam(0.1).minimize(loss)
    start(exe)
    return lambda: exe.run(feed={"x": random(4, 3)}, fetch_list=[loss])[0].item()


@FORMS
def test_training_resumes_exactly(exe, step, tmp_path, filename):
    step()
    io.save_persistables(exe, tmp_path / "new" / "folder", filename=filename)
    expected = [step() for _ in range(3)]
    with fluid.scope_guard(fluid.Scope()):
        io.load_persistables(exe, str(tmp_path / "new" / "folder"), filename=filename)
        assert [step() for _ in range(3)] == expected


def test_params_leave_out_the_optimizer(exe, step, tmp_path):
    io.save_params(exe, tmp_path)
    saved = state()
    names = {p.name for p in fluid.default_main_program().all_parameters()}
    assert set(files_in(tmp_path)) == names and "batch_norm_0.w_2" in names
    with fluid.scope_guard(fluid.Scope()):
        io.load_params(exe, tmp_path)
        assert state() == {name: saved[name] for name in names}


def test_the_bytes_are_paddle_s(exe, tmp_path):
    values = {name: random(13, 1, seed=i) for i, name in enumerate(["fc_2", "fc_10"])}
    variables = [parameter(name, value) for name, value in values.items()]
    start(exe)
    io.save_vars(exe, tmp_path, vars=variables, filename="all")
    header = bytes(16) + bytes.fromhex("06000000 0805 100d 1001")
    assert files_in(tmp_path) == {
        "all": header + values["fc_10"].tobytes() + header + values["fc_2"].tobytes()
    }


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
@pytest.mark.parametrize("dtype", ["bool", "uint16", "int64", "float16", "bfloat16", "complex64"])
def test_dtypes_and_shapes(exe, tmp_path, dtype, shape):
    variable = layers.create_global_var(shape, 3, dtype, persistable=True)
    start(exe)
    saved = value_of(variable)
    io.save_persistables(exe, tmp_path)
    tensor_of(variable).set([0.0])
    io.load_persistables(exe, tmp_path)
    assert_array_equal(value_of(variable), saved, strict=True)


def test_lod_and_selected_rows(exe, tmp_path):
    block, kinds = fluid.default_main_program().global_block(), fluid.core.VarDesc.VarType
    block.create_var("rows", [5, 1], "float32", type=kinds.SELECTED_ROWS, persistable=True)
    block.create_var("words", [-1], "int64", lod_level=1, persistable=True)
    sparse, words = (
        fluid.global_scope().var("rows").get_selected_rows(),
        fluid.global_scope().var("words").get_tensor(),
    )
    sparse.set_rows([4, 1])
    sparse.set_height(5)
    sparse.get_tensor().set(random(2, 1))
    words.set([7, 8, 9])
    words.set_lod([[0, 1, 3]])
    io.save_persistables(exe, tmp_path, filename="all")
    stream = (tmp_path / "all").read_bytes()
    assert stream.startswith(struct.pack("<IQ3qI", 0, 2, 4, 1, 5, 0))
    with fluid.scope_guard(fluid.Scope()):
        for size in range(len(stream)):
            (tmp_path / "cut").write_bytes(stream[:size])
            with pytest.raises(ValueError, match="cut"):
                io.load_persistables(exe, tmp_path, filename="cut")
        io.load_persistables(exe, tmp_path, filename="all")
        sparse = fluid.global_scope().find_var("rows").get_selected_rows()
        assert (sparse.rows(), sparse.height(), tensor_of("words").lod()) == (
            [4, 1],
            5,
            [[0, 1, 3]],
        )
        assert_array_equal(sparse.get_tensor(), random(2, 1))


@FORMS
def test_a_damaged_file_is_named_and_changes_nothing(exe, step, tmp_path, filename):
    io.save_params(exe, tmp_path, filename=filename)
    step()
    before = state()
    path = tmp_path / (filename or "fc_0.w_0")
    whole = path.read_bytes()
    damaged = [whole[:size] for size in range(len(whole))] + [whole + b"\0", b"\xff" * len(whole)]
    # The first 24 bytes are all header. The format has no checksum for the elements.
    damaged += [
        whole[:i] + bytes([whole[i] ^ flip]) + whole[i + 1 :]
        for i in range(24)
        for flip in (1, 0x80, 0xFF)
    ]
    for stream in damaged:
        path.write_bytes(stream)
        with pytest.raises(ValueError) as caught:
            io.load_params(exe, tmp_path, filename=filename)
        assert str(path) in str(caught.value)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=path.name):
        io.load_params(exe, tmp_path, filename=filename)
    assert state() == before


@pytest.mark.parametrize(("shape", "dtype"), [([3, 2], "float32"), ([2, 3], "float64")])
def test_a_value_of_another_model_is_refused(exe, tmp_path, shape, dtype):
    parameter("w", random(2, 3))
    start(exe)
    io.save_params(exe, tmp_path)
    other = fluid.Program()
    other.global_block().create_parameter("w", shape, dtype)
    with pytest.raises(ValueError, match=rf"'w' from .*expected {dtype}.*got float32\[2, 3\]"):
        io.load_params(exe, tmp_path, other)


@FORMS
@pytest.mark.parametrize("fault", ["uninitialized", "disk full"])
def test_a_failed_save_keeps_the_old_files(exe, step, tmp_path, monkeypatch, filename, fault):
    io.save_persistables(exe, tmp_path, filename=filename)
    before = files_in(tmp_path)
    step()
    if fault == "uninitialized":
        fluid.global_scope().erase(["learning_rate_0"])
    else:
        room = iter(range(len(before) - 1))

        def fsync(_):
            if next(room, None) is None:
                raise OSError("No space left")

        monkeypatch.setattr("os.fsync", fsync)
    with pytest.raises(
        (OSError, oarlock.Error), match=r"'learning_rate_0'.*not initialized|No space"
    ):
        io.save_persistables(exe, tmp_path, filename=filename)
    assert files_in(tmp_path) == before


def test_a_slash_makes_a_subfolder(exe, tmp_path):
    parameter("block/w", random(2))
    start(exe)
    io.save_params(exe, tmp_path)
    assert (tmp_path / "block" / "w").is_file()
    view = tensor_of("block/w").__array__(copy=False)
    view[:] = 0
    io.load_params(exe, tmp_path)
    assert_array_equal(view, random(2))


@pytest.mark.parametrize("name", ["../w", "a/../../w", "{}/w", "..", ".", "w/", "w\0"])
def test_names_stay_within_the_folder(exe, tmp_path, name):
    parameter(name.format(tmp_path), random(2))
    start(exe)
    for action in (io.save_params, io.load_params):
        with pytest.raises(ValueError, match="not a path within"):
            action(exe, tmp_path / "model")
    assert files_in(tmp_path) == {}
    io.save_params(exe, tmp_path, filename="all")
    assert list(files_in(tmp_path)) == ["all"]


def test_a_program_without_variables_warns(exe, tmp_path):
    with pytest.warns(UserWarning, match="main_program"):
        io.save_params(exe, tmp_path)
    assert files_in(tmp_path) == {}
