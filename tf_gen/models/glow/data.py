"""The data of Glow's named problems, and any other data at --image_size."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.data.augmentation import block_means, random_affine, random_crop
from tf_gen.data.downloads import open_published
from tf_gen.data.formats.common import ReadOptions
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.order import generator
from tf_gen.data.pairs import open_paired
from tf_gen.data.reading import SAMPLE, open_dataset
from tf_gen.data.transforms import fitted, padded, with_channels
from tf_gen.errors import SettingError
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
    """Digits and the built-in images are padded to 32x32; only `--problem mnist` repeats grey to RGB."""

    def convert(images: np.ndarray) -> np.ndarray:
        images = padded(images, (SMALL_SIDE,) * 2) if images.shape[1:3] == (28, 28) else images
        return with_channels(images, 3) if repeat and images.shape[-1] == 1 else images

    repeat = config.problem == "mnist" or (source == SAMPLE and config.channels == 3)
    return (
        dataset.mapped(lambda x: x.mapped(convert))
        if config.problem == "mnist" or source == SAMPLE
        else dataset
    )


def open_problem(config: FlowConfig, source: str | None, options: ReadOptions | None = None) -> Dataset:
    problem, side, options = PROBLEMS[config.problem], side_of(config, source), options or ReadOptions()
    if source is None and problem.records is None:
        dataset = open_published(config.problem, config.data_dir or "data")
    elif source == SAMPLE or (source is not None and config.problem == "mnist"):
        dataset = open_dataset(source, options)
    else:
        if side and not options.size:
            change = {"crop" if config.problem == "lsun_realnvp" else "size": (side, side)}
            options = dataclasses.replace(options, **change)  # type: ignore[arg-type]
        folder = Path(config.data_dir or f"data/{problem.records}", config.category)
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


def test_images(config: FlowConfig, images: ImageSet) -> ImageSet:
    chosen = images.subset(np.arange(len(images))[: config.n_test if config.n_test > 0 else None])
    return chosen.mapped(lambda x: at_model_size(config, x))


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


def open_pairs(
    config: FlowConfig, source: str | None, partner: str | None, options: ReadOptions | None
) -> Dataset:
    """Joint Glow's data. Digits and the built-in images are paired with their negatives."""
    if partner is None and (source == SAMPLE or config.problem == "mnist"):
        single = open_problem(config, source, options)
        return single.mapped(lambda images: images.mapped(lambda x: np.concatenate([x, 255 - x], axis=-1)))
    if source is None and config.problem != "edges2shoes":
        raise SettingError(f"--problem {config.problem} has no pairs. Use mnist, edges2shoes, or --data.")
    if side := side_of(config, source):
        options = (
            options
            if options and options.size
            else dataclasses.replace(options or ReadOptions(), size=(side, side))
        )
    # The original reads ../edges2shoes_32, and ignores --data_dir.
    places = [config.data_dir] if config.data_dir else ["../edges2shoes_32", "data/edges2shoes_32"]
    return open_paired(source or next((x for x in places if Path(x).exists()), places[-1]), partner, options)
