"""Folders and archives of picture files."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tf_gen.data.files import Files
from tf_gen.data.formats.decoding import count_pages, is_picture
from tf_gen.data.formats.picture_sets import Pictures
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.folders import at_class_level, place_folders
from tf_gen.data.layout.labels import unlabelled
from tf_gen.data.layout.names import SUFFIXES, USUAL_SUFFIXES, as_folder, base_name
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.layout.report import AmbiguousError, ReadReport
from tf_gen.data.options import OUTER, ReadOptions
from tf_gen.text import printable

FORMAT = "pictures"


def find(files: Files, rivals: Sequence[str] = ()) -> list[str]:
    """The picture files. Icons, layered drafts and the like count only where there are no usual pictures."""

    def is_usual(name: str) -> bool:
        if name.lower().endswith(USUAL_SUFFIXES) or name in files.gone:
            return True
        return (len(files.names) == 1 or "." not in base_name(name)) and is_picture(files.head(name))

    return list(filter(is_usual, files.names)) or [x for x in files.names if x.lower().endswith(SUFFIXES)]


def _with_classes(
    images: ImageSet, groups: Sequence[str | None], classes: list[str], where: Files
) -> ImageSet:
    names = tuple(map(printable, classes))
    if None in groups:
        stray = (images.names or ())[groups.index(None)]
        return unlabelled(images, f"{where.describe(stray)} is in no class folder." if any(groups) else None)
    numbers = {group: number for number, group in enumerate(classes)}
    return dataclasses.replace(images, labels=np.array([numbers[x] for x in groups if x]), class_names=names)


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    if len(files.names) == 1 and (count := count_pages(files.read(names[0]))) > 1:
        report.used.update(names)
        pages = {f"{names[0]}#{page + 1}": page for page in range(count)}
        images = Pictures(files, list(pages), options, report, pages).image_set(list(pages))
        return Dataset({"all": images.held_if_small()}, FORMAT)
    layout, unpacked, doubt = options.layout, functools.cache(as_folder), None
    folders = {name: unpacked(name.rpartition("/")[0]) for name in names}
    places = place_folders(set(folders.values()), str(files), layout.folders, report)
    try:
        places = at_class_level(places, str(files), OUTER if layout.is_v1 else layout.class_level)
    except AmbiguousError as fault:
        doubt = str(fault)
    names = [name for name in names if folders[name] in places]
    report.used.update(names)
    pictures, parts = Pictures(files, names, options, report), []
    classes = sorted({place.class_name for place in places.values() if place.class_name})
    by_split = collections.defaultdict(list)
    for name in names:
        by_split[places[folders[name]].split].append(name)
    for split, members in by_split.items():
        images = pictures.image_set(members).held_if_small()
        if doubt:
            images = unlabelled(images, doubt)
        elif len({place.class_name for place in places.values()}) > 1:
            images = _with_classes(images, [places[folders[x]].class_name for x in members], classes, files)
        elif classes or split is None:
            # One folder gives no labels, but a model may know its name.
            images = dataclasses.replace(
                images, class_names=(printable([*classes, files.root.resolve().name][0]),)
            )
        parts.append((split, images))
    return Dataset(gather_splits(parts), FORMAT)
