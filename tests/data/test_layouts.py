"""Every file is used, listed or refused; shapes decide; and two readings need a flag."""

import shutil
import struct
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data import writers
from tests.data.writers import X, Y, npy_bytes, packed, tree
from tests.support import small_images
from tf_gen.data.layout.labels import needed_labels
from tf_gen.data.layout.report import AmbiguousError
from tf_gen.data.options import Layout, ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.errors import DataError
from tf_gen.report.grids import png_bytes

GREY = X[..., :1]
SPLIT = {"train": (X[:7], Y[:7]), "test": (X[7:], Y[7:])}


def read(path, layout=None, **options):
    return open_dataset(path, ReadOptions(layout=Layout.parse(layout) if layout else Layout(), **options))


def assert_reads(dataset, expected):
    assert list(dataset.splits) == list(expected)
    for images, (x, y) in zip(dataset.splits.values(), expected.values()):
        np.testing.assert_array_equal(images[:], x, strict=True)
        np.testing.assert_array_equal(images.labels, y)


READINGS = {
    "imagenet_archives": {"train": (X[:5], [0, 0, 0, 1, 1]), "valid": (X[5:], None)},
    "zip_for_each_split": {"train": (X[:7], [0, 0, 1, 1, 1, 1, 1]), "test": (X[7:], [0, 0, 1])},
    "emnist": {"train": (GREY, None)},
    "array_for_each_image": {"all": (X, None)},
    "hdf5_for_each_array": SPLIT,
    "fuel": SPLIT,
    "classes_under_initials": {"all": (X, [0, 0, 1, 1, 2, 2, 3, 3, 3, 3])},
    "lists_of_splits": {"train": (X[:7], [0] * 5 + [1] * 2), "test": (X[7:], [1] * 3)},
}
# As version 0.1.0 read them.
RECORDED = {
    "attribute_with_a_space": {"all": "ef5e5acc2a842b46"},
    "imagenet_archives": {"all": "8c4f1eafa84cbf7b"},
    "emnist": {"train": "7c6722ffdb8baa56"},
    "array_for_each_image": {"all": "fda2b8986dcacd7d"},
    "hdf5_for_each_array": {"train": "be91391800b96c40", "test": "70b7b276c57133ff"},
    "fuel": {"all": "80d604547e4ede04"},
    "classes_under_initials": {"all": "c485c531178aa38c"},
    "lists_of_splits": {"all": "e330b9196600e6df"},
    "cut_outs": {"all": "6dfdaaf84150e452"},
}


@pytest.mark.parametrize("name", READINGS)
def test_published_layouts(tmp_path, name):
    dataset = read(getattr(writers, name)(tmp_path))
    assert_reads(dataset, READINGS[name])
    assert not dataset.left_out


@pytest.mark.parametrize("name", RECORDED)
def test_v1_gives_the_images_that_a_stored_run_recorded(tmp_path, name):
    splits = read(getattr(writers, name)(tmp_path), "v1").splits
    assert list(splits) == list(RECORDED[name])
    assert all(images.as_recorded(RECORDED[name][split]) for split, images in splits.items())


@pytest.mark.parametrize("axes", ["NHW", "NWH", "HWN", "WHN"])
def test_a_matlab_matrix_has_four_readings(tmp_path, axes):
    x, y = small_images(100, 16, 1)
    rows = (x if "HW" in axes else x.transpose(0, 2, 1, 3)).reshape(100, -1)
    matrix = rows if axes[0] == "N" else rows.T
    scipy.io.savemat(tmp_path / "a.mat", {"faces": matrix})
    with pytest.raises(AmbiguousError, match="NHW or --layout NWH or --layout HWN or --layout WHN"):
        read(tmp_path)
    assert_reads(read(tmp_path, axes), {"all": (x, None)})
    # The count of the labels leaves only the order of the pixels in doubt.
    scipy.io.savemat(tmp_path / "a.mat", {"faces": matrix, "labels": y})
    with pytest.raises(AmbiguousError, match=f"with --layout .*{axes}") as error:
        read(tmp_path)
    assert str(error.value).count("--layout") == 2
    assert_reads(read(tmp_path, axes), {"all": (x, y)})


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1024, 100), "NHW or --layout HWN"),
        ((784, 900), "NHW or --layout HWN"),
        ((784, 30), "--layout HWN"),
        ((3, 16, 16), "NHW or --layout CHW"),
        ((100, 1024), (100, 32, 32, 1)),
        ((2500, 784), (2500, 28, 28, 1)),
    ],
)
def test_the_shape_alone_decides(tmp_path, shape, expected):
    np.save(tmp_path / "a.npy", np.full(shape, 200, np.uint8))
    if isinstance(expected, str):
        with pytest.raises(DataError, match=expected):
            read(tmp_path)
    else:
        assert read(tmp_path).split()[:].shape == expected


@pytest.mark.parametrize("name", ["samples_class_3", "y", "mean_faces", "target_domain", "std"])
def test_a_word_in_its_name_does_not_veto_the_only_array(tmp_path, name):
    np.save(tmp_path / f"{name}.npy", X)
    assert_reads(read(tmp_path), {"all": (X, None)})


def test_names_choose_among_arrays_and_the_rest_is_listed(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=X[:7], test=X[7:], masks_train=GREY[:7], mean=X[0], age=Y)
    dataset = read(tmp_path)
    assert_reads(dataset, {"train": (X[:7], None), "test": (X[7:], None)})
    assert dataset.left_out == ["a.npz:age", "a.npz:masks_train", "a.npz:mean"]
    np.savez(tmp_path / "a.npz", x_train=X[:7], x_test=np.array([X[7], None], object))
    with pytest.raises(DataError, match="x_test may hold the test images"):
        read(tmp_path)


def test_two_levels_of_folders_could_both_be_classes(tmp_path):
    tree(tmp_path, "pets/cat/1.png pets/dog/2.png wild/cat/3.png")
    with pytest.raises(DataError, match="classes=outer or --layout classes=inner or --layout classes=both"):
        needed_labels(read(tmp_path).split(), "--ycond")
    found = {level: read(tmp_path, f"classes={level}").class_names for level in ("outer", "inner", "both")}
    assert found == {
        "outer": ("pets", "wild"),
        "inner": ("cat", "dog"),
        "both": ("pets/cat", "pets/dog", "wild/cat"),
    }


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_an_archive_that_was_unpacked_counts_once(tmp_path, suffix):
    tree(tmp_path / "set", "a/1.png b/2.png")
    (tmp_path / f"download{suffix}").write_bytes(
        packed(suffix, {"a/1.png": png_bytes(X[0]), "b/2.png": png_bytes(X[1])})
    )
    dataset = read(tmp_path)
    assert_reads(dataset, {"all": (X[:2], [0, 1])})
    assert dataset.left_out == [f"download{suffix}"]


def test_an_archive_counts_unless_all_of_its_data_was_unpacked(tmp_path):
    tree(tmp_path, {"train/1.png": None, "README": "Mine."})
    (tmp_path / "test.zip").write_bytes(packed(".zip", {"README": b"Mine.", "1.png": png_bytes(X[1])}))
    assert_reads(read(tmp_path), {"train": (X[:1], None), "test": (X[1:2], None)})
    (tmp_path / "train.zip").write_bytes(packed(".zip", {"1.png": png_bytes(X[0]), "2.png": png_bytes(X[2])}))
    with pytest.raises(AmbiguousError, match=r"Only 1 of the 2 files .* --layout skip=train\.zip"):
        read(tmp_path)


@pytest.mark.parametrize(("name", "suffix"), [("more.cbz", ".zip"), ("more.tar.part1", ".tar")])
def test_an_archive_under_another_name_is_refused(tmp_path, name, suffix):
    (tree(tmp_path, "1.png 2.png") / name).write_bytes(packed(suffix, {"3.png": png_bytes(X[2])}))
    with pytest.raises(DataError, match=f"--layout skip={name} "):
        read(tmp_path)


def test_shape_comes_before_names(tmp_path):
    np.savez(tmp_path / "a.npz", x_std=X[:2], y=np.eye(2))
    assert_reads(read(tmp_path), {"all": (X[:2], [0, 1])})


def test_only_emnist_is_transposed(tmp_path):
    (tmp_path / "simplemnist-images-idx3-ubyte").write_bytes(writers.idx(GREY[..., 0]))
    assert_reads(read(tmp_path), {"all": (GREY, None)})


@pytest.mark.parametrize(
    "name", ["more.7z", "lsun/data.mdb", "IMG_3.HEIC", "test.dat", "shard", "broken.npz"]
)
def test_what_may_hold_images_is_refused_until_it_is_skipped(tmp_path, name):
    tree(tmp_path, {"1.png": None, "2.png": None, "2.dng": "\0raw", "notes.md": "Mine.", name: "\0\1\2"})
    with pytest.raises(DataError, match=f"--layout skip={name} "):
        read(tmp_path)
    assert read(tmp_path, f"skip={name}").left_out == sorted(["2.dng", "notes.md", name])


def test_splits_that_were_not_understood_are_refused(tmp_path):
    for name in ("mat", "text", "column"):
        tree(tmp_path / name, "1.png 2.png")
    scipy.io.savemat(tmp_path / "mat/setid.mat", {"trnid": [1], "valid": [2]})
    (tmp_path / "text/train_test_split.txt").write_text("7 1\n8 0\n")
    (tmp_path / "column/list.csv").write_text("file,label,is_valid\n1.png,a,True\n2.png,b,False\n")
    np.savez(tmp_path / "a.npz", x=X[:2], test_idx=[1])
    np.savez(tmp_path / "b.npz", x=X[:2], subset=["train", "test"])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file.attrs["n_train"] = X[:2], 1
    for name in ("mat", "text", "column", "a.npz", "b.npz", "a.h5"):
        with pytest.raises(AmbiguousError, match="--layout unsplit"):
            read(tmp_path / name)
        assert len(read(tmp_path / name, "unsplit").split("all")) == 2


def test_labels_that_were_not_understood_stop_those_who_need_them(tmp_path):
    tree(tmp_path, {"1.png": None, "2.png": None, "labels.xlsx": "PK"})
    with pytest.raises(DataError, match=r"labels\.xlsx may hold the labels"):
        needed_labels(read(tmp_path).split(), "--ycond")


@pytest.mark.parametrize("labels", [":y", "folders", "attributes", "other.csv"])
@pytest.mark.parametrize("write", [writers.cut_outs, writers.emnist, writers.array_for_each_image])
def test_labels_that_were_asked_for_and_not_found(tmp_path, monkeypatch, write, labels):
    monkeypatch.chdir(tree(tmp_path, {"other.csv": "file,label\nnone.png,1\n", "set/.keep": ""}))
    with pytest.raises(DataError, match="--labels"):
        read(write(tmp_path / "set"), labels=labels)


@pytest.mark.parametrize(("mode", "libver"), [("r", None), ("a", None), ("a", "latest")])
def test_hdf5_that_this_process_has_open(tmp_path, mode, libver):
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file["images"] = X
    with h5py.File(tmp_path / "a.h5", mode, libver=libver) as file:
        if mode == "a":
            file["labels"] = Y
        assert_reads(read(tmp_path / "a.h5"), {"all": (X, Y if mode == "a" else None)})


def test_a_mistyped_exif_tag_is_no_damage(tmp_path):
    tags = struct.pack("<HHIHH", 274, 3, 1, 6, 0) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    Image.fromarray(np.rot90(X[0])).save(tmp_path / "0.png", exif=b"II*\0\x08\0\0\0\x02\0" + tags + bytes(4))
    Image.fromarray(X[1]).save(tmp_path / "1.png", exif=b"nonsense")
    assert_reads(read(tmp_path), {"all": (X[:2], None)})


@pytest.mark.parametrize("new_writer", [pyarrow.ipc.new_file, pyarrow.ipc.new_stream])
def test_arrow_with_a_column_of_splits_and_unlabelled_test_images(tmp_path, new_writer):
    table = pyarrow.table(
        {
            "image": [{"bytes": png_bytes(x), "path": None} for x in X],
            "label": Y,
            "split": ["train"] * 7 + ["test"] * 3,
            "url": ["here"] * 10,
        }
    )
    unlabelled = table.set_column(1, "label", pyarrow.array([-1] * 10))
    for name, content in (("data", table), ("cache-1f", table), ("test", unlabelled)):
        with new_writer(str(tmp_path / f"{name}.arrow"), table.schema) as writer:
            writer.write_table(content)
    dataset = read(tmp_path, "skip=test.arrow")
    assert_reads(dataset, SPLIT)
    assert dataset.left_out == ["cache-1f.arrow", "data.arrow:url", "test.arrow"]
    images = read(tmp_path / "test.arrow").split()
    assert (len(images), images.labels, images.label_fault) == (10, None, None)


def test_amat(tmp_path):
    marks = (GREY > 127).reshape(10, -1)
    for split, rows in (("train", marks[:7]), ("test", marks[7:])):
        np.savetxt(tmp_path / f"binarized_mnist_{split}.amat", rows, "%d", newline=" \n")
    binary = np.uint8(255) * (GREY > 127)
    assert_reads(read(tmp_path), {"train": (binary[:7], None), "test": (binary[7:], None)})
    np.savetxt(tmp_path / "digits.amat", np.c_[GREY.reshape(10, -1) / 255, Y])
    assert_reads(read(tmp_path / "digits.amat"), {"all": (GREY, Y)})


def test_qmnists_labels(tmp_path):
    (tmp_path / "qmnist-test-images-idx3-ubyte").write_bytes(writers.idx(GREY[..., 0]))
    (tmp_path / "qmnist-test-labels-idx2-int").write_bytes(writers.idx(np.c_[Y, np.full((10, 7), 9)]))
    assert_reads(read(tmp_path), {"test": (GREY, Y)})


STEPS = st.sampled_from(["train", "test", "val", "cat", "dog", "images", "masks", ".old", "a"])
WRAPPERS = st.sampled_from(["", "", "", ".zip", ".tar", ".tar.gz"])
KINDS = st.sampled_from([".png", ".png", ".png", ".npy", ".npz", ".ico", ".7z", ".dat", ""])
LEAVES = st.tuples(st.lists(st.tuples(STEPS, WRAPPERS), max_size=3), STEPS, KINDS)


def content_of(kind, image, folder):
    if kind == ".npz":
        np.savez(folder / "a.npz", x=image[None], other=image[None] // 2)
        return (folder / "a.npz").read_bytes()
    return npy_bytes(image[None]) if kind == ".npy" else png_bytes(image)


def flattened(node):
    """The files of a tree of dictionaries, in which a name with an archive's suffix is that archive."""
    files = {}
    for name, inner in node.items():
        suffix = next((x for x in (".zip", ".tar", ".tar.gz") if name.endswith(x)), None)
        if isinstance(inner, bytes):
            files[name] = inner
        elif suffix:
            files[name] = packed(suffix, flattened(inner))
        else:
            files.update({f"{name}/{path}": data for path, data in flattened(inner).items()})
    return files


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(LEAVES, min_size=1, max_size=5))
def test_every_image_of_any_tree_is_read_listed_or_refused(leaves):
    root, written, folder = {}, {}, Path(tempfile.mkdtemp())
    try:
        for index, (steps, name, kind) in enumerate(leaves):
            node, parts = root, [*map("".join, steps), f"{name}_{index}{kind}"]
            for part in parts[:-1]:
                node = node.setdefault(part, {})
            node[parts[-1]] = content_of(kind, X[index], folder)
            written["/".join(parts)] = X[index].tobytes()
        for name, data in flattened(root).items():
            (folder / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "set" / name).write_bytes(data)
        dataset = read(folder / "set")
        found = [image.tobytes() for image in dataset.split("all")[:]]
    except DataError as error:
        assert "--layout" in str(error) or "no images in a known form" in str(error)
        return
    finally:
        shutil.rmtree(folder)
    for name, image in written.items():
        is_listed = any(f"{name}/".startswith(f"{x}/") for x in dataset.left_out)
        assert found.count(image) == (0 if is_listed else 1), name
        if name.endswith(".npz") and not is_listed:
            assert f"{name}:other" in dataset.left_out


def test_inspect_lists_what_is_left_out_and_draws_the_first_images(command, tmp_path):
    tree(tmp_path / "set", {"cat/1.png": None, "dog/2.png": None, "notes.md": "Mine."})
    previews = []
    for labels in ("folders", "none"):
        facts = command(
            "tf_gen", "inspect", "set", "-o", "seen.png", "--resize", 16, "--labels", labels, "--json"
        )
        assert facts.json()["left_out"] == ["notes.md"]
        previews.append(np.asarray(Image.open("seen.png")))
    for preview in previews:
        shown = [preview[18:114:6, left : left + 96 : 6] for left in (0, 102)]
        np.testing.assert_array_equal(shown, ReadOptions((16, 16)).convert(X[:2]))
    assert previews[0][114:].min() < 100 and previews[1][114:].min() == 255
    assert "notes.md" in command("tf_gen", "inspect", "set").out
    Path("mine.png").write_bytes(png_bytes(X[0]))
    assert "--overwrite" in command.refuses("tf_gen", "inspect", "set", "-o", "mine.png")
    assert "part of the data" in command.refuses("tf_gen", "inspect", "set", "-o", "set/seen.png")


@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_split_is_named_by_a_word_and_not_by_letters_within_one(tmp_path, in_one_file):
    def splits_of(*names):
        (folder := tmp_path / "".join(names)).mkdir()
        arrays = {name: np.full((2, 8, 8), 99 * i, np.uint8) + 99 for i, name in enumerate(names)}
        if in_one_file:
            np.savez(folder / "data.npz", **arrays)
        else:
            for name, x in arrays.items():
                np.save(folder / f"{name}.npy", x)
        return list(open_dataset(folder).splits)

    assert splits_of("Xtrain", "testimages") == ["train", "test"]
    assert splits_of("latest") == splits_of("pretrained") == ["all"]
