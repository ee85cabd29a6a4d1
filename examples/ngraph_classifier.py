"""Builds a small classifier with nGraph's API, and trains it with its own gradients."""

import numpy as np

from oarlock import ngraph as ng

random = np.random.default_rng(0)
shapes = [(2, 16), (16,), (16, 2)]
values = [random.normal(size=shape).astype(np.float32) for shape in shapes]

points, labels = ng.parameter([-1, 2], name="points"), ng.parameter([-1], np.int64, "labels")
weights = first, bias, second = [ng.parameter(shape) for shape in shapes]
shares = ng.softmax(ng.dot(ng.tanh(ng.dot(points, first) + bias), second), 1)
loss = -ng.reduce_mean(ng.log(shares) * ng.one_hot(labels, 2, np.float32(1), 0, 1), [0, 1])

# A step of gradient descent is one more graph, whose results are the next weights.
slopes = ng.gradients(loss, weights)
updated = [weight - 0.5 * slope for weight, slope in zip(weights, slopes.outputs())]
runtime = ng.runtime("CPU")
step = runtime.computation(ng.Function(updated, [points, labels, *weights], "step"))
classify = runtime.computation(ng.argmax(shares, 1), points, *weights)

batches = random.normal(size=(501, 256, 2)).astype(np.float32)
is_in_circle = (np.linalg.norm(batches, axis=2) < 1.2).astype(np.int64)
for batch, classes in zip(batches[:-1], is_in_circle):
    values = step(batch, classes, *values)
(guesses,) = classify(batches[-1], *values)
print(f"accuracy on new points: {np.mean(guesses == is_in_circle[-1]):.3f}")
