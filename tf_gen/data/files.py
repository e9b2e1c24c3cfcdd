"""A folder, an archive or a lone file as one list of named files.

Archives are never unpacked by name, so no member can land outside a folder.
"""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import shutil
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tf_gen.errors import DataError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile)


@contextmanager
def reading(name: object, *also: type[Exception]) -> Iterator[None]:
    """Turns what a library raises about a damaged file into an error that names the file."""
    try:
        yield
    except DataError:
        raise
    except _DAMAGE + also as error:
        raise DataError(f"{name} is truncated or damaged ({error or type(error).__name__}).") from error


def refuse_non_data(name: object, head: bytes) -> None:
    """Names the two commonest results of a failed download."""
    if not head:
        raise DataError(f"{name} is empty.")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html")):
        raise DataError(f"{name} is an HTML page, not data: the download probably failed.")


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.split("/") if part != ".")


@dataclass(frozen=True)
class Extent:
    """Where a file's bytes lie, unchanged, in a real file."""

    path: Path
    offset: int
    size: int
    # What the bytes lie within. A scratch file lives for as long as an extent of it does.
    within: Extent | None = None

    def part(self, start: int, size: int) -> Extent:
        return Extent(self.path, self.offset + start, min(size, self.size - start), self)

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.offset + start)
            return file.read(max(0, self.size - start if size is None else min(size, self.size - start)))


def scratch_copy(source: IO[bytes]) -> Extent:
    """A temporary file that lives as long as the result, to give compressed data random access."""
    with tempfile.NamedTemporaryFile(prefix="tf_gen-", delete=False) as copy:
        try:
            shutil.copyfileobj(source, copy, 1 << 20)
        except BaseException:
            os.unlink(copy.name)
            raise
        extent = Extent(Path(copy.name), 0, copy.tell())
    weakref.finalize(extent, extent.path.unlink, missing_ok=True)
    return extent


class Files:
    """`names` are sorted, relative, with forward slashes, and without hidden files."""

    def __init__(self, root: Path, names: list[str]) -> None:
        self.root, self.names = root, sorted(names)

    def describe(self, name: str) -> str:
        return str(self.root / name)

    def extent(self, name: str) -> Extent:
        return Extent(self.root / name, 0, (self.root / name).stat().st_size)

    def read(self, name: str) -> bytes:
        return self.extent(name).read()

    def head(self, name: str) -> bytes:
        return self.extent(name).read(0, 512)


class _Tar(Files):
    def __init__(self, path: Path) -> None:
        self._tar = Extent(path, 0, path.stat().st_size)
        head = self._tar.read(0, 512)
        for magic, decompress in _DECOMPRESSORS.items():
            if head.startswith(magic):
                with decompress(path) as stream:
                    self._tar = scratch_copy(stream)
        with tarfile.open(self._tar.path, "r:") as archive:
            members = (member for member in archive if member.isfile() and not _is_hidden(member.name))
            self._places = {x.name.removeprefix("./"): (x.offset_data, x.size) for x in members}
            # tarfile takes a cut between two members for the end.
            if self._tar.read(archive.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("the archive has no end marker")
        super().__init__(path, list(self._places))

    def extent(self, name: str) -> Extent:
        return self._tar.part(*self._places[name])


class _Zip(Files):
    def __init__(self, path: Path) -> None:
        self._archive, self._lock = zipfile.ZipFile(path), threading.Lock()
        members = (member.filename for member in self._archive.infolist() if not member.is_dir())
        super().__init__(path, [name for name in members if not _is_hidden(name)])

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        unreadable = (RuntimeError, NotImplementedError, OSError)  # a password, a method, a wild offset
        with self._lock, reading(self.describe(name), *unreadable), self._archive.open(name) as member:
            yield member

    def extent(self, name: str) -> Extent:
        with self._open(name) as member:
            return scratch_copy(member)

    def read(self, name: str) -> bytes:
        with self._open(name) as member:
            return member.read()

    def head(self, name: str) -> bytes:
        with self._open(name) as member:
            return member.read(512)


def _walk(root: Path) -> Iterator[str]:
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        subfolders[:] = [] if real in seen else sorted(name for name in subfolders if not _is_hidden(name))
        if real not in seen:
            prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
            yield from (prefix + name for name in files if not name.startswith("."))
        seen.add(real)


def _is_npz(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    return bool(names) and all(name.endswith(".npy") and "/" not in name for name in names)


def open_files(path: Path) -> Files:
    if path.is_dir():
        return Files(path, list(_walk(path)))
    lone = Files(path.parent, [path.name])
    head, name = lone.head(path.name), path.name.lower()
    refuse_non_data(path, head)
    with reading(path, NotImplementedError, ValueError):
        if name.endswith(TAR_SUFFIXES) or head[257:262] == b"ustar":
            return _Tar(path)
        if name.endswith(".zip") or (head.startswith(b"PK\x03\x04") and not _is_npz(path)):
            return _Zip(path)
    return lone
