"""Picture files. Folders named train, test or valid are splits; other sub-folders are classes."""

from __future__ import annotations

import collections
import io
import re
import warnings
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from tf_gen.data.files import Files, refuse_non_data
from tf_gen.data.formats.common import ReadOptions, check_pixel_count, gather_splits, split_named
from tf_gen.data.image_set import Dataset, ImageSet, ImageShape, shape_text
from tf_gen.data.transforms import from_picture, with_channels
from tf_gen.errors import DataError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm")
# Only these decoders run; some of Pillow's others start outside programs.
_DECODERS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"RIFF", b"GIF8")
# The size and the channels of a large folder are judged from this many files, and checked as others are read.
_SURVEYED = 2048
_SPLIT_FOLDER = re.compile(
    r"(?i)(.*[-_ ])?(train(ing)?|test(ing)?|val(id(ation)?)?)([-_ ](\d+x\d+|set|images|data))?"
)


def decode(name: object, data: bytes) -> np.ndarray:
    """uint8 HWC with 1 or 3 channels, upright. Alpha is dropped, and 16 bits are scaled to 8."""
    refuse_non_data(name, data[:512])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture = Image.open(io.BytesIO(data), formats=_DECODERS)
            check_pixel_count(name, picture.size)
            ImageOps.exif_transpose(picture, in_place=True)
            if picture.mode.startswith("I"):
                return np.clip(np.rint(from_picture(picture) / 257), 0, 255).astype(np.uint8)
            if picture.mode == "F":
                raise DataError(f"{name} holds floats of unknown range. Save the images as an npy file.")
            if picture.mode in ("1", "L", "LA"):
                return from_picture(picture.convert("L"))
            pixels = from_picture(picture.convert("RGB"))
            grey_palette = picture.mode in ("P", "PA") and (pixels == pixels[..., :1]).all()
            return pixels[..., :1] if grey_palette else pixels
    except DataError:
        raise
    except Exception as error:  # Pillow raises many kinds on a damaged file
        reason = "no known picture format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise DataError(f"{name} cannot be read as a picture ({reason}).") from error


class _Pictures:
    """Decodes on demand, and holds every picture to the size of most."""

    def __init__(self, files: Files, names: Sequence[str], options: ReadOptions) -> None:
        self._files, self._options = files, options
        surveyed = {name: self._decode(name).shape for name in names[:: -(-len(names) // _SURVEYED)]}
        ((size, _),) = collections.Counter(shape[1:3] for shape in surveyed.values()).most_common(1)
        self.shape: ImageShape = (*size, max(shape[3] for shape in surveyed.values()))
        self.mixes_grey = any(shape[3] != self.shape[2] for shape in surveyed.values())
        for name, shape in surveyed.items():
            self._check(name, shape[1:])

    def _decode(self, name: str) -> np.ndarray:
        return self._options.convert(decode(self._files.describe(name), self._files.read(name))[None])

    def _check(self, name: str, shape: tuple[int, ...]) -> None:
        if shape[:2] != self.shape[:2] or shape[2] > self.shape[2]:
            raise DataError(
                f"{self._files.describe(name)} is {shape_text(shape)}, but the others are "
                f"{shape_text(self.shape)}. Make them alike with "
                f"`tf_gen prepare SRC DST.npz --resize {shape_text(self.shape[:2])} --channels {self.shape[2]}`."
            )

    def image_set(self, names: Sequence[str], labels: np.ndarray | None) -> ImageSet:
        def read(indices: np.ndarray) -> np.ndarray:
            images = np.empty((len(indices), *self.shape), np.uint8)
            for row, index in enumerate(indices):
                image = self._decode(names[index])
                self._check(names[index], image.shape[1:])
                images[row] = with_channels(image, self.shape[2])
            return images

        return ImageSet(read, len(names), self.shape, labels, names=names)


def _places(folders: set[str]) -> dict[str, tuple[str | None, str | None]]:
    """The split and the class of each folder. Folders that all pictures share say nothing about classes."""
    parts = {folder: folder.split("/") if folder else [] for folder in folders}
    places: dict[str, tuple[str | None, list[str]]] = {}
    for folder, path in parts.items():
        split_at = next((i for i, part in enumerate(path) if _SPLIT_FOLDER.fullmatch(part)), None)
        split = None if split_at is None else split_named(path[split_at])
        places[folder] = (split, [part for i, part in enumerate(path) if i != split_at])
    while len({tuple(path[:1]) for _, path in places.values()}) == 1 and next(iter(places.values()))[1]:
        places = {folder: (split, path[1:]) for folder, (split, path) in places.items()}
    return {folder: (split, path[0] if path else None) for folder, (split, path) in places.items()}


def picture_names(files: Files) -> list[str]:
    if len(files.names) == 1 and files.head(files.names[0]).startswith(_MAGIC):
        return files.names
    return [name for name in files.names if name.lower().endswith(SUFFIXES)]


def read(files: Files, options: ReadOptions) -> Dataset | None:
    names = picture_names(files)
    if not names:
        return None
    pictures, notes = _Pictures(files, names, options), []
    if skipped := len(files.names) - len(names):
        notes.append(
            f"Skipped {skipped} file{'s' * (skipped > 1)} without an image extension in {files.root}."
        )
    if pictures.mixes_grey:
        notes.append(f"{files.root} mixes grey and colour pictures; the grey ones were repeated to RGB.")
    places = _places({name.rpartition("/")[0] for name in names})
    classes = sorted({group for _, group in places.values() if group is not None})
    numbers = {group: number for number, group in enumerate(classes)}
    grouped: dict[str | None, tuple[list[str], list[int]]] = {}
    for name in names:
        split, group = places[name.rpartition("/")[0]]
        members, labels = grouped.setdefault(split, ([], []))
        members.append(name)
        labels.append(-1 if group is None else numbers[group])
    if classes and any(-1 in labels for _, labels in grouped.values()):
        notes.append(f"Some pictures in {files.root} are in no class folder, so their split has no labels.")
    splits = gather_splits(
        (split, pictures.image_set(members, None if -1 in labels else np.array(labels)).held_if_small())
        for split, (members, labels) in grouped.items()
    )
    return Dataset(splits, "pictures", classes, notes)
