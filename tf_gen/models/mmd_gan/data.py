"""The original's records by name, and any other images at the size of the networks."""

from __future__ import annotations

import dataclasses
import logging
import re
from pathlib import Path
from typing import Any

from tf_gen.data.image_set import Dataset
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_published
from tf_gen.data.sources import missing
from tf_gen.data.splits import TrainingData
from tf_gen.data.transforms import fitted, padded, with_channels
from tf_gen.errors import DataError
from tf_gen.inference import data
from tf_gen.models.mmd_gan.architecture import FIRST
from tf_gen.models.mmd_gan.config import Config
from tf_gen.models.mmd_gan.published import MNIST_SHAPE

log = logging.getLogger(__name__)

_DOWNLOADS = {"mnist": "mnist", "fashion": "fashion_mnist", "cifar": "cifar10"}


class Data(data.Data[Config]):
    def open_default(self, options: ReadOptions | None) -> Dataset:
        config = self.config
        roots = [config.data_dir, "Data"] if config.data_dir == Config.data_dir else [config.data_dir]
        folders = [Path(root, f"{config.dataset}_NCHW").expanduser() for root in roots]
        for folder in (folder for folder in folders if folder.is_dir()):
            lone = folder / f"{config.dataset}.tfrecords"
            return self.open(str(lone if lone.exists() else folder), options)
        if config.dataset not in _DOWNLOADS:
            raise missing(f"mmd_gan {config.dataset}", folders[0])
        return open_published(_DOWNLOADS[config.dataset], config.data_dir, options)

    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        config, options = self.config, options or ReadOptions()
        sized = (config.architecture or config.image_shape) and not (options.size or options.channels)
        shape: Any = config.design.image_shape if sized else None
        options = dataclasses.replace(
            options, record_shape=shape, record_channels_first=config.image_format == FIRST
        )
        dataset = super().open(source, options)
        unnamed = source and not re.search("NCHW|NHWC", source)
        if unnamed and dataset.format == "TFRecords" and dataset.split().shape[2] > 1:
            log.warning(
                "Records that do not say otherwise are read as %s (see --image_format).", config.image_format
            )
        return dataset

    def adapt_sample(self, dataset: Dataset) -> Dataset:
        height, width, channels = self.config.design.image_shape
        fits = min(height, width) >= MNIST_SHAPE[0] and dataset.split().shape[:2] == MNIST_SHAPE[:2]
        resize = padded if fits else fitted
        return dataset.mapped(
            lambda x: x.mapped(lambda y: with_channels(resize(y, (height, width)), channels))
        )

    def fitted_config(self, data: TrainingData) -> Config:
        config, classes = self.config, self.config.n_class
        if config.classes or (
            classes is None and any(layer.is_conditional for layer in config.design.layers)
        ):
            classes = data.count_classes("A conditional model (--n-class)", config.classes)
        if config.sample_same_class and data.train.labels is None:
            raise DataError("--sample-same-class needs labels, and the training images have none.")
        config = config.replace(image_shape=data.train.shape, n_class=classes)
        config.check_images(data.train.shape)
        config.design.check_classes()
        return config
