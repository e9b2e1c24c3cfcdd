"""How a family reads images: for training, for --valid, and for the subcommands."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from typing import Generic

import numpy as np

from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.labels import matched_if_possible
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import SAMPLE, open_dataset
from tf_gen.data.splits import TrainingData, for_training, validation_split
from tf_gen.data.usage import Usage
from tf_gen.errors import DamagedPicturesError, SettingError
from tf_gen.settings.config import ConfigT

log = logging.getLogger(__name__)

NAME_THE_DATA = "Name the images with --data (`--data sample` is built in)."


class Data(Generic[ConfigT]):
    """A family's subclass adds its original's data sets, and the conversions that its networks need."""

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        """Open a path or `sample`. With no source, open the data that the original's own flags name."""
        if source is None:
            return self.open_default(options)
        dataset = open_dataset(source, options)
        return self.adapt_sample(dataset) if source == SAMPLE else dataset

    def open_default(self, options: ReadOptions | None) -> Dataset:
        raise SettingError(NAME_THE_DATA)

    def adapt_sample(self, dataset: Dataset) -> Dataset:
        """Pad, repeat or pair the built-in 28x28 grey images, as the family needs."""
        return dataset

    def default_at_model_size(self, images: ImageSet) -> ImageSet:
        """Convert default data for scoring, in a family that opens it at another size in order to train."""
        return images

    def with_scorable_test(self, dataset: Dataset) -> Dataset:
        """A conditional model is tested on the validation split where the test split's labels are withheld."""
        config, test = self.config, dataset.splits.get("test")
        is_conditional = getattr(config, config.CONDITION_SETTING or "classes", None)
        if not is_conditional or test is None or "valid" not in dataset.splits:
            return dataset
        if test.label_fault or test.conditions(slice(0)) is not None:
            return dataset
        log.info("The test images have no labels, so the validation images are tested on.")
        return replace(dataset, splits={name: x for name, x in dataset.splits.items() if x is not test})

    def _split_up(self, options: ReadOptions, earlier: Usage, resumes: bool) -> TrainingData:
        config, damaged = self.config, list[str]()
        valid: int | ImageSet | None = None
        if config.valid is not None and config.valid.isdigit():
            valid = int(config.valid)
        elif config.valid is not None:
            dataset = self.open(config.valid, options)
            valid = validation_split(
                dataset, config.valid, earlier.fingerprints.get("valid") if resumes else None
            )
            damaged += dataset.damaged
        dataset = self.with_scorable_test(self.open(config.data, options))
        data = for_training(dataset, valid, config.hold_out, earlier, resumes)
        data.read_held_out()
        return replace(data, damaged=[*data.damaged, *damaged])

    def _knows_every_class(self, images: ImageSet) -> bool:
        config, count = self.config, self.config.classes or 0
        matched = matched_if_possible(images, config.class_names or images.class_names, count, "the")
        if config.vector_labels:
            return matched.vectors is not None
        return matched.labels is not None and matched.labels.max() < count

    def for_training(
        self, earlier: Usage | None = None, resumes: bool = False, takes_new_classes: bool = False
    ) -> TrainingData:
        """Open and divide the data. `earlier` is the usage of the run's parent, or its own if it `resumes`.

        With `takes_new_classes`, the data's classes replace the config's unless it knows them all.
        """
        earlier = earlier or Usage()
        # A large folder is searched for damaged pictures only once one of them has been met.
        options = self.config.read_options()
        try:
            data = self._split_up(replace(options, checks_all=False), earlier, resumes)
        except DamagedPicturesError as error:
            if not options.skip_damaged:
                raise error.with_all() from None
            data = self._split_up(replace(options, checks_all=True), earlier, resumes)
        if takes_new_classes and not self._knows_every_class(data.train):
            self.config = self.config.replace(classes=None, class_names=None, vector_labels=False)
        return data.for_classes(self.config.class_names, self.config.classes)

    def check_every_picture(self) -> None:
        """Raise an error that names all the damaged pictures of --data, if it has any."""
        self.open(self.config.data, replace(self.config.read_options(), checks_all=True))

    def config_for(self, data: TrainingData) -> ConfigT:
        """`fitted_config`, with what every run remembers about its data."""
        config = self.fitted_config(data)
        classes = config.classes
        names = (config.class_names or data.train.class_names)[:classes] if classes else None
        config = config.replace(vector_labels=bool(classes) and data.train.vectors is not None)
        return config.replace(class_names=names or None, damaged_pictures=tuple(data.damaged))

    def fitted_config(self, data: TrainingData) -> ConfigT:
        """Fill in the settings that the data decides. It raises if the family cannot train on the data."""
        return self.config.replace(image_shape=data.train.shape)

    def like_the_model(self) -> ReadOptions:
        shape = self.config.image_shape
        own = ReadOptions((shape[0], shape[1]) if shape else None, self.config.channels)
        return own.overridden_by(self.config.read_options())

    def open_to_edit(self, source: str) -> Dataset:
        """Open pictures that a user brings, which need no labels, at the model's size."""
        return self.open(source) if source == SAMPLE else open_dataset(source, self.like_the_model())

    def pictures(self, source: str | None, flag: str, most: int | None = None) -> np.ndarray:
        """Read the first images of what `flag` names for `tf_gen edit`. `sample:N` is one built-in picture."""
        if source is None:
            raise SettingError(f"Name the images with {flag}.")
        name, _, number = source.partition(":")
        if name != SAMPLE or not number.isdecimal() or Path(source).exists():
            return self.open_to_edit(source).split()[:most]
        images = self.open_to_edit(SAMPLE).split()
        if int(number) >= len(images):
            raise SettingError(
                f"The built-in pictures are {SAMPLE}:0 to {SAMPLE}:{len(images) - 1}, not {source}."
            )
        return images[[int(number)]]
