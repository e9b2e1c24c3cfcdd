"""Cached sampling at the papers' size, against the 1,024 forward passes that it replaces."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from measure import FAMILY, apart, seconds

from tf_gen.cli.startup import start_tensorflow

# A forward pass is timed on at most this many images, beyond which it gets no cheaper.
BATCH, SIZE = 16, (32, 32)


def _random_model(name: str, precision: str) -> Any:
    start_tensorflow()
    from tf_gen.compat import tf
    from tf_gen.models.pixelcnn.layers import Pass

    family = FAMILY[name]
    config = family.config(channels=3, image_shape=SIZE, precision=precision)
    with tf.Graph().as_default():
        family.model.NETWORK(config)(tf.zeros([1, *SIZE, 3]), Pass())
        shapes = {variable.op.name: variable.shape for variable in tf.global_variables()}
    random = np.random.default_rng(0)
    arrays = {
        name: np.float32(0.3 if name.endswith("g") else 0) + 0.05 * random.standard_normal(shape, np.float32)
        for name, shape in shapes.items()
    }
    return family.model(config, arrays)


def measure_here(name: str, counts: Sequence[int]) -> dict[str, Any]:
    """For each count, the seconds of sampling and of one forward pass. The pass is timed before and after."""
    with _random_model(name, "float32") as model:
        found: dict[str, Any] = {"first": seconds(lambda: model.sample(1))}
        model.log_prob(np.zeros((1, *SIZE, 3), np.uint8))
        for count in counts:
            images = np.zeros((min(count, BATCH), *SIZE, 3), np.uint8)
            one_pass, draw = functools.partial(model.log_prob, images), functools.partial(model.sample, count)
            before, cached, after = seconds(one_pass), seconds(draw), seconds(one_pass)
            found[str(count)] = cached, min(before, after) * count / len(images)
    return found


def _report(name: str, *counts: int) -> None:
    found = apart(measure_here, name, counts)
    for count in counts:
        cached, forward = found[str(count)]
        print(
            f"{name}, {count} samples: {cached:.1f} s = {cached / forward:.2f} passes of {forward:.2f} s: "
            f"{1024 * forward / cached:.0f} times faster"
        )
    if 1 in counts:
        print(f"{name}: the first call takes {found['first'] - found['1'][0]:.1f} s longer")


def sampler() -> None:
    _report("pixelcnn", 1, 16, 64, 128)


def pixelsnail_sampler() -> None:
    _report("pixelsnail", 64)


def precisions_here(count: int) -> list[float]:
    with _random_model("pixelcnn", "float32") as plain, _random_model("pixelcnn", "bfloat16") as short:
        for model in (plain, short):
            model.sample(1)
        return [seconds(functools.partial(model.sample, count)) for model in (plain, short)]


def bfloat16_sampler() -> None:
    plain, short = apart(precisions_here, 64)
    print(
        f"pixelcnn, 64 samples: {short:.1f} s in bfloat16 and {plain:.1f} s in float32: {short / plain:.2f}"
    )
