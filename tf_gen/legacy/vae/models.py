"""The original's model classes: one tower each, with placeholders, on the caller's graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from tf_gen.compat import Tensor, tf
from tf_gen.legacy.vae.running import require_graph
from tf_gen.models.vae import sampler
from tf_gen.models.vae.config import Config
from tf_gen.models.vae.layers import LayerOptions, Pass
from tf_gen.models.vae.loss import objective
from tf_gen.models.vae.network import NETWORKS
from tf_gen.nn.layers import NONLINEARITIES
from tf_gen.nn.randomness import Randomness


class _Tower:
    MODEL: ClassVar[str]
    pixel_params: Tensor

    def __init__(self, counters: dict[str, int] | None = None) -> None:
        """Layers are numbered from the architecture, so `counters` is never changed."""
        self.counters = counters or {}

    def build_graph(
        self,
        batch_size: int,
        img_size: int,
        *,
        nonlinearity: str | Callable[[Tensor], Tensor] = "elu",
        bn: bool = True,
        kernel_initializer: Callable[..., Tensor] | None = None,
        kernel_regularizer: Callable[[Tensor], Tensor] | None = None,
        **flags: Any,
    ) -> None:
        """Create the placeholders and the losses as attributes. `flags` are the trainer's long flags."""
        require_graph("build_graph")
        if "reg_type" in flags and flags["reg_type"] is None:
            flags["reg_type"] = "none"
        config = Config.of({**flags, "model": self.MODEL, "batch_size": batch_size, "img_size": img_size})
        self.config = config = config.replace(channels=config.channels or (1 if config.binary else 3))
        self.batch_size, self.img_size, self.z_dim = batch_size, img_size, config.z_dim
        self.binary = config.binary
        phi = (
            nonlinearity
            if callable(nonlinearity)
            else NONLINEARITIES[Config.checked("nonlinearity", nonlinearity)]
        )
        options = {"initializer": kernel_initializer, "regularizer": kernel_regularizer}
        layer_options = LayerOptions(phi, bn, {name: x for name, x in options.items() if x is not None})
        # A Learner calls this within its template `model`; on its own, it opens that scope itself.
        with tf.variable_scope(tf.get_variable_scope() if tf.get_variable_scope().name else "model") as root:
            self._network = NETWORKS[self.MODEL](config, layer_options, root)

        size = [batch_size, img_size, img_size]
        self.x = tf.placeholder(tf.float32, [*size, config.channels])
        self.x_bar = tf.placeholder_with_default(self.x, self.x.shape)
        self.masks = self._masks(size)
        self.input_masks = tf.placeholder_with_default(self.masks, size)
        self.is_training, self.dropout_p = tf.placeholder(tf.bool, []), tf.placeholder(tf.float32, [])
        self._random = Randomness.fresh()
        pass_options = Pass(self.is_training, self._random, self.dropout_p)
        found = objective(
            self._network, self.x, self.masks, self._encoder_masks, pass_options, self.x_bar, self._choose_z
        )
        vars(self).update(found)
        self.x_hat = self._network.pixels.draw(self.pixel_params, self._noise())

    def _masks(self, size: list[int]) -> Tensor:
        return tf.placeholder(tf.float32, size)

    @property
    def _encoder_masks(self) -> Tensor:
        return self.input_masks

    def _choose_z(self, z: Tensor) -> Tensor:
        self.use_z_ph = tf.placeholder_with_default(False, [])
        self.z_ph = tf.placeholder_with_default(tf.zeros(z.shape), z.shape)
        return tf.where_v2(self.use_z_ph, self.z_ph, z)

    def _noise(self) -> Tensor:
        pixels = self._network.pixels
        return pixels.noise(self._random.uniform("pixels", [*self.masks.shape, pixels.uniforms]))

    @functools.cached_property
    def completion(self) -> tuple[Tensor, Tensor]:
        """A placeholder for the pixels to keep, and x with all others drawn by the cached sampler from `z_ph`."""
        with self.x.graph.as_default():
            kept, z = tf.placeholder(tf.float32, self.masks.shape), getattr(self, "z_ph", None)
            context = self._network.context(self.x, self.masks, self._encoder_masks, z, Pass())
            return kept, sampler.cached(self._network, self.x, kept, context, self._noise(), False)["images"]


class ConvVAE(_Tower):
    MODEL: ClassVar[str] = "conv_vae"

    @property
    def _encoder_masks(self) -> Tensor:
        return self.masks


class ControlledConvPixelVAE(_Tower):
    MODEL: ClassVar[str] = "pixel_vae"


class BidirectionalPixelCNN(_Tower):
    MODEL: ClassVar[str] = "bidirectional"


class BinaryPixelCNN(_Tower):
    """A tower for `StepLearner`, which feeds it `inputs`."""

    MODEL: ClassVar[str] = "binary_pixelcnn"

    def _masks(self, size: list[int]) -> Tensor:
        return tf.placeholder_with_default(tf.zeros(size), size)

    @property
    def inputs(self) -> Tensor:
        return self.x
