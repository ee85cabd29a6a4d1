"""Ratings from a user's vector and a film's, the mean over its tags. The data is made up."""

import numpy as np
from _training import random, train

from oarlock import fluid
from oarlock.fluid import layers

USERS, FILMS, TAGS = 50, 200, 20
tags_of = [random.choice(TAGS, random.integers(1, 4), replace=False) for _ in range(FILMS)]
tastes = random.standard_normal((USERS, 3)) @ random.standard_normal((3, TAGS))
pairs = random.permutation(list(np.ndindex(USERS, FILMS)))
samples = [(user, tags_of[film], tastes[user, tags_of[film]].mean()) for user, film in pairs]

user, rating = fluid.data("user", [None], "int64"), fluid.data("rating", [None, 1])
tags = fluid.data("tags", [None], "int64", lod_level=1)
film = layers.sequence_pool(fluid.embedding(tags, [TAGS, 8], is_sparse=True), "average")
loss = layers.mse_loss(layers.dot(fluid.embedding(user, [USERS, 8], is_sparse=True), film), rating)
test_program = fluid.default_main_program().clone(for_test=True)
fluid.optimizer.Adagrad(0.3).minimize(loss)

feeder = fluid.DataFeeder([user, tags, rating], fluid.CPUPlace())
exe = train(
    loss, lambda: feeder.feed(samples[i] for i in random.integers(1000, len(samples), 128)), 300
)
(error,) = exe.run(test_program, feeder.feed(samples[:1000]), [loss])
print(f"variance explained: {1 - error.item() / np.var([sample[2] for sample in samples]):.3f}")
