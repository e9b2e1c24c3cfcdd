"""Ranges, axes, alpha and pages: the picture is right, or a flag is named."""

import functools
import gzip
import math
import pickle
import struct
import zlib

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data import writers
from tests.data.writers import X, Y
from tests.support import small_images
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.layout.labels import needed_labels
from tf_gen.data.layout.report import AmbiguousError, ReadReport
from tf_gen.data.options import Layout, ReadOptions
from tf_gen.data.pairs import open_paired
from tf_gen.data.reading import open_dataset
from tf_gen.errors import DataError

GREY = X[..., :1]


def read(path, layout=None, **options):
    return open_dataset(
        path, ReadOptions(layout=Layout.parse(layout) if layout else Layout(), **options)
    ).split("all")


RANGES = [
    *((kind, (0, 255)) for kind in ("u1", "i2", ">i4", "u2", "f4")),
    *(("f4", bounds) for bounds in ((0, 1), (-1, 1), (-0.5, 0.5), (-2.1, 2.6), (0, 100))),
    *(("u2", (0, top)) for top in (1023, 4095, 65535)),
    ("i1", (-128, 127)),
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([(32, 32), (16, 16), (16, 24), (32, 24), (16, 64)]),
    st.sampled_from([1, 3]),
    st.sampled_from([1, 3, 4, 10]),
    st.sampled_from(["NHWC", "NCHW", "HWCN", "NHW"]),
    st.booleans(),
    st.sampled_from(RANGES),
)
def test_any_array_reads_back_or_is_refused(size, channels, count, axes, is_flat, stored):
    (kind, (black, white)), images = stored, shrunk(size)[:count, ..., : 1 if axes == "NHW" else channels]
    values = images / 255 * (white - black) + black
    values = (values if kind == "f4" else np.rint(values)).astype(kind)
    array = values[..., 0] if axes == "NHW" else values.transpose(["NHWC".index(letter) for letter in axes])
    is_flat = is_flat and axes[0] == "N"
    array = array.reshape(count, -1) if is_flat else array
    said = ReadOptions(pixel_range=(black, white), layout=Layout(axes=axes, size=size if is_flat else None))
    np.testing.assert_array_equal(image_sets("a", [array], said, ReadReport())[0][:], images, strict=True)
    try:
        (guessed,) = image_sets("a", [array], ReadOptions(), ReadReport())
    except DataError as error:
        assert "--layout" in str(error) or "--pixel_range" in str(error)
    else:
        # Nothing tells values up to 100 from dim bytes, or flat rows from those of a square grey image.
        is_square = math.isqrt(images[0].size) ** 2 == images[0].size
        if white != 100 and not (is_flat and is_square and size[0] != size[1]):
            np.testing.assert_array_equal(guessed[:], images, strict=True)


@functools.cache
def shrunk(size):
    return small_images(10, size)[0]


def test_floats_with_one_outlier(tmp_path):
    values = X / 255
    values[np.unravel_index(X.argmax(), X.shape)] = 1.04
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(AmbiguousError, match=r"to 1\.04.*--pixel_range=0,1"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, pixel_range=(0, 1))[:], X)


def deep_png(values):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 16, {1: 0, 3: 2, 4: 6}[values.shape[2]], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


@pytest.mark.parametrize("images", [GREY[:2], X[:2]], ids=["grey", "colour"])
def test_twelve_bits_in_sixteen(tmp_path, images):
    for top in (65535, 4095):
        for index, image in enumerate(images):
            (tmp_path / f"{index}.png").write_bytes(deep_png(np.rint(image / 255 * top)))
        np.testing.assert_array_equal(
            read(tmp_path, pixel_range=(0, top) if top == 4095 else None)[:], images
        )
    with pytest.raises(AmbiguousError, match="--pixel_range=0,4095"):
        read(tmp_path)


def test_bytes_that_are_only_0_and_1_or_very_small(tmp_path):
    marks = (GREY > 127).astype(np.uint8)
    np.save(tmp_path / "a.npy", marks)
    Image.fromarray(marks[0, ..., 0]).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.npy")[:], 255 * marks)
    np.testing.assert_array_equal(read(tmp_path / "a.png")[:], 255 * marks[:1])
    np.save(tmp_path / "a.npy", GREY // 17)
    with pytest.raises(AmbiguousError, match="--pixel_range 0,15"):
        read(tmp_path / "a.npy")
    np.testing.assert_array_equal(read(tmp_path / "a.npy", pixel_range=(0, 15))[:], GREY // 17 * 17)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", pixel_range=(0, 255))[:], GREY // 17)


@pytest.mark.parametrize(("ink", "expected"), [(0, 255 - GREY), (255, GREY)], ids=["black", "white"])
def test_an_icon_drawn_in_alpha(tmp_path, ink, expected):
    icons = np.concatenate([np.full_like(X, ink), GREY], axis=-1)
    Image.fromarray(icons[0]).save(tmp_path / "a.png")
    np.save(tmp_path / "a.npy", icons)
    np.testing.assert_array_equal(read(tmp_path / "a.png")[:], expected[:1].repeat(3, -1))
    np.testing.assert_array_equal(read(tmp_path / "a.npy")[:], expected.repeat(3, -1))


@pytest.mark.parametrize("name", ["a.png", "a.npy", "a.webp", "deep.png"])
def test_colours_under_transparent_parts_never_show(tmp_path, name):
    alpha = np.repeat([0, 102, 255], [12, 4, 16]).astype(np.uint8)[:, None, None].repeat(32, 1)
    expected = np.rint(X[0] * (alpha / 255) + 255 - alpha)
    for hidden in (X[1], 255 - X[2]):
        image = np.dstack([np.where(alpha > 0, X[0], hidden), alpha])
        if name == "a.npy":
            np.save(tmp_path / name, image[None])
        elif name == "deep.png":
            (tmp_path / name).write_bytes(deep_png(image.astype(np.uint16) * 257))
        else:
            Image.fromarray(image).save(tmp_path / name, lossless=True, exact=True)
        np.testing.assert_array_equal(read(tmp_path / name)[:], [expected])
        np.testing.assert_array_equal(read(tmp_path / name, "opaque")[:], [image[..., :3]])
    Image.fromarray(np.dstack([X[0], 0 * alpha])).save(tmp_path / "nothing.png")
    assert read(tmp_path / "nothing.png")[:].min() == 255


def test_flat_colour_rows_need_their_order(tmp_path):
    for axes, rows in (("NHWC", X.reshape(10, -1)), ("NCHW", writers.planes(X))):
        np.savez(tmp_path / "a.npz", data=rows)
        (tmp_path / "a.pkl").write_bytes(pickle.dumps({"data": rows, "labels": Y.tolist()}))
        for name in ("a.npz", "a.pkl"):
            np.testing.assert_array_equal(read(tmp_path / name, axes)[:], X)
            with pytest.raises(AmbiguousError, match="--layout NHWC or --layout NCHW"):
                read(tmp_path / name)


@pytest.mark.parametrize(
    ("labels", "fault"),
    [
        (2 * (Y % 2) - 1, "one is -1"),
        (Y + 0.5, "whole numbers"),
        (np.c_[Y, Y], "nor one-hot"),
        (Y.astype(object), "pickled"),
        (np.array(["n/a", *map(str, Y[1:])]), "'n/a' among numbers"),
        (np.array(["cat", "dog", "Cat"])[Y], "one class"),
    ],
)
def test_labels_are_examined_only_when_used(tmp_path, labels, fault):
    np.savez(tmp_path / "a.npz", x=X, y=labels)
    images = read(tmp_path / "a.npz")
    np.testing.assert_array_equal(images[:], X)
    with pytest.raises(DataError, match=f"--ycond needs labels.*{fault}"):
        needed_labels(images, "--ycond")


def test_flags_choose_among_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", left=X, right=255 - X, y_fine=Y, y_coarse=Y // 2)
    assert "--labels :KEY" in read(tmp_path, "images=left").label_fault
    images = read(tmp_path, "images=right", labels=":coarse")
    np.testing.assert_array_equal(images[:], 255 - X)
    assert images.labels.tolist() == (Y // 2).tolist()


@pytest.mark.parametrize(
    "write",
    [writers.cifar_python, writers.cifar_100_python, writers.cifar_100_binary, writers.hdf5, writers.parquet],
)
def test_class_names_come_with_the_format(tmp_path, write):
    assert open_dataset(write(tmp_path)).class_names == ("a", "b", "c")


def test_cifar_100s_coarse_labels(tmp_path):
    images = read(writers.cifar_100_python(tmp_path), labels=":coarse_labels")
    assert (images.labels.tolist(), images.class_names) == ((Y // 2).tolist(), ("ab", "cd"))


def test_matlab_labels_above_ten_are_not_svhns(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"X": X.transpose(1, 2, 3, 0), "y": Y + 10})
    assert read(tmp_path).labels.tolist() == (Y + 10).tolist()


def test_idx_files_as_kaggle_unpacks_them(tmp_path):
    for name, array in (("train-images-idx3-ubyte", GREY[..., 0]), ("train-labels-idx1-ubyte", Y)):
        (tmp_path / name).mkdir()
        for place in (f"{name}/{name}", name.replace("-idx", ".idx")):
            (tmp_path / place).write_bytes(writers.idx(array))
    assert read(tmp_path).labels.tolist() == Y.tolist()
    (tmp_path / "letters-train-images-idx3-ubyte").write_bytes(writers.idx(GREY[:3, ..., 0]))
    with pytest.raises(AmbiguousError, match="Name the file"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (writers.idx(GREY[..., 0]) + bytes(32), "holds more than"),
        (gzip.compress(b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 28, 28) + X.tobytes()), "is truncated"),
    ],
    ids=["longer", "shorter"],
)
def test_an_idx_file_that_belies_its_header(tmp_path, content, words):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(DataError, match=words):
        read(tmp_path)


def test_a_date_in_a_batchs_name_is_not_counted_up_to(tmp_path):
    home = writers.cifar_binary(tmp_path)
    (home / "data_batch_1.bin").rename(home / f"data_batch_{10**15}.bin")
    with pytest.raises(DataError, match="lacks training batch 1"):
        read(home)


ROWS = GREY.reshape(10, -1)
PIXELS = [f"pixel{index}" for index in range(1024)]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (None, np.c_[Y + 50, ROWS]),
        (None, np.c_[ROWS, Y + 50]),
        (["", "id", *PIXELS, "character"], np.c_[range(10), range(10), ROWS, Y + 50]),
        (["label", *range(1024)], np.c_[Y + 50, ROWS / 255]),
        (
            ["emotion", "pixels", "Usage"],
            [(y + 50, " ".join(map(str, x)), "Training") for x, y in zip(ROWS, Y)],
        ),
        (["label", *sorted(PIXELS)], np.c_[Y + 50, ROWS[:, np.argsort(PIXELS)]]),
    ],
    ids=["label first", "label last", "index and id", "floats", "one cell", "sorted by name"],
)
@pytest.mark.parametrize("delimiter", [",", "\t", "; "])
def test_a_csv_of_pixels(tmp_path, header, rows, delimiter):
    (tmp_path / "a.csv").write_text(
        "\n".join(delimiter.join(map(str, row)) for row in [*filter(None, [header]), *rows])
    )
    labels = None
    if header is None:
        with pytest.raises(AmbiguousError, match="--labels :0 or --labels :1024"):
            read(tmp_path / "a.csv")
        labels = ":0" if (rows[:, 0] == Y + 50).all() else ":1024"
    images = read(tmp_path / "a.csv", labels=labels)
    np.testing.assert_array_equal(images[:], GREY)
    assert images.labels.tolist() == (Y + 50).tolist()


def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(tmp_path):
    rows = [["label", *PIXELS], ["#DIV/0!", *ROWS[0]], ["# checked"], [1, *ROWS[1]], [2, *ROWS[2]]]
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    images = read(tmp_path)
    np.testing.assert_array_equal(images[:], GREY[:3])
    assert "#DIV/0!" in images.label_fault


def test_a_faulty_table_of_pixels_beside_a_sound_one(tmp_path):
    for name, header in (("train.csv", PIXELS), ("test.csv", PIXELS[2:])):
        np.savetxt(tmp_path / name, ROWS, "%d", ",", header=",".join(header), comments="")
    with pytest.raises(DataError, match=r"test\.csv, line 1: the header has 1,022 names"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["a.tga", "a.jp2", "a.pcx", "a.sgi", "a"])
def test_whatever_pillow_decodes(tmp_path, name):
    Image.fromarray(X[0]).save(tmp_path / name, None if "." in name else "PNG")
    (tmp_path / "README").write_text("One picture.")
    np.testing.assert_array_equal(read(tmp_path)[:], X[:1])


def test_a_file_of_several_pages(tmp_path):
    first, *others = map(Image.fromarray, X)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others)
    np.testing.assert_array_equal(read(tmp_path / "stack.tif")[:], X)
    first.save(tmp_path / "other.tif")
    with pytest.raises(DataError, match=r"stack\.tif has 10 pages"):
        read(tmp_path)


def test_images_in_two_formats_need_the_flag(tmp_path):
    writers.tree(tmp_path, "a.png b.png c.png")
    np.save(tmp_path / "features.npy", np.random.default_rng(0).random((3, 1024)))
    np.testing.assert_array_equal(read(tmp_path)[:], X[:3])
    np.save(tmp_path / "features.npy", X)
    with pytest.raises(AmbiguousError, match="--layout format=pictures or --layout format=arrays"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, "format=arrays")[:], X)
    np.testing.assert_array_equal(read(tmp_path, "format=pictures")[:], X[:3])
    np.testing.assert_array_equal(read(tmp_path, "skip=[ab].png")[:], X)


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{n}.png",
        "{split}/{d}/{n}.png",
        "{d}/{split}/{n}.png",
        "{split}{d}/{n}_{d}.png",
        "{split}_{d}/{n}.png",
        "{split}/{n}_{d}.png",
    ],
)
def test_pairs_as_pix2pix_lays_them_out(tmp_path, pattern):
    for split, rows in (("train", range(3)), ("test", range(3, 5))):
        for n in rows:
            halves = {"A": X[n], "B": 255 - X[n]} if "{d}" in pattern else {"": np.hstack([X[n], 255 - X[n]])}
            for domain, image in halves.items():
                path = tmp_path / pattern.format(split=split, n=n, d=domain)
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(path)
    pairs = np.concatenate([X, 255 - X], axis=-1)
    dataset = open_paired(str(tmp_path))
    np.testing.assert_array_equal(dataset.split("train")[:], pairs[:3])
    np.testing.assert_array_equal(dataset.split("test")[:], pairs[3:5])
    small = open_paired(str(tmp_path), options=ReadOptions(size=(8, 8))).split("test")[:]
    np.testing.assert_array_equal(small[..., :3], ReadOptions(size=(8, 8)).convert(X[3:5]))


def test_halves_that_are_not_square_need_the_flag(tmp_path):
    Image.fromarray(X[0]).save(tmp_path / "1.png")
    with pytest.raises(DataError, match=r"--data_B.*--layout AB"):
        open_paired(str(tmp_path))
    pair = open_paired(str(tmp_path), options=ReadOptions(layout=Layout.parse("BA"))).split()[:][0]
    np.testing.assert_array_equal(pair, np.dstack([X[0, :, 16:], X[0, :, :16]]))
