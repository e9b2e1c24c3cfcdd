"""Cached inpainting against a whole pass for each hidden pixel, at the shipped size of the PixelVAE.

The images are 32x32 with the bottom half hidden, and the weights are those that training starts from.
"""

import argparse
import time

import numpy as np

from tf_gen.cli.startup import start_tensorflow

SIZE, TIMED_PIXELS = 32, 8


def untrained_model():
    from tf_gen.compat import tf
    from tf_gen.legacy.vae import ControlledConvPixelVAE
    from tf_gen.models.vae.model import Model

    with tf.Graph().as_default(), tf.Session() as session:
        tower = ControlledConvPixelVAE()
        tower.build_graph(2, SIZE, phase="ce")
        session.run(tf.global_variables_initializer())
        return Model(tower.config, session.run({x.op.name: x for x in tf.global_variables()}))


def seconds(action, repeats):
    """Wall and CPU time: the best of several, after one run that builds the graph."""
    times = []
    for _ in range(repeats + 1):
        began = np.array([time.perf_counter(), time.process_time()])
        action()
        times.append([time.perf_counter(), time.process_time()] - began)
    return np.min(times[1:], axis=0)


def compare(model, count):
    x = np.random.default_rng(0).integers(0, 256, (count, SIZE, SIZE, 3), np.uint8)
    half, few = np.ones((2, SIZE, SIZE), bool)
    half[SIZE // 2 :], few[-1, :TIMED_PIXELS] = False, False
    cached = seconds(lambda: model.inpaint(x, half), 3)
    # Every pass costs the same, so a few stand for all.
    naive = seconds(lambda: model.inpaint(x, few, method="naive"), 1) * (~half).sum() / TIMED_PIXELS
    for clock, fast, slow in zip(("wall", "CPU"), cached, naive):
        print(
            f"batch {count}, {clock}: cached {fast:.2f} s, naive {slow:.0f} s: {slow / fast:.0f} times faster"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    arguments = parser.parse_args()
    start_tensorflow()
    with untrained_model() as model:
        for count in arguments.batches:
            compare(model, count)
