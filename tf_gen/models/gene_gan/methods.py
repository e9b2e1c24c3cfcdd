"""GeneGAN and DNA-GAN for tensors. `config.piece(i)` is attribute i's slice of a code's last axis."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

from tf_gen.compat import Tensor
from tf_gen.errors import DataError
from tf_gen.inference import methods
from tf_gen.models.gene_gan.config import SIZE_MULTIPLE


class Methods(methods.Methods):
    NAMES: ClassVar[tuple[str, ...]] = ("encode", "decode")

    @functools.cached_property
    def network(self) -> Any:
        return self.model.NETWORK(self.config, training=False)

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (*(side // SIZE_MULTIPLE for side in self.config.size), self.config.code_size)

    def check_images(self, shape: tuple[int, ...]) -> None:
        if shape[2:] != (3,) or shape[0] % SIZE_MULTIPLE or shape[1] % SIZE_MULTIPLE:
            raise DataError(
                f"Images must be RGB, with sides that are multiples of {SIZE_MULTIPLE}, not {shape}."
            )

    def check_codes(self, shape: tuple[int, ...]) -> None:
        if shape[2:] != (self.config.code_size,):
            raise DataError(
                f"Codes must be [N,H/8,W/8,{self.config.code_size}], and each of these is {shape}."
            )

    def encode(self, x: Tensor) -> Tensor:
        return self.network.encode(x)

    def decode(self, z: Tensor) -> Tensor:
        return self.network.decode(z)
