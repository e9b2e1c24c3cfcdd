"""Paired images of two domains, A and B. A pair is one image with A's channels and then B's.

So no shuffle, hold-out or augmentation can part the two.
"""

from __future__ import annotations

import dataclasses
import re
from pathlib import PurePosixPath

import numpy as np

from tf_gen.data.files import Files
from tf_gen.data.formats import arrays, containers
from tf_gen.data.image_set import Dataset, ImageSet, shape_text
from tf_gen.data.layout.keys import Entry
from tf_gen.data.layout.names import words
from tf_gen.data.layout.report import ReadReport
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import accounted, files_of, naming_all_damage, open_dataset, recognise
from tf_gen.data.transforms import with_channels
from tf_gen.errors import DataError

# A domain's letter stands alone, as in A/1.png, train_A and 1_A.png, or ends a split's name, as in trainA.
_LETTER = re.compile(r"(?:(?<![^/._-])|(?<=train)|(?<=test)|(?<=val)|(?<=valid))[AB](?=[/._-])")


def _domain_of(name: str) -> str | None:
    found = _LETTER.search(name)
    return found[0] if found else None


def _identity(name: str) -> str:
    """A file's name without its suffix, and without the letter of its domain."""
    path = PurePosixPath(name)
    if _LETTER.search(folder := f"{path.parent}/"):
        # CycleGAN's copies have the letter in both places: trainA/1_A.jpg.
        return str(PurePosixPath("/", _LETTER.sub("", folder, 1), re.sub(r"_[AB]$", "", path.stem)))[
            1:
        ].lstrip("/")
    return str(PurePosixPath(_LETTER.sub("", name, 1)).with_suffix(""))


def paired(first: ImageSet, second: ImageSet) -> ImageSet:
    """Join two domains: pictures by name, arrays by row. Grey is repeated if the other domain is in colour."""
    if first.names and second.names:
        rows = [{_identity(name): row for row, name in enumerate(x.names or ())} for x in (first, second)]
        if alone := sorted(rows[0].keys() ^ rows[1].keys()):
            raise DataError(f"The picture {alone[0]} has no partner of that name in the other domain.")
        if len(rows[1]) < len(second):
            raise DataError(
                "Two pictures of B differ only in their extensions, so their partners are in doubt."
            )
        second = second.subset(np.array([rows[1][_identity(name)] for name in first.names]))
    if len(first) != len(second) or first.shape[:2] != second.shape[:2]:
        found = (f"{len(images)} of {shape_text(images.shape[:2])}" for images in (first, second))
        raise DataError("Pairs must match in number and size, but A has {} and B has {}.".format(*found))
    channels = max(first.shape[2], second.shape[2])

    def read(indices: np.ndarray) -> np.ndarray:
        return np.concatenate([with_channels(x.read(indices), channels) for x in (first, second)], axis=-1)

    damaged = [x.damaged for x in (first, second) if x.damaged is not None]
    return dataclasses.replace(
        first,
        read=read,
        shape=(*first.shape[:2], 2 * channels),
        uncropped=None,
        unconverted=first.as_stored,
        damaged=np.any(damaged, axis=0) if damaged else None,
    )


def _domain(files: Files, letter: str, options: ReadOptions, report: ReadReport) -> Dataset | None:
    """Read one domain from a folder `A`, a file `A.npy`, or the keys `A` or `A_train` of one file."""
    if len(files.names) == 1 and containers.is_container(files.head(name := files.names[0])):
        inside = containers.open_container(files, name)
        entries = [Entry(name, key, x) for key, x in inside.items() if letter.lower() in words(key)]
        found = arrays.from_entries(files, entries, options, report) if entries else None
        return found and found.mapped(lambda images: images.mapped(options.convert))
    own = files.listing(name for name in files.names if _domain_of(name) == letter)
    return recognise(own, options, None, report) if own.names else None


@dataclasses.dataclass(frozen=True)
class _SideBySide(ReadOptions):
    """Converts each half of a picture by itself."""

    source: str = ""

    @property
    def converts(self) -> bool:
        return True

    def convert(self, images: np.ndarray) -> np.ndarray:
        height, width = images.shape[1:3]
        if width % 2 or (width != 2 * height and not self.layout.halves):
            raise DataError(
                f"{self.source} has no folders or arrays named A and B, and its {height}x{width} images are not "
                "two squares side by side. Name B's images with --data_B, or halve them with --layout AB."
            )
        return np.concatenate(
            [ReadOptions.convert(self, half) for half in np.split(images, 2, axis=2)], axis=2
        )


def _side_by_side(files: Files, options: ReadOptions, report: ReadReport) -> Dataset:
    """Split pictures that hold a pair side by side, as pix2pix stores them."""
    dataset = recognise(files, _SideBySide(**vars(options), source=str(files)), None, report)
    if dataset is None:
        raise DataError(f"{files} holds no images in a known form.")
    step = -1 if options.layout.halves == "BA" else 1
    report.understood.append(f"{'AB'[::step][0]} on the left and {'AB'[::step][1]} on the right")
    return dataset.mapped(
        lambda x: x.mapped(lambda y: np.concatenate(np.split(y, 2, axis=2)[::step], axis=-1))
    )


def _joined(first: Dataset, second: Dataset) -> Dataset:
    if first.splits.keys() != second.splits.keys():
        raise DataError(f"A has the splits {', '.join(first.splits)}, but B has {', '.join(second.splits)}.")
    splits = {name: paired(images, second.splits[name]) for name, images in first.splits.items()}
    return Dataset(splits, f"pairs of {first.format}", damaged=[*first.damaged, *second.damaged])


def open_paired(source: str, partner: str | None = None, options: ReadOptions | None = None) -> Dataset:
    """Open pairs from two data sets, or from one place that holds both domains."""
    if partner is not None:
        return _joined(open_dataset(source, options), open_dataset(partner, options))
    options, report = options or ReadOptions(), ReadReport()
    files = files_of(source).with_places_for(options.known_damaged)
    with naming_all_damage(options):
        first = None if options.layout.halves else _domain(files, "A", options, report)
        second = first and _domain(files, "B", options, report)
        if first and second:
            return accounted(_joined(first, second), report, source)
        dataset = _side_by_side(files, options, report := ReadReport())
    return accounted(dataclasses.replace(dataset, format=f"pairs of {dataset.format}"), report, source)
