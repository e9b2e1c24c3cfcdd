"""Cached sampling of 16 images at the paper's size, against the 1,024 forward passes that it replaces.

python benchmarks/sampler.py [pixelcnn|pixelsnail]
"""

from __future__ import annotations

import sys

import numpy as np
from measure import FAMILY, seconds, yardstick_gflops

BATCH, SIZE = 16, (32, 32)


def main(name: str = "pixelcnn") -> None:
    yardstick = yardstick_gflops()
    from tf_gen.compat import tf
    from tf_gen.models.pixelcnn.layers import Pass

    family = FAMILY[name]
    config = family.config(channels=3, image_shape=SIZE)
    with tf.Graph().as_default():
        family.model.NETWORK(config)(tf.zeros([1, *SIZE, 3]), Pass())
        shapes = {variable.op.name: variable.shape for variable in tf.global_variables()}
    random = np.random.default_rng(0)
    arrays = {
        name: np.float32(0.3 if name.endswith("g") else 0) + 0.05 * random.standard_normal(shape, np.float32)
        for name, shape in shapes.items()
    }
    with family.model(config, arrays) as model:
        first = seconds(lambda: model.sample(BATCH))
        cached = seconds(lambda: model.sample(BATCH), 2)
        images = np.zeros((BATCH, *SIZE, 3), np.uint8)
        forward = seconds(lambda: model.log_prob(images), 3)
    print(f"{name}, {sum(x.size for x in arrays.values()):,} parameters; yardstick {yardstick:.0f} GFLOP/s")
    print(f"one forward pass {forward:.2f} s; cached sampling {cached:.2f} s ({first:.1f} s with its graph)")
    print(f"cached sampling costs {cached / forward:.2f} passes: {1024 * forward / cached:.0f} times faster")


if __name__ == "__main__":
    main(*sys.argv[1:])
