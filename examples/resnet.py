"""A small residual network that reads digits, fed by a DataLoader."""

from _training import digits

from oarlock import fluid
from oarlock.fluid import layers


def normalized_conv(x: fluid.Variable, channels: int, stride: int = 1) -> fluid.Variable:
    return layers.batch_norm(layers.conv2d(x, channels, 3, stride, padding=1, bias_attr=False))


def residual_block(x: fluid.Variable, channels: int, stride: int) -> fluid.Variable:
    shortcut = x if stride == 1 else layers.conv2d(x, channels, 1, stride)
    return layers.relu(
        shortcut + normalized_conv(layers.relu(normalized_conv(x, channels, stride)), channels)
    )


image, label = fluid.data("image", [None, 1, 8, 8]), fluid.data("label", [None, 1], "int64")
features = residual_block(residual_block(layers.relu(normalized_conv(image, 16)), 16, 1), 32, 2)
logits = layers.fc(layers.pool2d(features, pool_type="avg", global_pooling=True), 10)
loss, accuracy = (
    layers.mean(layers.softmax_with_cross_entropy(logits, label)),
    layers.accuracy(logits, label),
)
test_program = fluid.default_main_program().clone(for_test=True)
rate = layers.piecewise_decay([120], [0.1, 0.01])
fluid.optimizer.Momentum(rate, 0.9, regularization=fluid.regularizer.L2Decay(1e-4)).minimize(loss)

images, labels = digits()
loader = fluid.io.DataLoader.from_generator([image, label], capacity=4)
loader.set_sample_generator(fluid.io.shuffle(lambda: zip(images[:1500], labels), 1500), 50)
exe = fluid.Executor(fluid.CPUPlace())
exe.run(fluid.default_startup_program())
for epoch in range(6):
    losses = [exe.run(feed=feed, fetch_list=[loss])[0].item() for feed in loader()]
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")
(score,) = exe.run(test_program, {"image": images[1500:], "label": labels[1500:]}, [accuracy])
print(f"test accuracy: {score.item():.3f}")
