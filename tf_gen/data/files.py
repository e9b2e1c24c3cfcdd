"""Listing: a folder, an archive or a lone file becomes one list of named files.

Archives are never unpacked by name, so no member can land outside a folder.
"""

from __future__ import annotations

import bz2
import copy
import functools
import gzip
import io
import lzma
import os
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NoReturn

from tf_gen.data.extents import Extent, Scratch
from tf_gen.errors import DataError, UserError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found")


@contextmanager
def reading(name: object, *also: type[Exception]) -> Iterator[None]:
    """Turn what a library raises about a damaged file into an error that names the file."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except _DAMAGE + also as error:
        raise DataError(f"{name} is truncated or damaged ({error or type(error).__name__}).") from error


def refuse_non_data(name: object, head: bytes) -> None:
    """Name the commonest results of a failed download."""
    if not head:
        raise DataError(f"{name} is empty.")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        raise DataError(f"{name} is an HTML page, not data: the download probably failed.")
    if head.startswith(b"version https://git-lfs"):
        raise DataError(f"{name} is a Git LFS pointer, not data: run `git lfs pull`.")


def expanded(data: bytes) -> IO[bytes]:
    """A stream of the content, whether or not it is compressed."""
    opener = next((x for magic, x in _DECOMPRESSORS.items() if data.startswith(magic)), None)
    return opener(io.BytesIO(data)) if opener else io.BytesIO(data)


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in name.split("/") if part != ".")


class Files:
    """`names` are sorted, relative, with forward slashes, and without hidden files."""

    def __init__(self, root: Path, names: Iterable[str], is_lone: bool = False) -> None:
        self.root, self.names = root, sorted(names)
        # The user named this one file, so it is recognised by its content whatever it is called.
        self.is_lone = is_lone
        # Listed for the sake of their places, though they have been deleted.
        self.gone: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return self.describe(self.names[0]) if self.is_lone else str(self.root)

    def listing(self, names: Iterable[str]) -> Files:
        """The same place, with other names."""
        files = copy.copy(self)
        files.names = sorted(names)
        return files

    def describe(self, name: str) -> str:
        return str(self.root / name)

    def full_path(self, name: str) -> str:
        return f"{self._real_root}/{name}"

    @functools.cached_property
    def _real_root(self) -> Path:
        return self.root.resolve()

    def among(self, full_paths: Iterable[str]) -> list[str]:
        """The names of those paths that lie here."""
        start = self.full_path("")
        return [path.removeprefix(start) for path in full_paths if path.startswith(start)]

    def with_places_for(self, full_paths: Iterable[str]) -> Files:
        present = set(self.names)
        # A name such as train.parquet#7 is a row of a file.
        gone = frozenset(x for x in self.among(full_paths) if present.isdisjoint((x, x.rpartition("#")[0])))
        if self.is_lone or not gone:
            return self
        files = self.listing([*self.names, *gone])
        files.gone = gone
        return files

    def has(self, name: str) -> bool:
        """A lone file also finds the files beside it."""
        return name in self.names or (self.is_lone and (self.root / name).is_file())

    def extent(self, name: str) -> Extent:
        return Extent.of(self.root / name)

    def read(self, name: str) -> bytes:
        return self.extent(name).read()

    def head(self, name: str) -> bytes:
        return self.extent(name).read(0, 512)


class Packed(Files):
    """Files that lie inside another."""

    def __init__(self, root: Path, whole: Extent, places: dict[str, tuple[int, int]]) -> None:
        """`places` has each file's offset and size."""
        super().__init__(root, places)
        self._whole, self._places = whole, places

    def extent(self, name: str) -> Extent:
        return self._whole.part(*self._places[name])


def _open_tar(path: Path) -> Files:
    tar = Extent.of(path)
    head = tar.read(0, 512)
    for magic, decompress in _DECOMPRESSORS.items():
        if head.startswith(magic):
            with decompress(path) as stream:
                tar = Scratch().add(stream)
    places: dict[str, tuple[int, int] | str] = {}
    with tarfile.open(tar.path, "r:") as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            if member.isfile():
                places[name] = (member.offset_data, member.size)
            elif member.islnk() or member.issym():
                # Tar stores a repeated file once, and the repeats as links.
                folder = os.path.dirname(name) if member.issym() else ""
                places[name] = os.path.normpath(os.path.join(folder, member.linkname))
        # tarfile takes a cut between two members for the end.
        if tar.read(archive.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end marker")
    found = {name: places.get(x) if isinstance(x, str) else x for name, x in places.items()}
    return Packed(path, tar, {k: x for k, x in found.items() if isinstance(x, tuple) and not _is_hidden(k)})


class _Zip(Files):
    def __init__(self, path: Path) -> None:
        self._archive, self._lock, self._scratch = zipfile.ZipFile(path), threading.Lock(), Scratch()
        self._unpacked: dict[str, Extent] = {}
        members = (member.filename for member in self._archive.infolist() if not member.is_dir())
        super().__init__(path, [name for name in members if not _is_hidden(name)])

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        unreadable = (RuntimeError, NotImplementedError, OSError)  # a password, a method, a wild offset
        with self._lock, reading(self.describe(name), *unreadable), self._archive.open(name) as member:
            yield member

    def extent(self, name: str) -> Extent:
        if name not in self._unpacked:
            with self._open(name) as member:
                self._unpacked[name] = self._scratch.add(member)
        return self._unpacked[name]

    def read(self, name: str) -> bytes:
        with self._open(name) as member:
            return member.read()

    def head(self, name: str) -> bytes:
        with self._open(name) as member:
            return member.read(512)


def _refuse_folder(error: OSError) -> NoReturn:
    raise DataError(f"The folder {error.filename} cannot be read ({error.strerror}).") from error


def _walk(root: Path) -> Iterator[str]:
    seen = set()
    for folder, subfolders, files in os.walk(root, onerror=_refuse_folder, followlinks=True):
        real = os.path.realpath(folder)
        subfolders[:] = [] if real in seen else sorted(name for name in subfolders if not _is_hidden(name))
        if real not in seen:
            prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
            for name in files:
                # A link to a folder that is gone is listed among the files.
                if "." not in name and not os.path.exists(path := os.path.join(folder, name)):
                    raise DataError(f"{path} cannot be reached: it is a broken link, or access is denied.")
            yield from (prefix + name for name in files if not name.startswith("."))
        seen.add(real)


def _is_npz(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    return bool(names) and all(name.endswith(".npy") and "/" not in name for name in names)


def open_files(path: Path) -> Files:
    if path.is_dir():
        return Files(path, _walk(path))
    lone = Files(path.parent, [path.name], is_lone=True)
    head, name = lone.head(path.name), path.name.lower()
    refuse_non_data(path, head)
    with reading(path, NotImplementedError, ValueError):
        if name.endswith(TAR_SUFFIXES) or head[257:262] == b"ustar":
            return _open_tar(path)
        is_zip = head.startswith(b"PK\x03\x04") and not name.endswith(".npz") and not _is_npz(path)
        if is_zip or name.endswith(".zip"):
            return _Zip(path)
    return lone
