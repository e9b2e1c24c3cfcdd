"""The original's data sets by name, and the conversions that the models need."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np

from tf_gen.data.image_set import Dataset
from tf_gen.data.masks import Masks
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.data.sources import missing
from tf_gen.data.splits import TrainingData
from tf_gen.data.transforms import binarised, fitted, padded, with_channels
from tf_gen.errors import DataError, SettingError
from tf_gen.inference import data
from tf_gen.models.vae.config import NO_MASK, Config
from tf_gen.models.vae.network import NETWORKS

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


def open_named(name: str, data_dir: Path, size: int, options: ReadOptions | None = None) -> Dataset:
    """The original tests on the split that it calls `valid`."""
    pattern, folders = _places(name, size)
    choices = [{split: data_dir / x / pattern.format(split) for split in ("train", "valid")} for x in folders]
    for paths in choices:
        if all(path.exists() for path in paths.values()):
            return Dataset(
                {split: open_dataset(path, options).split("all") for split, path in paths.items()}, name
            )
    raise missing(f"vae {name}", *choices[0].values())


def as_binary(dataset: Dataset) -> Dataset:
    probe = dataset.split()[:_PROBED_IMAGES]
    if probe.max() > 1 and not np.isin(probe, (0, 255)).all():
        log.info("The model is binary: grey levels above 127 count as white, and the rest as black.")
    return dataset.mapped(lambda images: images.mapped(binarised))


def adapted_sample(dataset: Dataset, size: int, channels: int) -> Dataset:
    def convert(images: np.ndarray) -> np.ndarray:
        resize = padded if size == 32 and images.shape[1:3] == (28, 28) else fitted
        return with_channels(resize(images, (size, size)), channels)

    return dataset.mapped(lambda images: images.mapped(convert))


class Data(data.Data[Config]):
    def open_default(self, options: ReadOptions | None) -> Dataset:
        config = self.config
        name = NETWORKS[config.model].DATA_SET or str(config.data_set)
        return open_named(name, Path(config.data_dir).expanduser(), config.img_size or 32, options)

    def _binarises(self, shape: tuple[int, ...]) -> bool:
        return self.config.binary if self.config.network_type else tuple(shape) == (28, 28, 1)

    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        dataset = super().open(source, options)
        shape = dataset.split().shape
        return as_binary(dataset) if self._binarises(shape) and shape[2] == 1 else dataset

    def adapt_sample(self, dataset: Dataset) -> Dataset:
        config = self.config
        return adapted_sample(dataset, config.img_size or 28, 1 if config.binary else config.channels or 3)

    def fitted_config(self, data: TrainingData) -> Config:
        height, width, channels = shape = data.train.shape
        config, binary = self.config, self._binarises(shape)
        size, wanted = config.img_size or height, 1 if binary else config.channels or channels
        if shape != (size, size, wanted):
            raise DataError(
                f"The images are {height}x{width}x{channels}, but this {config.model} takes "
                f"{size}x{size}x{wanted} (see --img_size and --network_type). "
                f"--resize {size} --channels {wanted} converts them."
            )
        if config.batch_size == 1 and config.model in ("conv_vae", "pixel_vae"):
            raise SettingError("With --batch_size 1, the encoder's batch norms would erase the image from z.")
        kind = config.network_type or ("binary" if binary else "large")
        return config.replace(image_shape=shape, img_size=size, channels=channels, network_type=kind)


def open_masks(config: Config, size: tuple[int, int], source: str | None = None) -> Masks:
    """Open the masks of `source` (a --mask), or else those of --mask_type."""
    name, flag = (source, "--mask") if source else (str(config.mask_type), "--mask_type")
    if name == NO_MASK and not config.scores_every_pixel:
        raise SettingError(f"{flag} none hides nothing, and this model is scored on hidden pixels.")
    must_hide = name != NO_MASK and NETWORKS[config.model].HAS_LIKELIHOOD
    return Masks("transparent" if name == NO_MASK else name, size, flag, must_hide, config.unscaled_masks)
