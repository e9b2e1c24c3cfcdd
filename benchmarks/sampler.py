"""Cached sampling of 16 images at the paper's size, against the 1,024 forward passes that it replaces."""

from __future__ import annotations

import numpy as np
from measure import FAMILY, apart, seconds

from tf_gen.cli.quiet import start_tensorflow

BATCH, SIZE = 16, (32, 32)


def measure_here(name: str) -> dict[str, float]:
    start_tensorflow()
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
        images = np.zeros((BATCH, *SIZE, 3), np.uint8)
        model.log_prob(images[:1])
        # In turn, since a shared machine's speed drifts.
        pairs = [
            (seconds(lambda: model.log_prob(images)), seconds(lambda: model.sample(BATCH))) for _ in range(2)
        ]
    forward, cached = map(min, zip(*pairs))
    return {"first": first, "cached": cached, "forward": forward}


def _report(name: str) -> None:
    found = apart(measure_here, name)
    passes = found["cached"] / found["forward"]
    print(
        f"{name}, 16 samples: {found['cached']:.1f} s ({found['first']:.0f} s with their graph) = {passes:.2f} passes "
        f"of {found['forward']:.1f} s: {1024 / passes:.0f} times faster"
    )


def sampler() -> None:
    _report("pixelcnn")


def pixelsnail_sampler() -> None:
    _report("pixelsnail")
