"""The output heads, which turn the last features into each pixel's distribution."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.models.pixelcnn.config import AutoregressiveConfig
from tf_gen.models.pixelcnn.layers import BRANCH_SCALE, Layers
from tf_gen.nn import mixture
from tf_gen.nn.causal import CausalOps, FeatureMap
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.streams import join
from tf_gen.settings.options import filled


class Head(ABC):
    """A pixel's distribution. `noise` is one [N,H,W,Z] map with all the randomness that a draw needs."""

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
        """Draw the noise for one image on the host, as [H,W,Z]."""

    @abstractmethod
    def noise_in_graph(self, random: Randomness, pixels: list[Any]) -> Tensor:
        """Draw the noise at temperature 1 in the graph, for the [N,H,W] `pixels` of a batch."""

    def at_temperature(self, noise: Tensor, temperature: Tensor) -> Tensor:
        """The result of `noise_in_graph`, changed to another temperature."""
        return temperature * noise

    @abstractmethod
    def draw(self, ops: CausalOps, outputs: Sequence[FeatureMap], noise: FeatureMap) -> list[FeatureMap]:
        """Draw each part of the pixel, on the scale -1..1."""


class ChannelHead(Head):
    """A distribution over the 256 levels of one colour, given the earlier pixels and the pixel's earlier colours.

    A subclass sets `PARAMETERS` and writes `level_log_prob` and `draw_level`. Both work on the last axis alone,
    so their tensors may have any leading axes.
    """

    # The number of values that the network gives for each colour, and of the uniforms that draw one.
    PARAMETERS: int
    UNIFORMS: int = 1

    def __init__(self, config: AutoregressiveConfig) -> None:
        super().__init__(filled(config.channels))
        self.config = config

    @abstractmethod
    def level_log_prob(self, level: Tensor, parameters: Tensor) -> Tensor:
        """The log-probability in nats of `level` [...], a float from 0 to 255, given `parameters` [..., P]."""

    @abstractmethod
    def draw_level(self, parameters: Tensor, uniforms: Tensor, temperature: Tensor) -> Tensor:
        """Draw a level [...] from `uniforms` [..., U] in (0, 1). The `temperature` [..., 1] may be 0."""

    @property
    def parts(self) -> Sequence[int]:
        return [1] * self.channels

    def output(
        self, layers: Layers, features: FeatureMap, parts: Sequence[FeatureMap], noise: FeatureMap | None
    ) -> list[FeatureMap]:
        outputs = []
        for colour in range(self.channels):
            hidden = features
            if colour:
                hidden += layers.dense(join(layers.ops, *parts[:colour]), features.shape[-1], name="colours")
            outputs.append(layers.dense(layers.activate(hidden, "elu"), self.PARAMETERS, name="head"))
        return outputs

    def log_prob(self, x: Tensor, outputs: Sequence[Tensor]) -> Tensor:
        levels = 127.5 * x + 127.5
        # Scaling has left whole levels a little off, which a cast to an integer would turn into the level below.
        error = tf.round(levels) - levels
        levels += tf.stop_gradient(tf.where_v2(tf.abs(error) < 1e-3, error, 0.0))
        colours = [self.level_log_prob(*pair) for pair in zip(tf.unstack(levels, axis=-1), outputs)]
        if colours[0].shape.rank != x.shape.rank - 1:
            raise SettingError(f"{type(self).__name__}.level_log_prob must give one value for each level.")
        return functools.reduce(tf.add, colours)

    # The noise of a pixel is the uniforms of each colour, and then the temperature.

    def noise(self, random: np.random.Generator, size: tuple[int, int], temperature: float) -> np.ndarray:
        margin = mixture.UNIFORM_MARGIN
        uniforms = random.uniform(margin, 1 - margin, (*size, self.channels * self.UNIFORMS))
        return np.concatenate([uniforms, np.full((*size, 1), temperature)], axis=-1)

    def noise_in_graph(self, random: Randomness, pixels: list[Any]) -> Tensor:
        margin = mixture.UNIFORM_MARGIN
        uniforms = random.uniform("pixels", [*pixels, self.channels * self.UNIFORMS], margin, 1 - margin)
        return tf.concat([uniforms, tf.ones_like(uniforms[..., :1])], axis=-1)

    def at_temperature(self, noise: Tensor, temperature: Tensor) -> Tensor:
        return tf.concat([noise[..., :-1], temperature * noise[..., -1:]], axis=-1)

    def draw(self, ops: CausalOps, outputs: Sequence[FeatureMap], noise: FeatureMap) -> list[FeatureMap]:
        def value(colour: int, parameters: Tensor, all_noise: Tensor) -> Tensor:
            *uniforms, temperature = tf.split(all_noise, [self.UNIFORMS] * self.channels + [1], axis=-1)
            level = self.draw_level(parameters, uniforms[colour], temperature)
            if level.shape.rank != parameters.shape.rank - 1:
                raise SettingError(f"{type(self).__name__}.draw_level must give one level for each pixel.")
            return to_signed_unit(tf.clip_by_value(tf.cast(level, tf.float32), 0, 255))[..., None]

        return [ops.map(functools.partial(value, c), x, noise, channels=1) for c, x in enumerate(outputs)]


class MixtureHead(Head):
    """The discretised mixture of logistics of Salimans et al. (2017)."""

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
    """A head that turns noise into a sample. Training compares ten samples with the truth and each other."""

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
