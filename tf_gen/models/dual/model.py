"""A trained pair: everything that a conditional PixelCNN++ does, and classification."""

from __future__ import annotations

import functools
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.inference import probe
from tf_gen.inference.arguments import checked_labels
from tf_gen.models.dual import original
from tf_gen.models.dual.config import Config
from tf_gen.models.dual.data import Data
from tf_gen.models.dual.network import Classifier, Network
from tf_gen.models.pixelcnn import model


class Methods(model.Methods):
    NAMES: ClassVar[tuple[str, ...]] = (*model.Methods.NAMES, "classify")
    config: Config

    @functools.cached_property
    def classifier(self) -> Classifier:
        return self.model.NETWORK.CLASSIFIER(self.config)

    def probe(self) -> list[Tensor]:
        images = probe.pattern([1, probe.SIDE, probe.SIDE, self.channels], 0, 255)
        return [*super().probe(), self.classifier(images, training=False)]

    def class_log_probs(self, x: Tensor) -> Tensor:
        return tf.nn.log_softmax(self.classifier(x, training=False))

    def classify(self, x: Tensor) -> Tensor:
        return tf.exp(self.class_log_probs(x))


class Model(model.Model):
    CONFIG = Config
    DATA = Data
    FORMAT = original.Format
    METHODS = Methods
    NETWORK: ClassVar[type[Network]] = Network
    config: Config
    methods: Methods

    def classify(self, x: ArrayLike) -> np.ndarray:
        """Each class's probability, [N, classes], with the moving statistics."""
        return self.run(self.methods.classify, x=self.checked_images(x))

    def score_classifier(self, images: ImageSet, indices: np.ndarray) -> dict[str, np.ndarray]:
        labels = checked_labels(
            None if images.labels is None else images.labels[indices], len(indices), self.classes
        )
        logs = self.run(self.methods.class_log_probs, x=self.checked_images(images[indices]))
        return {
            "cross_entropy": -logs[np.arange(len(logs)), labels],
            "accuracy": (logs.argmax(1) == labels).astype(np.float64),
        }

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        return {**super().score(images, indices, seed), **self.score_classifier(images, indices)}
