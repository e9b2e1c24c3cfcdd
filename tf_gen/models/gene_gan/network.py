"""The encoder, the decoder and the critics. Images are float32 NHWC on the scale 0..255."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tf_gen.compat import Tensor, Variable, tf
from tf_gen.models.gene_gan.config import SwapConfig
from tf_gen.nn.fast.products import conv2d, conv2d_transpose
from tf_gen.nn.norms import batch_norm
from tf_gen.nn.weights import normal, weight

INITIAL = normal(0.02)


def with_piece(code: Tensor, piece: slice, donor: Tensor | None = None) -> Tensor:
    """The code with these channels taken from another code, or else zeroed."""
    own = tf.zeros_like(code[..., piece]) if donor is None else donor[..., piece]
    return tf.concat([code[..., : piece.start], own, code[..., piece.stop :]], axis=-1)


def trainable_in(scopes: Sequence[str]) -> list[Variable]:
    return [x for x in tf.trainable_variables() if x.op.name.partition("/")[0] in scopes]


class Networks:
    """With `training`, each call normalises by its own batch: two batches must never share a pass.

    `encode`, `decode` and `critics` share their variables. A subclass replaces `encoder`, `decoder` or `critic`.
    """

    def __init__(self, config: SwapConfig, training: bool) -> None:
        self.config, self.training = config, training
        self.encode = tf.make_template(config.ENCODER, self.encoder, unique_name_=config.ENCODER)
        self.decode = tf.make_template(config.DECODER, self.decoder, unique_name_=config.DECODER)
        self.critics = [tf.make_template(name, self.critic, unique_name_=name) for name in config.CRITICS]

    def _scaled(self, images: Tensor) -> Tensor:
        return images / 127.5 - 1 if self.config.SIGNED_INPUT else images / 255

    def _normalised(self, x: Tensor) -> Tensor:
        return batch_norm(x, name="batch_normalization", training=self.training)

    def _halve(self, x: Tensor, multiples: Sequence[int]) -> Tensor:
        for number, multiple in enumerate(multiples, 1):
            with tf.variable_scope(f"conv{number}"):
                x = conv2d(x, weight("W", [4, 4, x.shape[-1], multiple * self.config.width], INITIAL), 2)
                x = tf.nn.leaky_relu(self._normalised(x) if number > 1 else x, 0.2)
        return x

    def encoder(self, images: Tensor) -> Tensor:
        return self._halve(self._scaled(images), (1, 2, 4))

    def decoder(self, x: Tensor) -> Tensor:
        for number, channels in enumerate((4 * self.config.width, 2 * self.config.width, 3), 1):
            with tf.variable_scope(f"deconv{number}"):
                x = conv2d_transpose(x, weight("W", [4, 4, channels, x.shape[-1]], INITIAL), 2)
                x = tf.nn.relu(self._normalised(x)) if number < 3 else x
        return 127.5 * (tf.tanh(x + weight("b", [1, 1, 1, 3], 0.0)) + 1)

    def critic(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        """Raw scores: [N, 1], or with labels [N, n] one for each attribute."""
        x, scores = self._scaled(images), 1
        if labels is not None:
            planes = tf.tile(labels[:, None, None, :], [1, x.shape[1], x.shape[2], 1])
            x, scores = tf.concat([x, planes], axis=-1), labels.shape[1]
        x = self._halve(x, (1, 2, 4, 4))
        flat = tf.reshape(x, [-1, math.prod(x.shape[1:])])
        with tf.variable_scope("fct"):
            return tf.matmul(flat, weight("W", [flat.shape[1], scores], INITIAL)) + weight("b", [scores], 0.0)
