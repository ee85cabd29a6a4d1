"""Three processes fit a line to columns that two of them own, and to labels that the third owns.

for role in 0 1 2; do python examples/three_parties.py $role & done; wait
"""

import argparse

import numpy as np

from oarlock import fluid, mpc

ROWS = 64


def own_columns(role: int) -> np.ndarray:
    """Stands in for each party's private table."""
    features = np.random.default_rng(0).standard_normal((ROWS, 2))
    table = np.column_stack([features, features @ [2.0, -1.0] + 0.5])
    return table[:, role : role + 1].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", type=int, choices=(0, 1, 2))
    parser.add_argument("--endpoints", help="three host:port with ; between (default: loopback)")
    parser.add_argument("--keys", help="the folder from `oarlock mpc-keys`")
    options = parser.parse_args()
    mpc.init("aby3", options.role, endpoints=options.endpoints, keys=options.keys)

    # Of the same input, each op takes only its owner's.
    own = fluid.data("own", [ROWS, 1])
    first, second, label = (mpc.layers.share(own, party_id=owner) for owner in range(3))
    features = fluid.layers.concat([first, second], axis=-1)
    prediction = mpc.layers.fc(features, 1, param_attr="slopes")
    mpc.optimizer.SGD(0.2).minimize(mpc.layers.mean(mpc.layers.square(prediction - label)))
    slopes = mpc.layers.reveal(fluid.default_main_program().global_block().var("slopes"))

    executor, feed = fluid.Executor(), {"own": own_columns(options.role)}
    executor.run(fluid.default_startup_program())
    for _ in range(40):
        executor.run(feed=feed)
    (found,) = executor.run(feed=feed, fetch_list=[slopes])
    print(f"party {options.role} learns the slopes {found[0, 0]:.2f} and {found[1, 0]:.2f}")


if __name__ == "__main__":
    main()
