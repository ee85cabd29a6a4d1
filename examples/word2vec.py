"""Word vectors that guess a word from four neighbours, with sparse gradients and sampled noise."""

import collections
import re
from typing import Any

import numpy as np
from _training import prose, random, train

from oarlock import fluid
from oarlock.fluid import layers

WORDS = 500
text = re.findall("[a-z]+", prose())
numbers = {word: i for i, (word, _) in enumerate(collections.Counter(text).most_common(WORDS))}
ids = np.array([numbers[word] for word in text if word in numbers])
windows = random.permutation(np.lib.stride_tricks.sliding_window_view(ids, 5))

around, word = fluid.data("around", [None, 4], "int64"), fluid.data("word", [None, 1], "int64")
context = layers.flatten(fluid.embedding(around, [WORDS, 16], is_sparse=True))
loss = layers.mean(layers.nce(context, word, WORDS, None, "words", "biases", 20, is_sparse=True))
block = fluid.default_main_program().global_block()
scores = layers.matmul(context, block.var("words"), transpose_y=True) + layers.reshape(
    block.var("biases"), [WORDS]
)
accuracy = layers.accuracy(scores, word)
test_program = fluid.default_main_program().clone(for_test=True)
fluid.optimizer.Adam(0.02, lazy_mode=True).minimize(loss)


def feed(rows: Any) -> dict[str, Any]:
    return {"around": rows[:, [0, 1, 3, 4]], "word": rows[:, [2]]}


exe = train(loss, lambda: feed(random.choice(windows[2000:], 256)), 1000)
print(f"words guessed: {exe.run(test_program, feed(windows[:2000]), [accuracy])[0].item():.3f}")
