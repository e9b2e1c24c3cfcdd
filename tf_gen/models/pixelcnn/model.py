"""A trained PixelCNN++: scores, samples and completions."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import SettingError
from tf_gen.inference import completion, methods, model, probe
from tf_gen.inference.arguments import (
    checked_conditions,
    checked_masks,
    checked_temperature,
    noise_per_image,
    sample_conditions,
)
from tf_gen.inference.runner import Arrays
from tf_gen.models.pixelcnn import original
from tf_gen.models.pixelcnn.config import AutoregressiveConfig, Config
from tf_gen.models.pixelcnn.data import Data
from tf_gen.models.pixelcnn.heads import EnergyHead
from tf_gen.models.pixelcnn.layers import Pass
from tf_gen.models.pixelcnn.network import Network
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.raster import Recorder, generate
from tf_gen.nn.streams import join
from tf_gen.optim.gradients import plain_gradients
from tf_gen.settings.options import filled

# The originals' data sets all have this size, and their checkpoints do not record it.
ORIGINAL_SIZE = (32, 32)


def _keep_observed(observed: Tensor, known: Tensor, drawn: Tensor) -> Tensor:
    return tf.where_v2(observed > 0, known, drawn)


def draw_cached(
    network: Network, known: Tensor, kept: Tensor, noise: Tensor, y: Tensor | None, parameters: bool
) -> dict[str, Tensor]:
    """The cached sampler: a loop in the graph over the pixels that are not `kept` [N,H,W]."""
    ops = Recorder(*known.shape[1:3])
    noise_map, mask = ops.given(noise), ops.given(kept[..., None])
    parts = [ops.drawn(channels) for channels in network.head.parts]
    outputs = network.outputs(parts, Pass(ops, network.condition(y)), noise_map)
    drawn = network.head.draw(ops, outputs, noise_map)
    for part, given, value in zip(parts, tf.split(known, network.head.parts, axis=-1), drawn):
        ops.define(part, ops.map(_keep_observed, mask, ops.given(given), value, channels=part.shape[-1]))
    wanted = {"images": join(ops, *parts)}
    if parameters:
        wanted["parameters"] = join(ops, *outputs)
    return dict(zip(wanted, generate(ops, list(wanted.values()), tf.shape(known)[0])))


class Methods(methods.Methods[AutoregressiveConfig]):
    NAMES: ClassVar[tuple[str, ...]] = ("log_prob", "sample")
    network: Network

    @property
    def names(self) -> tuple[str, ...]:
        """A model trained with --energy_distance has no `log_prob`."""
        return self.NAMES[1:] if self.config.energy_distance else self.NAMES

    def check_images(self, shape: tuple[int, ...]) -> None:
        self.check_channels(shape)
        self.config.check_size(*shape[:2])

    def _given(self, y: Tensor | None) -> Pass:
        return Pass(condition=self.network.condition(y))

    def probe(self) -> list[Tensor]:
        x = probe.pattern([1, probe.SIDE, probe.SIDE, self.channels], -1, 1)
        labels = tf.zeros([1], tf.int32) if self.config.classes else None
        pass_options = Pass(condition=self.network.condition(labels), random=Randomness(0))
        if self.config.energy_distance:
            return self.network.energy_samples(x, pass_options)[:1]
        outputs = self.network(x, pass_options)
        return [*outputs, self.network.head.log_prob(x, outputs)]

    def pixel_log_probs(self, x: Tensor, y: Tensor = None) -> Tensor:
        """Each pixel's log-probability in nats, as [N,H,W]."""
        if self.config.energy_distance:
            raise SettingError(
                "A model trained with --energy_distance has no likelihood; `evaluate` scores it."
            )
        return self.network.log_prob(to_signed_unit(x), self._given(y))

    def log_prob(self, x: Tensor, y: Tensor = None) -> Tensor:
        return tf.reduce_sum(self.pixel_log_probs(x, y), axis=[1, 2])

    def log_prob_grad(self, x: Tensor, y: Tensor = None) -> Tensor:
        return plain_gradients(self.pixel_log_probs(x, y), [x])[0]

    def energy_distance(self, x: Tensor, noise: Tensor, y: Tensor = None) -> Tensor:
        """Each image's energy distance. The noise is [N, copies, H, W, 4]."""
        by_copy = tf.reshape(tf.transpose(noise, [1, 0, 2, 3, 4]), [-1, *noise.shape[2:]])
        return self.network.loss(to_signed_unit(x), self._given(y), by_copy)

    def draw_cached(
        self, known: Tensor, kept: Tensor, noise: Tensor, y: Tensor = None, parameters: bool = False
    ) -> dict[str, Tensor]:
        """Complete images in [-1, 1]. With `parameters`, also give the network's output."""
        return draw_cached(self.network, known, kept, noise, y, parameters)

    def draw_at_once(self, known: Tensor, noise: Tensor, y: Tensor = None) -> dict[str, Tensor]:
        """The network's output for images in [-1, 1], and each pixel as drawn from it."""
        pass_options = self._given(y)
        outputs = self.network(known, pass_options, noise)
        drawn = self.network.head.draw(pass_options.ops, outputs, noise)
        return {"images": tf.concat(drawn, axis=-1), "parameters": tf.concat(outputs, axis=-1)}

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        head, pixels = self.network.head, [n, *self.image_shape[:2]]
        noise = head.at_temperature(head.noise_in_graph(Randomness(seed), pixels), temperature)
        blank = tf.zeros([n, *self.image_shape])
        return (self.draw_cached(blank, blank[..., 0], noise, y)["images"] + 1) * 127.5


class Model(model.Model[AutoregressiveConfig]):
    CONFIG: ClassVar[type[AutoregressiveConfig]] = Config
    DATA: ClassVar[type[Data]] = Data
    FORMAT: ClassVar[type[original.Format]] = original.Format
    METHODS: ClassVar[type[Methods]] = Methods
    NETWORK: ClassVar[type[Network]] = Network
    methods: Methods

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (*(self.config.image_shape or ORIGINAL_SIZE)[:2], filled(self.config.channels))

    def _inputs(self, x: ArrayLike, y: ArrayLike | None, floats: bool = False) -> dict[str, Any]:
        images = self.checked_images(x, floats)
        return {"x": images, "y": checked_conditions(y, len(images), self.classes)}

    def log_prob(self, x: ArrayLike, y: ArrayLike | None = None, per_pixel: bool = False) -> np.ndarray:
        """Give each image's log-likelihood in nats, or [N,H,W] with `per_pixel`. The images may be floats."""
        nats = self.run(self.methods.pixel_log_probs, **self._inputs(x, y, floats=True))
        return nats if per_pixel else nats.sum(axis=(1, 2), dtype=np.float64)

    def bits_per_dim(self, x: ArrayLike, y: ArrayLike | None = None, seed: int = 0) -> np.ndarray:
        """The bits per dimension of each uint8 image. The likelihood is exact, so the seed has no effect."""
        images = self.checked_images(x)
        return -self.log_prob(images, y) / (images[0].size * math.log(2))

    def log_prob_grad(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """The gradient of `log_prob` at float images on the scale 0..255, in nats per level."""
        inputs = self._inputs(x, y, floats=True)
        return self.run(self.methods.log_prob_grad, x=inputs["x"].astype(np.float32), y=inputs["y"])

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> Arrays:
        x, y = images[indices], images.conditions(indices) if self.classes else None
        if not self.config.energy_distance:
            return {"bits_per_dim": self.bits_per_dim(x, y)}
        shape = (EnergyHead.COPIES, *images.shape[:2], EnergyHead.NOISE_CHANNELS)
        noise = noise_per_image(seed, "energy", indices, lambda random: random.uniform(-1, 1, shape))
        distance = self.run(self.methods.energy_distance, **self._inputs(x, y), noise=noise)
        # The original prints it over the same constant as bits/dim.
        return {"energy_distance": distance / (math.prod(images.shape) * math.log(2))}

    def complete(
        self,
        known: np.ndarray,
        observed: np.ndarray,
        labels: np.ndarray | None,
        seed: int,
        temperature: float = 1.0,
        method: str = "cached",
        parameters: bool = False,
        first: int = 0,
    ) -> Arrays:
        """Draw the pixels of float images in [-1, 1] that are not `observed`, without rounding them.

        Gives `images`; with `parameters` also the `noise` used and, if cached, the network's output.
        """
        temperature = 0.0 if self.config.take_max else checked_temperature(temperature)
        head, size = self.network.head, known.shape[1:3]

        def conditions(rows: np.ndarray) -> dict[str, Any]:
            noise = noise_per_image(
                seed, "sample", first + rows, lambda random: head.noise(random, size, temperature)
            )
            return {"noise": noise, "y": None if labels is None else labels[rows]}

        found = completion.complete(
            self, self.methods, known, observed, conditions, method, parameters, len(head.parts)
        )
        return {**found, "noise": conditions(np.arange(len(known)))["noise"]} if parameters else found

    def sample_floats(
        self,
        n: int,
        y: ArrayLike | None = None,
        seed: int = 0,
        temperature: float = 1.0,
        method: str = "cached",
        first: int = 0,
    ) -> np.ndarray:
        """Draw samples as the original saves them: float32 in [-1, 1], not rounded."""
        labels = sample_conditions(y, n, self.config, first)
        self.config.check_size(*self.image_shape[:2])
        blank = np.broadcast_to(np.float32(0), (n, *self.image_shape))
        return self.complete(blank, blank[..., 0], labels, seed, temperature, method, first=first)["images"]

    def sampling_plan(self, count: int, ranks: int = 1, **options: Any) -> tuple[int, int]:
        return completion.plan(self, count, self.image_shape[1], ranks, **options)

    def sample(
        self,
        n: int,
        y: ArrayLike | None = None,
        seed: int = 0,
        temperature: float = 1.0,
        method: str = "cached",
        first: int = 0,
    ) -> np.ndarray:
        """Draw uint8 images. The temperature scales the noise of both the component and the value; 0 is greedy."""
        return from_signed_unit(self.sample_floats(n, y, seed, temperature, method, first))

    def inpaint(
        self,
        x: ArrayLike,
        masks: ArrayLike | None,
        seed: int = 0,
        y: ArrayLike | None = None,
        temperature: float = 1.0,
        method: str = "cached",
    ) -> np.ndarray:
        """Draw each pixel whose mask is 0, given the pixels before it in raster order. uint8 NHWC."""
        inputs = self._inputs(x, y)
        known, observed = inputs["x"] / np.float32(127.5) - 1, checked_masks(masks, inputs["x"])
        return from_signed_unit(
            self.complete(known, observed, inputs["y"], seed, temperature, method)["images"]
        )
