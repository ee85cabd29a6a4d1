"""A GRU with a CRF that finds the words in English text from which the spaces are gone."""

import re

from _training import prose, random, train

from oarlock import fluid
from oarlock.fluid import layers

words = re.findall("[a-z]+", prose())
phrases = [words[i : i + 4] for i in range(0, len(words) - 4, 4)]
# A tag is 0 at a word's first letter, and 1 at the others.
samples = [
    (
        [ord(c) - ord("a") for c in "".join(phrase)],
        [min(i, 1) for word in phrase for i in range(len(word))],
    )
    for phrase in phrases
]

letters = fluid.data("letters", [None], "int64", lod_level=1)
tags = fluid.data("tags", [None, 1], "int64", lod_level=1)
vectors = fluid.embedding(letters, [26, 16])
sides = [
    layers.dynamic_gru(layers.fc(vectors, 3 * 32), 32, is_reverse=flag) for flag in (False, True)
]
emissions = layers.fc(sides, 2)
loss = layers.mean(layers.linear_chain_crf(emissions, tags, "transitions"))
f1 = layers.chunk_eval(layers.crf_decoding(emissions, "transitions"), tags, "IOB", 1)[2]
test_program = fluid.default_main_program().clone(for_test=True)
fluid.optimizer.Adam(0.02).minimize(loss)

feeder = fluid.DataFeeder([letters, tags], fluid.CPUPlace())
exe = train(
    loss, lambda: feeder.feed(samples[i] for i in random.integers(500, len(samples), 32)), 100
)
print(f"F1 of words: {exe.run(test_program, feeder.feed(samples[:500]), [f1])[0].item():.3f}")
