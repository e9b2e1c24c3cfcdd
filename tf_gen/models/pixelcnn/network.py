"""The network: images in [-1, 1] in, each pixel's distribution out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.models.pixelcnn.config import AutoregressiveConfig
from tf_gen.models.pixelcnn.heads import ChannelHead, EnergyHead, Head, MixtureHead, energy_distance
from tf_gen.models.pixelcnn.layers import Layers, Pass, gated_resnet, layers_of
from tf_gen.nn.causal import FeatureMap, Reach
from tf_gen.nn.layers import as_condition
from tf_gen.nn.streams import join, u_shaped
from tf_gen.optim.checkpoint_choice import keep
from tf_gen.settings.options import filled

SCOPE = "model"


class Network:
    """PixelCNN++'s network, which shares its variables between calls. A subclass replaces `block` or `features`."""

    # A variant's own likelihood, in place of the mixture of logistics.
    HEAD: ClassVar[type[ChannelHead] | None] = None

    def __init__(self, config: AutoregressiveConfig, shared: bool = True) -> None:
        """Unless `shared`, the variables go into the caller's variable scope."""
        self.config = config
        if self.HEAD and config.energy_distance:
            raise SettingError(
                f"--energy_distance has a head of its own, so {self.HEAD.__name__} would never be called."
            )
        self.head = self.HEAD(config) if self.HEAD else self.make_head()
        self._describe = tf.make_template(SCOPE, self._layers) if shared else self._layers

    def make_head(self) -> Head:
        if self.config.energy_distance:
            return EnergyHead(filled(self.config.channels))
        return MixtureHead(filled(self.config.channels), self.config.nr_logistic_mix)

    def block(
        self, layers: Layers, x: FeatureMap, reach: Reach | None, side: FeatureMap | None
    ) -> FeatureMap:
        """The residual block. It takes its weights from `layers`, and keeps no state of its own.

        Training runs this code once for each shape, and the cached sampler runs it on recorded nodes. So
        feature maps are touched only by `layers`, by `+`, `-` and `*`, and by `layers.ops.map`.
        """
        return gated_resnet(layers, x, reach, side)

    def features(self, layers: Layers, image: FeatureMap) -> FeatureMap:
        streams = u_shaped(layers, image, self.config.nr_filters, self.config.nr_resnet)
        keep(*streams.u, *streams.ul)
        return streams.ul[-1]

    def _layers(
        self, parts: Sequence[FeatureMap], pass_options: Pass, noise: FeatureMap, head: Head
    ) -> list[FeatureMap]:
        image = join(pass_options.ops, *parts) if parts[1:] else parts[0]
        with layers_of(pass_options, self.config.resnet_nonlinearity, self.block) as layers:
            return head.output(layers, self.features(layers, image), parts, noise)

    def outputs(
        self, parts: Sequence[FeatureMap], pass_options: Pass, noise: FeatureMap = None
    ) -> list[FeatureMap]:
        """Give the output for each of the image's parts (see `Head.parts`)."""
        return self._describe(parts, pass_options, noise, self.head)

    def __call__(self, x: Tensor, pass_options: Pass, noise: Tensor = None) -> list[Tensor]:
        return self.outputs(tf.split(x, self.head.parts, axis=-1), pass_options, noise)

    def condition(self, labels: Tensor | None) -> Tensor | None:
        return None if labels is None else as_condition(labels, filled(self.config.classes))

    def log_prob(self, x: Tensor, pass_options: Pass) -> Tensor:
        """Give each pixel's log-probability in nats, as [N,H,W]."""
        return self.head.log_prob(x, self(x, pass_options))

    def energy_samples(self, x: Tensor, pass_options: Pass, noise: Tensor = None) -> list[Tensor]:
        """The ten samples of each pixel. The noise is [10N,H,W,4]; by default the pass draws it."""
        copies = EnergyHead.COPIES
        if noise is None:
            assert pass_options.random is not None
            shape = [copies * tf.shape(x)[0], *x.shape[1:3], EnergyHead.NOISE_CHANNELS]
            noise = pass_options.random.uniform("energy", shape, -1.0, 1.0)
        (stacked,) = self._describe([x], pass_options, noise, EnergyHead(x.shape[-1], copies))
        return tf.split(stacked, copies)

    def loss(self, x: Tensor, pass_options: Pass, noise: Tensor = None) -> Tensor:
        """Give each image's negative log-likelihood in nats, or its energy distance."""
        if self.config.energy_distance:
            return energy_distance(x, self.energy_samples(x, pass_options, noise))
        return -tf.reduce_sum(self.log_prob(x, pass_options), axis=[1, 2])
