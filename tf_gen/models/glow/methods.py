"""Glow for tensors."""

from __future__ import annotations

import functools
import math
from typing import Any, ClassVar

from tf_gen.compat import Tensor
from tf_gen.errors import DataError
from tf_gen.inference import methods
from tf_gen.models.glow import objective
from tf_gen.nn.randomness import Randomness


class Methods(methods.AnySizeMethods):
    NAMES: ClassVar[tuple[str, ...]] = ("log_prob", "encode", "decode", "sample")

    @functools.cached_property
    def network(self) -> Any:
        return self.model.new_flow()

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (math.prod(self.image_shape),)

    def _size_of(self, values: int) -> tuple[int, ...] | None:
        """A flat code does not show its image's size: it is the model's own, or else a square."""
        side = math.isqrt(values // self.config.channels)
        sizes = [size for size in ((self.config.image_shape or ())[:2], (side, side)) if size]
        return next((size for size in sizes if math.prod(size) * self.config.channels == values), None)

    def check_codes(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 1 or not (size := self._size_of(shape[0])):
            raise DataError(f"Codes of shape {shape} fit no known size. Load the model with image_shape.")
        self.config.check_size(*size)

    def log_prob(self, x: Tensor, y: Tensor = None) -> Tensor:
        return objective.log_prob(self.network, x, y)

    def encode(self, x: Tensor, y: Tensor = None) -> Tensor:
        if self._size_of(math.prod(x.shape[1:])) != (size := tuple(x.shape[1:3])):
            raise DataError(
                f"`decode` could not tell these codes' size. Load the model with image_shape={size}."
            )
        return self.network.encode(objective.to_flow(x), y).code

    def decode(self, z: Tensor, y: Tensor = None) -> Tensor:
        return objective.from_flow(self.network.decode(z, self._size_of(z.shape[1]), y))

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        return self.decode(temperature * methods.normal(Randomness(seed), "code", [n, *self.code_shape]), y)
