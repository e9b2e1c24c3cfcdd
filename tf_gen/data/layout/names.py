"""The suffixes and words that mean something in the name of a folder, a file, an array or a column."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from PIL import Image

Image.init()
# EPS would start an outside program, and the others are recognised by Pillow but not decoded.
DECODERS = tuple(x for x in Image.ID if x not in ("EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"))
USUAL_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"),
    *(".jfif", ".jpe", ".mpo", ".apng", ".avif", ".jp2", ".j2k", ".pnm", ".pbm", ".tga", ".pcx", ".qoi"),
)
SUFFIXES = (*USUAL_SUFFIXES, *(x for x, kind in Image.registered_extensions().items() if kind in DECODERS))


ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
SPLIT_ORDER = ("all", "train", "valid", "test", "extra")
# Images that are kept from training, by a name that does not say what for.
HELD_OUT = "held out"
_SPLIT_OF_WORD = {
    word: split
    for split, spellings in {
        "train": "train training",
        "valid": "valid val validation validate",
        "test": "test testing t10k",
        "extra": "extra unlabeled unlabelled",
        HELD_OUT: "eval evaluation dev holdout heldout",
    }.items()
    for word in spellings.split()
}
PICTURE_WORDS = {"image", "images", "img", "imgs", "picture", "pictures", "photos", "jpg", "jpeg", "png"}
# A folder with such a name only holds things, and is no class.
HOLDER_WORDS = PICTURE_WORDS | {"data", "dataset", "set", "files", "split", "x"}
# Beside a folder of images, a folder with such a name holds what was drawn on them.
MASK_WORDS = {"mask", "masks", "label", "labels", "annotations", "gt", "segmentation", "segmentations"}
# Beside the splits, a folder with such a name is neither trained on nor tested on.
SPARE_WORDS = {"pred", "predict", "prediction", "predictions", "sample", "samples", "misc", "query"}

IMAGE_KEYS = {"x", "images", "image", "imgs", "img", "data", "samples", "pixels"}
LABEL_KEYS = {"y", "labels", "label", "targets", "target", "classes", "class"}
OTHER_KEYS = {"mu", "sigma", "mean", "std", "names"}

# Of the headers that a table has, the first in each list wins.
FILE_HEADERS = (
    *("filepath", "imagepath", "imgpath", "path", "filename", "file", "fname", "imagename", "imgname"),
    *("imageid", "imgid", "image", "img", "idcode", "id", "name"),
)
LABEL_HEADERS = (
    *("label", "labels", "finelabel", "finelabels", "class", "classname", "classid", "labelname", "labelid"),
    *("category", "categoryid", "target", "y", "species", "breed", "digit", "emotion", "diagnosis"),
)
SPLIT_HEADERS = ("partition", "split", "subset", "set", "usage")
# Beside a split's name, these words say that a file or an array lists or counts its members.
_LIST_WORDS = {
    *("is", "idx", "ind", "index", "indices", "id", "ids", "list", "names", "mask", "splits"),
    *("n", "num", "size", "count"),
}

_ARCHIVE_SUFFIX = re.compile(rf"(?i)({'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})(?=/|$)")
# What may be written together with a split's name.
_PART_WORDS = {*HOLDER_WORDS, *IMAGE_KEYS, *LABEL_KEYS, "features", "feats", "inputs", "input", "ims", "lbls"}
_SPLIT_WORD, _PART_WORD = ("|".join(sorted(x)) for x in (_SPLIT_OF_WORD, _PART_WORDS))
_GLUED = re.compile(rf"({_SPLIT_WORD})({_PART_WORD})|({_PART_WORD})({_SPLIT_WORD})")


def words(name: str) -> list[str]:
    """The words in lower case, without numbers. `trainA` and `Ytest` are two words each, and `latest` is one."""
    found = re.findall(r"t10k|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    parts = (glued.groups() if (glued := _GLUED.fullmatch(word)) else [word] for word in found)
    return [part for group in parts for part in group if part]


@functools.lru_cache(4096)
def split_named(name: str) -> str | None:
    """The split that a word of the name stands for."""
    found = {_SPLIT_OF_WORD[word] for word in words(name) if word in _SPLIT_OF_WORD}
    found = found - {HELD_OUT} or found
    return found.pop() if len(found) == 1 else None


def split_of_path(path: str) -> str | None:
    """The split that a file's own name gives, or else the nearest of its folders."""
    return next(filter(None, map(split_named, reversed(path.split("/")))), None)


def other_words(name: str) -> tuple[str, ...]:
    """What a name says besides its split: nothing for `train2017` or `test_images`, `seg` for `seg_test`."""
    return tuple(word for word in words(name) if word not in _SPLIT_OF_WORD and word not in HOLDER_WORDS)


def states_splits(name: str) -> bool:
    """Whether a file, an array or a column of this name says which images are in which split."""
    found = set(words(name))
    if name.lower() in SPLIT_HEADERS:
        return True
    if not found.isdisjoint(("split", "splits", "partition")):
        return set(other_words(name)) <= {*_LIST_WORDS, "partition"}
    return split_named(name) not in (None, "extra") and set(other_words(name)) <= _LIST_WORDS


def states_labels(name: str) -> bool:
    """Whether a file, an array or a column of this name holds labels."""
    return any(word.endswith(("label", "labels", "annotations")) for word in words(base_name(name)))


def as_folder(path: str) -> str:
    """The path with each archive in it named as the folder that it would unpack to."""
    return _ARCHIVE_SUFFIX.sub("", path)


def is_holder(name: str) -> bool:
    found = set(words(name))
    return bool(found - {"x"}) and found <= HOLDER_WORDS


def header_among(headers: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The header that spells the first of `wanted`, in any case and with any punctuation."""
    spelt = {re.sub(r"[\W_]", "", header.lower()): header for header in reversed(list(headers))}
    return next((spelt[name] for name in wanted if name in spelt), None)


def is_row_number(header: str) -> bool:
    """Whether this is what pandas, R or a spreadsheet calls the column that counts the rows."""
    return bool(re.fullmatch(r"(?i)|#|unnamed: ?\d+|index|idx|row|no\.?", header))


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def stem(name: str) -> str:
    return base_name(name).rpartition(".")[0] or base_name(name)


def natural_key(name: str) -> list[object]:
    """Put data_batch_10 after data_batch_9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]
