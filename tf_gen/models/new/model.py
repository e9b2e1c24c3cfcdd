"""A trained new model: its scores, and its samples if it has any."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.order import generator
from tf_gen.data.splits import TrainingData
from tf_gen.errors import DivergenceError, SettingError
from tf_gen.inference import data, methods, model, probe
from tf_gen.inference.arguments import checked_images, checked_labels, checked_temperature, sample_labels
from tf_gen.inference.runner import Arrays
from tf_gen.models.new.config import Config
from tf_gen.models.new.network import Definition, scores_of
from tf_gen.nn.randomness import Randomness


class Data(data.Data[Config]):
    def fitted_config(self, data: TrainingData) -> Config:
        config = super().fitted_config(data)
        if not config.class_conditional:
            return config
        return config.replace(classes=data.count_classes("--class_conditional", config.classes))


Work = Callable[[Mapping[str, Tensor], Randomness], Mapping[str, Tensor]]


class Methods(methods.Methods[Config]):
    """Each image is a batch of its own with its own key, so no user's code can make results depend on batches."""

    @functools.cached_property
    def network(self) -> Definition:
        return self.model.NETWORK(self.config, training=False)

    def probe(self) -> list[Tensor]:
        if self.config.image_shape is None:
            raise SettingError(
                "The checkpoint does not show the size of its images. Give --image_shape H W C."
            )
        labels = {"labels": tf.zeros([1], tf.int32)} if self.config.classes else {}
        inputs = {"images": tf.round(probe.pattern([1, *self.image_shape], 0, 255)), **labels}
        # Only the loss is probed, so that logging another score changes nothing.
        return [scores_of(self.network, inputs, Randomness(0))["loss"]]

    def _image_by_image(self, work: Work, rows: Mapping[str, Tensor]) -> dict[str, Tensor]:
        def one(row: Mapping[str, Tensor]) -> dict[str, Tensor]:
            batch = {key: x[None] for key, x in row.items() if key != "key"}
            return {key: tf.cast(x[0], tf.float32) for key, x in work(batch, Randomness(row["key"])).items()}

        self.probe()  # Variables cannot be created inside the loop.
        kinds = dict.fromkeys(one({key: x[0] for key, x in rows.items()}), tf.float32)
        found = tf.map_fn(one, rows, fn_output_signature=kinds)
        return {key: found[key] for key in kinds}

    def scores(self, **rows: Tensor) -> dict[str, Tensor]:
        return self._image_by_image(functools.partial(scores_of, self.network), rows)

    def samples(self, **rows: Tensor) -> Tensor:
        def draw(inputs: Mapping[str, Tensor], random: Randomness) -> dict[str, Tensor]:
            given = {"images": tf.zeros([1, *self.image_shape]), "temperature": inputs["temperature"][0]}
            return {"images": self.network.sample({**inputs, **given}, random)}

        return self._image_by_image(draw, rows)["images"]


def _keys(seed: int, site: str, indices: np.ndarray) -> np.ndarray:
    """The key of each image's randomness."""
    if seed < 0:
        raise SettingError(f"--seed must be at least 0, not {seed}.")
    return np.array([generator(seed, site, index).integers(2**62) for index in indices])


class Model(model.Model[Config]):
    CONFIG = Config
    DATA = Data
    METHODS = Methods
    NETWORK: ClassVar[type[Definition]] = Definition
    batch_size = 64
    methods: Methods

    def sampler_probe(self) -> probe.Digest:
        return probe.digest([*self.probe_arrays(), self.sample(1)])

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> Arrays:
        x = checked_images(images[indices], self.methods.channels)
        y = images.labels[indices] if self.classes and images.labels is not None else None
        labels = checked_labels(y, len(x), self.classes)
        return self.run(self.methods.scores, images=x, labels=labels, key=_keys(seed, "score", indices))

    def sample(
        self, n: int, y: ArrayLike | None = None, seed: int = 0, temperature: float = 1.0, first: int = 0
    ) -> np.ndarray:
        """Draw uint8 images."""
        labels, temperature = sample_labels(y, n, self.classes, first), checked_temperature(temperature)

        def work(rows: np.ndarray) -> Arrays:
            images = self.run(
                self.methods.samples,
                temperature=np.full(len(rows), temperature, np.float32),
                labels=None if labels is None else labels[rows],
                key=_keys(seed, "sample", first + rows),
            )
            if np.isnan(images).any():
                raise DivergenceError("The model gives values that are not finite.")
            return {"images": np.rint(images.clip(0, 255)).astype(np.uint8)}

        return self.in_chunks(np.arange(n), work, "sampling")["images"]
