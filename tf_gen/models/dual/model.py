"""A trained pair: everything that a conditional PixelCNN++ does, and classification."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.inference import probe
from tf_gen.inference.arguments import checked_images, checked_labels
from tf_gen.models.dual.config import Config
from tf_gen.models.dual.data import Data
from tf_gen.models.dual.network import SCOPE, Classifier, Network
from tf_gen.models.pixelcnn import model
from tf_gen.settings.config import Shapes


class Methods(model.Methods):
    NAMES: ClassVar[tuple[str, ...]] = (*model.Methods.NAMES, "classify")

    def classify(self, x: Tensor) -> Tensor:
        return tf.nn.softmax(self.network.CLASSIFIER(self.config)(x, training=False))


class Model(model.Model):
    CONFIG: ClassVar[Any] = Config
    DATA: ClassVar[Any] = Data
    METHODS: ClassVar[Any] = Methods
    NETWORK: ClassVar[type[Network]] = Network
    SCOPES: ClassVar[tuple[str, ...]] = ("model/", f"{SCOPE}/")

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        shown = super().settings_in(shapes, prefix)
        if shown is None or "I2L/logit/DW" not in shapes or shown.pop("energy_distance"):
            return None
        units = sum(bool(re.fullmatch(r"I2L/unit_1_\d+/sub1/conv1/DW", key)) for key in shapes)
        return {**shown, "resnet_units": units, "use_wide_resnet": shapes["I2L/logit/DW"][0] > 64}

    @classmethod
    def weight_keys(cls, keys: Collection[str], weights: str) -> dict[str, str]:
        only_in_training = ("/biased", "/local_step", "/global_step")
        return super().weight_keys([key for key in keys if not key.endswith(only_in_training)], weights)

    @functools.cached_property
    def classifier(self) -> Classifier:
        return self.NETWORK.CLASSIFIER(self.config)

    def build_networks(self) -> list[Tensor]:
        images = probe.pattern([1, probe.SIDE, probe.SIDE, self.config.channels], 0, 255)
        return [*super().build_networks(), self.classifier(images, training=False)]

    def _log_probabilities(self, x: Any) -> np.ndarray:
        def build(images: Tensor) -> dict[str, Tensor]:
            return {"logs": tf.nn.log_softmax(self.classifier(images, training=False))}

        images = checked_images(x, self.config.channels)
        self.config.check_size(*images.shape[1:3])
        return self.compute("classify", build, {"images": images})["logs"]

    def classify(self, x: Any) -> np.ndarray:
        """Each class's probability, [N, classes], with the moving statistics."""
        return np.exp(self._log_probabilities(x))

    def score_classifier(self, images: ImageSet, indices: np.ndarray) -> dict[str, np.ndarray]:
        labels = checked_labels(
            None if images.labels is None else images.labels[indices], len(indices), self.classes
        )
        logs = self._log_probabilities(images[indices])
        return {
            "cross_entropy": -logs[np.arange(len(logs)), labels],
            "accuracy": 1.0 * (logs.argmax(1) == labels),
        }

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        return {**super().score(images, indices, seed), **self.score_classifier(images, indices)}
