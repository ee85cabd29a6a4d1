import numpy as np

import oarlock
from op_support.arguments import ints, refusals
from op_support.suite import AS_GIVEN, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal


def shuffled(x, seed):
    places = oarlock.ops.shuffle_batch(X=np.ones((6, 1)), Seed=seed).ShuffleIdx
    out = np.empty((6, 4))
    out[places] = x.reshape(6, 4)
    return out.reshape(x.shape)


def cropped(x, seed):
    positions = np.arange(x.size).reshape(x.shape)
    return x.ravel()[oarlock.ops.random_crop(X=positions, Seed=seed, shape=[2, 3])]


add("shuffle_batch", "", {"X": normal(2, 3, 4), "Seed": ints(5)}, shuffled)
add("random_crop", "", {"X": normal(3, 4, 5), "Seed": ints(5)}, cropped, {"shape": [2, 3]})
add("seed", "", {}, lambda: np.array([7], "int32"), {"seed": 7}, dtypes=AS_GIVEN)


def test_every_order_comes_as_the_seed_is_handed_on():
    seed, orders = ints(0), []
    for _ in range(300):
        out, _, seed = oarlock.ops.shuffle_batch(X=ints(0, 1, 2)[:, None], Seed=seed)
        orders.append(out.ravel())
    found, counts = np.unique(orders, return_counts=True, axis=0)
    assert len(found) == 6 and counts.min() > 25


def test_each_image_gets_a_box_of_its_own():
    image = np.arange(12).reshape(3, 4)
    out = oarlock.ops.random_crop(X=np.tile(image, (200, 1, 1)), shape=[2, 2])
    assert set(out[:, 0, 0]) == {0, 1, 2, 4, 5, 6}
    assert (out - out[:, :1, :1] == image[:2, :2]).all()


def test_a_seed_of_zero_is_drawn_anew():
    assert len({oarlock.ops.seed().item() for _ in range(5)}) > 1


test_refusals = refusals(("random_crop", "must fit", {"X": np.ones((2, 2)), "shape": [3]}))
