"""PixelCNN++ for tensors."""

from __future__ import annotations

from typing import ClassVar

from tf_gen.compat import Tensor, tf
from tf_gen.inference import methods
from tf_gen.models.pixelcnn import sampler
from tf_gen.models.pixelcnn.layers import Pass
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness


class Methods(methods.AnySizeMethods):
    NAMES: ClassVar[tuple[str, ...]] = ("log_prob", "sample")

    @property
    def names(self) -> tuple[str, ...]:
        """A model trained with --energy_distance has no likelihood."""
        return self.NAMES[1:] if getattr(self.config, "energy_distance", False) else self.NAMES

    def log_prob(self, x: Tensor, y: Tensor = None) -> Tensor:
        how = Pass(condition=self.network.condition(y))
        return tf.reduce_sum(self.network.log_prob(to_signed_unit(x), how), axis=[1, 2])

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        pixels = [n, *self.image_shape[:2]]
        noise = temperature * self.network.head.noise_in_graph(Randomness(seed), pixels)
        blank = tf.zeros([n, *self.image_shape])
        return (sampler.cached(self.network, blank, blank[..., :1], noise, y, False)["images"] + 1) * 127.5
