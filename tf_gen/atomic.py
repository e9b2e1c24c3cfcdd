"""Files that appear whole or not at all."""

from __future__ import annotations

import json
import math
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.errors import UserError

PARTIAL_PREFIX = ".partial-"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file when the disk is full or the place is not writable."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_writable(path: Path, is_folder: bool = False) -> None:
    """Refuses, before any work is done for it, a file or a folder that could not be written."""
    with writing(path):
        if path.exists() and path.is_dir() != is_folder:
            raise OSError("it is not a folder" if is_folder else "it is a folder")
        home = path if path.is_dir() else next(x for x in path.absolute().parents if x.exists())
        tempfile.TemporaryFile(dir=home).close()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Make a file or a folder at the path that this gives (it has the same suffix); it then replaces `path`."""
    # Two writers of one file must not share a temporary name; the later one to finish wins.
    partial = path.absolute().with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            sync(partial)
            partial.replace(path.absolute())
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_arrays(path: Path, *unnamed: np.ndarray, **named: Any) -> None:
    """An npz file, or for the suffix .npy one array."""
    with replacing(path) as partial, open(partial, "wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, unnamed[0])
        else:
            np.savez(file, *unnamed, **named)


def link_or_copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        try:
            os.link(source, partial)
        except OSError:
            shutil.copyfile(source, partial)


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: NumPy values become plain ones, and what is not finite becomes null."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            item = item.tolist()
        if isinstance(item, dict):
            return {key: plain(member) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return [plain(member) for member in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), indent=indent)
