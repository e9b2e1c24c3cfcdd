"""Listing: a folder, an archive or a lone file becomes one list of named files.

An archive counts as a folder, at any depth. It is never unpacked by name, so no member can land anywhere.
"""

from __future__ import annotations

import collections
import copy
import fnmatch
import functools
import gzip
import lzma
import os
import re
import struct
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from tf_gen.data.extents import HEAD_BYTES, ROW_BYTES, Extent, FatalDataError
from tf_gen.data.layout.names import ARCHIVE_SUFFIXES, base_name
from tf_gen.data.layout.report import AmbiguousError
from tf_gen.errors import DataError, UserError

MOST_DEPTH = 64
ZIP_MAGIC = b"PK\x03\x04"
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile)
# Several archives may come with the same notice or table.
_TEXT = re.compile(r"(?i)^(readme|licen[cs]e)|\.(txt|md|csv|json)$")
_COMPARED_BYTES = 1 << 20
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "lost+found")


@contextmanager
def reading(name: object, *also: type[Exception]) -> Iterator[None]:
    """Turn what a library raises about a damaged file into an error that names the file."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except RecursionError:
        raise FatalDataError(f"{name} is nested too deeply; the limit is about 900 levels.") from None
    except NotImplementedError as error:
        raise DataError(f"{name} uses a feature that cannot be read here ({error}).") from error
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


class ZipMember:
    """A file in a zip archive, which is decompressed only when it is read."""

    __slots__ = ("_extent", "_info", "_zip", "size")

    def __init__(self, archive: _Zip, info: zipfile.ZipInfo) -> None:
        self._zip, self._info, self.size = archive, info, info.file_size
        self._extent: Extent | None = None

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        where = f"{self._zip.where}/{self._info.filename}"
        if self._info.flag_bits & 1:
            raise FatalDataError(f"{where} is protected by a password. Unpack the archive first.")
        with self._zip.lock, reading(where, OSError, ValueError), self._zip.file.open(self._info) as stream:
            yield stream

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        with self._opened() as stream:
            stream.seek(start)
            # One byte more makes zipfile reach the end, where it verifies the checksum.
            return stream.read(self.size + 1 if size is None else size)

    def extent(self) -> Extent:
        whole, start = self._zip.extent, self._info.header_offset
        with self._opened() as stream:
            if self._info.compress_type == zipfile.ZIP_STORED:
                # The member's bytes follow a 30-byte header, which ends with two lengths to skip.
                return whole.part(
                    start + 30 + sum(struct.unpack("<HH", whole.read(start + 26, 4))), self.size
                )
            self._extent = self._extent or whole.origin.unpack(stream, is_counted=True)
            return self._extent


Member = Extent | ZipMember


def extent_of(member: Member) -> Extent:
    return member if isinstance(member, Extent) else member.extent()


class _Zip:
    def __init__(self, where: object, extent: Extent) -> None:
        self.where, self.extent, self.lock = where, extent, threading.Lock()
        with reading(where, OSError, ValueError):
            self.file = zipfile.ZipFile(extent.open())


def zip_members(where: object, extent: Extent) -> dict[str, ZipMember]:
    archive = _Zip(where, extent)
    infos = [info for info in archive.file.infolist() if not info.filename.endswith("/")]
    extent.origin.spend(sum(info.file_size + ROW_BYTES for info in infos))
    return {info.filename: ZipMember(archive, info) for info in infos}


def _tar_members(where: object, extent: Extent) -> Iterator[tuple[str, Member]]:
    files, links = dict[str, Extent](), dict[str, str]()
    decompressing = extent.decompressing()
    stream = decompressing or extent.open()
    with reading(where, OSError, ValueError), tarfile.open(fileobj=stream, mode="r:") as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            extent.origin.spend(tarfile.BLOCKSIZE)
            if member.islnk() or member.issym():
                # Tar stores a repeated file once, and the repeats as links.
                folder = os.path.dirname(name) if member.issym() else ""
                links[name] = os.path.normpath(os.path.join(folder, member.linkname))
            elif content := archive.extractfile(member):
                if decompressing or member.issparse():
                    extent.origin.spend(member.size)
                    files[name] = extent.origin.unpack(content, is_counted=True)
                else:
                    files[name] = extent.part(member.offset_data, member.size)
                yield name, files[name]
        # tarfile takes a cut between two members for the end.
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end marker")
        if decompressing:
            extent.origin.unpack(stream)  # Its checksum comes last.
    for name, target in links.items():
        if target in files:
            yield name, files[target]
        elif not _is_hidden(name):
            raise DataError(f"{where}/{name} is a link to {target}, which is no file of the archive.")


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in _SYSTEM_NAMES for part in name.split("/") if part != ".")


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def _check_depth(where: object, name: str) -> None:
    if name.count("/") > MOST_DEPTH:
        raise FatalDataError(f"{where} has folders nested too deeply; the limit is {MOST_DEPTH} levels.")


def _members(where: object, extent: Extent) -> Iterable[tuple[str, Member]]:
    head = extent.read(0, HEAD_BYTES)
    refuse_non_data(where, head)
    is_zip = head.startswith(ZIP_MAGIC) or str(where).lower().endswith(".zip")
    return zip_members(where, extent).items() if is_zip else _tar_members(where, extent)


class Files:
    """The files of a data source. `names` are sorted relative paths, and `packed` has those in archives."""

    def __init__(
        self,
        root: Path,
        names: Iterable[str],
        packed: Mapping[str, Member] | None = None,
        is_lone: bool = False,
    ) -> None:
        self.root, self.names, self._packed = root, sorted(names), packed or {}
        # The user named this one file, so it is recognised by its content whatever it is called.
        self.is_lone = is_lone
        # Damaged pictures that have been deleted. They are still listed, so that the others keep their places.
        self.gone: frozenset[str] = frozenset()
        # Hidden files, skipped files and second copies. They are not among `names`.
        self.left_out: Sequence[str] = ()

    def __str__(self) -> str:
        return self.describe(self.names[0]) if self.is_lone and self.names else str(self.root)

    def listing(self, names: Iterable[str]) -> Files:
        """A copy that lists `names` instead."""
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
        """Also list those of these damaged pictures that have been deleted, so that the order stays the same."""
        present = set(self.names)
        # A name may be a row of a file, as train.parquet#7 is, or a member of an archive.
        gone = frozenset(
            name
            for name in self.among(full_paths)
            if present.isdisjoint([name, name.rpartition("#")[0], *map(str, PurePosixPath(name).parents)])
        )
        if self.is_lone or not gone:
            return self
        files = self.listing([*self.names, *gone])
        files.gone = gone
        return files

    def has(self, name: str) -> bool:
        """Whether a file is listed, or lies beside a lone file."""
        return name in self.names or (self.is_lone and (self.root / name).is_file())

    def member(self, name: str) -> Member:
        return self._packed.get(name) or Extent.of(self.root / name)

    def extent(self, name: str) -> Extent:
        return extent_of(self.member(name))

    def content(self, name: str) -> Extent:
        """A file's bytes, decompressed if need be."""
        refuse_non_data(self.describe(name), self.head(name))
        with reading(self.describe(name), OSError):
            return self.extent(name).decompressed()

    def read(self, name: str) -> bytes:
        return self.member(name).read()

    def head(self, name: str) -> bytes:
        return self.member(name).read(0, HEAD_BYTES)

    def expanded(self, skipped: Sequence[str], depth: int = MOST_DEPTH) -> Files:
        """The files with each archive as a folder, and without those that match a pattern in `skipped`.

        Archives that lie within `depth` others stay closed.
        """
        packed, left_out = dict[str, Member](), list(self.left_out)

        def is_wanted(name: str) -> bool:
            parts = (name, *name.split("/")) if skipped else ()
            if any(x == pattern or fnmatch.fnmatchcase(x, pattern) for pattern in skipped for x in parts):
                left_out.append(name)
                return False
            return True

        def leaves(name: str, member: Member, around: int) -> Iterator[tuple[str, Member]]:
            _check_depth(self, name)
            if around == depth < MOST_DEPTH or not _is_archive(name):
                yield name, member
                return
            for inner, found in _members(self.describe(name), extent_of(member)):
                if _is_hidden(inner):
                    left_out.append(f"{name}/{inner}")
                elif is_wanted(f"{name}/{inner}"):
                    yield from leaves(f"{name}/{inner}", found, around + 1)

        names = list(filter(is_wanted, self.names))
        archives = list(filter(_is_archive, names)) if depth else []
        loose = collections.defaultdict(list)
        if archives:
            for name in set(names).difference(archives, self.gone):
                loose[base_name(name)].append(name)
        for archive in archives:
            members = dict(leaves(archive, self.member(archive), 0))
            if loose and self._is_unpacked(archive, members, loose):
                left_out.append(archive)
            else:
                packed.update(members)
        files = self.listing({*names, *packed}.difference(archives))
        files._packed, files.left_out = {**self._packed, **packed}, left_out
        return files

    def without_archive_names(self) -> Files:
        """The members of the archives, by their paths within those."""
        inner = re.compile(rf"(?i).*?({'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})/")
        packed = {inner.sub("", name, 1): self.member(name) for name in self.names if inner.match(name)}
        return Files(self.root, packed, packed)

    def _is_unpacked(
        self, archive: str, members: Mapping[str, Member], loose: Mapping[str, list[str]]
    ) -> bool:
        """Whether an archive's data also lies loose. `loose` has the other files by their base names."""
        data = [name for name in members if not _TEXT.search(base_name(name))] or list(members)
        namesakes = {x: loose.get(x, []) for x in map(base_name, data)}
        sizes = {(x, self.member(name).size) for x, names in namesakes.items() for name in names}
        alike = [name for name in data if (base_name(name), members[name].size) in sizes]
        if not alike:
            return False
        start = members[alike[0]].read(0, _COMPARED_BYTES)
        if all(self.member(x).read(0, _COMPARED_BYTES) != start for x in namesakes[base_name(alike[0])]):
            return False
        if len(alike) < len(data):
            raise AmbiguousError(
                f"Only {len(alike):,} of the {len(data):,} files of {self.describe(archive)} lie unpacked beside it. "
                f"Add --layout skip={archive} to read those, or name the archive itself."
            )
        return True


def _walk(root: Path) -> Files:
    names, left_out, seen, folders = list[str](), list[str](), set[str](), [""]
    while folders:
        folder = folders.pop()
        _check_depth(root, folder)
        if (real := os.path.realpath(root / folder)) in seen:
            left_out.append(folder)
            continue
        seen.add(real)
        inner = []
        try:
            entries = os.scandir(root / folder)
        except OSError as error:
            raise DataError(f"The folder {error.filename} cannot be read ({error.strerror}).") from error
        with entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _SYSTEM_NAMES:
                    left_out.append(folder + entry.name)
                elif entry.is_dir():
                    inner.append(entry.name)
                elif "." in entry.name or os.path.exists(entry):
                    names.append(folder + entry.name)
                else:
                    raise DataError(
                        f"{entry.path} cannot be reached: it is a broken link, or access is denied."
                    )
        folders += [f"{folder}{name}/" for name in sorted(inner, reverse=True)]
    files = Files(root, names)
    files.left_out = left_out
    return files


def open_archive(root: Path, extent: Extent) -> Files:
    members = dict(_members(root, extent))
    for name in members:
        _check_depth(root, name)
    files = Files(root, (name for name in members if not _is_hidden(name)), members)
    files.left_out = list(filter(_is_hidden, members))
    return files


def _is_npz(path: Path, extent: Extent) -> bool:
    names = _Zip(path, extent).file.namelist()
    return bool(names) and all(name.endswith(".npy") and "/" not in name for name in names)


def open_files(path: Path) -> Files:
    if path.is_dir():
        return _walk(path)
    extent = Extent.of(path)
    head = extent.read(0, HEAD_BYTES)
    refuse_non_data(path, head)
    is_zip = head.startswith(ZIP_MAGIC) and path.suffix.lower() != ".npz" and not _is_npz(path, extent)
    if is_zip or _is_archive(path.name) or is_tar(head):
        return open_archive(path, extent)
    return Files(path.parent, [path.name], {path.name: extent}, is_lone=True)
