"""The cache of what is slow to compute from data and can be computed again."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tf_gen import __version__, atomic
from tf_gen.errors import UserError

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tf_gen")
    return Path(os.environ.get("TF_GEN_CACHE") or shared).expanduser()


def cached(kind: str, key: object, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The arrays kept under the `repr` of `key`. If they are absent or damaged, they are computed and kept."""
    digest = hashlib.sha256(ascii((__version__, key)).encode()).hexdigest()
    path = cache_folder() / kind / f"{digest[:32]}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as kept:
        return dict(kept)
    arrays = compute()
    try:
        atomic.write_arrays(path, **arrays)
    except UserError:
        _warn_once(cache_folder())
    return arrays


@functools.cache
def _warn_once(folder: Path) -> None:
    log.warning("%s cannot be written, so the data is indexed at every start. Set TF_GEN_CACHE.", folder)
