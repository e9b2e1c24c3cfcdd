"""Folders and archives of picture files."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from tf_gen.data.files import Files
from tf_gen.data.formats.decoding import count_pages, is_picture
from tf_gen.data.formats.picture_sets import Pictures
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.account import Account, listed, printable
from tf_gen.data.layout.folders import place_folders
from tf_gen.data.layout.labels import unlabelled
from tf_gen.data.layout.names import base_name
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.options import ReadOptions
from tf_gen.data.picture_kinds import SUFFIXES, USUAL_SUFFIXES

FORMAT = "pictures"


def picture_names(files: Files) -> list[str]:
    """Icons, layered drafts and the like count only where there are no usual pictures."""

    def is_usual(name: str) -> bool:
        if name.lower().endswith(USUAL_SUFFIXES) or name in files.gone:
            return True
        return (len(files.names) == 1 or "." not in base_name(name)) and is_picture(files.head(name))

    return list(filter(is_usual, files.names)) or [x for x in files.names if x.lower().endswith(SUFFIXES)]


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _with_classes(
    images: ImageSet, groups: Sequence[str | None], classes: list[str], where: Files
) -> ImageSet:
    names = tuple(map(printable, classes))
    if None in groups:
        stray = (images.names or ())[groups.index(None)]
        return unlabelled(images, f"{where.describe(stray)} is in no class folder." if any(groups) else None)
    numbers = {group: number for number, group in enumerate(classes)}
    return dataclasses.replace(images, labels=np.array([numbers[x] for x in groups if x]), class_names=names)


def read(files: Files, options: ReadOptions, account: Account) -> Dataset | None:
    names = picture_names(files)
    if not names:
        return None
    if skipped := sorted(set(files.names).difference(names)):
        kinds = collections.Counter(PurePosixPath(name).suffix or base_name(name) for name in skipped)
        account.notes.append(
            f"Skipped {len(skipped)} file{'s' * (len(skipped) > 1)} without an image extension in {files} "
            f"({listed([kind for kind, _ in kinds.most_common()])})."
        )
    if len(files.names) == 1 and (count := count_pages(files.read(names[0]))) > 1:
        pages = {f"{names[0]}#{page + 1}": page for page in range(count)}
        return Dataset(
            {"all": Pictures(files, list(pages), options, account, pages).image_set(list(pages))}, FORMAT
        )
    places = place_folders(set(map(_folder, names)), str(files), options.layout.folders, account)
    names = [name for name in names if _folder(name) in places]
    pictures, parts = Pictures(files, names, options, account), []
    classes = sorted({place.class_name for place in places.values() if place.class_name})
    by_split = collections.defaultdict(list)
    for name in names:
        by_split[places[_folder(name)].split].append(name)
    for split, members in by_split.items():
        images, groups = pictures.image_set(members), [places[_folder(name)].class_name for name in members]
        if len({place.class_name for place in places.values()}) > 1:
            images = _with_classes(images, groups, classes, files)
        elif classes or split is None:
            # One folder gives no labels, but a model may know its name.
            images = dataclasses.replace(
                images, class_names=(printable([*classes, files.root.resolve().name][0]),)
            )
        parts.append((split, images))
    return Dataset(gather_splits(parts), FORMAT)
