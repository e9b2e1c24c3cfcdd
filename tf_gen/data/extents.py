"""Byte ranges of data files. Every read goes through here, so that a changed or overgrown file is noticed."""

from __future__ import annotations

import bz2
import functools
import gzip
import io
import lzma
import os
import stat
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from tf_gen.errors import DataError, UserError

if TYPE_CHECKING:
    from typing_extensions import Buffer

# A file may unpack to this many bytes, or to this many times its size if that is more.
FREE_BYTES, MOST_EXPANSION = 256 << 20, 150
# What a row of a table costs in memory, however short it is.
ROW_BYTES = 128
HEAD_BYTES = 512
_PIECE_BYTES = 1 << 20
_OPEN_FILES = Path("/proc/self/fd")
_DECOMPRESSORS: dict[bytes, Callable[..., IO[bytes]]] = {
    b"\x1f\x8b": gzip.open,  # type: ignore[dict-item]
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


class FatalDataError(DataError):
    """A fault that stops every command. It never counts as one damaged picture or one unusable table."""


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Origin:
    """A real file as it was when it was opened, with the count of bytes that have been unpacked from it."""

    def __init__(self, path: Path) -> None:
        self.path, self._spent = path, 0
        self.refresh()

    def refresh(self) -> None:
        """Record the file's present size and times."""
        status = self.path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"{self.path} is not a regular file.")
        self.size, self.stamp = status.st_size, _stamp(status)

    def spend(self, size: int) -> None:
        """Count bytes that are about to be unpacked, and refuse them beyond the limit."""
        self._spent += size
        if self._spent > (limit := max(FREE_BYTES, MOST_EXPANSION * self.size)):
            raise FatalDataError(
                f"{self.path} has {self.size:,} bytes, and unpacks to over {limit:,}. The limit is "
                f"{FREE_BYTES >> 20} MB, or {MOST_EXPANSION} times a file's size; store such data uncompressed."
            )

    def changed(self) -> FatalDataError:
        return FatalDataError(
            f"{self.path} was changed, replaced or removed while it was being read. Run the command again."
        )

    @functools.cached_property
    def _scratch(self) -> tuple[IO[bytes], Path]:
        """A temporary file. On Linux it has no name, so that even a killed process leaves nothing behind."""
        is_nameless = _OPEN_FILES.is_dir()
        file = (tempfile.TemporaryFile if is_nameless else tempfile.NamedTemporaryFile)(prefix="tf_gen-")
        weakref.finalize(self, file.close)
        return file, _OPEN_FILES / str(file.fileno()) if is_nameless else Path(file.name)

    def unpack(self, source: IO[bytes], is_counted: bool = False) -> Extent:
        """Copy a stream to a temporary file, which gives it random access."""
        file, path = self._scratch
        start = file.tell()
        while piece := source.read(_PIECE_BYTES):
            if not is_counted:
                self.spend(len(piece))
            try:
                file.write(piece)
                file.flush()
            except OSError as error:
                raise UserError(
                    f"Cannot unpack the data in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a larger folder, or unpack the data yourself."
                ) from error
        return Extent(path, start, file.tell() - start, self)


class Extent:
    """A range of bytes in a real file, or in the temporary file of what was unpacked from it."""

    __slots__ = ("offset", "origin", "path", "size")

    def __init__(self, path: Path, offset: int, size: int, origin: Origin | None = None) -> None:
        self.path, self.offset, self.size, self.origin = path, offset, size, origin or Origin(path)

    @classmethod
    def of(cls, path: Path) -> Extent:
        origin = Origin(path)
        return cls(path, 0, origin.size, origin)

    def part(self, start: int, size: int) -> Extent:
        return Extent(self.path, self.offset + start, min(size, self.size - start), self.origin)

    @contextmanager
    def opened(self) -> Iterator[io.BufferedReader]:
        """Open the whole file at `path`. What was read from it counts only if it is still the same afterwards."""
        try:
            file = open(self.path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            raise self.origin.changed() from None
        with file:
            try:
                yield file
            finally:
                if self.path == self.origin.path and _stamp(os.fstat(file.fileno())) != self.origin.stamp:
                    raise self.origin.changed()

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        with self.opened() as file:
            file.seek(self.offset + start)
            return file.read(max(0, self.size - start if size is None else min(size, self.size - start)))

    def read_many(self, starts: Iterable[int], sizes: Iterable[int]) -> list[bytes]:
        with self.opened() as file:
            descriptor = file.fileno()
            return [os.pread(descriptor, size, self.offset + start) for start, size in zip(starts, sizes)]

    def open(self) -> IO[bytes]:
        """The bytes as a file of their own, for a library that seeks in them."""
        return io.BufferedReader(_Window(self))

    def decompressing(self) -> IO[bytes] | None:
        """A stream of the content of a gzip, bzip2 or xz file; None for any other."""
        head = self.read(0, HEAD_BYTES)
        return next((x(self.open()) for magic, x in _DECOMPRESSORS.items() if head.startswith(magic)), None)

    def decompressed(self) -> Extent:
        stream = self.decompressing()
        return self.origin.unpack(stream) if stream else self


class _Window(io.RawIOBase):
    def __init__(self, extent: Extent) -> None:
        self._extent, self._position = extent, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._extent.size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._extent.read(self._position, len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
