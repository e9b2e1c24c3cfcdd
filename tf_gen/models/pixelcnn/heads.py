"""What turns the last features into a loss or a pixel: the mixture of logistics, or the energy distance."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.models.pixelcnn.layers import BRANCH_SCALE, Layers
from tf_gen.nn import mixture
from tf_gen.nn.causal import CausalOps, FeatureMap
from tf_gen.nn.randomness import Randomness


class Head(ABC):
    """`noise` is one [N,H,W,Z] map with all the randomness that drawing a pixel needs."""

    def __init__(self, channels: int) -> None:
        self.channels = channels

    @property
    def parts(self) -> Sequence[int]:
        """The channels of a pixel, in the groups in which they are drawn one after another."""
        return [self.channels]

    @abstractmethod
    def output(
        self, layers: Layers, features: FeatureMap, parts: Sequence[FeatureMap], noise: FeatureMap | None
    ) -> list[FeatureMap]:
        """The network's output for each part. It may read the earlier parts of the same pixel."""

    def log_prob(self, x: Tensor, outputs: Sequence[Tensor]) -> Tensor:
        """Give each pixel's log-probability in nats, as [N,H,W], if the head defines one."""
        raise NotImplementedError

    @abstractmethod
    def noise(self, random: np.random.Generator, size: tuple[int, int], temperature: float) -> np.ndarray:
        """Draw the noise for one image, as [H,W,Z]. At temperature 0 it is all zeros."""

    @abstractmethod
    def noise_in_graph(self, random: Randomness, pixels: list[Any]) -> Tensor:
        """The same at temperature 1, for the [N,H,W] `pixels` of a batch."""

    @abstractmethod
    def draw(self, ops: CausalOps, outputs: Sequence[FeatureMap], noise: FeatureMap) -> list[FeatureMap]:
        """Each part of the pixel."""


class MixtureHead(Head):
    def __init__(self, channels: int, components: int) -> None:
        super().__init__(channels)
        self.components = components

    def output(
        self, layers: Layers, features: FeatureMap, parts: Sequence[FeatureMap], noise: FeatureMap | None
    ) -> list[FeatureMap]:
        # Plain ELU whatever the blocks use, as in the original.
        activated = layers.activate(features, "elu")
        return [layers.dense(activated, mixture.parameter_count(self.components, self.channels))]

    def log_prob(self, x: Tensor, outputs: Sequence[Tensor]) -> Tensor:
        return mixture.log_prob(x, outputs[0])

    def noise(self, random: np.random.Generator, size: tuple[int, int], temperature: float) -> np.ndarray:
        margin = mixture.UNIFORM_MARGIN
        uniforms = random.uniform(margin, 1 - margin, (*size, self.components + self.channels))
        choice, colours = np.split(uniforms, [self.components], axis=-1)
        return temperature * np.concatenate([-np.log(-np.log(choice)), np.log(colours / (1 - colours))], -1)

    def noise_in_graph(self, random: Randomness, pixels: list[Any]) -> Tensor:
        margin, sizes = mixture.UNIFORM_MARGIN, [self.components, self.channels]
        choice, colours = tf.split(
            random.uniform("pixels", [*pixels, sum(sizes)], margin, 1 - margin), sizes, -1
        )
        return tf.concat([mixture.gumbel_noise(choice), mixture.logistic_noise(colours)], -1)

    def draw(self, ops: CausalOps, outputs: Sequence[FeatureMap], noise: FeatureMap) -> list[FeatureMap]:
        def pixel(parameters: Tensor, both: Tensor) -> Tensor:
            return mixture.draw(parameters, *tf.split(both, [self.components, self.channels], axis=-1))

        return [ops.map(pixel, outputs[0], noise, channels=self.channels)]


class EnergyHead(Head):
    """This head makes a sample of the pixel from noise. Training compares ten samples with the truth and each other."""

    COPIES, NOISE_CHANNELS, WIDTH = 10, 4, 64

    def __init__(self, channels: int, copies: int = 1) -> None:
        """With several `copies`, the noise and the output are that many batches long, copy after copy."""
        super().__init__(channels)
        self._copies = copies

    def output(
        self, layers: Layers, features: FeatureMap, parts: Sequence[FeatureMap], noise: FeatureMap | None
    ) -> list[FeatureMap]:
        hidden = layers.dense(layers.activate(features, "elu"), self.WIDTH)
        if self._copies > 1:
            hidden = tf.tile(hidden, [self._copies, 1, 1, 1])
        hidden += layers.dense(noise, self.WIDTH)
        hidden = layers.dense(layers.activate(hidden, "concat_elu"), self.WIDTH)
        hidden = layers.dense(layers.activate(hidden, "concat_elu"), self.channels, BRANCH_SCALE)
        return [layers.ops.map(tf.tanh, hidden)]

    def noise(self, random: np.random.Generator, size: tuple[int, int], temperature: float) -> np.ndarray:
        return temperature * random.uniform(-1, 1, (*size, self.NOISE_CHANNELS))

    def noise_in_graph(self, random: Randomness, pixels: list[Any]) -> Tensor:
        return random.uniform("pixels", [*pixels, self.NOISE_CHANNELS], -1.0, 1.0)

    def draw(self, ops: CausalOps, outputs: Sequence[FeatureMap], noise: FeatureMap) -> list[FeatureMap]:
        return list(outputs)


def energy_distance(x: Tensor, samples: Sequence[Tensor]) -> Tensor:
    """Give twice the mean distance of each image's samples to x, less their mean distance to each other."""

    def mean_distance(pairs: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        differences = 127.5 * tf.stack([a - b for a, b in pairs])
        per_pixel = tf.pow(1e-10 + tf.reduce_sum(tf.square(differences), axis=-1), 0.75)
        return tf.reduce_mean(tf.reduce_sum(per_pixel, axis=[2, 3]), axis=0)

    to_truth = mean_distance([(x, sample) for sample in samples])
    return 2 * to_truth - mean_distance(list(itertools.combinations(samples, 2)))
