"""The part of `SNGan` that works in the caller's graph: the two networks, their data and their penalties."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.flags import FLAGS
from tf_gen.legacy.session.conventions import Names
from tf_gen.legacy.session.record_reader import Batch, ReadTFRecords
from tf_gen.models.mmd_gan import penalties
from tf_gen.models.mmd_gan.design import Design
from tf_gen.models.mmd_gan.network import Network, Networks, from_layout, to_layout
from tf_gen.nn.randomness import Randomness


class Routine:
    """A network that takes and gives the original's dictionaries, in the layout of FLAGS.IMAGE_FORMAT."""

    def __init__(self, network: Network, channels_first: bool) -> None:
        self._network, self._first = network, channels_first

    def __call__(self, inputs: Any, is_training: bool = True) -> Batch:
        batch = dict(inputs) if isinstance(inputs, Mapping) else {"x": inputs}
        x = from_layout(tf.cast(batch["x"], tf.float32), self._first)
        return {**batch, "x": to_layout(self._network(x, batch.get("y"), is_training), self._first)}


class NetworkPair:
    architecture: Mapping[str, Any]
    num_class: int
    image_transpose: bool
    stop_snorm_grads: bool
    penalty_weight: float

    def init_net(self) -> None:
        """Set `Gen` and `Dis` for the current graph. Each makes its variables at its first call."""
        self.design = design = Design.of(
            self.architecture,
            FLAGS.IMAGE_FORMAT,
            FLAGS.SPECTRAL_NORM_MODE,
            FLAGS.WEIGHT_INITIALIZER,
            self.num_class,
        )
        self.networks = Networks(design, self.stop_snorm_grads)
        self.Gen = Routine(self.networks.generator, design.channels_first)
        self.Dis = Routine(self.networks.discriminator, design.channels_first)

    def get_data_batch(
        self,
        filename: Names,
        batch_size: int,
        sample_same_class: bool = False,
        sample_class: int | None = None,
        shuffle_data: bool = True,
        **reader_keywords: Any,
    ) -> Batch:
        """Real images as the discriminator takes them, with labels if the model has classes."""
        (height, width, channels), labelled = self.design.image_shape, bool(self.design.classes)
        size = math.prod(self.design.image_shape)
        reader = ReadTFRecords(filename, size, int(labelled), batch_size=batch_size, **reader_keywords)
        reader.shape2image(channels, *((width, height) if self.image_transpose else (height, width)))
        batch = reader.next_batch(sample_same_class and labelled, sample_class, shuffle_data)
        if self.image_transpose:
            batch["x"] = tf.transpose(
                batch["x"], [0, 1, 3, 2] if self.design.channels_first else [0, 2, 1, 3]
            )
        if labelled:
            message = f"The records have a label beyond num_class, {self.num_class}."
            with tf.control_dependencies(
                [tf.debugging.assert_less(batch["y"], self.num_class, message=message)]
            ):
                batch["y"] = tf.identity(batch["y"])
        return batch

    def _penalty(self, critic: penalties.Scorer, x: Tensor, x_gen: Tensor, batch_size: int) -> Tensor:
        return penalties.gradient_penalty(
            critic, x, x_gen, Randomness.fresh().uniform("shares", [batch_size])
        )

    def _scorer(self, y: Tensor | None) -> penalties.Scorer:
        return lambda images: self.Dis({"x": images, "y": y}, is_training=False)["x"]

    def gradient_penalty(self, x: Tensor, x_gen: Tensor, batch_size: int, y: Tensor | None = None) -> Tensor:
        """Unweighted. A conditional discriminator needs the labels `y`."""
        return self._penalty(self._scorer(y), x, x_gen, batch_size)

    def mmd_gradient_penalty(
        self,
        x: Tensor,
        x_gen: Tensor,
        s_x: Tensor,
        s_gen: Tensor,
        batch_size: int,
        mode: str = "fixed_g",
        y: Tensor | None = None,
    ) -> Tensor:
        """Unweighted. The modes are rep_gp, rmb_gp, fixed_g_gp and fixed_t_gp; the original's default is none."""
        return self._penalty(penalties.witness(self._scorer(y), s_x, s_gen, mode), x, x_gen, batch_size)

    def mmd_gradient_scale(self, x: Tensor, s_x: Tensor) -> Tensor:
        return penalties.gradient_scale(x, s_x, self.penalty_weight)
