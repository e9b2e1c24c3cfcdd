"""The networks of the paper's four scripts, and those of the fork's MNIST keys, as dictionaries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tf_gen.errors import DataError
from tf_gen.models.mmd_gan.architecture import Shape, in_layout

Layers = list[dict[str, Any]]
PAPER_SIZES = {"cifar10": 32, "stl10": 48, "celeba": 64, "lsun": 64}
MNIST_SHAPE = (28, 28, 1)
# Code size, then the generator's channels.
_GENERATORS = {
    "default": (32, (64, 32, 16)),
    "lean": (16, (16, 16, 8)),
    "small": (8, (8, 8, 8)),
    "tiny": (4, (4, 4, 4)),
    "dim": (4, (1, 4, 2)),
    "min": (2, ()),
}
_FIVE = ("l1_f{size}", "l2_ds", "l3", "l4_ds", "l5")
_DISCRIMINATORS = {
    "default": dict(zip(_FIVE, (16, 32, 32, 64, 64))),
    "lean": dict(zip(_FIVE, (8, 16, 16, 32, 32))),
    "small": dict(zip(_FIVE, (4, 8, 8, 16, 16))),
    "tiny": dict(zip(_FIVE, (4, 4, 4, 8, 8))),
    "dim": {"l1_ds": 4, "l2": 4, "l3_ds": 4},
    "min": {"l5": 1},
}
FORK_KEYS = tuple(_GENERATORS)


def _generator(channels: Sequence[int], image: Shape, layout: str, size_in_name: int) -> Layers:
    if not channels:
        shape = in_layout(image, layout)
        return [{"name": "l1", "out": math.prod(image), "op": "d", "act": "tanh", "out_reshape": shape}]
    factor = 2 ** (len(channels) - 1)
    if image[0] % factor or image[1] % factor:
        raise DataError(
            f"The images are {image[0]}x{image[1]}, but the built-in networks need multiples of {factor}. "
            "Use --resize, or give --architecture."
        )
    start = (image[0] // factor, image[1] // factor, channels[0])
    up = {"op": "tc", "act": "relu", "act_nm": "bn", "kernel": 4, "strides": 2}
    return [
        {"name": "l1", "out": math.prod(start), "op": "d", "out_reshape": in_layout(start, layout)},
        *({"name": f"l{number}_up", "out": out, **up} for number, out in enumerate(channels[1:], 2)),
        {"name": f"l{len(channels) + 1}_t{size_in_name}", "out": image[2], "act": "tanh"},
    ]


def _discriminator(channels: dict[str, int], scores: int, act_k: float, size_in_name: int) -> Layers:
    normed = {"w_nm": "s", "act_k": act_k}
    layers: Layers = [
        {"name": name.format(size=size_in_name), "out": out, "act": "lrelu", **normed}
        | ({"kernel": 4, "strides": 2} if name.endswith("_ds") else {})
        for name, out in channels.items()
    ]
    layers[-1]["out_reshape"] = [-1]
    return [*layers, {"name": f"l{len(layers) + 1}_s", "out": scores, "op": "d", **normed}]


def _dictionary(
    image: Shape, code: int, generator: Layers, discriminator: Layers, layout: str
) -> dict[str, Any]:
    return {
        "input": [in_layout(image, layout)],
        "code": [(code, "linear")],
        "generator": generator,
        "discriminator": discriminator,
    }


def paper_networks(name: str, scores: int | None, layout: str) -> dict[str, Any]:
    size = PAPER_SIZES[name]
    image, deep = (size, size, 3), size == 64
    # The layers are called `_t32` and `_f32` at every size.
    generator = _generator((1024, 512, 256, 128, 64)[not deep :], image, layout, 32)
    if name == "stl10":
        generator[0].update(act="relu", act_nm="bn")
    names = (*_FIVE, "l6_ds", "l7", "l8_ds", "l9")[: 9 if deep else 7]
    channels = dict(zip(names, (64, 128, 128, 256, 256, 512, 512, 1024, 1024)))
    discriminator = _discriminator(channels, scores or 16, 64 ** (1 / (len(names) + 1)), 32)
    return _dictionary(image, 128, generator, discriminator, layout)


def fork_networks(
    gen_key: str, dis_key: str, scores: int | None, image: Shape, layout: str
) -> dict[str, Any]:
    """The fork has them for 28x28 grey images; the same layers serve any other."""
    code, channels = _GENERATORS[gen_key]
    discriminator = _discriminator(_DISCRIMINATORS[dis_key], scores or 2, 64 ** (1 / 8), 28)
    if dis_key == "min":
        discriminator[-1]["w_nm"] = None
    return _dictionary(image, code, _generator(channels, image, layout, 28), discriminator, layout)
