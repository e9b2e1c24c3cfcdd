"""The network, and the head that gives each colour its own parameters."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.models.pixelcnn import network
from tf_gen.models.pixelcnn.heads import Head, MixtureHead
from tf_gen.models.pixelcnn.layers import Layers
from tf_gen.models.pixelsnail.config import Config
from tf_gen.nn import mixture
from tf_gen.nn.causal import CausalOps, FeatureMap, Reach
from tf_gen.nn.streams import first_ul, join, with_ones
from tf_gen.optim.checkpoint_choice import keep
from tf_gen.settings.options import filled

KEY_SIZE = 16


def positions(height: int, width: int) -> np.ndarray:
    """[1,H,W,6]. The original has three copies of each coordinate, and its checkpoints expect them."""
    rows, columns = np.meshgrid(
        np.arange(height) / height - 0.5, np.arange(width) / width - 0.5, indexing="ij"
    )
    return np.stack([rows] * 3 + [columns] * 3, axis=-1)[None].astype(np.float32)


class PerChannelHead(MixtureHead):
    """Each later colour's parameters come from two more gated blocks, which see the earlier colours."""

    @property
    def parts(self) -> Sequence[int]:
        return [1] * self.channels

    def output(
        self, layers: Layers, features: FeatureMap, parts: Sequence[FeatureMap], noise: FeatureMap | None
    ) -> list[FeatureMap]:
        outputs = []
        for colour in range(self.channels):
            if colour:
                earlier = layers.dense(join(layers.ops, *parts[:colour]), features.shape[-1])
                features = layers.gated(
                    features, Reach.LEFT, side=layers.gated(earlier, Reach.LEFT, side=features)
                )
            outputs.append(layers.dense(layers.activate(features, "elu"), 3 * self.components))
        return outputs

    def log_prob(self, x: Tensor, outputs: Sequence[Tensor]) -> Tensor:
        return mixture.log_prob_per_channel(x, outputs)

    def draw(self, ops: CausalOps, outputs: Sequence[FeatureMap], noise: FeatureMap) -> list[FeatureMap]:
        """The component is drawn once, from the first colour's logits; the others' are never used."""
        size = self.components

        def choose(first: Tensor, both: Tensor) -> Tensor:
            return mixture.choose_component(first[..., :size], both[..., :size])

        def value(colour: int, parameters: Tensor, component: Tensor, both: Tensor) -> Tensor:
            _, mean, log_scale = tf.split(mixture.chosen(component, parameters), 3, axis=-1)
            return mixture.draw_logistic(mean, log_scale, both[..., size + colour, None])

        component = ops.map(choose, outputs[0], noise, channels=size)
        return [
            ops.map(functools.partial(value, c), x, component, noise, channels=1)
            for c, x in enumerate(outputs)
        ]


class Network(network.Network):
    """PixelSNAIL's network: gated residual blocks that alternate with causal attention."""

    config: Config

    def make_head(self) -> Head:
        kind = PerChannelHead if self.config.variant.per_channel else MixtureHead
        return kind(filled(self.config.channels), self.config.nr_logistic_mix)

    def features(self, layers: Layers, image: FeatureMap) -> FeatureMap:
        config, ops = self.config, layers.ops
        if config.model == "pxpp":
            return super().features(layers, image)
        ul = first_ul(layers, with_ones(ops, image), config.nr_filters)
        grid = ops.given(tf.constant(positions(*image.shape[1:3])))
        # One copy for each image, so that it can be concatenated.
        place = ops.map(lambda shared, x: shared + tf.zeros_like(x[..., :1]), grid, ul)
        for _ in range(config.nr_blocks or config.variant.blocks):
            for _ in range(config.nr_resnet):
                ul = layers.gated(ul, Reach.LEFT)
                keep(ul)
            attended = self._attention(layers, image, ul, place)
            ul = layers.gated(ul, None, side=attended)
            keep(attended, ul)
        return ul

    def _attention(self, layers: Layers, image: FeatureMap, ul: FeatureMap, place: FeatureMap) -> FeatureMap:
        ops, value_size = layers.ops, self.config.nr_filters // 2
        # The key and the value see their own pixel, which is why the mask is strict.
        both = layers.dense(layers.gated(join(ops, image, ul, place), None), KEY_SIZE + value_size)
        key = ops.map(lambda x: x[..., :KEY_SIZE], both, channels=KEY_SIZE)
        value = ops.map(lambda x: x[..., KEY_SIZE:], both, channels=value_size)
        query = layers.dense(layers.gated(join(ops, ul, place), None), KEY_SIZE)
        return ops.attend(query, key, value, self.config.variant.pooling)
