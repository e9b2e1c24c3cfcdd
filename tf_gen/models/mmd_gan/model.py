"""A trained MMD-GAN: samples, the discriminator's scores, and measures of how close samples are to data."""

from __future__ import annotations

import functools
import logging
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import DataError, DivergenceError
from tf_gen.inference import methods, model, probe
from tf_gen.inference.arguments import (
    checked_labels,
    checked_temperature,
    noise_per_image,
    sample_labels,
)
from tf_gen.inference.runner import Arrays
from tf_gen.metrics.inception import Inception
from tf_gen.metrics.pixels import pixel_statistics
from tf_gen.metrics.protocols import protocol_named
from tf_gen.metrics.scoring import Comparison, Scorer
from tf_gen.models.mmd_gan import commands, original
from tf_gen.models.mmd_gan.config import Config, EditOptions
from tf_gen.models.mmd_gan.data import Data
from tf_gen.models.mmd_gan.network import Networks
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness
from tf_gen.parallel.cluster import Cluster
from tf_gen.settings.config import Shapes

log = logging.getLogger(__name__)


class Methods(methods.Methods[Config]):
    NAMES: ClassVar[tuple[str, ...]] = ("generate", "discriminate", "sample")

    @functools.cached_property
    def network(self) -> Networks:
        return self.model.NETWORK(self.config.design, config=self.config)

    def probe(self) -> list[Tensor]:
        labels = tf.zeros([1], tf.int32) if self.config.classes else None
        images = self.signed_images(probe.pattern([1, *self.code_shape], -2, 2), labels)
        return [images, self.network.discriminator(images, labels)]

    def check_images(self, shape: tuple[int, ...]) -> None:
        self.config.check_images(shape)

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (self.config.design.code_size,)

    def signed_images(self, z: Tensor, y: Tensor = None) -> Tensor:
        """The generator's own output, on the scale -1..1."""
        return self.network.generator(z, y)

    def generate(self, z: Tensor, y: Tensor = None) -> Tensor:
        return (self.signed_images(z, y) + 1) * 127.5

    def discriminate(self, x: Tensor, y: Tensor = None) -> Tensor:
        return self.network.discriminator(to_signed_unit(x), y)

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        codes = temperature * methods.normal(Randomness(seed), "code", [n, *self.code_shape])
        return tf.clip_by_value(self.generate(codes, y), 0, 255)


class Model(model.Model[Config]):
    CONFIG = Config
    DATA = Data
    FORMAT = original.Format
    METHODS = Methods
    NETWORK: ClassVar[type[Networks]] = Networks
    batch_size = 64
    methods: Methods

    def variable_shapes(self) -> Shapes:
        return self.config.design.variables() if self.NETWORK is Networks else super().variable_shapes()

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.config.design.image_shape

    def generate(self, z: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """The images of the codes z [N, code size], in inference mode: float32 NHWC, not clipped."""
        design, codes = self.config.design, np.asarray(z, np.float32)
        if codes.ndim != 2 or codes.shape[1] != design.code_size:
            raise DataError(f"Codes must be an array [N,{design.code_size}], not of shape {codes.shape}.")
        return self.run(self.methods.signed_images, z=codes, y=checked_labels(y, len(codes), self.classes))

    def discriminate(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """The discriminator's scores [N,d] of uint8 images, in inference mode."""
        images = self.checked_images(x)
        return self.run(self.methods.discriminate, x=images, y=checked_labels(y, len(images), self.classes))

    def codes(self, indices: np.ndarray, seed: int) -> np.ndarray:
        size = self.config.design.code_size
        return noise_per_image(seed, "sample", indices, lambda random: random.standard_normal(size))

    def clipped_samples(
        self, indices: np.ndarray, y: ArrayLike | None, seed: int, temperature: float = 1.0
    ) -> np.ndarray:
        """The samples of these numbers, as floats in [-1, 1]."""
        return np.clip(self.generate(checked_temperature(temperature) * self.codes(indices, seed), y), -1, 1)

    def edit(self, **options: Any) -> np.ndarray:
        """What `tf_gen edit` does; the keywords are its flags. Returns the images that it writes."""
        return commands.edit(self, EditOptions.of(options))

    def sample(
        self, n: int, y: ArrayLike | None = None, seed: int = 0, temperature: float = 1.0, first: int = 0
    ) -> np.ndarray:
        """Draw uint8 images. The temperature scales the codes."""
        labels = sample_labels(y, n, self.classes, first)

        def work(rows: np.ndarray) -> Arrays:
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

        return Comparison(real, scorer.generated(read, count, seed), seed).scores(with_neighbours=False)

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
