"""The pair for tensors."""

from __future__ import annotations

from typing import ClassVar

from tf_gen.compat import Tensor, tf
from tf_gen.models.pixelcnn import methods


class Methods(methods.Methods):
    NAMES: ClassVar[tuple[str, ...]] = (*methods.Methods.NAMES, "classify")

    def classify(self, x: Tensor) -> Tensor:
        return tf.nn.softmax(self.network.CLASSIFIER(self.config)(x, training=False))
