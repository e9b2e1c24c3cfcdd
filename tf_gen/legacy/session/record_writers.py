"""Writing MMD-GAN's TFRecords under FLAGS.DEFAULT_IN: `x` holds an image, and `y` any label."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tf_gen import atomic
from tf_gen.data.files import reading
from tf_gen.data.transforms import from_picture, to_picture
from tf_gen.data.writing import write_examples
from tf_gen.errors import DataError, NotFoundError, SettingError
from tf_gen.flags import FLAGS
from tf_gen.legacy.session.conventions import Names, all_names, first_name, is_channels_first
from tf_gen.text import printable, spreadsheet_cell

Size = Sequence[int] | None


def _write(name: str, examples: Iterable[dict[str, ArrayLike]]) -> None:
    path = Path(FLAGS.DEFAULT_IN, f"{name}.tfrecords")
    with atomic.replacing(path) as partial:
        write_examples(partial, examples)
    FLAGS.print(f"Wrote {path}.")


def _example(image: np.ndarray, channels_first: bool, label: ArrayLike | None) -> dict[str, ArrayLike]:
    pixels = image.transpose(2, 0, 1) if channels_first else image
    return {"x": pixels.tobytes(), **({} if label is None else {"y": label})}


def my_np2tfrecord(filename: Names, data: np.ndarray, label: np.ndarray | None = None) -> None:
    """Write `data` [N,F] with integer labels [N,1]. uint8 is stored as bytes, and float32 or int32 as floats."""
    data = np.asarray(data)
    if data.dtype not in (np.uint8, np.float32, np.int32):
        raise AttributeError(f"The data must be uint8, float32 or int32, not {data.dtype}.")
    if label is not None:
        label = np.asarray(label)
        if len(label) != len(data):
            raise DataError(f"There are {len(label)} labels for {len(data)} rows of data.")
        if label.dtype.kind not in "iu":
            raise AttributeError(f"The labels must be integers, not {label.dtype}.")
    examples = (
        {"x": row.tobytes() if data.dtype == np.uint8 else row.astype(np.float32)}
        | ({} if label is None else {"y": label[index]})
        for index, row in enumerate(data)
    )
    _write(first_name(filename), examples)


def _binary_records(paths: Sequence[Path], size: int) -> Iterator[np.ndarray]:
    for path in paths:
        with open(path, "rb") as file:
            while record := file.read(size):
                yield np.frombuffer(record, np.uint8)


def binary_image_to_tfrecords(
    image_path: Names,
    output_filename: Names,
    num_images: int,
    image_size: Sequence[int],
    num_labels: int = 1,
    label_first: bool = True,
    resize: Size = None,
    crop: Size = None,
    image_transpose: bool = False,
    image_format_in_file: str = "NCHW",
    target_image_format: str = "NCHW",
    save_label: bool = False,
) -> None:
    """Convert `.bin` files of fixed-length records. `image_size` is (C,H,W), and `crop` a Pillow box."""
    (channels, height, width), pixel_count = image_size, math.prod(image_size)
    size = pixel_count + num_labels
    paths = [Path(FLAGS.DEFAULT_DOWNLOAD, f"{name}.bin") for name in all_names(image_path)]
    for path in paths:
        if not path.is_file():
            raise NotFoundError(f"{path} does not exist.")
        if path.stat().st_size % size:
            raise DataError(f"{path} does not hold records of {size} bytes (see image_size and num_labels).")
    if (held := sum(path.stat().st_size for path in paths) // size) < num_images:
        raise DataError(f"num_images is {num_images}, but the files hold {held}.")
    if save_label and not num_labels:
        raise SettingError("save_label needs records with a label, and num_labels is 0.")
    planar, to_planar = is_channels_first(image_format_in_file), is_channels_first(target_image_format)

    def example(record: np.ndarray) -> dict[str, ArrayLike]:
        label, pixels = (
            np.split(record, [num_labels]) if label_first else np.split(record, [pixel_count])[::-1]
        )
        image = (
            pixels.reshape(image_size).transpose(1, 2, 0)
            if planar
            else pixels.reshape(height, width, channels)
        )
        image = image.swapaxes(0, 1) if image_transpose else image
        if resize is not None:
            image = from_picture(to_picture(image).resize((resize[0], resize[1]), Image.Resampling.LANCZOS))
        if crop is not None:
            image = from_picture(to_picture(image).crop((crop[0], crop[1], crop[2], crop[3])))
        return _example(image, to_planar, label if save_label else None)

    _write(
        first_name(output_filename), map(example, itertools.islice(_binary_records(paths, size), num_images))
    )


def _prepared(path: Path, resize: Size, crop: Size) -> np.ndarray:
    with reading(path, OSError, SyntaxError, Image.DecompressionBombError), Image.open(path) as opened:
        picture = opened.convert("RGB")
    if resize is not None:
        factor = min(picture.width / resize[0], picture.height / resize[1])
        # Rounding can leave the side that sets the factor one pixel short.
        width, height = (max(int(have / factor), least) for have, least in zip(picture.size, resize))
        picture = picture.resize((width, height), Image.Resampling.LANCZOS)
    if crop is not None:
        left, top = ((have - keep) // 2 for have, keep in zip(picture.size, crop))
        if min(left, top) < 0:
            raise DataError(f"{path}: cannot crop {tuple(crop)} from a picture of {picture.size}.")
        picture = picture.crop((left, top, left + crop[0], top + crop[1]))
    return from_picture(picture)


def _entries(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise NotFoundError(f"The folder {folder} does not exist.")
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _pictures_in(folder: Path, extension: str) -> list[Path]:
    paths = [path for path in _entries(folder) if path.suffix.lower() == f".{extension.lower().lstrip('.')}"]
    if not paths:
        raise NotFoundError(f"{folder} holds no {extension} files (see image_file_extension).")
    return paths


def _write_shards(
    shards: Sequence[Sequence[tuple[Path, int | None]]],
    output_filename: Names,
    resize: Size,
    crop: Size,
    copies: Path | None,
    image_format: str | None,
) -> None:
    channels_first, numbers, shapes = is_channels_first(image_format), itertools.count(), set()

    def example(path: Path, label: int | None) -> dict[str, ArrayLike]:
        image = _prepared(path, resize, crop)
        shapes.add(image.shape)
        if len(shapes) > 1:
            raise DataError(f"{path} differs in size from the pictures before it. Give `resize` and `crop`.")
        if copies is not None:
            copies.mkdir(parents=True, exist_ok=True)
            to_picture(image).save(copies / f"{next(numbers):07d}.png")
        return _example(image, channels_first, label)

    for number, shard in enumerate(shards):
        _write(f"{first_name(output_filename)}_{number:03d}", itertools.starmap(example, shard))


def _in_shards(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _copies(folder: Path, save_image: bool, save_folder: str | None) -> Path | None:
    if not save_image:
        return None
    return Path(FLAGS.DEFAULT_DOWNLOAD, save_folder) if save_folder else Path(f"{folder}_copy")


def raw_image_to_tfrecords(
    image_folder: str,
    output_filename: Names,
    resize: Size = None,
    crop: Size = None,
    save_image: bool = False,
    save_folder: str | None = None,
    image_file_extension: str = "png",
    num_images_per_tfrecord: int = 20000,
    image_format: str | None = None,
) -> None:
    """Write a folder's pictures, sorted by name. `resize` (to cover) and `crop` are (width, height)."""
    folder = Path(FLAGS.DEFAULT_DOWNLOAD, image_folder)
    items = [(path, None) for path in _pictures_in(folder, image_file_extension)]
    copies = _copies(folder, save_image, save_folder)
    _write_shards(
        _in_shards(items, num_images_per_tfrecord), output_filename, resize, crop, copies, image_format
    )


def raw_image_labels_to_tfrecords(
    parent_folder: str,
    output_filename: Names,
    resize: Size = None,
    crop: Size = None,
    save_image: bool = False,
    save_folder: str | None = None,
    image_file_extension: str = "JPEG",
    num_images_per_tfrecord: int | None = None,
    image_format: str | None = None,
) -> None:
    """Act as `raw_image_to_tfrecords`, with a sub-folder for each class, and by default a file for each."""
    parent = Path(FLAGS.DEFAULT_DOWNLOAD, parent_folder)
    classes = {x.name: _pictures_in(x, image_file_extension) for x in _entries(parent) if x.is_dir()}
    if not classes:
        raise NotFoundError(f"{parent} has no sub-folder for a class.")
    shards = [[(path, label) for path in paths] for label, paths in enumerate(classes.values())]
    items = list(itertools.chain(*shards))
    shards = _in_shards(items, num_images_per_tfrecord) if num_images_per_tfrecord else shards
    _write_shards(
        shards, output_filename, resize, crop, _copies(parent, save_image, save_folder), image_format
    )
    home = Path(FLAGS.DEFAULT_IN, first_name(output_filename)).parent
    for name, lines in (
        (
            "image_names.txt",
            (spreadsheet_cell(printable(path.relative_to(parent).as_posix())) for path, _ in items),
        ),
        (
            "image_class_counts.txt",
            (f"{spreadsheet_cell(printable(name))}, {len(paths)}" for name, paths in classes.items()),
        ),
    ):
        atomic.write_text(home / name, "".join(f"{line}\n" for line in lines))
