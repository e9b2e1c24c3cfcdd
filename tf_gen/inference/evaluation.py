"""Scoring a model on the images that a user names, with the record of what the figure is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tf_gen.data import in_memory
from tf_gen.data.in_memory import DataSource
from tf_gen.errors import SettingError
from tf_gen.inference.held_out import ChosenImages, images_to_test
from tf_gen.inference.model import Evaluation, Model
from tf_gen.settings.options import SEEDS
from tf_gen.settings.reading import Reading


@dataclass(frozen=True)
class Scored:
    # What `tf_gen evaluate --json` prints.
    record: dict[str, Any]
    evaluation: Evaluation
    chosen: ChosenImages


def choose_images(
    model: Model[Any], data: DataSource | None, split: str | None, reading: Reading, **how: Any
) -> ChosenImages:
    """`images_to_test` for any form of data. `how` holds its keywords."""
    of_the_run = model.provenance.objects if model.provenance else {}
    with in_memory.named({**of_the_run, "images": data}) as names:
        source = None if data is None else os.fspath(names["images"])
        return images_to_test(model, source, split, reading.read_options(), **how)


def score(model: Model[Any], chosen: ChosenImages, seed: int, options: Mapping[str, Any]) -> Scored:
    """`options` are the family's own for `evaluate`."""
    if not (isinstance(seed, int) and 0 <= seed < SEEDS):
        raise SettingError(f"--seed must be a whole number from 0 to {SEEDS - 1:,}, not {seed!r}.")
    evaluation = model.score_images(chosen.images, seed, **options)
    return Scored(
        model.figure_record(evaluation, chosen.images, chosen.facts, seed, options), evaluation, chosen
    )
