"""What the readers share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tf_gen.data.files import Extent
from tf_gen.data.image_set import ImageSet, ImageShape, shape_text
from tf_gen.data.transforms import cropped, fitted, with_channels
from tf_gen.errors import DataError

# A larger picture is refused before it is decoded.
MAX_PIXELS = 64 << 20
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation"),
    "test": ("test", "testing", "t10k"),
    "extra": ("extra", "unlabeled"),
}


@dataclass(frozen=True)
class ReadOptions:
    # Conversions, made only when asked for. `size` is (height, width).
    size: tuple[int, int] | None = None
    channels: int | None = None
    crop: tuple[int, int] | None = None
    # For TFRecords that store neither their shape nor the order of their pixels.
    record_shape: ImageShape | None = None
    record_channels_first: bool | None = None

    def convert(self, images: np.ndarray) -> np.ndarray:
        images = cropped(images, self.crop) if self.crop else images
        images = fitted(images, self.size) if self.size else images
        return with_channels(images, self.channels) if self.channels else images


def words(name: str) -> list[str]:
    return re.findall(r"t10k|[a-z]+", name.lower())


def split_named(name: str) -> str | None:
    """The split that a word of a file, folder or key name stands for."""
    found = [split for split, spellings in _SPLIT_WORDS.items() if set(words(name)) & set(spellings)]
    return found[0] if len(found) == 1 else None


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def natural_key(name: str) -> list[object]:
    """Puts data_batch_10 after data_batch_9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def gather_splits(parts: Iterable[tuple[str | None, ImageSet]]) -> dict[str, ImageSet]:
    """Join the parts of each split. Parts with no split train, unless no part has one."""
    grouped: dict[str | None, list[ImageSet]] = {}
    for split, images in parts:
        grouped.setdefault(split, []).append(images)
    if None in grouped:
        home = "all" if len(grouped) == 1 else "extra" if "train" in grouped else "train"
        grouped.setdefault(home, []).extend(grouped.pop(None))
    return {name: ImageSet.joined(grouped[name]) for name in ("all", *_SPLIT_WORDS) if name in grouped}


def one_folder(names: list[str], describe: Callable[[str], str]) -> None:
    """Refuse files of one format that lie in several folders, unless those are splits."""
    folders = sorted({name.rpartition("/")[0] for name in names})
    if len({"/".join(p for p in folder.split("/") if not split_named(p)) for folder in folders}) > 1:
        listed = " and ".join(describe(folder) for folder in folders[:2])
        raise DataError(f"There is a data set in each of {listed}. Name the one that you mean.")


def check_pixel_count(name: object, shape: Iterable[int]) -> None:
    shape = tuple(shape)
    if not 0 < math.prod(shape[:2]) <= MAX_PIXELS or min(shape) < 1:
        raise DataError(f"{name} claims images of {shape_text(shape)}; the limit is {MAX_PIXELS:,} pixels.")


def check_size(name: object, claimed: int, actual: int) -> None:
    if claimed > actual:
        raise DataError(f"{name} is truncated: it should hold {claimed:,} bytes of data, and has {actual:,}.")


class StoredArray:
    """An array in a file, read by rows. Unlike a memory map, it leaves nothing resident."""

    def __init__(self, extent: Extent, start: int, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self._extent, self._start, self.dtype, self.shape = extent, start, dtype, shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        breaks = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1), len(indices)]
        with open(self._extent.path, "rb") as file:
            for first, end in zip(breaks, breaks[1:] if len(indices) else ()):
                file.seek(self._extent.offset + self._start + int(indices[first]) * row_bytes)
                if file.readinto(rows[first:end].data) != (end - first) * row_bytes:
                    raise DataError(f"{self._extent.path} was cut short while it was being read.")
        return rows


def as_labels(name: object, values: object, count: int) -> np.ndarray:
    """Class numbers as int64, from [N], [N,1] or one-hot [N,K]."""
    labels = np.asarray(values)
    if labels.dtype.kind not in "biuf" or not 0 < labels.ndim <= 2:
        raise DataError(f"{name}: labels must be one number per image, not {labels.dtype} {labels.shape}.")
    if len(labels) != count:
        raise DataError(f"{name} has {len(labels)} labels for {count} images.")
    if labels.ndim == 2:
        if labels.shape[1] != 1 and not (np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()):
            raise DataError(f"{name}: labels of shape {labels.shape} are neither class numbers nor one-hot.")
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(1)
    if not ((labels >= 0) & (labels < 2**31)).all() or (labels % 1 != 0).any():
        raise DataError(f"{name}: labels must be whole numbers from 0.")
    return labels.astype(np.int64)


def from_planes(rows: np.ndarray, side: int) -> np.ndarray:
    """Rows of R, G and B planes, as in CIFAR, to NHWC."""
    return np.ascontiguousarray(rows.reshape(-1, 3, side, side).transpose(0, 2, 3, 1))
