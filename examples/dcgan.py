"""A convolutional GAN that draws digits. Two programs share the parameters of its critic."""

import numpy as np
from _training import digits, random

from oarlock import fluid
from oarlock.fluid import layers

BATCH, NOISE = 64, 16


def generated() -> fluid.Variable:
    with fluid.unique_name.guard("artist_"):
        x = layers.reshape(
            layers.fc(layers.gaussian_random([BATCH, NOISE]), 32 * 4, act="relu"), [-1, 32, 2, 2]
        )
        x = layers.batch_norm(layers.conv2d_transpose(x, 32, None, 4, 1, 2), "relu")
        return layers.conv2d_transpose(x, 1, None, 4, 1, 2, act="tanh")


def doubt(images: fluid.Variable, truth: float) -> fluid.Variable:
    """The critic's loss, if the images are real to this degree."""
    with fluid.unique_name.guard("critic_"):
        x = layers.leaky_relu(layers.conv2d(images, 16, 4, 2, 1), 0.2)
        logits = layers.fc(layers.leaky_relu(layers.conv2d(x, 32, 4, 2, 1), 0.2), 1)
    return layers.mean(
        layers.sigmoid_cross_entropy_with_logits(logits, layers.full_like(logits, truth))
    )


def minimize(loss: fluid.Variable, prefix: str) -> None:
    own = [p for p in loss.block.all_parameters() if p.name.startswith(prefix)]
    fluid.optimizer.Adam(0.002, 0.5).minimize(loss, parameter_list=own)


critic, artist = fluid.Program(), fluid.Program()
with fluid.program_guard(critic):
    minimize(doubt(fluid.data("real", [None, 1, 8, 8]), 0.9) + doubt(generated(), 0), "critic_")
with fluid.program_guard(artist):
    drawings = generated()
    minimize(doubt(drawings, 1), "artist_")

images = digits()[0]
exe = fluid.Executor(fluid.CPUPlace())
exe.run(fluid.default_startup_program())
distances = []
for _ in range(600):
    exe.run(critic, {"real": random.choice(images, BATCH)})
    (drawn,) = exe.run(artist, fetch_list=[drawings])
    distances.append(
        np.abs(drawn.mean(0) - images.mean(0)).mean() + np.abs(drawn.std(0) - images.std(0)).mean()
    )
for row in np.concatenate(drawn[:8, 0], 1):
    print("".join(" .+#"[int(min(2 * pixel + 2, 3))] for pixel in row))
closed = 1 - np.mean(distances[-50:]) / distances[0]
print(f"gap in the pixels' means and deviations that is closed: {closed:.3f}")
