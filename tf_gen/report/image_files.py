"""Writing images where a user asks: a sheet, an array, or a folder of pictures."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np

from tf_gen import atomic
from tf_gen.errors import SettingError
from tf_gen.report.sheets import tile, write_picture

log = logging.getLogger(__name__)

_PICTURES, _ARRAYS = (".png", ".jpg", ".jpeg"), (".npz", ".npy")


def _is_folder(target: str) -> bool:
    return target.endswith("/") or Path(target).is_dir() or not Path(target).suffix


def is_sheet(target: str) -> bool:
    return not _is_folder(target) and Path(target).suffix.lower() in _PICTURES


def checked_target(target: str) -> str:
    """Refuses a target before any time is spent on what would go there."""
    if not _is_folder(target) and Path(target).suffix.lower() not in (*_PICTURES, *_ARRAYS):
        raise SettingError(f"{target} must end in .png, .jpg, .npz, .npy or / (a folder).")
    for parent in Path(target, "x").parents if _is_folder(target) else Path(target).parents:
        if parent.is_file():
            raise SettingError(f"Cannot write {target}: {parent} is a file.")
    return target


def save_picture(path: Path, image: np.ndarray) -> None:
    """uint8 HWC."""
    with atomic.replacing(path) as partial:
        write_picture(partial, image, path.suffix.lower())


def save_images(target: str, images: np.ndarray, columns: int | None = None, gap: int = 1) -> None:
    """uint8 NHWC. An npz holds `arr_0`, as the usual FID evaluators expect."""
    path = Path(checked_target(target))
    if _is_folder(target):
        path.mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(images):
            write_picture(path / f"{index:06d}.png", image)
    elif path.suffix.lower() in _ARRAYS:
        atomic.write_arrays(path, images)
    else:
        save_picture(path, tile(images, columns, gap))
    log.info("Wrote %d image%s to %s.", len(images), "s" * (len(images) > 1), target)
