"""What a pixel is to each model: its scale, its likelihood and its draw."""

from __future__ import annotations

import math

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.data.transforms import binarised
from tf_gen.models.vae.config import Config
from tf_gen.nn import mixture
from tf_gen.settings.options import filled


class Pixels:
    """Values in [0, 1] that the network gives outright, under a squared error."""

    LOW = 0.0
    # What a hidden pixel is shown as.
    HOLE = 0.0

    def __init__(self, channels: int) -> None:
        # The number of parameters of a pixel, and of the uniforms that draw one.
        self.channels = self.width = self.uniforms = channels

    def scaled(self, images: np.ndarray) -> np.ndarray:
        """uint8 to the network's float32."""
        return images.astype(np.float32) / np.float32(255)

    def as_uint8(self, x: np.ndarray) -> np.ndarray:
        return np.clip(np.rint((x - self.LOW) * (255 / (1 - self.LOW))), 0, 255).astype(np.uint8)

    def cost(self, x: Tensor, parameters: Tensor) -> Tensor:
        """[N,H,W]: the squared error, or in a subclass the negative log-likelihood in nats."""
        return tf.reduce_sum(tf.square(x - parameters), axis=-1)

    def noise(self, uniforms: Tensor) -> Tensor:
        """What `draw` takes, from uniforms in [0, 1). A temperature scales it."""
        return uniforms

    def draw(self, parameters: Tensor, noise: Tensor) -> Tensor:
        return parameters


def _within(uniforms: Tensor, margin: float) -> Tensor:
    return margin + (1 - 2 * margin) * uniforms


class Binary(Pixels):
    HOLE = 0.5

    def scaled(self, images: np.ndarray) -> np.ndarray:
        return super().scaled(binarised(images))

    def cost(self, x: Tensor, parameters: Tensor) -> Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=parameters)[..., 0]

    def noise(self, uniforms: Tensor) -> Tensor:
        return mixture.logistic_noise(_within(uniforms, 1e-7))

    def draw(self, parameters: Tensor, noise: Tensor) -> Tensor:
        """The same as uniform < sigmoid(logit)."""
        return tf.cast(noise < parameters, tf.float32)


class Logistics(Pixels):
    """Values in [-1, 1] under PixelCNN++'s mixture."""

    LOW = -1.0

    def __init__(self, channels: int, components: int, sample_range: float) -> None:
        super().__init__(channels)
        self.width, self.uniforms = mixture.parameter_count(components, channels), components + channels
        self._split = [components, channels]
        self._margin = 1 / (1 + math.exp(min(sample_range, 16)))  # float32 holds no smaller margin from 1

    def scaled(self, images: np.ndarray) -> np.ndarray:
        return (images.astype(np.float32) - np.float32(127.5)) / np.float32(127.5)

    def cost(self, x: Tensor, parameters: Tensor) -> Tensor:
        return -mixture.log_prob(x, parameters)

    def noise(self, uniforms: Tensor) -> Tensor:
        choice, value = tf.split(uniforms, self._split, axis=-1)
        gumbel = mixture.gumbel_noise(_within(choice, mixture.UNIFORM_MARGIN))
        return tf.concat([gumbel, mixture.logistic_noise(_within(value, self._margin))], axis=-1)

    def draw(self, parameters: Tensor, noise: Tensor) -> Tensor:
        return mixture.draw(parameters, *tf.split(noise, self._split, axis=-1))


def pixels_of(config: Config) -> Pixels:
    """The pixels of a model that has a likelihood."""
    if config.binary:
        return Binary(1)
    return Logistics(filled(config.channels), config.nr_logistic_mix, config.sample_range)
