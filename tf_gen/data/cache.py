"""The disk cache of record indexes, image digests and decoded pixels."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf_gen import __version__, atomic
from tf_gen.errors import UserError

log = logging.getLogger(__name__)

Read = Callable[[np.ndarray], np.ndarray]


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tf_gen")
    return Path(os.environ.get("TF_GEN_CACHE") or shared).expanduser()


def _digest(key: object, data: bytes = b"") -> str:
    return hashlib.sha256(ascii(key).encode() + data).hexdigest()[:32]


def cached(kind: str, key: object, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The arrays kept under the `repr` of `key`. If they are absent or damaged, they are computed and kept."""
    path = cache_folder() / kind / f"{_digest((__version__, key))}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays = compute()
    try:
        atomic.write_arrays(path, **arrays)
    except UserError:
        _warn_once(cache_folder())
    return arrays


@functools.cache
def _warn_once(folder: Path) -> None:
    log.warning("%s cannot be written, so the data is indexed at every start. Set TF_GEN_CACHE.", folder)


@dataclass(frozen=True)
class KnownRead:
    """An `ImageSet.read` with a cache key, `identity`, which determines its pixels."""

    read: Read
    identity: object

    def __call__(self, indices: np.ndarray) -> np.ndarray:
        return self.read(indices)


def known_as(read: Read, sources: Sequence[Read], rows: np.ndarray | None = None) -> Read:
    """Give an identity to a function that reads `sources` in turn, or their `rows`, if each of them has one."""
    identities = [source.identity for source in sources if isinstance(source, KnownRead)]
    if len(identities) < len(sources):
        return read
    return KnownRead(read, _digest(identities, b"" if rows is None else b":" + rows.astype("<i8").tobytes()))


def kept(read: Read, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The result of a pass over some images. It is cached if they have an identity."""
    if not isinstance(read, KnownRead):
        return compute()
    return cached("records", (read.identity, name), lambda: {"result": compute()})["result"]
