"""Writing images where a user asks: a grid, an array, or a folder of pictures."""

from __future__ import annotations

import logging
import re
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from tf_gen import atomic, outputs
from tf_gen.errors import SettingError
from tf_gen.outputs import Outputs
from tf_gen.report.grids import enlarged, png_bytes, tile, write_picture

_MILLISECONDS_A_FRAME = 120


def write_gif(path: Path, images: np.ndarray, frames: int) -> None:
    """The uint8 NHWC images are rows of `frames` steps. Each frame shows one step of all the rows."""
    steps = images.reshape(-1, frames, *images.shape[1:]).swapaxes(0, 1)
    grids = (tile(step, gap=1) for step in (*steps, *steps[-2:0:-1]))
    first, *rest = (Image.fromarray(x[..., 0] if x.shape[-1] == 1 else x) for x in grids)
    with outputs.writing(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=rest, duration=_MILLISECONDS_A_FRAME, loop=0)


log = logging.getLogger(__name__)

_PICTURES, _ARRAYS = (".png", ".jpg", ".jpeg"), (".npz", ".npy")
_NUMBERED = re.compile(r"[0-9]{6,}\.png")
_PIECE = 256


def is_folder(target: str) -> bool:
    return target.endswith("/") or Path(target).is_dir() or not Path(target).suffix


def is_grid(target: str) -> bool:
    return not is_folder(target) and Path(target).suffix.lower() in _PICTURES


def _numbered(folder: Path) -> list[Path]:
    """List the pictures that a new set replaces. Any that stayed would be scored along with the new ones."""
    return sorted(path for path in folder.glob("*.png") if _NUMBERED.fullmatch(path.name))


def _save_numbered(folder: Path, images: Iterable[np.ndarray]) -> None:
    with atomic.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # All the earlier ones go first, so that an interrupted command leaves no mixture either.
        for path in _numbered(folder):
            path.unlink()
        if other := next((path for path in folder.iterdir() if path.suffix.lower() in _PICTURES), None):
            log.warning("%s also holds other pictures, such as %s.", folder, other.name)
        # This name is no picture's, so what a kill leaves under it is never read as one.
        partial = folder / f"{atomic.PARTIAL_PREFIX}picture"
        for index, image in enumerate(images):
            partial.write_bytes(png_bytes(image))
            outputs.stamp(partial)
            partial.replace(folder / f"{index:06d}.png")


def claim_images(target: str, claims: Outputs, count: int | None = None) -> str:
    """Refuse a target of `save_images` before any time is spent on the images that would go there."""
    path, numbered = Path(target), is_folder(target)
    if not numbered and path.suffix.lower() not in (*_PICTURES, *_ARRAYS, ".gif"):
        raise SettingError(f"{target} must end in .png, .jpg, .gif, .npz, .npy or / (a folder).")
    for parent in Path(target, "x").parents if numbered else path.parents:
        if parent.is_file():
            raise SettingError(f"Cannot write {target}: {parent} is a file.")
    claims.claim(path, numbered)
    for picture in _numbered(path):
        claims.check_replaceable(picture)
        # --overwrite lets a user's picture be replaced, but not simply deleted.
        if count is not None and int(picture.stem) >= count and not outputs.is_ours(picture):
            raise SettingError(f"{picture} would be mixed with the {count} new images. Name an empty folder.")
    return target


def save_picture(path: Path, image: np.ndarray) -> None:
    """uint8 HWC."""
    with outputs.writing(path) as partial:
        write_picture(partial, image, path.suffix.lower())


def save_images(
    target: str, images: np.ndarray, columns: int | None = None, gap: int = 1, scale: int = 1
) -> None:
    """Write uint8 NHWC images to a claimed target. An npz holds `arr_0`, as the usual FID evaluators expect."""
    path = Path(target)
    if is_folder(target):
        _save_numbered(path, images)
    elif path.suffix.lower() in _ARRAYS:
        outputs.write_arrays(path, images)
    elif path.suffix.lower() == ".gif":
        write_gif(path, enlarged(images, scale), columns or len(images))
    else:
        save_picture(path, tile(enlarged(images, scale), columns, gap))
    _announce(target, len(images))


def save_stored_images(target: str, stored: Path, scale: int = 1) -> None:
    """Act as `save_images`, from an npy file. Only a grid or an animation needs all of it in memory."""
    path, count = Path(target), len(np.load(stored, mmap_mode="r"))
    if is_folder(target):
        # Each piece gets a map of its own, since the pages of one map would stay resident.
        pieces = (np.load(stored, mmap_mode="r")[start : start + _PIECE] for start in range(0, count, _PIECE))
        _save_numbered(path, (image for piece in pieces for image in piece))
    elif path.suffix.lower() == ".npy":
        with outputs.writing(path) as partial:
            shutil.copyfile(stored, partial)
    elif path.suffix.lower() == ".npz":
        with outputs.writing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.write(stored, "arr_0.npy")
    else:
        return save_images(target, np.load(stored), scale=scale)
    _announce(target, count)


def _announce(target: str, count: int) -> None:
    log.info("Wrote %d %s to %s.", count, "image" if count == 1 else "images", target)
