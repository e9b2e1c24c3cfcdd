"""The files that commands write for their users. An output replaces only what tf_gen itself wrote.

A command claims each of its outputs before it starts work. Writing one stamps it with a digest of its content, so
a file that its owner has since edited or replaced no longer counts as ours.
"""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from tf_gen import atomic
from tf_gen.errors import SettingError

OVERWRITE_HELP = "replace files that tf_gen did not write; an input is never replaced"
_STAMP = "user.tf_gen.sha256"
# A file system without extended attributes, such as NFS, gets a hidden list of stamps in each folder.
_STAMP_LIST = ".tf_gen_outputs"
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".npy", ".npz")


def _digest(path: Path) -> bytes:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest().encode()


@functools.lru_cache(1)
def _listed_stamps(path: Path, size: int) -> frozenset[bytes]:
    """`size` is part of the cache's key, since the list only grows."""
    return frozenset(path.read_bytes().split())


def stamp(path: Path) -> None:
    try:
        os.setxattr(path, _STAMP, _digest(path))
    except (OSError, AttributeError):  # Only Linux has the function.
        with open(path.with_name(_STAMP_LIST), "ab") as file:
            file.write(_digest(path) + b"\n")


def is_ours(path: Path) -> bool:
    """Whether tf_gen wrote this file as an output, and nothing has changed it since."""
    with suppress(OSError, AttributeError):
        return os.getxattr(path, _STAMP) == _digest(path)
    stamps = path.absolute().with_name(_STAMP_LIST)
    return stamps.is_file() and _digest(path) in _listed_stamps(stamps, stamps.stat().st_size)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write to. The file is then stamped, and appears at `path` whole."""
    with atomic.replacing(path) as partial:
        yield partial
        stamp(partial)


def write_text(path: Path, text: str) -> None:
    with writing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_arrays(path: Path, *unnamed: np.ndarray, **named: np.ndarray) -> None:
    """Write an npz file, or for the suffix .npy one array."""
    with writing(path) as partial:
        atomic.write_arrays(partial, *unnamed, **named)


class Outputs:
    """The rule for one command's outputs. Those `inputs` that name no file or folder are ignored."""

    def __init__(self, overwrite: bool = False, inputs: Iterable[str | os.PathLike[str] | None] = ()) -> None:
        # The word `sample` means the built-in images, even beside a folder of that name.
        paths = (os.path.expanduser(str(x)) for x in inputs if x and x != "sample")
        self.inputs = [Path(x).resolve() for x in paths if os.path.exists(x)]
        self.overwrite = overwrite

    def _is_input(self, path: Path) -> bool:
        if any(map(path.samefile, self.inputs)):
            return True
        if not any(map(path.resolve().is_relative_to, self.inputs)):
            return False
        # A table of scores that we left among the data is not part of it.
        return path.is_dir() or path.suffix.lower() in _IMAGE_SUFFIXES or not is_ours(path)

    def check_replaceable(self, path: Path, remedy: str = "Name another output") -> None:
        if not path.exists():
            return
        if self._is_input(path):
            raise SettingError(
                f"{path} is an input of this command or of the run, and is never replaced, not even with "
                f"--overwrite. {remedy}."
            )
        if path.is_file() and not (self.overwrite or is_ours(path)):
            raise SettingError(
                f"{path} exists, and is not an output of tf_gen's. {remedy}, or replace it with --overwrite."
            )

    def claim(self, path: Path, is_folder: bool = False) -> Path:
        """Refuse a path that cannot be written, or that holds something which must not be replaced."""
        atomic.check_writable(path, is_folder)
        self.check_replaceable(path)
        return path

    def claim_new(self, path: Path, is_folder: bool) -> Path:
        """Claim the place of a model or a data set. These are not stamped, so nothing replaces them unasked."""
        if path.is_dir() and any(path.iterdir()):
            raise SettingError(f"{path} exists already, and is not an empty folder. Name a new one.")
        if path.is_file() and not (self.overwrite or self._is_input(path)):
            raise SettingError(f"{path} exists already. Name a new place, or replace it with --overwrite.")
        return self.claim(path, is_folder)
