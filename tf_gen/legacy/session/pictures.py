"""Sprites, and embeddings for TensorBoard's projector."""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import name_newest, write_checkpoint
from tf_gen.errors import DataError
from tf_gen.flags import FLAGS
from tf_gen.legacy.session.conventions import Names, first_name, is_channels_first
from tf_gen.report.grids import png_bytes, sprite
from tf_gen.text import printable, spreadsheet_cell

Folder = str | os.PathLike[str] | None


def write_sprite(
    sprite_path: str | os.PathLike[str],
    images: np.ndarray,
    mesh_num: Sequence[int] | None = None,
    if_invert: bool = False,
) -> None:
    """Write an RGB PNG of [N,H,W], [N,H,W,1] or [N,H,W,3], each image stretched to its own range."""
    Path(sprite_path).write_bytes(png_bytes(sprite(images, mesh_num, if_invert)))


def _stem(filename: Names, file_folder: Folder, file_index: str) -> Path:
    return Path(file_folder or FLAGS.DEFAULT_OUT, f"{first_name(filename)}{file_index}").absolute()


def _channels_last(images: np.ndarray, image_format: str) -> np.ndarray:
    images = np.asarray(images)
    return images.transpose(0, 2, 3, 1) if is_channels_first(image_format) and images.ndim == 4 else images


def _is_new(path: Path) -> bool:
    if catalog.exists(path):
        warnings.warn(f"{path} already exists, and is left as it is.", stacklevel=3)
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    return True


def write_sprite_wrapper(
    images: np.ndarray,
    mesh_num: Sequence[int] | None,
    filename: Names,
    file_folder: Folder = None,
    file_index: str = "",
    if_invert: bool = False,
    image_format: str = "channels_last",
) -> None:
    """Write `<filename><file_index>.png`, unless that exists."""
    path = Path(f"{_stem(filename, file_folder, file_index)}.png")
    if _is_new(path):
        write_sprite(path, _channels_last(images, image_format), mesh_num, if_invert)


def _label_table(labels: np.ndarray) -> str:
    cells = (re.sub(r"[\t\r\n]", " ", " ".join(map(str, np.ravel(label)))) for label in labels)
    return "Name\tClass\n" + "".join(
        f"{row:06d}\t{spreadsheet_cell(printable(cell))}\n" for row, cell in enumerate(cells)
    )


def _quoted(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def embedding_image_wrapper(
    latent_code: np.ndarray,
    filename: Names,
    var_name: str = "codes",
    file_folder: Folder = None,
    file_index: str = "",
    labels: np.ndarray | None = None,
    images: np.ndarray | None = None,
    mesh_num: Sequence[int] | None = None,
    if_invert: bool = False,
    image_format: str = "channels_last",
) -> None:
    """Write the codes [N,D], any labels and sprite, and a projector_config.pbtxt that points to them."""
    codes, stem = np.asarray(latent_code), _stem(filename, file_folder, file_index)
    if codes.ndim != 2 or any(len(x) != len(codes) for x in (labels, images) if x is not None):
        raise DataError(f"An embedding needs codes [N,D], not {codes.shape}, and N of any labels and images.")
    prefix, table, grid = (Path(f"{stem}{end}") for end in ("_embedding.ckpt", "_label.tsv", ".png"))
    fields = [f"tensor_name: {_quoted(f'{var_name}:0')}"]
    if labels is not None:
        fields.append(f"metadata_path: {_quoted(table)}")
    if images is not None:
        images = _channels_last(images, image_format)
        sizes = f"single_image_dim: {images.shape[2]} single_image_dim: {images.shape[1]}"
        fields.append(f"sprite {{ image_path: {_quoted(grid)} {sizes} }}")
        if _is_new(grid):
            write_sprite(grid, images, mesh_num, if_invert)
    if labels is not None and _is_new(table):
        atomic.write_text(table, _label_table(labels))
    if _is_new(prefix):
        write_checkpoint(prefix, {var_name: codes})
        name_newest(prefix)
        config = "embeddings {\n" + "".join(f"  {field}\n" for field in fields) + "}\n"
        atomic.write_text(Path(file_folder or FLAGS.DEFAULT_OUT, "projector_config.pbtxt"), config)
