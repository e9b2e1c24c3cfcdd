"""The coupling layers: invertible maps of half the channels, with parameters computed from the other half."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tf_gen.compat import Tensor, tf
from tf_gen.models.glow.config import FlowConfig


@dataclass(frozen=True)
class Coupling(ABC):
    """One definition serves the forward pass, the inverse, the initialisation and every memory mode.

    `parameters` is a list of `PARAMETERS` tensors with the shape of x. They are all zero when training starts.
    """

    config: FlowConfig
    PARAMETERS = 2

    def weights(self, channels: int) -> Mapping[str, Tensor]:
        """Create one step's own weights, if any. `forward` and `inverse` get them as keywords."""
        return {}

    @abstractmethod
    def forward(self, x: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Give y, and ln |dy/dx| for each element or summed for each example."""

    @abstractmethod
    def inverse(self, y: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """Give x."""


class Additive(Coupling):
    """The coupling of NICE (Dinh et al. 2015)."""

    PARAMETERS = 1

    def forward(self, x: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return x + parameters[0], tf.zeros(tf.shape(x)[:1])

    def inverse(self, y: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        return y - parameters[0]


class Affine(Coupling):
    """The affine coupling of Glow's code. Its scale is a sigmoid, where the paper has an exponential."""

    def forward(self, x: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        shift, scale = parameters[0], tf.sigmoid(parameters[1] + 2.0)
        return (x + shift) * scale, tf.log(scale)

    def inverse(self, y: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        shift, scale = parameters[0], tf.sigmoid(parameters[1] + 2.0)
        return y / scale - shift
