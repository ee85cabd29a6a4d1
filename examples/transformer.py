"""A small causal transformer that guesses the next letter of English text."""

from typing import Any

import numpy as np
from _training import prose, random, train

from oarlock import fluid
from oarlock.fluid import layers

STEPS, WIDTH, HEADS, LETTERS = 32, 48, 4, 128
FUTURE = np.triu(np.full((STEPS, STEPS), -1e9), 1)


def attention(x: fluid.Variable) -> fluid.Variable:
    by_head = layers.reshape(layers.fc(x, 3 * WIDTH, 2), [0, STEPS, 3 * HEADS, WIDTH // HEADS])
    query, key, value = layers.split(layers.transpose(by_head, [0, 2, 1, 3]), 3, 1)
    scores = layers.matmul(query, key, transpose_y=True, alpha=(WIDTH / HEADS) ** -0.5) + FUTURE
    mixed = layers.transpose(layers.matmul(layers.softmax(scores), value), [0, 2, 1, 3])
    return layers.fc(layers.reshape(mixed, [0, STEPS, WIDTH]), WIDTH, 2)


def normalized(x: fluid.Variable) -> fluid.Variable:
    return layers.layer_norm(x, begin_norm_axis=2)


text = fluid.data("text", [None, STEPS + 1], "int64")
x = fluid.embedding(text[:, :-1], [LETTERS, WIDTH]) + layers.create_parameter(
    [STEPS, WIDTH], "float32"
)
for _ in range(2):
    x = x + attention(normalized(x))
    x = x + layers.fc(layers.fc(normalized(x), 4 * WIDTH, 2, act="gelu"), WIDTH, 2)
logits = layers.reshape(layers.fc(normalized(x), LETTERS, 2), [-1, LETTERS])
following = layers.reshape(text[:, 1:], [-1, 1])
loss, accuracy = (
    layers.mean(layers.softmax_with_cross_entropy(logits, following)),
    layers.accuracy(logits, following),
)
test_program = fluid.default_main_program().clone(for_test=True)
fluid.optimizer.Adam(layers.noam_decay(WIDTH, 50, 0.5)).minimize(loss)

letters = np.frombuffer(prose().encode("ascii", "ignore"), np.uint8).astype("int64")
windows = np.lib.stride_tricks.sliding_window_view(letters, STEPS + 1)


def batch(choices: Any, size: int) -> dict[str, Any]:
    return {"text": choices[random.integers(len(choices), size=size)]}


exe = train(loss, lambda: batch(windows[20000:], 16), 400)
(score,) = exe.run(test_program, batch(windows[:19000], 256), [accuracy])
print(f"letters guessed: {score.item():.3f}")
