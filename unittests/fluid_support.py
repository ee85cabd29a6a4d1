"""Short cuts for tests that build and run the default programs."""

import numpy as np

from oarlock import fluid


def random(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def start(exe):
    exe.run(fluid.default_startup_program())


def tensor_of(name):
    return fluid.global_scope().find_var(getattr(name, "name", name)).get_tensor()


def value_of(name):
    return np.array(tensor_of(name))


def parameter(name, value):
    initializer = fluid.initializer.NumpyArrayInitializer(value)
    return fluid.layers.create_parameter(
        value.shape, value.dtype, name, default_initializer=initializer
    )


def op_types(program=None):
    return [op.type for op in (program or fluid.default_main_program()).global_block().ops]


def check_gradients(exe, loss, feeds):
    """Compares each float64 parameter's gradient with central differences, on each feed."""
    pairs = fluid.append_backward(loss)
    assert len(pairs) == len(fluid.default_main_program().all_parameters())
    start(exe)
    for feed in feeds:
        gradients = exe.run(feed=feed, fetch_list=[gradient for _, gradient in pairs])
        for (variable, _), gradient in zip(pairs, gradients):
            value = value_of(variable)
            expected = np.zeros_like(value)
            for index in np.ndindex(value.shape):
                for step in (1e-6, -1e-6):
                    moved = value.copy()
                    moved[index] += step
                    tensor_of(variable).set(moved)
                    expected[index] += exe.run(feed=feed, fetch_list=[loss])[0].item() / (2 * step)
            tensor_of(variable).set(value)
            np.testing.assert_allclose(gradient, expected, 1e-5, 1e-8, err_msg=variable.name)
    return pairs


def check_training(exe, loss, feeds, steps=60, rate=0.05):
    """Checks the gradients, and then that Adam at least halves the loss over the feeds."""
    fluid.optimizer.Adam(rate).apply_gradients(check_gradients(exe, loss, feeds))
    start(exe)
    losses = [
        sum(exe.run(feed=feed, fetch_list=[loss])[0].item() for feed in feeds) for _ in range(steps)
    ]
    assert losses[-1] < losses[0] / 2
