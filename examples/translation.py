"""Translates dates such as "3 March 1987" into "1987-03-03", with attention and a beam search."""

import datetime
from typing import Any

import numpy as np
from _training import random, train

from oarlock import fluid
from oarlock.fluid import layers

START, END, LETTERS, WIDTH, BEAMS = 1, 0, 128, 48, 3


class AttendingCell(layers.RNNCell):
    def __init__(self) -> None:
        self.gru = layers.GRUCell(WIDTH)

    def call(
        self, letter: fluid.Variable, state: fluid.Variable, source: fluid.Variable
    ) -> tuple[Any, Any]:
        _, state = self.gru(letter, state)
        query = layers.unsqueeze(layers.fc(state, 2 * WIDTH), [1])
        weights = layers.softmax(layers.matmul(query, source, transpose_y=True))
        return layers.concat([state, layers.squeeze(layers.matmul(weights, source), [1])], 1), state


def embedded(ids: fluid.Variable) -> fluid.Variable:
    return fluid.embedding(ids, [LETTERS, 24], param_attr="letters")


def logits(states: fluid.Variable) -> fluid.Variable:
    return layers.fc(states, LETTERS, num_flatten_dims=2)


def encoded() -> tuple[fluid.Variable, fluid.Variable]:
    letters = embedded(fluid.data("source", [None, None], "int64"))
    sides = [layers.rnn(layers.GRUCell(WIDTH), letters, is_reverse=flag) for flag in (False, True)]
    return layers.concat([outputs for outputs, _ in sides], 2), sides[1][1]


def batch(size: int) -> dict[str, Any]:
    days = [
        datetime.date(1950, 1, 1) + datetime.timedelta(int(n))
        for n in random.integers(36500, size=size)
    ]
    return {
        "source": np.array([list(f"{day.day} {day:%B %Y}".ljust(17).encode()) for day in days]),
        "target": np.array([[START, *day.isoformat().encode(), END] for day in days]),
    }


# Both programs start their names afresh, and so share their parameters.
with fluid.unique_name.guard():
    source, first = encoded()
    target = fluid.data("target", [None, None], "int64")
    states, _ = layers.rnn(AttendingCell(), embedded(target[:, :-1]), first, source=source)
    loss = layers.mean(
        layers.softmax_with_cross_entropy(logits(states), layers.unsqueeze(target[:, 1:], [2]))
    )
    fluid.optimizer.Adam(0.01, grad_clip=fluid.clip.GradientClipByGlobalNorm(1.0)).minimize(loss)
search = fluid.Program()
with fluid.program_guard(search), fluid.unique_name.guard():
    source, first = encoded()
    decoder = layers.BeamSearchDecoder(AttendingCell(), START, END, BEAMS, embedded, logits)
    source = decoder.tile_beam_merge_with_batch(source, BEAMS)
    beams, _ = layers.dynamic_decode(decoder, first, max_step_num=12, source=source)

exe = train(loss, lambda: batch(32), 600)
test = batch(100)
(found,) = exe.run(search, {"source": test["source"]}, [beams])
print(
    *(bytes(ids.tolist()).decode().strip() for ids in (test["source"][0], found[0, :10, 0])),
    sep=" is ",
)
print(f"dates right: {(found[:, :11, 0] == test['target'][:, 1:]).all(1).mean():.3f}")
