"""The five models, as three steps that each may lack: encode, make a context, and give each pixel's parameters.

Masks are float [N,H,W], 1 = observed. `input_masks` is what the encoder may see; `masks` marks the pixels
that are given to the PixelCNNs and not scored.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from tf_gen.compat import Tensor, tf
from tf_gen.models.vae.architectures import AUTOENCODERS, Conv, squared_error_layers
from tf_gen.models.vae.config import NO_MASK, Config
from tf_gen.models.vae.layers import LayerOptions, Layers, Pass, Reversed, StreamLayers
from tf_gen.models.vae.pixels import Pixels, pixels_of
from tf_gen.nn import streams
from tf_gen.nn.causal import CausalOps, FeatureMap, WholeImage
from tf_gen.nn.layers import NONLINEARITIES
from tf_gen.nn.weights import template
from tf_gen.settings.options import filled


class Network:
    """The base of the five models' networks. It shares its variables between calls."""

    ROOT: ClassVar[str] = "model"
    # Whether a pixel's parameters depend on the pixels before it.
    AUTOREGRESSIVE: ClassVar[bool] = False
    # Otherwise a pixel's cost is a squared error, and the decoder's output is the image itself.
    HAS_LIKELIHOOD: ClassVar[bool] = True
    # Whether the KL is a mean over coordinates, with --lam as its floor in each image and not in the batch.
    FREE_BITS_PER_IMAGE: ClassVar[bool] = False
    # The masks of the original's test and of its pictures, where they are not those of training.
    TEST_MASK: ClassVar[str | None] = None
    PICTURE_MASK: ClassVar[str | None] = None
    # The original's one data set, where --data_set only names pictures.
    DATA_SET: ClassVar[str | None] = None
    # Whether the original's --debug trains on the test images, and not on two batches.
    DEBUGS_ON_TEST_IMAGES: ClassVar[bool] = False

    def __init__(self, config: Config, options: LayerOptions | None = None, root: Any = None) -> None:
        """`root` is the variable scope, if not the original's."""
        self.config = config
        self.pixels = pixels_of(config) if self.HAS_LIKELIHOOD else Pixels(filled(config.channels))
        self.options = options or LayerOptions(NONLINEARITIES[config.nonlinearity])
        self._root = root or self.ROOT

    def shared(self, scope: str, build: Callable[[], Tensor]) -> Any:
        """Call `build`, with its variables in the template of that name."""
        with tf.variable_scope(self._root, auxiliary_name_scope=False):
            return template(scope)(build)

    def encode(
        self, x: Tensor, input_masks: Tensor, fill: Tensor, pass_options: Pass
    ) -> tuple[Tensor, Tensor]:
        """The posterior's mean and log-variance. `fill` is noise in [-1, 1] with the shape of x."""
        raise NotImplementedError

    def context(self, x: Tensor, masks: Tensor, input_masks: Tensor, z: Tensor, pass_options: Pass) -> Tensor:
        """The conditioning features [N,H,W,C], which must not depend on the pixels being drawn; or None."""
        return None

    def parameters(
        self, ops: CausalOps, image: FeatureMap, context: Tensor, pass_options: Pass
    ) -> FeatureMap:
        """Each pixel's distribution, given the context and the earlier pixels of `image`."""
        return context


class ConvVAE(Network):
    """A convolutional encoder, and a decoder that gives each pixel's distribution at once."""

    def _encode(self, x: Tensor, input_masks: Tensor, pass_options: Pass) -> tuple[Tensor, Tensor]:
        table, layers = AUTOENCODERS[filled(self.config.network_type)], Layers(pass_options, self.options)

        def build() -> Any:
            hidden = tf.concat([x, input_masks[..., None]], axis=-1)
            for layer in table.encoder:
                hidden = layers.activate(layers.plain_conv(hidden, layer))
            hidden = tf.reshape(hidden, [-1, hidden.shape[-1]])
            finish = layers.normalise if table.heads_normalised else tf.identity
            mean = finish(layers.dense(hidden, filled(self.config.z_dim)))
            return mean, finish(layers.dense(hidden, filled(self.config.z_dim)))

        return self.shared(table.encoder_scope, build)

    def _decode(self, z: Tensor, pass_options: Pass, to_pixels: bool) -> Tensor:
        table, layers = AUTOENCODERS[filled(self.config.network_type)], Layers(pass_options, self.options)

        def build() -> Any:
            hidden = layers.activate(layers.dense(z, table.encoder[-1].channels))[:, None, None]
            for layer in table.decoder:
                hidden = layers.activate(layers.transposed(hidden, layer))
            return layers.transposed(hidden, Conv(self.pixels.width, 1, 1)) if to_pixels else hidden

        return self.shared(str(table.pixel_decoder_scope) if to_pixels else table.decoder_scope, build)

    def encode(
        self, x: Tensor, input_masks: Tensor, fill: Tensor, pass_options: Pass
    ) -> tuple[Tensor, Tensor]:
        return self._encode(x * input_masks[..., None], input_masks, pass_options)

    def context(self, x: Tensor, masks: Tensor, input_masks: Tensor, z: Tensor, pass_options: Pass) -> Tensor:
        return self._decode(z, pass_options, to_pixels=True)


class PixelCNN(Network):
    """The U-shaped forward PixelCNN alone."""

    AUTOREGRESSIVE: ClassVar[bool] = True
    SKELETON: Callable[..., streams.Streams] = staticmethod(streams.u_shaped)

    @property
    def suffix(self) -> str:
        return "28" if self.config.binary else "32"

    def layers_before(self, reverse: bool) -> tuple[int, int]:
        """The convolutions and transposed convolutions that the original makes before a PixelCNN."""
        return 0, 0

    def _pixel_cnn(
        self, ops: CausalOps, image: FeatureMap, context: Tensor, pass_options: Pass
    ) -> FeatureMap:
        config, reverse = self.config, isinstance(ops, Reversed)
        layers = StreamLayers(ops, pass_options, self.options, *self.layers_before(reverse))
        if context is not None:  # for the first pairs only, which in a flat net is all of them
            layers.conditions = [ops.given(context)] * (2 * filled(config.nr_resnet))

        def build() -> Any:
            features = self.SKELETON(layers, image, filled(config.nr_filters), filled(config.nr_resnet)).ul[
                -1
            ]
            return layers.nin(
                features, filled(config.nr_filters) if reverse else self.pixels.width, tf.nn.elu
            )

        return self.shared(f"{'reverse' if reverse else 'forward'}_pixel_cnn_{self.suffix}_0", build)

    def reverse(self, x: Tensor, masks: Tensor, pass_options: Pass) -> Tensor:
        """Give features of the observed pixels that come after each pixel."""
        seen = [x * masks[..., None]] * (3 // x.shape[-1])  # the original repeats grey to three channels
        return self._pixel_cnn(Reversed(), tf.concat([*seen, masks[..., None]], axis=-1), None, pass_options)

    def parameters(
        self, ops: CausalOps, image: FeatureMap, context: Tensor, pass_options: Pass
    ) -> FeatureMap:
        return self._pixel_cnn(ops, image, context, pass_options)


class Bidirectional(PixelCNN):
    """A PixelCNN conditioned on a reverse one, which reads the observed pixels."""

    def layers_before(self, reverse: bool) -> tuple[int, int]:
        return (0, 0) if reverse else (15 + 24 * filled(self.config.nr_resnet), 4)

    def context(self, x: Tensor, masks: Tensor, input_masks: Tensor, z: Tensor, pass_options: Pass) -> Tensor:
        return self.reverse(x, masks, pass_options)


class PixelVAE(PixelCNN, ConvVAE):
    """The controllable PixelVAE: a bidirectional PixelCNN that is also conditioned on a decoded z."""

    SKELETON: Callable[..., streams.Streams] = staticmethod(streams.flat)

    @property
    def suffix(self) -> str:
        return "28_binary" if self.config.binary else "32_small"

    def layers_before(self, reverse: bool) -> tuple[int, int]:
        encoder = len(AUTOENCODERS[filled(self.config.network_type)].encoder)
        return encoder + (0 if reverse else 3 + 4 * filled(self.config.nr_resnet)), 0

    def encode(
        self, x: Tensor, input_masks: Tensor, fill: Tensor, pass_options: Pass
    ) -> tuple[Tensor, Tensor]:
        seen = input_masks[..., None]
        return self._encode(x * seen + (1 - seen) * fill, input_masks, pass_options)

    def context(self, x: Tensor, masks: Tensor, input_masks: Tensor, z: Tensor, pass_options: Pass) -> Tensor:
        decoded = self._decode(z, pass_options, to_pixels=False)
        return tf.concat([input_masks[..., None], self.reverse(x, masks, pass_options), decoded], axis=-1)


class SquaredErrorVAE(Network):
    """The VAE with a squared error. Its batch norms never see a batch's statistics, as in the original."""

    ROOT = "vae"
    HAS_LIKELIHOOD = False
    FREE_BITS_PER_IMAGE = True
    TEST_MASK = NO_MASK
    PICTURE_MASK = "center"
    DATA_SET = "celeba"
    DEBUGS_ON_TEST_IMAGES = True

    def encode(
        self, x: Tensor, input_masks: Tensor, fill: Tensor, pass_options: Pass
    ) -> tuple[Tensor, Tensor]:
        def build() -> Any:
            layers, hidden = Layers(Pass(), LayerOptions()), x * input_masks[..., None]
            for layer in squared_error_layers(filled(self.config.img_size))[0]:
                hidden = layers.activate(layers.plain_conv(hidden, layer, own=False))
            return layers.dense(tf.reshape(hidden, [-1, hidden.shape[-1]]), 2 * filled(self.config.z_dim))

        both = self.shared("inference_network", build)
        return both[:, : filled(self.config.z_dim)], both[:, filled(self.config.z_dim) :]

    def context(self, x: Tensor, masks: Tensor, input_masks: Tensor, z: Tensor, pass_options: Pass) -> Tensor:
        def build() -> Any:
            layers, hidden = Layers(Pass(), LayerOptions()), z[:, None, None]
            for layer in squared_error_layers(filled(self.config.img_size))[1]:
                hidden = layers.activate(layers.transposed(hidden, layer, own=False))
            return tf.sigmoid(layers.transposed(hidden, Conv(self.pixels.width, 1, 1), own=False))

        return self.shared("generative_network", build)


NETWORKS: dict[str, type[Network]] = {
    "conv_vae": ConvVAE,
    "pixel_vae": PixelVAE,
    "bidirectional": Bidirectional,
    "mse_vae": SquaredErrorVAE,
    "binary_pixelcnn": PixelCNN,
}


def whole_pass(
    network: Network,
    x: Tensor,
    x_bar: Tensor,
    masks: Tensor,
    input_masks: Tensor,
    z: Tensor,
    pass_options: Pass,
) -> Tensor:
    """The parameters of every pixel at once. `x_bar` is the autoregressive input."""
    return network.parameters(
        WholeImage(), x_bar, network.context(x, masks, input_masks, z, pass_options), pass_options
    )


def network_for(config: Config, changes: type[Network] = Network) -> Network:
    """The network that --model names. The methods of a variant's `changes` come before its own."""
    kind = NETWORKS[config.model]
    return (kind if changes is Network else type(changes.__name__, (changes, kind), {}))(config)
