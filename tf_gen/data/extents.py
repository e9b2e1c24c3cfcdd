"""Stretches of real files, and the scratch files that give compressed data random access."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tf_gen.errors import UserError

_OPEN_FILES = Path("/proc/self/fd")


@dataclass(frozen=True)
class Extent:
    """Where a file's bytes lie, unchanged, in a real file."""

    path: Path
    offset: int
    size: int
    # A scratch file lives for as long as an extent of it does.
    within: Scratch | None = None

    @classmethod
    def of(cls, path: Path) -> Extent:
        return cls(path, 0, path.stat().st_size)

    def part(self, start: int, size: int) -> Extent:
        return Extent(self.path, self.offset + start, min(size, self.size - start), self.within)

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.offset + start)
            return file.read(max(0, self.size - start if size is None else min(size, self.size - start)))

    def open(self) -> IO[bytes]:
        """The bytes as a file of their own, for a library that seeks in them."""
        return io.BufferedReader(_Window(self))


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

    def readinto(self, buffer: Any) -> int:
        data = self._extent.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Scratch:
    """A temporary file. On Linux it has no name, so that even a killed process leaves nothing behind."""

    def __init__(self) -> None:
        is_nameless = _OPEN_FILES.is_dir()
        self._file = (tempfile.TemporaryFile if is_nameless else tempfile.NamedTemporaryFile)(
            prefix="tf_gen-"
        )
        self._path = _OPEN_FILES / str(self._file.fileno()) if is_nameless else Path(self._file.name)
        weakref.finalize(self, self._file.close)

    def add(self, source: IO[bytes]) -> Extent:
        start = self._file.tell()
        shutil.copyfileobj(source, self, 1 << 20)
        return Extent(self._path, start, self._file.tell() - start, self)

    def write(self, data: bytes) -> None:
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise UserError(
                f"Cannot unpack the data in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a larger folder, or unpack the data yourself."
            ) from error
