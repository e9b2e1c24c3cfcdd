"""The parsed values of the flags that say how data is read."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tf_gen.data.image_set import ImageShape
from tf_gen.data.transforms import cropped, fitted, with_channels
from tf_gen.errors import SettingError

FOLDERS, NUMBERS, ATTRIBUTES, NONE = "folders", "numbers", "attributes", "none"
SPLITS, CLASSES = "splits", "classes"
CLASS_LEVELS = OUTER, INNER, BOTH = "outer", "inner", "both"
FORMATS = ("pictures", "cifar", "idx", "stl", "tfrecords", "parquet", "arrays", "csv")
# Pictures, and the results of --resize, may have this many pixels.
MAX_PIXELS = 64 << 20
_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?"


def parse_size(text: str, flag: str = "--resize") -> tuple[int, int]:
    found = re.fullmatch(r"([1-9]\d*)(?:[xX,]([1-9]\d*))?", text)
    if not found:
        raise SettingError(f"{flag} must be a size such as 32 or 48x64 (height x width), not {text!r}.")
    size = int(found[1]), int(found[2] or found[1])
    if math.prod(size) > MAX_PIXELS:
        raise SettingError(f"{flag} {text} is too large: the limit is {MAX_PIXELS:,} pixels in an image.")
    return size


def parse_range(text: str) -> tuple[float, float]:
    found = re.fullmatch(rf"\s*({_NUMBER})\s*(?:,|\.\.|:|\s)\s*({_NUMBER})\s*", text)
    if not found or not 0 < float(found[2]) - float(found[1]) < math.inf:
        raise SettingError(
            f"--pixel_range must give black and then white, such as 0,1 or -1,1 or 0,4095, not {text!r}."
        )
    return float(found[1]), float(found[2])


@dataclass(frozen=True)
class Layout:
    """The words of --layout. Each is ignored by the formats that it says nothing about."""

    # SPLITS or CLASSES: what folders with names such as train and test are.
    folders: str | None = None
    # One of CLASS_LEVELS: which of two levels of folders names the classes.
    class_level: str | None = None
    # The letters of an array's axes, such as NCHW.
    axes: str | None = None
    # The height and width of the images in flat rows.
    size: tuple[int, int] | None = None
    # AB or BA: the domains of a pair that stand side by side in one picture.
    halves: str | None = None
    # The array or column that holds the images.
    images: str | None = None
    # One of FORMATS: what to read in a folder that holds several.
    format: str | None = None
    # Patterns of the files and folders to leave out.
    skipped: tuple[str, ...] = ()
    # The splits that a table, a column or an attribute states are ignored.
    is_unsplit: bool = False
    # Alpha is ignored.
    is_opaque: bool = False
    # The data is read as it was for run folders of format 1, so that those resume.
    is_v1: bool = False

    @classmethod
    def parse(cls, text: str) -> Layout:
        layout = cls()
        for word in text.split(","):
            layout = layout._with(word.strip())
        return layout

    def _with(self, word: str) -> Layout:
        name, _, value = word.partition("=")
        match name.lower(), value:
            case "splits" | "classes", "":
                return replace(self, folders=word.lower())
            case "classes", _ if value in CLASS_LEVELS:
                return replace(self, class_level=value)
            case "ab" | "ba", "":
                return replace(self, halves=word.upper())
            case letters, "" if "".join(sorted(letters)) in ("chnw", "hnw", "chw", "hw"):
                return replace(self, axes=word.upper())
            case size, "" if re.fullmatch(r"\d+x\d+", size):
                return replace(self, size=parse_size(word, "--layout"))
            case "images", _:
                return replace(self, images=value)
            case "format", _ if value in FORMATS:
                return replace(self, format=value)
            case "skip", _ if value:
                return replace(self, skipped=(*self.skipped, value.strip("'").rstrip("/")))
            case "unsplit", "":
                return replace(self, is_unsplit=True)
            case "opaque", "":
                return replace(self, is_opaque=True)
            case "v1", "":
                return replace(self, is_v1=True)
        raise SettingError(
            f"--layout does not know {word!r}. It takes splits or classes, classes={'|'.join(CLASS_LEVELS)}, axes "
            f"such as NCHW, a size such as 32x48, images=KEY, format={'|'.join(FORMATS)}, skip=PATTERN, unsplit, "
            "opaque, v1, and AB or BA, with commas between them."
        )

    @property
    def ignores_stated_splits(self) -> bool:
        return self.is_unsplit or self.is_v1


@dataclass(frozen=True)
class ReadOptions:
    # Conversions, made only when asked for. `size` is (height, width).
    size: tuple[int, int] | None = None
    channels: int | None = None
    crop: tuple[int, int] | None = None
    # For TFRecords that store neither their shape nor the order of their pixels.
    record_shape: ImageShape | None = None
    record_channels_first: bool | None = None
    # FOLDERS, NUMBERS, ATTRIBUTES, NONE, FILE, FILE:COLUMN, or :COLUMN of the data's own file.
    labels: str | None = None
    # The values of black and of white.
    pixel_range: tuple[float, float] | None = None
    layout: Layout = Layout()
    skip_damaged: bool = False
    # The full paths of the pictures that a run found damaged. They keep their places even after they have been deleted.
    known_damaged: tuple[str, ...] = ()
    # Whether every picture is decoded at once, to find all damage. By default it is if `skip_damaged` is set.
    checks_all: bool | None = None

    def overridden_by(self, other: ReadOptions | None) -> ReadOptions:
        """These options, except for those that `other` sets."""
        given = vars(other or ReadOptions()).items()
        return replace(self, **{name: x for name, x in given if x != getattr(ReadOptions, name)})

    @property
    def label_source(self) -> tuple[str | None, str | None]:
        """The file and the column that --labels names, if it names any."""
        if self.labels in (None, FOLDERS, NUMBERS, ATTRIBUTES, NONE):
            return None, None
        file, colon, column = str(self.labels).rpartition(":")
        is_whole = not colon or Path(str(self.labels)).expanduser().is_file()
        return (self.labels, None) if is_whole else (file or None, column or None)

    @property
    def label_key(self) -> str | None:
        """The array or column of the data's own file that holds the labels."""
        file, column = self.label_source
        return None if file else column

    @property
    def converts(self) -> bool:
        return bool(self.size or self.channels or self.crop)

    def convert(self, images: np.ndarray) -> np.ndarray:
        images = cropped(images, self.crop) if self.crop else images
        images = fitted(images, self.size) if self.size else images
        return with_channels(images, self.channels) if self.channels else images
