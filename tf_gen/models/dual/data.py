"""Labelled images, each of which remembers its row in the file of marginal scores."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tf_gen.data.downloads import open_published
from tf_gen.data.image_set import Dataset
from tf_gen.data.options import ReadOptions
from tf_gen.data.splits import TrainingData
from tf_gen.models.pixelcnn import data as pixelcnn

# The attribute in which each training image carries its place in the file, through any hold-out.
FILE_ROW = "file row"
FEWEST_CLASSES = 10


class Data(pixelcnn.Data):
    def open_default(self, options: ReadOptions | None) -> Dataset:
        """--data_set only names the sample pictures."""
        return open_published("cifar10", self.config.data_dir, options)

    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        dataset = super().open(source, options)
        if source != self.config.data and source is not None and source == self.config.valid:
            return dataset
        name = "train" if "train" in dataset.splits else dataset.default_split
        images = dataset.splits[name]
        numbered = dataclasses.replace(images, attributes={FILE_ROW: np.arange(len(images))})
        return dataclasses.replace(dataset, splits={**dataset.splits, name: numbered})

    def fitted_config(self, data: TrainingData) -> Any:
        known = self.config.classes or max(FEWEST_CLASSES, data.count_classes("Dual learning"))
        config = self.config.replace(
            class_conditional=True, classes=data.count_classes("Dual learning", known)
        )
        return pixelcnn.Data(config).fitted_config(data)
