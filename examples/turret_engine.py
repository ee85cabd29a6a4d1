"""Builds an INT8 engine with a plug-in layer, stores it, loads it, and finds bars in images."""

import io
from typing import Any

import numpy as np

from oarlock import turret
from oarlock.turret import layers as L


class Centering(turret.PluginBase):
    """Takes each image's median off it."""

    @classmethod
    def module_name(cls) -> str:
        return "example.centering"

    def get_num_outputs(self) -> int:
        return 1

    def get_output_dimensions(self, in_dims: list[turret.Dimensions]) -> list[turret.Dimensions]:
        self.pixels = in_dims[0].size
        return in_dims

    def enqueue(
        self, batch_size: int, inputs: Any, outputs: Any, workspace: Any, stream: Any
    ) -> None:
        x, y = (turret.as_array(each, [batch_size, self.pixels]) for each in (*inputs, *outputs))
        y[:] = x - np.median(x, axis=1, keepdims=True)


# Noisy images of any brightness, with a bar that is level (class 0) or upright (class 1).
random = np.random.default_rng(0)
classes = random.integers(2, size=256)
images = (random.normal(0, 0.3, (256, 1, 16, 16)) + random.normal(0, 5, (256, 1, 1, 1))).astype("f")
for image, is_upright in zip(images[:, 0], classes):
    (image.T if is_upright else image)[random.integers(2, 14)] += 1
filters = np.zeros((2, 1, 5, 5))
filters[0, 0, 2] = filters[1, 0, :, 2] = 1

logger = turret.loggers.ConsoleLogger()
builder = turret.InferenceEngineBuilder(logger)
builder.max_batch_size = 128
builder.int8_calibrator = turret.Int8Calibrator(images[:128], 32)
network = builder.create_network(turret.DataType.INT8)
x = network.add_input("image", turret.DataType.FLOAT, turret.Dimensions.CHW(1, 16, 16))
centered = L.plugin(x, Centering())
assert isinstance(centered, turret.Tensor)
network.mark_output("shares", L.softmax(L.max_pooling_2d(L.convolution_2d(centered, filters), 12)))
stored = io.BytesIO()
builder.build(network).serialize(stored)

factory = turret.PluginFactory()
factory.register_plugin(Centering)
engine = turret.InferenceRuntime(logger).deserialize_engine(io.BytesIO(stored.getvalue()), factory)
with turret.ExecutionContext(engine) as context:
    buffer = context.create_buffer()
    buffer.put("image", images[128:])
    context.execute(buffer)
    guesses = buffer.get("shares").argmax(1).ravel()
print(f"accuracy on new images: {np.mean(guesses == classes[128:]):.3f}")
