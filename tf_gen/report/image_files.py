"""Writing images where a user asks: a sheet, an array, or a folder of pictures."""

from __future__ import annotations

import logging
import re
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from tf_gen import atomic
from tf_gen.errors import SettingError
from tf_gen.report.animation import write_gif
from tf_gen.report.sheets import tile, write_picture

log = logging.getLogger(__name__)

_PICTURES, _ARRAYS = (".png", ".jpg", ".jpeg"), (".npz", ".npy")
_NUMBERED = re.compile(r"[0-9]{6,}\.png")
# A note inside each numbered picture tells ours from the user's own.
_NOTE, _AUTHOR = "Software", "tf_gen"
_PIECE = 256


def _is_folder(target: str) -> bool:
    return target.endswith("/") or Path(target).is_dir() or not Path(target).suffix


def is_sheet(target: str) -> bool:
    return not _is_folder(target) and Path(target).suffix.lower() in _PICTURES


def _is_ours(path: Path) -> bool:
    with suppress(OSError, ValueError), Image.open(path) as picture:
        return picture.info.get(_NOTE) == _AUTHOR
    return False


def _left_over(folder: Path, count: int) -> list[Path]:
    """List the numbered pictures that `count` new ones would not replace. They would be scored along with them."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    found = [path for path in files if _NUMBERED.fullmatch(path.name) and int(path.stem) >= count]
    if other := next((path for path in found if not _is_ours(path)), None):
        raise SettingError(f"{other} would be mixed with the {count} new images. Name an empty folder.")
    return found


def _save_numbered(folder: Path, count: int, images: Iterable[np.ndarray]) -> None:
    note = PngImagePlugin.PngInfo()
    note.add_text(_NOTE, _AUTHOR)
    with atomic.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # All the earlier ones go first, so that an interrupted command leaves no mixture either.
        for path in (
            *_left_over(folder, count),
            *(folder / f"{x:06d}.png" for x in range(count)),
        ):
            path.unlink(missing_ok=True)
        if other := next((path for path in folder.iterdir() if path.suffix.lower() in _PICTURES), None):
            log.warning("%s also holds other pictures, such as %s.", folder, other.name)
        for index, image in enumerate(images):
            pixels = image[..., 0] if image.shape[-1] == 1 else image
            Image.fromarray(pixels).save(folder / f"{index:06d}.png", pnginfo=note)


def checked_target(target: str, count: int | None = None) -> str:
    """Refuse a target before any time is spent on the images that would go there."""
    if not _is_folder(target) and Path(target).suffix.lower() not in (*_PICTURES, *_ARRAYS, ".gif"):
        raise SettingError(f"{target} must end in .png, .jpg, .gif, .npz, .npy or / (a folder).")
    for parent in Path(target, "x").parents if _is_folder(target) else Path(target).parents:
        if parent.is_file():
            raise SettingError(f"Cannot write {target}: {parent} is a file.")
    atomic.check_writable(Path(target), _is_folder(target))
    if count and _is_folder(target):
        _left_over(Path(target), count)
    return target


def save_picture(path: Path, image: np.ndarray) -> None:
    """uint8 HWC."""
    with atomic.replacing(path) as partial:
        write_picture(partial, image, path.suffix.lower())


def save_images(target: str, images: np.ndarray, columns: int | None = None, gap: int = 1) -> None:
    """uint8 NHWC. An npz holds `arr_0`, as the usual FID evaluators expect."""
    path = Path(checked_target(target))
    if _is_folder(target):
        _save_numbered(path, len(images), images)
    elif path.suffix.lower() in _ARRAYS:
        atomic.write_arrays(path, images)
    elif path.suffix.lower() == ".gif":
        write_gif(path, images, columns or len(images))
    else:
        save_picture(path, tile(images, columns, gap))
    _announce(target, len(images))


def save_stored_images(target: str, stored: Path) -> None:
    """Act as `save_images`, from an npy file. Only a sheet or an animation needs all of it in memory."""
    path, count = Path(checked_target(target)), len(np.load(stored, mmap_mode="r"))
    if _is_folder(target):
        # Each piece gets a map of its own, since the pages of one map would stay resident.
        pieces = (np.load(stored, mmap_mode="r")[start : start + _PIECE] for start in range(0, count, _PIECE))
        _save_numbered(path, count, (image for piece in pieces for image in piece))
    elif path.suffix.lower() == ".npy":
        with atomic.replacing(path) as partial:
            shutil.copyfile(stored, partial)
    elif path.suffix.lower() == ".npz":
        with atomic.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.write(stored, "arr_0.npy")
    else:
        return save_images(target, np.load(stored))
    _announce(target, count)


def _announce(target: str, count: int) -> None:
    log.info("Wrote %d image%s to %s.", count, "s" * (count > 1), target)
