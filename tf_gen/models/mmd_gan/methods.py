"""MMD-GAN for tensors."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

from tf_gen.compat import Tensor, tf
from tf_gen.inference import methods
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness


class Methods(methods.Methods):
    NAMES: ClassVar[tuple[str, ...]] = ("generate", "discriminate", "sample")

    @functools.cached_property
    def network(self) -> Any:
        return self.model.networks()

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (self.config.design.code_size,)

    def generate(self, z: Tensor, y: Tensor = None) -> Tensor:
        return (self.network.generator(z, y) + 1) * 127.5

    def discriminate(self, x: Tensor, y: Tensor = None) -> Tensor:
        return self.network.discriminator(to_signed_unit(x), y)

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        codes = temperature * methods.normal(Randomness(seed), "code", [n, *self.code_shape])
        return tf.clip_by_value(self.generate(codes, y), 0, 255)
