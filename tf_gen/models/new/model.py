"""A trained new model: its scores, and its samples if it has any."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.order import generator
from tf_gen.data.splits import TrainingData
from tf_gen.errors import DivergenceError, SettingError
from tf_gen.inference import data, model, probe
from tf_gen.inference.arguments import checked_images, checked_labels, checked_temperature, sample_labels
from tf_gen.models.new.config import Config
from tf_gen.models.new.network import Definition, scores_of
from tf_gen.nn.randomness import Randomness


class Data(data.Data[Any]):
    def fitted_config(self, data: TrainingData) -> Any:
        config = super().fitted_config(data)
        if not config.class_conditional:
            return config
        return config.replace(classes=data.count_classes("--class_conditional", config.classes))


Work = Callable[[Mapping[str, Tensor], Randomness], Mapping[str, Tensor]]


class Model(model.Model[Any]):
    CONFIG: ClassVar[Any] = Config
    DATA: ClassVar[Any] = Data
    NETWORK: ClassVar[type[Definition]] = Definition
    batch_size = 64

    @functools.cached_property
    def definition(self) -> Definition:
        return self.NETWORK(self.config, training=False)

    def _probe_inputs(self) -> dict[str, Tensor]:
        if self.config.image_shape is None:
            raise SettingError(
                "The checkpoint does not show the size of its images. Give --image_shape H W C."
            )
        labels = {"labels": tf.zeros([1], tf.int32)} if self.classes else {}
        return {"images": tf.round(probe.pattern([1, *self.config.image_shape], 0, 255)), **labels}

    def build_networks(self) -> list[Tensor]:
        """Of the scores only the loss is probed, so that logging another one changes nothing."""
        return [scores_of(self.definition, self._probe_inputs(), Randomness(0))["loss"]]

    def sampler_probe(self) -> probe.Digest:
        return probe.digest([*self.probe_arrays(), self.sample(1)])

    def _image_by_image(
        self, name: str, work: Work, inputs: Any, indices: np.ndarray, seed: int
    ) -> model.Arrays:
        """Each image is a batch of its own with its own key, so no user's code can make results depend on batches."""

        def one(row: dict[str, Tensor]) -> dict[str, Tensor]:
            batch = {key: x[None] for key, x in row.items() if key != "key"}
            return {key: tf.cast(x[0], tf.float32) for key, x in work(batch, Randomness(row["key"])).items()}

        def build(**rows: Tensor) -> dict[str, Tensor]:
            self.build_networks()
            kinds = dict.fromkeys(one({key: x[0] for key, x in rows.items()}), tf.float32)
            found = tf.map_fn(one, rows, fn_output_signature=kinds)
            return {key: found[key] for key in kinds}

        if seed < 0:
            raise SettingError(f"--seed must be at least 0, not {seed}.")
        keys = np.array([generator(seed, name, index).integers(2**62) for index in indices])
        return self.compute(name, build, {**inputs, "key": keys})

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> model.Arrays:
        x = checked_images(images[indices], self.config.image_shape[-1])
        y = images.labels[indices] if self.classes and images.labels is not None else None
        inputs = {"images": x, "labels": checked_labels(y, len(x), self.classes)}
        return self._image_by_image(
            "score", functools.partial(scores_of, self.definition), inputs, indices, seed
        )

    def sample(
        self, n: int, y: Any = None, seed: int = 0, temperature: float = 1.0, first: int = 0
    ) -> np.ndarray:
        """uint8 NHWC."""
        labels, temperatures = (
            sample_labels(y, n, self.classes, first),
            np.array([checked_temperature(temperature)], np.float32),
        )

        def draw(inputs: Mapping[str, Tensor], random: Randomness) -> dict[str, Tensor]:
            given = {
                "images": tf.zeros([1, *self.config.image_shape]),
                "temperature": inputs["temperature"][0],
            }
            return {"images": self.definition.sample({**inputs, **given}, random)}

        def work(rows: np.ndarray) -> model.Arrays:
            inputs = {
                "temperature": temperatures.repeat(len(rows)),
                "labels": None if labels is None else labels[rows],
            }
            images = self._image_by_image("sample", draw, inputs, first + rows, seed)["images"]
            if np.isnan(images).any():
                raise DivergenceError("The model gives values that are not finite.")
            return {"images": np.rint(images.clip(0, 255)).astype(np.uint8)}

        return self.in_chunks(np.arange(n), work, "sampling")["images"]
