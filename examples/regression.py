"""A linear model of diabetes, on the data of Efron and others. It is saved, loaded and scored."""

import tempfile

import numpy as np
from _training import train
from sklearn.datasets import load_diabetes

from oarlock import fluid
from oarlock.fluid import layers

features, progress = load_diabetes(return_X_y=True)
features = (features / features.std(0)).astype("float32")
progress = (progress[:, None] / 100).astype("float32")

x, y = fluid.data("x", [None, 10]), fluid.data("y", [None, 1])
prediction = layers.fc(x, 1)
loss = layers.mse_loss(prediction, y)
fluid.optimizer.Momentum(layers.cosine_decay(0.05, 1, 200), 0.9).minimize(loss)
exe = train(loss, lambda: {"x": features[:350], "y": progress[:350]}, 200)

with tempfile.TemporaryDirectory() as folder:
    fluid.io.save_inference_model(folder, ["x"], [prediction], exe)
    model, _, results = fluid.io.load_inference_model(folder, exe)
(guesses,) = exe.run(model, {"x": features[350:]}, results)
error = np.mean((guesses - progress[350:]) ** 2)
print(f"variance explained: {1 - error / progress[350:].var():.3f}")
