"""The data of Glow's named problems, and any other data at --image_size."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.data.augmentation import block_means, random_affine, random_crop
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.options import ReadOptions
from tf_gen.data.order import generator
from tf_gen.data.reading import SAMPLE, open_dataset, open_published
from tf_gen.data.sources import missing
from tf_gen.data.splits import TrainingData
from tf_gen.data.transforms import fitted, padded, with_channels
from tf_gen.errors import DataError, SettingError
from tf_gen.inference import data
from tf_gen.models.glow.config import PROBLEMS, FlowConfig

SMALL_SIDE = 32


def side_of(config: FlowConfig, source: str | None) -> int | None:
    """The side that the flow models; None for a user's images at their own size."""
    if config.image_size > 0:
        return config.image_size
    return PROBLEMS[config.problem].size if source is None or config.problem == "lsun_realnvp" else None


def _randomly_cropped(images: ImageSet, indices: np.ndarray, random: np.random.Generator) -> np.ndarray:
    assert images.uncropped is not None
    return np.stack([random_crop(images.uncropped(index), images.shape[:2], random) for index in indices])


def _with_fixed_crops(images: ImageSet) -> ImageSet:
    """lsun_realnvp is scored on random crops too. Each image always gets the same one."""

    def read(indices: np.ndarray) -> np.ndarray:
        return np.concatenate([_randomly_cropped(images, i[None], generator(0, "crop", i)) for i in indices])

    return dataclasses.replace(images, read=read) if images.uncropped else images


def as_small_problem(dataset: Dataset, config: FlowConfig, source: str | None) -> Dataset:
    """Pad digits and the built-in images to 32x32; only `--problem mnist` repeats grey to RGB."""

    def convert(images: np.ndarray) -> np.ndarray:
        images = padded(images, (SMALL_SIDE,) * 2) if pads and images.shape[1:3] == (28, 28) else images
        return with_channels(images, 3) if repeat and images.shape[-1] == 1 else images

    # A model that learnt from 28x28 images would find the padding almost free to predict.
    pads = config.problem == "mnist" or config.data == SAMPLE or (config.image_shape or ())[:2] != (28, 28)
    repeat = config.problem == "mnist" or (source == SAMPLE and config.channels == 3)
    return (
        dataset.mapped(lambda x: x.mapped(convert))
        if config.problem == "mnist" or source == SAMPLE
        else dataset
    )


def open_problem(config: FlowConfig, source: str | None, options: ReadOptions | None = None) -> Dataset:
    problem, side, options = PROBLEMS[config.problem], side_of(config, source), options or ReadOptions()
    if source is None and problem.records is None:
        dataset = open_published(config.problem, config.data_dir or "data", options)
    elif source == SAMPLE or (source is not None and config.problem == "mnist"):
        dataset = open_dataset(source, options)
    else:
        if side and not options.size:
            change = {"crop" if config.problem == "lsun_realnvp" else "size": (side, side)}
            options = dataclasses.replace(options, **change)  # type: ignore[arg-type]
        folder = Path(config.data_dir or f"data/{problem.records}", config.category)
        if source is None and not folder.expanduser().exists():
            raise missing(f"glow {config.problem}", folder)
        return open_dataset(source or folder, options).mapped(_with_fixed_crops)
    dataset = as_small_problem(dataset, config, source)
    shrunk_later = source is None and side and SMALL_SIDE % side == 0
    if side is None or shrunk_later or options.size:
        return dataset
    return dataset.mapped(lambda images: images.mapped(lambda x: fitted(x, (side, side))))


def at_model_size(config: FlowConfig, images: np.ndarray) -> np.ndarray:
    """Block means down to the flow's size, floored to uint8."""
    assert config.image_shape is not None
    return np.clip(np.floor(block_means(images, images.shape[1] // config.image_shape[0])), 0, 255).astype(
        np.uint8
    )


def first_n_test(config: FlowConfig, images: ImageSet) -> ImageSet:
    return images.subset(np.arange(len(images))[: config.n_test if config.n_test > 0 else None])


def training_images(
    config: FlowConfig, images: ImageSet, indices: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    if config.problem == "lsun_realnvp" and images.uncropped:
        return _randomly_cropped(images, indices, random)
    batch = images[indices]
    if config.dal and PROBLEMS[config.problem].records is None:
        strong = config.dal == 2 and config.problem == "cifar10"
        # The shear really is in degrees, and so all but absent.
        more: dict[str, Any] = (
            {"degrees": 15, "shear_degrees": 0.02, "zoom": 0.1, "flip": True} if strong else {}
        )
        batch = np.stack([random_affine(image, random, shift=0.1, **more) for image in batch])
    return at_model_size(config, batch)


class Data(data.Data[FlowConfig]):
    # The images that lie one after another along the channels of an example.
    DOMAINS = 1

    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        return open_problem(self.config, source, options)

    def _flow_size(self, images: ImageSet) -> tuple[int, int]:
        """Some problems are shrunk to --image_size only after their augmentation."""
        return images.shape[:2] if self.config.image_size < 0 else (self.config.image_size,) * 2

    def default_at_model_size(self, images: ImageSet) -> ImageSet:
        config = self.config.replace(image_shape=self._flow_size(images))
        return images.mapped(lambda x: at_model_size(config, x))

    def fitted_config(self, data: TrainingData) -> FlowConfig:
        config, size, channels = self.config, self._flow_size(data.train), data.train.shape[2] // self.DOMAINS
        config.check_size(*size)
        if config.resize and data.train.shape[:2] != size:
            raise SettingError(f"--resize {config.resize} and --image_size {size[0]} disagree. Give one.")
        if config.channels not in (None, channels):
            raise DataError(
                f"The checkpoint models {config.channels} channels, but the images have {channels}."
            )
        known = config.classes or (PROBLEMS[config.problem].classes if config.data is None else None)
        classes = data.count_conditions("--ycond", known) if config.ycond else None
        if config.has_classifier:
            data.count_classes("The classifier of --weight_y", classes)
        config = config.replace(image_shape=(*size, channels), channels=channels, classes=classes)
        for name in ("n_batch_train", "n_batch_init"):
            config.local_batch(name)
        return config
