"""The images with and without each attribute, and the batches that pair them."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf_gen.data.annotations import TableOptions
from tf_gen.data.image_set import SMALL_BYTES, Dataset, ImageSet
from tf_gen.data.options import ReadOptions
from tf_gen.data.order import BatchOrder
from tf_gen.data.reading import SAMPLE, open_dataset
from tf_gen.data.sources import missing
from tf_gen.data.splits import TrainingData
from tf_gen.data.tables import match_names
from tf_gen.data.transforms import padded, with_channels
from tf_gen.errors import DataError, SettingError, did_you_mean
from tf_gen.inference import data
from tf_gen.models.gene_gan.config import SwapConfig, critic_cells


def with_bar(images: np.ndarray) -> np.ndarray:
    """A red bar where the eyes would be."""
    height, width = images.shape[1:3]
    barred = images.copy()
    barred[:, height // 4 : 3 * height // 8, width // 8 : -(width // 8)] = (255, 40, 40)
    return barred


def with_tint(images: np.ndarray) -> np.ndarray:
    """Blue over the lower half."""
    tinted, middle = images.copy(), images.shape[1] // 2
    tinted[:, middle:] = tinted[:, middle:] // 2 + np.array((0, 32, 127), np.uint8)
    return tinted


PAINTS = {"Bar": with_bar, "Tint": with_tint}


def painted(images: ImageSet, names: Collection[str]) -> ImageSet:
    """Those of `names` that are paints, each on half of the images: the bits of an image's index say which."""
    numbers = np.arange(len(images))
    signs = {name: (numbers >> bit & 1) * 2 - 1 for bit, name in enumerate(PAINTS) if name in names}

    def read(indices: np.ndarray) -> np.ndarray:
        batch = images.read(indices)
        for name, own in signs.items():
            batch = np.where(own[indices, None, None, None] > 0, PAINTS[name](batch), batch)
        return batch

    return dataclasses.replace(images, read=read, attributes={**images.attributes, **signs})


log = logging.getLogger(__name__)

_SAMPLE_SIZE = (32, 32)
_LISTED = 12


def resized_for_training(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """TensorFlow 1's bilinear resize, rounded to uint8.

    It has no half-pixel centres and no antialiasing, so from 256 to 64 it keeps every fourth pixel.
    The originals trained on that and tested on Pillow's resize, and their checkpoints expect both.
    """
    if not any(have % want for have, want in zip(images.shape[1:3], size)):
        return np.ascontiguousarray(images[:, :: images.shape[1] // size[0], :: images.shape[2] // size[1]])
    for axis, want in enumerate(size, 1):
        have = images.shape[axis]
        places = np.arange(want, dtype=np.float32) * np.float32(have / want)
        below = places.astype(int)
        share = (places - below).astype(np.float32).reshape(-1, *[1] * (3 - axis))
        images = (
            images.take(below, axis) * (1 - share)
            + images.take(np.minimum(below + 1, have - 1), axis) * share
        )
    return np.rint(images).astype(np.uint8)


@dataclass(frozen=True)
class _ToModelSize(ReadOptions):
    # What the user asked for comes first.
    asked: ReadOptions | None = None

    @classmethod
    def after(cls, asked: ReadOptions | None, size: tuple[int, int]) -> _ToModelSize:
        return cls(**{**vars(asked or ReadOptions()), "size": size, "channels": 3}, asked=asked)

    def convert(self, images: np.ndarray) -> np.ndarray:
        assert self.size is not None
        images = self.asked.convert(images) if self.asked else images
        return with_channels(resized_for_training(images, self.size), 3)


def open_sample(names: Sequence[str]) -> Dataset:
    """The built-in images as 32x32 RGB, with any of `names` that are painted attributes."""
    dataset = open_dataset(SAMPLE)
    return dataset.mapped(
        lambda x: painted(x.mapped(lambda b: with_channels(padded(b, _SAMPLE_SIZE), 3)), names)
    )


def _class_numbers(dataset: Dataset) -> dict[str, int]:
    labels = [images.labels for images in dataset.splits.values() if images.labels is not None]
    numbers = {str(label): int(label) for own in labels for label in np.unique(own)}
    return {**numbers, **{name: number for number, name in enumerate(dataset.class_names)}} if labels else {}


def _with_only(dataset: Dataset, names: Sequence[str], source: str) -> Dataset:
    """Keep just these attributes, each a column of the table or a class."""
    columns, classes = list(next(iter(dataset.splits.values())).attributes), _class_numbers(dataset)
    meant = dict(zip(names, names))
    if columns == ["0"] and len(names) == 1 and names[0] not in (*columns, *classes):
        log.warning("The table's one column has no name; it was taken as %s.", names[0])
        meant = {names[0]: "0"}
    known = [*columns, *(PAINTS if source == SAMPLE else ()), *(dataset.class_names or classes)]
    for name in meant.values():
        if not (columns or classes):
            raise DataError(
                f"{source} has no attributes and no classes. Put a table beside the pictures, with a file "
                f"name and a column {name} of 1 or -1 in each row, or name one with --attribute_table."
            )
        if name not in columns and name not in classes:
            known = list(dict.fromkeys(known))
            same = [x for x in known if x.casefold() == name.casefold()]
            listed = ", ".join(known[:_LISTED]) + (", ... (see `tf_gen inspect`)" if known[_LISTED:] else "")
            hint = did_you_mean(same[0] if same else name, known) or f" It has {listed}."
            raise DataError(f"{source} has no attribute or class called {name} (see -a).{hint}")

    def signs(images: ImageSet, name: str) -> np.ndarray:
        if name in images.attributes:
            return images.attributes[name]
        if name in columns or images.labels is None:
            raise DataError(f"Some splits of {source} do not say which images are {name}.")
        return np.where(images.labels == classes[name], 1, -1)

    labelled = {
        name: x
        for name, x in dataset.splits.items()
        if name != "extra" or x.attributes or x.labels is not None
    }
    return dataclasses.replace(dataset, splits=labelled).mapped(
        lambda images: dataclasses.replace(images, attributes={x: signs(images, meant[x]) for x in names})
    )


def open_examples(config: SwapConfig, source: str, options: ReadOptions | None = None) -> Dataset:
    names, conversion = config.attribute_names, _ToModelSize.after(options, config.size)
    if not names:
        raise SettingError("Name the attributes with -a, such as `-a Bangs Eyeglasses`.")
    if source == SAMPLE:
        dataset = open_sample(names).mapped(lambda images: images.mapped(conversion.convert))
    else:
        # The original's folder holds the same faces several times over.
        inner = (Path(source, name).expanduser() for name in config.DATA_FOLDERS)
        source = str(next(filter(Path.is_dir, inner), source))
        table = config.attribute_table
        # One table may cover the training images and those of --valid.
        shared = bool(table and config.valid and not config.valid.isdigit())
        dataset = open_dataset(
            source, conversion, TableOptions(table, True, names, config.skip_missing or shared)
        )
    return _with_only(dataset, names, source).mapped(ImageSet.held_if_small)


def open_pairs(source: str, images: ImageSet, attribute: str, options: ReadOptions | None = None) -> ImageSet:
    """For each image that has the attribute, in order, open the picture of the same name in `source`."""
    having = images.subset(np.flatnonzero(images.attributes[attribute] > 0))
    # Training cannot stop for a damaged partner, so all are checked now.
    options = dataclasses.replace(options or ReadOptions(), labels=None, checks_all=True)
    others = open_dataset(source, _ToModelSize.after(options, images.shape[:2]), tables=None).split("all")
    if having.names is None or others.names is None:
        raise DataError("--paired matches pictures by their file names, so both sets must be picture files.")
    found = match_names(having.names, others.names, "--paired")
    if (missing := found < 0).any():
        raise DataError(
            f"--paired: {source} has no picture for {having.names[int(np.argmax(missing))]} "
            f"({missing.sum()} of the {len(having)} with {attribute} lack one)."
        )
    return others.subset(found)


class Data(data.Data[SwapConfig]):
    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        config, root = self.config, Path(self.config.data_dir).expanduser()
        if source is None and not any((root / name).is_dir() for name in config.DATA_FOLDERS):
            raise missing("genegan celeba", root / config.DATA_FOLDERS[0])
        return open_examples(config, source or str(root), options)

    def fitted_config(self, data: TrainingData) -> SwapConfig:
        height, width, _ = data.train.shape
        cells = critic_cells(height, width)
        if self.config.critic_cells not in (None, cells):
            raise SettingError(
                f"The checkpoint's critic was not made for {height}x{width} images. Give its --image_shape."
            )
        return self.config.replace(image_shape=data.train.shape, critic_cells=cells)

    def open_to_edit(self, source: str) -> Dataset:
        """Pictures keep their size here, since the originals resize them in another way to edit than to train."""
        return (
            open_sample(self.config.attribute_names)
            if source == SAMPLE
            else open_dataset(source, self.config.read_options(), tables=None)
        )


class Batches:
    """Called with (draw number, global tower), it gives `Ax_<i>`, `Be_<i>`, their `label_`s, and `Ae_dst`."""

    def __init__(
        self,
        config: SwapConfig,
        images: ImageSet,
        towers: int = 1,
        pairs: ImageSet | None = None,
        mismatched_labels: bool = False,
    ) -> None:
        """`pairs` has one picture for each image with the first attribute."""
        self._config, self._images, self._towers, self._pairs = config, images, towers, pairs
        self._mismatched = mismatched_labels
        self._labels = np.stack([images.attributes[x] for x in config.attribute_names], 1).astype(np.float32)
        self._streams: dict[str, tuple[np.ndarray, BatchOrder]] = {}
        for index, name in enumerate(config.attribute_names):
            for side, sign, kind in (("Ax", 1, "positive"), ("Be", -1, "negative")):
                members, stream = np.flatnonzero(self._labels[:, index] == sign), f"{side}_{index}"
                if not len(members):
                    raise DataError(
                        f"{name} has no {kind} row among the {len(images)} training images. "
                        "Training needs images with the attribute and images without it."
                    )
                order = BatchOrder(len(members), config.batch_size, towers, config.seed, stream)
                self._streams[stream] = members, order

    def _places(self, stream: str, draw: int, tower: int) -> np.ndarray:
        (members, order), size = self._streams[stream], self._config.batch_size
        if self._config.shuffle:
            return order.indices(draw, tower)
        return ((draw * self._towers + tower) * size + np.arange(size)) % len(members)

    def _read(self, images: ImageSet, indices: np.ndarray) -> np.ndarray:
        threads = min(self._config.num_threads, len(indices))
        if len(self._images) * np.prod(images.shape) <= SMALL_BYTES:  # they are in memory
            return images[indices]
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(images.read, np.array_split(indices, threads))))

    def __call__(self, draw: int, tower: int) -> dict[str, np.ndarray]:
        # The original DNA-GAN reads each stream twice: one batch for its images, and the next for its labels.
        image_draw, label_draw = (2 * draw, 2 * draw + 1) if self._mismatched else (draw, draw)
        inputs = {}
        for stream, (members, _) in self._streams.items():
            inputs[stream] = self._read(self._images, members[self._places(stream, image_draw, tower)])
            inputs[f"label_{stream}"] = self._labels[members[self._places(stream, label_draw, tower)]]
        if self._pairs is not None:
            inputs["Ae_dst"] = self._read(self._pairs, self._places("Ax_0", image_draw, tower))
        return inputs
