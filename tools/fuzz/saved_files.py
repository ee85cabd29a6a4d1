"""Programs, parameters, checkpoints, pickles and shares."""

from __future__ import annotations

import json
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from oarlock import fluid, mpc
from oarlock.fluid import layers
from tools.fuzz import damage
from tools.fuzz.running import Case, interrupted_if_long, naming


def _images() -> fluid.Variable:
    features = layers.batch_norm(
        layers.conv2d(fluid.data("x", [-1, 2, 6, 6]), 4, 3, padding=1), act="relu"
    )
    return layers.fc(layers.pool2d(features, 2, pool_stride=2), 3, act="softmax")


def _attention() -> fluid.Variable:
    x = layers.layer_norm(
        layers.reshape(fluid.data("x", [-1, 2, 6, 6]), [0, 12, 6]), begin_norm_axis=2
    )
    weights = layers.softmax(layers.matmul(x, layers.fc(x, 6, 2), transpose_y=True))
    return layers.concat(layers.split(layers.gelu(layers.matmul(weights, x)), 2, 1), -1)


def _loop() -> fluid.Variable:
    x, weight = fluid.data("x", [-1, 2, 6, 6]), layers.create_parameter([6], "float32")
    _, total = layers.while_loop(
        lambda i, total: i < 3,
        lambda i, total: (i + 1, total * weight + x),
        [layers.zeros([1], "int64"), x * 1],
    )
    chosen: fluid.Variable = layers.cond(layers.mean(total) > 0, lambda: total * 2, lambda: -total)
    return chosen


def _sequences() -> fluid.Variable:
    words = layers.embedding(fluid.data("ids", [-1, 1], "int64", 1), [5, 8], is_sparse=True)
    hidden, rnn = layers.dynamic_lstm(words, 8)[0], layers.DynamicRNN()
    with rnn.block():
        word, state = rnn.step_input(hidden), rnn.memory(shape=[2])
        rnn.update_memory(state, following := layers.fc([word, state], 2, act="tanh"))
        rnn.output(following)
    return layers.sequence_pool(rnn(), "max")


def _feed(program: fluid.Program) -> dict[str, Any]:
    ids = fluid.create_lod_tensor(np.arange(5).reshape(5, 1), [[2, 3]], fluid.CPUPlace())
    feed = {"x": np.ones((2, 2, 6, 6), np.float32), "ids": ids}
    return {name: value for name, value in feed.items() if program.global_block().has_var(name)}


def _trained(
    build: Callable[[], fluid.Variable],
) -> tuple[fluid.Program, fluid.Program, fluid.Variable]:
    """The main and the startup program, and the result. Its values are in the global scope."""
    with fluid.program_guard(main := fluid.Program(), startup := fluid.Program()):
        result = build()
        fluid.optimizer.Adam().minimize(layers.mean(result))
    fluid.Executor().run(startup)
    return main, startup, result


def _damage_one_of(
    random: Random, files: dict[Path, bytes], how: Callable[[Random, bytes], bytes]
) -> None:
    chosen = random.choice(list(files))
    for path, content in files.items():
        path.write_bytes(how(random, content) if path == chosen else content)


def _files_in(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def programs(folder: Path) -> Case:
    """As inference models, and as the programs of training."""
    samples = []
    for build in (_images, _attention, _loop, _sequences):
        (main, startup, result), model = _trained(build), folder / build.__name__
        fluid.io.save_inference_model(model, list(_feed(main)), result, fluid.Executor(), main)
        contents = [
            (model / "__model__").read_bytes(),
            startup.serialize_to_string(),
            main.serialize_to_string(),
        ]
        samples.append((model, contents, _feed(main), result.name))

    def one(random: Random) -> None:
        model, contents, feed, result = random.choice(samples)
        which, executor = random.choice((0, 0, 0, 1, 2, 2)), fluid.Executor()
        contents = [
            damage.of_message(random, c) if i == which else c for i, c in enumerate(contents)
        ]
        with fluid.scope_guard(fluid.Scope()):
            if which == 0:
                (model / "__model__").write_bytes(contents[0])
                with naming(model):
                    program, _, targets = fluid.io.load_inference_model(model, executor)
            else:
                startup, program = map(fluid.Program.parse_from_string, contents[1:])
                targets = [result]
                executor.run(startup)
            str(program.clone(for_test=True))
            with interrupted_if_long():
                executor.run(program, feed, targets)

    return one


def parameters(folder: Path) -> Case:
    """Tensor streams, alone and combined, and safetensors."""
    (main, _, _), executor = _trained(_images), fluid.Executor()
    block, scope = main.global_block(), fluid.global_scope()
    block.create_var("ragged", [-1, 1], "int64", 2, persistable=True)
    ragged = fluid.create_lod_tensor(np.arange(3).reshape(3, 1), [[2], [1, 2]], fluid.CPUPlace())
    scope.var("ragged").get_tensor()._assign(ragged)
    block.create_var(
        "rows", [9, 2], "float32", type=fluid.core.VarDesc.VarType.SELECTED_ROWS, persistable=True
    )
    rows = scope.var("rows").get_selected_rows()
    rows.set_height(9)
    rows.set_rows([1, 7])
    rows.get_tensor().set(np.ones((2, 2), np.float32))
    fluid.io.save_vars(
        executor, folder / "apart", vars=(few := [block.var(n) for n in ("ragged", "rows")])
    )
    fluid.io.save_persistables(executor, folder / "together", main, "values")
    fluid.io.save_safetensors(executor, folder / "safe/values", main)
    loaders: dict[str, Callable[[], object]] = {
        "apart": lambda: fluid.io.load_vars(executor, folder / "apart", vars=few),
        "together": lambda: fluid.io.load_persistables(
            executor, folder / "together", main, "values"
        ),
        "safe": lambda: fluid.io.load_safetensors(executor, folder / "safe/values", main),
    }
    files = {name: _files_in(folder / name) for name in loaders}

    def one(random: Random) -> None:
        _damage_one_of(random, files[name := random.choice(list(loaders))], damage.of_bytes)
        with fluid.scope_guard(fluid.Scope()), naming(folder / name):
            loaders[name]()

    return one


def checkpoints(folder: Path) -> Case:
    (main, _, _), path, executor = _trained(_loop), folder / "checkpoint", fluid.Executor()
    fluid.io.save_checkpoint(executor, path, main, {"step": 1})
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def one(random: Random) -> None:
        kind, damaged = random.randrange(4), dict(members)
        if kind == 1:
            name = random.choice(list(members))
            damaged[name] = damage.of_bytes(random, members[name])
        elif kind == 2:
            damaged["manifest.json"] = json.dumps(
                damage.of_json(random, json.loads(members["manifest.json"]))
            ).encode()
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in damaged.items():
                archive.writestr(name, content)
        if kind in (0, 3):
            # An archive's directory is at its end.
            start = 0 if kind == 0 else len(whole) - 700
            path.write_bytes(whole[:start] + damage.of_bytes(random, whole[start:]))
        with fluid.scope_guard(fluid.Scope()), naming(path):
            fluid.io.load_checkpoint(executor, path, main)

    return one


def pickles(folder: Path) -> Case:
    path = folder / "model.pdparams"
    state = {
        "a": np.arange(6, dtype=np.float32).reshape(2, 3).T,
        "b": ("b", np.ones(2, ">i8")),
        "c@@.0": np.ones(2),
        "step": np.float64(2),
        "UnpackBigParamInfor@@": {"c": {"OriginShape": (1, 2), "slices": ["c@@.0"]}},
        "StructuredToParameterName@@": {"a": "fc.w"},
    }
    samples = [pickle.dumps(state, protocol) for protocol in range(6)]

    def one(random: Random) -> None:
        if random.random() < 0.2:
            path.write_bytes(pickle.dumps(damage.of_json(random, state)))
        else:
            path.write_bytes(damage.of_bytes(random, random.choice(samples)))
        with naming(path):
            fluid.io.load_program_state(path)

    return one


def shares(folder: Path) -> Case:
    """Files of samples, and encrypted models."""
    aby3, (main, _, result) = mpc.data_utils.aby3, _trained(_images)
    aby3.encrypt_model(main, folder / "model", targets=[result])
    aby3.save_shares(lambda: map(aby3.make_shares, np.ones((4, 3))), folder / "data/rows")
    rows, model = _files_in(folder / "data"), _files_in(folder / "model")

    def one(random: Random) -> None:
        if random.random() < 0.3:
            _damage_one_of(random, rows, damage.of_bytes)
            with naming(folder):
                parts = [
                    list(aby3.load_shares(folder / "data/rows", role, [3])()) for role in range(3)
                ]
            aby3.reconstruct(
                [np.array(part, np.int64).reshape(-1, 2, 3).swapaxes(0, 1) for part in parts]
            )
            return
        is_program = random.random() < 0.6
        for path, content in model.items():
            path.write_bytes(content)
        first = folder / "model/model_share_0/__model__.mpc"
        _damage_one_of(
            random,
            {first: model[first]} if is_program else model,
            damage.of_message if is_program else damage.of_bytes,
        )
        aby3.decrypt_model(folder / "model", folder / "plain")

    return one
