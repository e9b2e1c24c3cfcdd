"""A trained MMD-GAN: samples, the discriminator's scores, and measures of how close samples are to data."""

from __future__ import annotations

import functools
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import DataError, DivergenceError
from tf_gen.inference import methods, model, probe
from tf_gen.inference.arguments import (
    checked_images,
    checked_labels,
    checked_temperature,
    noise_per_image,
    sample_labels,
)
from tf_gen.metrics.inception import Inception
from tf_gen.metrics.pixels import pixel_statistics
from tf_gen.metrics.protocols import protocol_named
from tf_gen.metrics.scoring import Scorer
from tf_gen.models.mmd_gan import commands, original
from tf_gen.models.mmd_gan.architecture import Design
from tf_gen.models.mmd_gan.config import Config, EditOptions
from tf_gen.models.mmd_gan.data import Data
from tf_gen.models.mmd_gan.network import Networks
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.settings.config import Shapes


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


log = logging.getLogger(__name__)


def check_checkpoint(design: Design, checkpoint: Checkpoint, allow_more: bool = False) -> None:
    recorded = checkpoint.state.get("settings", {})
    original.check_fit(design, checkpoint.shapes, checkpoint.prefix, recorded, allow_more)


class Model(model.Model[Config]):
    CONFIG: ClassVar[Any] = Config
    DATA: ClassVar[Any] = Data
    METHODS: ClassVar[Any] = Methods
    NETWORK: ClassVar[type[Networks]] = Networks
    SCOPES: ClassVar[tuple[str, ...]] = ("gen/", "dis/")
    batch_size = 64

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return original.settings_in(shapes, prefix)

    @classmethod
    def weight_keys(cls, keys: Collection[str], weights: str) -> dict[str, str]:
        if cls.NETWORK is not Networks:
            return super().weight_keys(keys, weights)
        return {key: key for key in original.weights_among(dict.fromkeys(keys, ())) if weights == "raw"}

    @classmethod
    def original_step(cls, checkpoint: Checkpoint) -> int | None:
        return int(checkpoint["global_step"]) if "global_step" in checkpoint else None

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, config: Any, weights: str | None, devices: Devices | None = None
    ) -> Model:
        cls.check_fit(config, checkpoint)
        return super().from_checkpoint(checkpoint, config, weights, devices)

    @classmethod
    def check_fit(cls, config: Config, checkpoint: Checkpoint) -> None:
        """The design lists the variables of the stock networks only."""
        if cls.NETWORK is Networks:
            check_checkpoint(config.design, checkpoint, config.ignore_unused)

    def networks(self) -> Networks:
        return self.NETWORK(self.config.design, config=self.config)

    def build_networks(self) -> list[Tensor]:
        networks, labels = self.networks(), tf.zeros([1], tf.int32) if self.classes else None
        images = networks.generator(probe.pattern([1, self.config.design.code_size], -2, 2), labels)
        return [images, networks.discriminator(images, labels)]

    def variable_shapes(self) -> Shapes:
        return self.config.design.variables() if self.NETWORK is Networks else super().variable_shapes()

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.config.design.image_shape

    def generate(self, z: Any, y: Any = None) -> np.ndarray:
        """The images of the codes z [N, code size], in inference mode: float32 NHWC, not clipped."""
        design, codes = self.config.design, np.asarray(z, np.float32)
        if codes.ndim != 2 or codes.shape[1] != design.code_size:
            raise DataError(f"Codes must be an array [N,{design.code_size}], not of shape {codes.shape}.")

        def build(codes: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return {"images": self.networks().generator(codes, labels)}

        inputs = {"codes": codes, "labels": checked_labels(y, len(codes), self.classes)}
        return self.compute("generate", build, inputs)["images"]

    def discriminate(self, x: Any, y: Any = None) -> np.ndarray:
        """The discriminator's scores [N,d] of uint8 images, in inference mode."""
        images = checked_images(x, self.config.design.image_shape[2])
        self.config.check_images(images.shape[1:])

        def build(images: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return {"scores": self.networks().discriminator(to_signed_unit(images), labels)}

        inputs = {"images": images, "labels": checked_labels(y, len(images), self.classes)}
        return self.compute("discriminate", build, inputs)["scores"]

    def codes(self, indices: np.ndarray, seed: int) -> np.ndarray:
        size = self.config.design.code_size
        return noise_per_image(seed, "sample", indices, lambda random: random.standard_normal(size))

    def clipped_samples(self, indices: np.ndarray, y: Any, seed: int, temperature: float = 1.0) -> np.ndarray:
        """The samples of these numbers, as floats in [-1, 1]."""
        return np.clip(self.generate(checked_temperature(temperature) * self.codes(indices, seed), y), -1, 1)

    def edit(self, **options: Any) -> np.ndarray:
        """What `tf_gen edit` does; the keywords are its flags. Returns the images that it writes."""
        return commands.edit(self, EditOptions.of(options))

    def sample(
        self, n: int, y: Any = None, seed: int = 0, temperature: float = 1.0, first: int = 0
    ) -> np.ndarray:
        """uint8 NHWC. Temperature scales the codes."""
        labels = sample_labels(y, n, self.classes, first)

        def work(rows: np.ndarray) -> model.Arrays:
            images = self.clipped_samples(
                first + rows, None if labels is None else labels[rows], seed, temperature
            )
            if np.isnan(images).any():
                raise DivergenceError("The generator gives values that are not finite.")
            return {"images": from_signed_unit(images)}

        return self.in_chunks(np.arange(n), work, "sampling")["images"]

    def sample_scores(self, scorer: Scorer, real: Any, count: int, seed: int) -> dict[str, Any]:
        """IS, FID and KID of `count` samples, which take each class in turn."""

        def read(rows: np.ndarray) -> np.ndarray:
            return self.clipped_samples(rows, rows % self.classes if self.classes else None, seed)

        return scorer.compare(real, read, count, seed)

    def split_to_score(self, **options: Any) -> str | None:
        """The papers measure FID against the training images."""
        return "train" if any(options.values()) else None

    def score_images(
        self,
        images: ImageSet,
        seed: int = 0,
        cluster: Cluster | None = None,
        inception: str | None = None,
        protocol: str | None = None,
        reference: str | None = None,
        samples: int | None = None,
    ) -> model.Evaluation:
        """Two-sample statistics on pixels; and if any of the last four is given, IS, FID and KID."""
        self.config.check_images(images.shape)
        labels = checked_labels(images.labels, len(images), self.classes) if self.classes else None
        scores = {}
        if inception or protocol or reference or samples:
            named = protocol_named(protocol or "mmd_gan")
            with Inception.find(inception) as network:
                scorer = Scorer(network, named, self.show_progress)
                scores = self.sample_scores(
                    scorer, scorer.real(images, reference), samples or len(images), seed
                )
        elif self.show_progress and self.step is not None:  # a run's own model has no step
            log.info("These statistics are of pixels. --inception adds IS, FID and KID.")

        def counterparts(rows: np.ndarray) -> np.ndarray:
            return self.clipped_samples(rows, None if labels is None else labels[rows], seed)

        pixels = (cluster or Cluster()).from_chief(lambda: pixel_statistics(images, counterparts, seed))
        return model.Evaluation({**pixels, **scores}, {})
