"""From pictures as users hold them to the files that `tf_gen edit` writes."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from tf_gen import outputs
from tf_gen.data.transforms import from_picture, to_picture
from tf_gen.errors import DataError, SettingError
from tf_gen.inference.arguments import check_scale
from tf_gen.models.gene_gan.config import EditOptions
from tf_gen.models.gene_gan.original import to_pixels
from tf_gen.outputs import Outputs
from tf_gen.report.grids import tile
from tf_gen.report.image_files import claim_images, is_folder, is_grid, save_images, save_picture

if TYPE_CHECKING:
    from tf_gen.models.gene_gan.model import SwapModel

log = logging.getLogger(__name__)


# The originals' names for each mode's picture.
_FILES = {
    "interpolation": "interpolation.jpg",
    "interpolation2": "interpolation2.jpg",
    "matrix": "four_matrix.jpg",
}


def as_batch(x: Any) -> np.ndarray:
    """RGB NHWC, from HW, HWC, NHW or NHWC with 1 to 4 channels. Alpha is dropped."""
    images = given = np.asarray(x)
    if images.ndim == 2 or (images.ndim == 3 and images.shape[-1] > 4):
        images = images[..., None]
    images = images[None] if images.ndim == 3 else images
    if images.ndim != 4 or not images.size or images.shape[-1] > 4 or images.dtype.kind not in "iuf":
        raise DataError(f"Images must be [N,H,W,C] or one [H,W,C], not {given.dtype} of shape {given.shape}.")
    if not (images.min() >= 0 and images.max() <= 255):
        raise DataError(
            f"Images must be on the scale 0 to 255; these run from {images.min()} to {images.max()}."
        )
    check_scale(images)
    return images[..., :3] if images.shape[-1] >= 3 else images[..., :1].repeat(3, axis=-1)


def resized_for_editing(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """float32. Pillow's antialiased bilinear on uint8, as the originals test."""
    if images.shape[1:3] != size:
        pictures = (to_picture(x).resize(size[::-1], Image.Resampling.BILINEAR) for x in to_pixels(images))
        images = np.stack([from_picture(picture) for picture in pictures])
    return images.astype(np.float32)


def grid_shares(size: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Say how far down and how far across each tile lies, from 0 to 1."""
    return tuple(
        np.meshgrid(*(np.linspace(0, 1, x) for x in EditOptions.checked("size", size)), indexing="ij")
    )


def framed(tiles: np.ndarray, corners: Mapping[tuple[int, int], np.ndarray]) -> np.ndarray:
    """[rows, columns, H, W, 3] between two white columns, with pictures at their ends."""
    cells = np.pad(tiles, [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)], constant_values=255)
    for place, image in corners.items():
        cells[place] = image
    return tile(cells.reshape(-1, *cells.shape[2:]), cells.shape[1])


def _read(model: SwapModel, name: str) -> np.ndarray:
    images = model.data.pictures(name, "--input", 2)
    if len(images) > 1:
        raise DataError(f"{name} holds several pictures. Name one picture file, or sample:N.")
    return images[0]


def _write_gradients(model: SwapModel, image: np.ndarray, indices: Sequence[int], folder: Path) -> None:
    for index in indices:
        for channel, gradient in enumerate(model.gradients(image, index)):
            outputs.write_arrays(folder / f"{index}_{channel:03d}.npy", gradient)
            # A gradient has no natural range, so its picture is stretched to its own.
            stretched = 255 * (gradient - gradient.min()) / (np.ptp(gradient) or 1)
            save_picture(folder / f"{index}_{channel:03d}.jpg", to_pixels(stretched))
    log.info("Wrote the gradients of %d channels to %s.", len(indices) * model.config.piece_size, folder)


def _write(pictures: Mapping[str, np.ndarray], output: str, size: Sequence[int]) -> None:
    """Under their own names in a folder, side by side in one file, or as the frames of a GIF."""
    if output.lower().endswith(".gif"):
        (grid,), (height, width) = pictures.values(), size
        cells = to_pixels(grid).reshape(-1, height, grid.shape[1] // width, width, 3).swapaxes(1, 2)
        # A grid has the given pictures in a column at each side. Its rows play side by side.
        cells = cells if "interpolation.jpg" in pictures else cells[:, 1:-1]
        save_images(output, cells.reshape(-1, height, width, 3), cells.shape[1])
        return
    if is_grid(output):
        files = {Path(output): np.hstack(list(pictures.values()))}
    else:
        files = {Path(output, name): picture for name, picture in pictures.items()}
    for path, picture in files.items():
        save_picture(path, to_pixels(picture))
    log.info("Wrote %s.", " and ".join(map(str, files)))


def _claim(model: SwapModel, options: EditOptions, chosen: Sequence[int], claims: Outputs) -> None:
    if options.output and not is_folder(options.output):
        claim_images(options.output, claims)
        return
    if options.mode == "gradients":
        folder, channels = Path(options.output or options.latent_path), range(model.config.piece_size)
        names = [f"{i}_{c:03d}{suffix}" for i in chosen for c in channels for suffix in (".npy", ".jpg")]
    else:
        folder = Path(options.output or ".")
        names = [*model.SWAP_FILES] if options.mode == "swap" else [_FILES[options.mode]]
    for name in names:
        claims.claim(folder / name)


def edit(model: SwapModel, options: EditOptions) -> None:
    claims, output = model.outputs(options.overwrite, options.inputs()), options.output or "./"
    if output.lower().endswith((".npy", ".npz")) or (options.mode == "gradients" and is_grid(output)):
        raise SettingError(
            f"--output must be a folder{'' if options.mode == 'gradients' else ', F.png or F.jpg'}."
        )
    if output.lower().endswith(".gif") and options.mode in ("swap", "gradients"):
        raise SettingError(
            f"A GIF shows an interpolation, and --mode {options.mode} is none. Give another --output."
        )
    count = model.count_attributes(options.attributes)
    defaults = {"interpolation2": (0, 1), "gradients": tuple(range(count))}
    chosen = options.swap_list or defaults.get(options.mode, (0,))
    if options.swap_list:
        model.pieces(chosen)
    if options.mode in ("interpolation", "matrix") and chosen[1:]:
        log.warning("--mode %s moves one attribute: the first of --swap_list.", options.mode)
    _claim(model, options, chosen, claims)
    x, *targets = (_read(model, str(name)) for name in (options.input, *options.donors))
    size = model.prepared(x)[0].shape[1:3]
    if options.mode == "gradients":
        _write_gradients(model, x, chosen, Path(options.output or options.latent_path))
    elif options.mode == "swap":
        _write(dict(zip(model.SWAP_FILES, model.swap_pictures(x, targets[0], chosen))), output, size)
    elif options.mode == "interpolation":
        _write({_FILES[options.mode]: model.interpolation(x, targets[0], options.num, chosen)}, output, size)
    elif options.mode == "interpolation2":
        _write({_FILES[options.mode]: model.interpolation2(x, targets, options.size, chosen)}, output, size)
    else:
        _write({_FILES[options.mode]: model.matrix(x, targets, options.size, chosen)}, output, size)
