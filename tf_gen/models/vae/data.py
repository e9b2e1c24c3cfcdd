"""The original's data sets by name, and the conversions that the models need."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np

from tf_gen.data.image_set import Dataset
from tf_gen.data.reading import open_dataset
from tf_gen.data.transforms import binarised, fitted, padded, with_channels
from tf_gen.errors import NotFoundError, SettingError

log = logging.getLogger(__name__)

_PROBED_IMAGES = 64


def _places(name: str, size: int) -> tuple[str, tuple[str, ...]]:
    """A split's file or folder, and the sub-folders of the data folder in which it may lie."""
    if name == "celeba":
        return f"celeba{size}-{{}}", ("", "celeba", "CelebA")
    if name == "church_outdoor":
        return "{}", (name, "")
    if name == "binarized-mnist":
        return f"{name}-{{}}.npz", ("", name, "mnist")
    raise SettingError(
        f"--data_set must be celeba, church_outdoor or binarized-mnist, not {name!r}. For others use --data."
    )


def open_named(name: str, data_dir: Path, size: int) -> Dataset:
    """The original tests on the split that it calls `valid`."""
    pattern, folders = _places(name, size)
    options = [{split: data_dir / x / pattern.format(split) for split in ("train", "valid")} for x in folders]
    for paths in options:
        if all(path.exists() for path in paths.values()):
            return Dataset({split: open_dataset(path).split("all") for split, path in paths.items()}, name)
    raise NotFoundError(
        f"--data_set {name} needs {options[0]['train']} and {options[0]['valid']} (see --data_dir). "
        "Put them there, or name other images with --data (`--data sample` is built in)."
    )


def as_binary(dataset: Dataset) -> Dataset:
    probe = dataset.split()[:_PROBED_IMAGES]
    if probe.max() > 1 and not np.isin(probe, (0, 255)).all():
        log.info("The model is binary: grey levels above 127 count as white, and the rest as black.")
    return dataset.mapped(lambda images: images.mapped(binarised))


def adapted_sample(dataset: Dataset, size: int, channels: int) -> Dataset:
    def convert(images: np.ndarray) -> np.ndarray:
        return with_channels((padded if size == 32 else fitted)(images, (size, size)), channels)

    return dataset.mapped(lambda images: images.mapped(convert))
