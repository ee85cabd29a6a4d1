"""Fits a small network to a sine wave: build a Program, train it, and run it on new points."""

import numpy as np

from oarlock import fluid

fluid.default_startup_program().random_seed = 1
x = fluid.data("x", [-1, 1])
y = fluid.data("y", [-1, 1])
guess = fluid.layers.fc(fluid.layers.fc(x, 32, act="tanh"), 1)
loss = fluid.layers.mean(fluid.layers.square_error_cost(guess, y))
# Cloned before the optimizer adds its ops, so that running it changes no weight.
test_program = fluid.default_main_program().clone(for_test=True)
fluid.optimizer.Adam(learning_rate=0.01).minimize(loss)

executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
random = np.random.default_rng(0)
for _ in range(1000):
    points = random.uniform(-3, 3, (64, 1)).astype("float32")
    executor.run(feed={"x": points, "y": np.sin(points)})

points = np.linspace(-3, 3, 100, dtype="float32")[:, None]
(error,) = executor.run(test_program, {"x": points, "y": np.sin(points)}, [loss])
print(f"mean squared error: {error[0]:.5f}")
