"""Which images a trained model is tested on. Every subcommand and mode asks here."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.labels import matched_if_possible, needed_labels
from tf_gen.data.options import ReadOptions
from tf_gen.data.usage import Usage
from tf_gen.errors import DataError, SettingError, UserError
from tf_gen.inference.data import NAME_THE_DATA, Data
from tf_gen.settings.config import RunConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Provenance:
    """The settings and the data of the run that wrote a checkpoint."""

    # The settings that were stored, and the same with defaults for the rest.
    settings: Mapping[str, Any]
    config: RunConfig
    usage: Usage
    # run.json. A checkpoint away from it does not know where its data lay.
    record: Mapping[str, Any]
    prefix: Path
    # The data that the run was given as Python objects, by setting, for as long as the program holds its `Run`.
    objects: Mapping[str, Any] = field(default_factory=dict)


class Trained(Protocol):
    """A model, as far as the choice of its test images needs it."""

    provenance: Provenance | None

    @property
    def DATA(self) -> type[Data[Any]]: ...

    @property
    def config(self) -> RunConfig: ...


@dataclass(frozen=True)
class ChosenImages:
    """The images that a model is tested on, and where they come from."""

    images: ImageSet
    # Each image's place in the split that it comes from.
    rows: np.ndarray
    # What a report says about them: data, format, split, held_out, and how many the model was trained_on.
    facts: dict[str, Any]


def same_path(first: str, second: str) -> bool:
    return Path(first).expanduser().resolve() == Path(second).expanduser().resolve()


def _as_the_run_read(kind: type[Data[Any]], run: Provenance, source: str | None) -> Dataset | None:
    try:
        return kind(run.config).open(source, run.config.read_options())
    except UserError:
        return None


def usage_with_keys(kind: type[Data[Any]], run: Provenance, source: str | None) -> Usage:
    """The run's usage. Format 1 stored no keys, so they are worked out from its data, or from a copy at `source`."""
    if run.usage.seed is not None:
        for place in dict.fromkeys(filter(None, (run.config.data, source))):
            dataset = _as_the_run_read(kind, run, place)
            if dataset and (usage := run.usage.recovered_from(dataset)):
                return usage
    return run.usage


def _names_the_runs_data(config: RunConfig, run: Provenance, source: str | None) -> bool:
    if source is None or run.config.data is None:
        alike = all(getattr(config, name) == getattr(run.config, name) for name in config.data_settings())
        return bool(run.record) and alike and source == run.config.data
    return same_path(source, run.config.data)


def _remembered(run: Provenance | None, is_its_data: bool) -> ReadOptions:
    """The run's reading flags. Only its conversions apply to other data than its own."""
    options = run.config.read_options() if run else ReadOptions()
    return options if is_its_data else ReadOptions(options.size, options.channels)


def _with_the_models_labels(model: Trained, images: ImageSet, is_its_data: bool) -> ImageSet:
    if not model.config.classes or (is_its_data and not model.config.class_names):
        return images
    return matched_if_possible(images, model.config.class_names or (), model.config.classes, "the")


@dataclass(frozen=True)
class _Data:
    """A data set, and what a model's run has done with it."""

    dataset: Dataset
    title: str
    usage: Usage
    # If it is the run's own data: the rows of its default split on which the run tested.
    tested: np.ndarray | None = None

    @property
    def whole(self) -> ImageSet:
        return self.dataset.splits[self.dataset.default_split]

    def test_rows(self) -> np.ndarray:
        """The run's own test images; of other data, those that the model has neither learnt from nor been chosen by."""
        if self.tested is not None:
            return self.tested
        return np.flatnonzero(~self.usage.has_seen(self.whole, "train", "valid"))

    def held_rows(self, split: str) -> np.ndarray | None:
        """The rows of unsplit data that stand for one of the run's splits, if there are any."""
        if self.dataset.has_test_split or split == "all" or not self.usage.fingerprints:
            return None
        rows = self.test_rows() if split == "test" else np.flatnonzero(self.usage.has_seen(self.whole, split))
        return rows if 0 < len(rows) < len(self.whole) else None


def _recognised(
    model: Trained, dataset: Dataset, source: str | None, options: ReadOptions, must_match: bool
) -> _Data:
    """Find out whether this is the run's data, which a `must_match` says that it should be."""
    run, title = model.provenance, source or "The default data"
    if not (run and run.usage.fingerprints):
        return _Data(dataset, title, Usage())
    usage, tested = run.usage, run.usage.test_rows(dataset)
    # A conversion changes a fingerprint.
    if tested is None and must_match and (as_trained := _as_the_run_read(model.DATA, run, source)):
        tested = usage.test_rows(as_trained)
    if usage.seed is not None and not (dataset.has_test_split and tested is not None):
        read_otherwise = source if options != run.config.read_options() else None
        usage = usage.recovered_from(dataset) or usage_with_keys(model.DATA, run, read_otherwise)
    return _Data(dataset, title, usage, tested)


def _default_rows(data: _Data, accepts_trained: bool) -> np.ndarray:
    rows, total = data.test_rows(), len(data.whole)
    if not len(rows) and accepts_trained:
        return np.arange(total)
    if not len(rows):
        raise DataError(
            f"The model was trained or chosen on all {total:,} images of {data.title}, so none is left to test on. "
            f"--split {data.dataset.default_split} scores them all the same."
        )
    if len(rows) < total:
        log.info("%s: taking the %d of %d images that the run held out.", data.title, len(rows), total)
    return rows


def images_to_test(
    model: Trained,
    source: str | None = None,
    split: str | None = None,
    options: ReadOptions | None = None,
    *,
    config: RunConfig | None = None,
    prefer: str | None = None,
    needs_labels: bool = True,
    accepts_trained: bool = False,
) -> ChosenImages:
    """Choose the test split, or unsplit data, without the images that the model was trained on.

    `source` defaults to the run's data. A trainer passes the `config` whose flags name the data, and may
    then fall back on its original's data set. `prefer` is a split to take if there is one. Data that holds
    nothing but training images is refused, unless the caller `accepts_trained`.
    """
    run, reader, is_named = model.provenance, model.DATA(config or model.config), source is not None
    source = source or reader.config.data
    if source is None and config is None and not (run and run.record):
        raise SettingError(NAME_THE_DATA)
    is_its_data = run is not None and _names_the_runs_data(reader.config, run, source)
    options = _remembered(run, is_its_data).overridden_by(reader.config.read_options()).overridden_by(options)
    dataset = reader.with_scorable_test(reader.open(source, options))
    data = _recognised(model, dataset, source, options, is_its_data)
    if prefer and not split:
        split = (
            prefer
            if prefer in dataset.splits or data.held_rows(prefer) is not None
            else dataset.default_split
        )
    # Without keys, the training images among changed data cannot be told from the others.
    can_tell = is_named and (dataset.has_test_split or bool(data.usage.keys))
    if is_its_data and data.usage.fingerprints and data.tested is None and not (split or can_tell):
        remedy = (
            "--data names it as new data"
            if data.usage.keys or dataset.has_test_split
            else "--split all scores every image, those trained on included"
        )
        raise DataError(
            f"{data.title} has changed since the run was trained on it, so the images that it tested on cannot "
            f"be found. {remedy}."
        )
    rows = _default_rows(data, accepts_trained) if split is None else data.held_rows(split)
    is_part = rows is not None and len(rows) < len(data.whole)
    if rows is not None and is_part:
        images, split = data.whole.subset(rows), split or "test"
        images, rows = images.without_damaged(), rows if images.damaged is None else rows[~images.damaged]
    else:
        images = dataset.split(split)
        rows = np.arange(len(images))
    facts = {
        "data": source,
        "format": dataset.format,
        "split": split or dataset.default_split,
        "held_out": is_part and split == "test",
        "trained_on": int(data.usage.has_seen(images, "train").sum()),
    }
    images = _with_the_models_labels(model, images, is_its_data)
    has_vectors = model.config.vector_labels and images.vectors is not None
    if model.config.classes and images.label_fault and needs_labels and not has_vectors:
        needed_labels(images, "A conditional model")
    return ChosenImages(images if source else reader.default_at_model_size(images), rows, facts)
