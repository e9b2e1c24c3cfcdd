"""Which images a trained model is tested on. Every verb and mode asks here."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.labels import matched_if_possible, needed_labels
from tf_gen.data.options import ReadOptions
from tf_gen.data.splits import TESTING, held_out_rows, test_count
from tf_gen.errors import DataError, SettingError, UserError
from tf_gen.inference.data import NAME_THE_DATA
from tf_gen.inference.model import Model, Provenance
from tf_gen.settings.config import RunConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChosenImages:
    images: ImageSet
    # Each image's place in the split that it comes from.
    rows: np.ndarray
    # What a report says about them: data, format, split, and whether the run held them out of unsplit data.
    facts: dict[str, Any]


def _has_test_split(dataset: Dataset) -> bool:
    return "train" in dataset.splits and dataset.default_split != "train"


def _count(dataset: Dataset) -> int:
    return len(dataset.splits[dataset.default_split])


def _rows_of_the_run(dataset: Dataset, run: Provenance) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows that the run did not test on and those that it did, if this is the run's data."""
    images, recorded = dataset.splits[dataset.default_split], run.fingerprints["test"]
    rest, held = held_out_rows(len(images), test_count(len(images)), run.config.seed, TESTING)
    if images.subset(held).as_recorded(recorded):
        return rest, held
    return (held[:0], np.arange(len(images))) if images.as_recorded(recorded) else None


def _recognise(
    model: Model[Any], run: Provenance, dataset: Dataset, source: str | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """A conversion changes a fingerprint, so data that does not match is also read as the run read it."""
    if rows := _rows_of_the_run(dataset, run):
        return rows
    try:
        reader, options = model.DATA(run.config), run.config.read_options()
        as_trained = reader.open(source, options) if source or not run.config.data else None
    except UserError:
        return None
    same_count = as_trained is not None and _count(as_trained) == _count(dataset)
    return _rows_of_the_run(as_trained, run) if as_trained and same_count else None


def _names_the_runs_data(config: RunConfig, run: Provenance, source: str | None) -> bool:
    if source is None or run.config.data is None:
        alike = all(getattr(config, name) == getattr(run.config, name) for name in config.DATA_SETTINGS)
        return run.has_record and alike and source == run.config.data
    return Path(source).expanduser().resolve() == Path(run.config.data).expanduser().resolve()


def _remembered(run: Provenance | None, is_its_data: bool) -> ReadOptions:
    """A run's conversions apply to any data. What it was told about labels, range and layout is of its own."""
    options = run.config.read_options() if run else ReadOptions()
    return options if is_its_data else ReadOptions(options.size, options.channels)


def _with_the_models_labels(model: Model[Any], images: ImageSet, is_its_data: bool) -> ImageSet:
    if not model.classes or (is_its_data and not model.class_names):
        return images
    return matched_if_possible(images, model.class_names, model.classes, "the")


def images_to_test(
    model: Model[Any],
    source: str | None = None,
    split: str | None = None,
    options: ReadOptions | None = None,
    *,
    config: RunConfig | None = None,
    prefer: str | None = None,
    needs_labels: bool = True,
) -> ChosenImages:
    """Choose the test split; of a run's own data that has none, the images that the run held out.

    `source` defaults to the run's data. A trainer passes the `config` whose flags name the data, and may
    then fall back on its original's data set. `prefer` is a split to take if the data has it.
    """
    run, reader = model.provenance, model.DATA(config or model.config)
    source = source or reader.config.data
    if source is None and config is None and not (run and run.has_record):
        raise SettingError(NAME_THE_DATA)
    is_its_data = run is not None and _names_the_runs_data(reader.config, run, source)
    options = _remembered(run, is_its_data).overridden_by(reader.config.read_options()).overridden_by(options)
    dataset, title = reader.open(source, options), source or "The default data"
    split = split or (prefer if prefer in dataset.splits else None)
    rows, is_part = None, split is None or (split in ("train", "test") and split not in dataset.splits)
    if run and run.fingerprints and not _has_test_split(dataset):
        found = _recognise(model, run, dataset, source)
        if found is None and split is None and is_its_data:
            raise DataError(
                f"{title} has changed since the run was trained on it, so the images that it held out cannot "
                "be found. `tf_gen evaluate --split all` scores every image, those trained on included."
            )
        if found and is_part and len(found[0]):
            split, rows = split or "test", found[split != "train"]
            total, kind = _count(dataset), "held out" if split == "test" else "did not test on"
            log.info(
                "%s has no split: taking the %d of %d images that the run %s.", title, len(rows), total, kind
            )
        elif found and split in (None, "all", dataset.default_split):
            log.warning("The model was trained on %s of these images.", "most" if len(found[0]) else "all")
    if rows is None:
        images = dataset.split(split)
    else:
        images = dataset.splits[dataset.default_split].subset(rows)
        images, rows = images.without_damaged(), rows if images.damaged is None else rows[~images.damaged]
    images = _with_the_models_labels(model, images, is_its_data)
    has_vectors = model.config.vector_labels and images.vectors is not None
    if model.classes and images.label_fault and needs_labels and not has_vectors:
        needed_labels(images, "A conditional model")
    facts = {"data": source, "format": dataset.format, "split": split or dataset.default_split}
    return ChosenImages(
        images if source else reader.default_at_model_size(images),
        np.arange(len(images)) if rows is None else rows,
        {**facts, "held_out": rows is not None and split == "test"},
    )
