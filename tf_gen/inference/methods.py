"""A trained model as functions of tensors. Its NumPy methods, its module and its exports all run these."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.errors import DataError
from tf_gen.nn.randomness import Randomness
from tf_gen.settings.config import ConfigT
from tf_gen.settings.options import filled

# What an argument of each name is, and what each method gives.
MEANINGS = {
    "x": "images, NHWC, on the scale 0..255",
    "z": "codes",
    "y": "labels, or vectors if the model was trained on those",
    "n": "the number of images",
    "seed": "the seed of the noise",
    "temperature": "the factor on the noise",
    "log_prob": "each image's log-probability in nats",
    "elbo": "a lower bound on each image's log-probability in nats",
    "classify": "each class's probability",
    "discriminate": "the discriminator's scores",
    "encode": "codes",
    **dict.fromkeys(("decode", "generate", "sample"), "images, NHWC, on the scale 0..255, not rounded"),
}
_SCALARS = {"n": tf.int32, "seed": tf.int64, "temperature": tf.float32}


def kind_of(method: str) -> str:
    """A method's name without its domain: joint Glow's `encode_B` is an `encode`."""
    return method.removesuffix("_B")


def normal(random: Randomness, site: str, shape: list[Any]) -> Tensor:
    """Normal noise through uniforms, which is the one kind that every export's runtime can draw from our seeds."""
    return tf.math.ndtri(random.uniform(site, shape, 1e-7, 1 - 1e-7))


class Trained(Protocol[ConfigT]):
    """The parts of a `Model` that its tensor methods read."""

    NETWORK: ClassVar[Any]
    IS_A_USERS: ClassVar[bool]
    config: ConfigT
    batch_size: int

    @property
    def arrays(self) -> Mapping[str, np.ndarray]: ...

    @property
    def image_shape(self) -> tuple[int, ...] | None: ...


class Methods(Generic[ConfigT]):
    """The definition of a trained model. Each instance belongs to one graph, and makes its networks there.

    A family's subclass writes the methods. Those in `names` become the module and the exports, and their
    arguments are named as in `MEANINGS`. The others serve NumPy methods that draw their noise on the host.
    """

    NAMES: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: Trained[ConfigT]) -> None:
        self.model, self.config = model, model.config

    @functools.cached_property
    def network(self) -> Any:
        return self.model.NETWORK(self.config)

    def probe(self) -> Sequence[Tensor]:
        """Each network's outputs on a `probe.pattern`. Once they are built, the graph has every variable."""
        raise NotImplementedError

    @property
    def names(self) -> tuple[str, ...]:
        """The methods that this model has, the one that people want most first."""
        return self.NAMES

    @property
    def image_shape(self) -> tuple[int, ...]:
        return tuple(filled(self.model.image_shape))

    @property
    def channels(self) -> int:
        return self.config.channels or self.image_shape[-1]

    @property
    def code_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def decodes_pixel_by_pixel(self) -> bool:
        return False

    def check_channels(self, shape: tuple[int, ...]) -> None:
        if shape[2:] != (self.channels,):
            raise DataError(f"Images must be [N,H,W,{self.channels}], and each of these is {shape}.")

    def check_images(self, shape: tuple[int, ...]) -> None:
        if shape != self.image_shape:
            raise DataError(f"The model takes images of shape {self.image_shape}, not {shape}.")

    def check_codes(self, shape: tuple[int, ...]) -> None:
        if shape != self.code_shape:
            raise DataError(f"The model takes codes of shape {self.code_shape}, not {shape}.")

    def signature(self, name: str) -> inspect.Signature:
        """A method's parameters. Only a conditional model's methods take `y`."""
        whole = inspect.signature(getattr(self, name)).parameters.values()
        kept = (x for x in whole if x.name != "y" or self.config.classes)
        return inspect.Signature([x.replace(annotation=x.empty) for x in kept])

    def spec(self, argument: str, batch: int | None = None) -> Any:
        """The type and the shape of an argument, at the model's own size."""
        if argument in _SCALARS:
            return tf.TensorSpec([], _SCALARS[argument], argument)
        if argument == "y" and self.config.vector_labels:
            return tf.TensorSpec([batch, self.config.classes], name=argument)
        if argument == "y":
            return tf.TensorSpec([batch], tf.int32, argument)
        return tf.TensorSpec(
            [batch, *(self.image_shape if argument == "x" else self.code_shape)], name=argument
        )

    def apply(self, name: str, arguments: Mapping[str, Any]) -> Tensor:
        """Build a method in the default graph, with networks of its own."""
        return getattr(type(self)(self.model), name)(**arguments)
