"""A small file cannot fill the memory or read elsewhere, and a file that changes is noticed."""

import gzip
import os
import pickle
import tracemalloc

import h5py
import numpy as np
import pyarrow.parquet
import pytest
import scipy.io

from tests.data import writers
from tests.data.writers import X, npy_bytes, packed, tree
from tf_gen.data import extents, safe_pickle
from tf_gen.data.layout.labels import needed_labels
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.data.writing import write_examples
from tf_gen.errors import DamagedPicturesError, DataError
from tf_gen.report.grids import png_bytes

# Four times the limit that these tests set.
BLANK = np.zeros((256, 128, 128), np.uint8)


def shared_lists(path):
    nested = [0, 0]
    for _ in range(40):
        nested = [nested, nested]
    path.write_bytes(pickle.dumps({"x": nested}))


def repeated_cells(path):
    cells = pyarrow.DictionaryArray.from_arrays([0] * 64, [bytes(1 << 16)])
    pyarrow.parquet.write_table(pyarrow.table({"image": cells}), path, compression="zstd", store_schema=False)


def compressed_arrow(path):
    table = pyarrow.table({"image": [png_bytes(X[0])], "unused": [BLANK.tobytes()]})
    with pyarrow.ipc.new_file(
        path, table.schema, options=pyarrow.ipc.IpcWriteOptions(compression="zstd")
    ) as file:
        file.write(table)


def hdf5(make):
    def write(path):
        with h5py.File(path, "w") as file:
            make(file)

    return write


def virtual(file):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("missing.h5", "x", X.shape)
    file.create_virtual_dataset("x", layout)


def half_written(file):
    file.create_dataset("x", X.shape, X.dtype, chunks=(1, 32, 32, 3))[:5] = X[:5]


def content(make):
    return lambda path: path.write_bytes(make())


TOO_LARGE = "unpacks to over"
HOSTILE = {
    "blank.zip": (content(lambda: packed(".zip", {"x.npy": npy_bytes(BLANK), "a/b": b""})), TOO_LARGE),
    "blank.tar.gz": (content(lambda: packed(".tar.gz", {"x.npy": npy_bytes(BLANK)})), TOO_LARGE),
    "blank.npz": (lambda path: np.savez_compressed(path, BLANK), TOO_LARGE),
    "blank.pkl.gz": (content(lambda: gzip.compress(pickle.dumps({"x": BLANK}))), TOO_LARGE),
    "blank-images-idx3-ubyte.gz": (content(lambda: gzip.compress(writers.idx(BLANK))), TOO_LARGE),
    "blank.mat": (lambda path: scipy.io.savemat(path, {"x": BLANK}, do_compression=True), TOO_LARGE),
    "blank.h5": (
        hdf5(lambda x: x.create_dataset("x", data=BLANK, chunks=BLANK.shape, compression=9)),
        TOO_LARGE,
    ),
    "lines.csv.gz": (content(lambda: gzip.compress((b"0," * 15 + b"0\n") * 30000)), TOO_LARGE),
    "rows.parquet": (
        lambda path: pyarrow.parquet.write_table(
            pyarrow.table({"image": pyarrow.nulls(10**6, "binary")}), path
        ),
        TOO_LARGE,
    ),
    "cells.parquet": (repeated_cells, TOO_LARGE),
    "blank.arrow": (compressed_arrow, TOO_LARGE),
    "shared.pkl": (shared_lists, TOO_LARGE),
    "objects.pkl.gz": (content(lambda: gzip.compress(b"\x80\x02" + b"]" * 10**5 + b".")), "too many objects"),
    "memo.pkl": (content(lambda: b"\x80\x02}r\xff\xff\xff\x03."), "too many objects"),
    "unwritten.h5": (
        hdf5(lambda x: x.create_dataset("x", (10**6, 32, 32), "u1", chunks=True)),
        "never written",
    ),
    "unallocated.h5": (hdf5(lambda x: x.create_dataset("x", (10**6, 32, 32), "u1")), "never written"),
    "half.h5": (hdf5(half_written), "never written"),
    "virtual.h5": (hdf5(virtual), "lie elsewhere"),
    "linked.h5": (hdf5(lambda x: x.update(x=h5py.ExternalLink("other.h5", "x"))), "lie elsewhere"),
    "external.h5": (
        hdf5(lambda x: x.create_dataset("x", X.shape, "u1", external="other.raw")),
        "lie elsewhere",
    ),
    "deep.zip": (
        content(lambda: packed(".zip", {"a/" * 1100 + "1.png": png_bytes(X[0])})),
        "nested too deeply",
    ),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_small_file_is_refused_in_one_line(command, tmp_path, monkeypatch, name):
    monkeypatch.setattr(extents, "FREE_BYTES", BLANK.size // 4)
    monkeypatch.setattr(safe_pickle, "MOST_INSTRUCTIONS", 1000)
    write, words = HOSTILE[name]
    write(tmp_path / name)
    message = command.refuses("tf_gen", "inspect", name)
    assert name in message and words in message and message.count("\n") == 1


def test_a_zip_that_understates_a_size_is_not_unpacked_whole(tmp_path):
    data = npy_bytes(np.zeros(1 << 24, np.uint8))
    stated = [size.to_bytes(4, "little") for size in (len(data), 200)]
    (tmp_path / "a.zip").write_bytes(packed(".zip", {"1.png": data, "2.png": data}).replace(*stated))
    tracemalloc.start()
    with pytest.raises(DataError, match="damaged"):
        open_dataset(tmp_path / "a.zip")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(data) // 2


def test_the_search_for_damage_gives_up(command, tmp_path, monkeypatch):
    monkeypatch.setattr("tf_gen.data.formats.picture_sets.MOST_DAMAGED", 2)
    tree(tmp_path, {"0.png": None, "1.png": "x", "2.png": "x", "3.png": "x"})
    assert "over 2 others" in command.refuses("tf_gen", "inspect", ".", "--skip_damaged")


@pytest.mark.parametrize("name", ["labels.json", "dataset.JSON", "metadata.jsonl", "class_names.json"])
def test_json_nested_too_deeply(command, tmp_path, name):
    tree(tmp_path, {"1.png": None, "2.png": None, name: "[" * 100000 + "]" * 100000})
    assert f"{name} is nested too deeply" in command.refuses("tf_gen", "inspect", ".")


def test_folders_nested_too_deeply(command, tmp_path):
    tree(tmp_path, "a/" * 65 + "1.png")
    assert "the limit is 64 levels" in command.refuses("tf_gen", "inspect", ".")


@pytest.mark.parametrize("name", ["2.png", "labels.csv.zip", "x.npy", "pipe"])
def test_a_fifo_is_not_waited_for(command, tmp_path, name):
    os.mkfifo(tree(tmp_path, "1.png") / name)
    for path in (".", name):
        assert f"{name} is not a regular file" in command.refuses("tf_gen", "inspect", path)


def test_a_huge_label_stops_only_those_who_need_labels(tmp_path):
    np.savez(tmp_path / "a.npz", x=X[:2], y=[0, 2_000_000_000])
    with pytest.raises(DataError, match="2,000,000,000; the limit is 1,000,000"):
        needed_labels(open_dataset(tmp_path).split(), "--ycond")


def pictures_in(suffix):
    return lambda path, x: path.write_bytes(
        packed(suffix, {f"{i}.png": png_bytes(a) for i, a in enumerate(x)})
    )


ON_DEMAND = {
    "a.npy": np.save,
    "a.npz": np.savez,
    "a.h5": lambda path, x: hdf5(lambda file: file.update(x=x))(path),
    "a.zip": pictures_in(".zip"),
    "a.tar": pictures_in(".tar"),
    "a.tfrecords": lambda path, x: write_examples(path, ({"shape": a.shape, "data": a.tobytes()} for a in x)),
}


@pytest.mark.parametrize("change", ["rewritten", "replaced", "removed"])
@pytest.mark.parametrize("name", ON_DEMAND)
def test_a_file_that_changes_while_it_is_read(tmp_path, monkeypatch, name, change):
    for module in ("image_set", "formats.numpy_files"):
        monkeypatch.setattr(f"tf_gen.data.{module}.SMALL_BYTES", 0)
    path, other = tmp_path / name, tmp_path / f"other_{name}"
    ON_DEMAND[name](path, X)
    ON_DEMAND[name](other, 255 - X)
    os.utime(path, (0, 0))
    images = open_dataset(path, ReadOptions(skip_damaged=True)).split()
    np.testing.assert_array_equal(images[:2], X[:2])
    if change == "rewritten":
        path.write_bytes(other.read_bytes())
    elif change == "replaced":
        other.replace(path)
    else:
        path.unlink()
    with pytest.raises(DataError, match=f"{name} was changed, replaced or removed") as error:
        images[5:]
    assert not isinstance(error.value, DamagedPicturesError)
