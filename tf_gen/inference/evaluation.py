"""Scoring a model on the images that a user names, with the record of what the figure is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tf_gen.data import in_memory
from tf_gen.data.image_set import ImageSet
from tf_gen.data.in_memory import DataSource
from tf_gen.errors import SettingError
from tf_gen.inference.held_out import ChosenImages, Trained, images_to_test
from tf_gen.inference.runner import Arrays
from tf_gen.inference.sample_scores import Sampled, SampleTest
from tf_gen.settings.options import SEEDS
from tf_gen.settings.reading import Reading


@dataclass(frozen=True)
class Evaluation:
    """The scores of a set of images."""

    summary: dict[str, Any]
    # One value per image, in the order of the data. The first entry is the family's main score.
    per_image: Arrays

    @property
    def standard_error(self) -> float | None:
        """The main score's standard error over the images. A score of a whole set, or of one image, has none."""
        values = next(iter(self.per_image.values()), np.empty(0))
        if len(values) < 2 or not np.isfinite(values).all():
            return None
        return float(np.std(values, ddof=1, dtype=np.float64) / np.sqrt(len(values)))


class Scorable(Sampled, Protocol):
    def score_images(self, images: ImageSet, seed: int) -> Evaluation: ...

    def figure_record(
        self,
        evaluation: Evaluation,
        images: ImageSet,
        facts: Mapping[str, Any],
        seed: int,
        options: Mapping[str, Any],
    ) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Scored:
    """A model's figure, with the scores and the images behind it."""

    # What `tf_gen evaluate --json` prints.
    record: dict[str, Any]
    evaluation: Evaluation
    chosen: ChosenImages

    @property
    def scores(self) -> dict[str, float]:
        """The family's own scores, and those of the samples."""
        both = {**self.evaluation.summary, **self.record.get("sample_scores", {})}
        return {name: x for name, x in both.items() if isinstance(x, float)}


@dataclass(frozen=True)
class SampleReference:
    """A test of samples, and the real images that it holds them against."""

    test: SampleTest
    real: ChosenImages


def choose_images(
    model: Trained, data: DataSource | None, split: str | None, reading: Reading, **how: Any
) -> ChosenImages:
    """`images_to_test` for any form of data. `how` holds its keywords."""
    of_the_run = model.provenance.objects if model.provenance else {}
    with in_memory.named({**of_the_run, "images": data}) as names:
        source = None if data is None else os.fspath(names["images"])
        return images_to_test(model, source, split, reading.read_options(), **how)


def choose_reference(
    model: Sampled, test: SampleTest | None, data: DataSource | None, split: str | None, reading: Reading
) -> SampleReference | None:
    """The papers hold samples against the training images."""
    if test is None:
        return None
    real = choose_images(
        model, data, split, reading, prefer="train", needs_labels=False, accepts_trained=True
    )
    test.request(model, real.images, seed=0)
    return SampleReference(test, real)


def score(
    model: Scorable,
    chosen: ChosenImages,
    seed: int,
    options: Mapping[str, Any],
    reference: SampleReference | None = None,
) -> Scored:
    """`options` are the family's own for `evaluate`."""
    if not (isinstance(seed, int) and 0 <= seed < SEEDS):
        raise SettingError(f"--seed must be a whole number from 0 to {SEEDS - 1:,}, not {seed!r}.")
    # They have a dict of their own, since one of them is called `precision`, as a setting in the record is.
    samples = {"sample_scores": reference.test.scores(model, reference.real, seed)} if reference else {}
    evaluation = model.score_images(chosen.images, seed, **options)
    record = model.figure_record(evaluation, chosen.images, chosen.facts, seed, options)
    return Scored(record | samples, evaluation, chosen)
