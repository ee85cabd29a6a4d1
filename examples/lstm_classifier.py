"""An LSTM that tells, letter by letter, whether an English word is spelt forwards or backwards."""

import re

from _training import prose, random, train

from oarlock import fluid
from oarlock.fluid import layers

words = random.permutation(sorted(set(re.findall(r"\b[a-z]{4,12}\b", prose()))))
samples = [
    ([ord(c) - ord("a") for c in word[:: 1 - 2 * flip]], flip) for word in words for flip in (0, 1)
]

letters, label = (
    fluid.data("letters", [None], "int64", lod_level=1),
    fluid.data("label", [None, 1], "int64"),
)
hidden, _ = layers.dynamic_lstm(layers.fc(fluid.embedding(letters, [26, 16]), 4 * 32), 4 * 32)
logits = layers.fc(layers.sequence_pool(hidden, "max"), 2)
loss, accuracy = (
    layers.mean(layers.softmax_with_cross_entropy(logits, label)),
    layers.accuracy(logits, label),
)
test_program = fluid.default_main_program().clone(for_test=True)
fluid.optimizer.Adam(0.02, grad_clip=fluid.clip.GradientClipByGlobalNorm(1.0)).minimize(loss)

feeder = fluid.DataFeeder([letters, label], fluid.CPUPlace())
exe = train(
    loss, lambda: feeder.feed(samples[i] for i in random.integers(400, len(samples), 64)), 150
)
print(
    f"test accuracy: {exe.run(test_program, feeder.feed(samples[:400]), [accuracy])[0].item():.3f}"
)
