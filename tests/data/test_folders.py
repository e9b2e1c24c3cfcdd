"""Which folders are splits and which are classes, and labels that come in files of their own."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.writers import X, Y, tree
from tf_gen.data.layout.folders import Place, place_folders
from tf_gen.data.layout.labels import for_classes, label_number, needed_labels
from tf_gen.data.layout.names import HELD_OUT
from tf_gen.data.layout.report import AmbiguousError, ReadReport
from tf_gen.data.options import Layout, ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.errors import DataError, SettingError


def classes_of(dataset):
    """For each split, its pictures' classes in one string; or, without labels, their count."""
    return {
        name: len(x)
        if x.labels is None
        else " ".join(x.class_names[y] if x.class_names else str(y) for y in x.labels)
        for name, x in dataset.splits.items()
    }


def in_folders(folder, folders):
    return tree(folder, " ".join(f"{name}/{index}.png" for index, name in enumerate(folders.split())))


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (
            "seg_train/seg_train/forest seg_train/seg_train/sea seg_test/seg_test/forest seg_pred/seg_pred",
            {"train": "forest sea", "test": "forest", "extra": 1},
        ),
        ("airplane car train truck", {"all": "airplane car train truck"}),
        ("train/train train/car test/train test/car", {"train": "car train", "test": "car train"}),
        ("bullet_train test_tube zebra", {"all": "bullet_train test_tube zebra"}),
        ("train2017 train2017 val2017", {"train": 2, "valid": 1}),
        ("train train eval", {"train": 2, "valid": 1}),
        ("Training/a Training/b Testing/b", {"train": "a b", "test": "b"}),
        ("cat/train cat/test dog/train dog/test", {"train": "cat dog", "test": "cat dog"}),
        ("images/train images/val labels/train labels/val", {"train": 1, "valid": 1}),
        ("tiny/train/n01/images tiny/train/n02/images tiny/test/images", {"train": "n01 n02", "test": 1}),
        ("train_32x32 valid_32x32", {"train": 1, "valid": 1}),
    ],
)
def test_splits_and_classes(tmp_path, folders, expected):
    assert classes_of(open_dataset(in_folders(tmp_path, folders))) == expected


def test_one_class_in_every_split_is_named(tmp_path):
    dataset = open_dataset(in_folders(tmp_path, "seg_train/seg_train/forest seg_test/seg_test/forest"))
    assert (list(dataset.splits), dataset.class_names) == (["train", "test"], ("forest",))


def test_two_readings_are_refused_until_the_flag_chooses(tmp_path):
    in_folders(tmp_path, "train test cat")
    with pytest.raises(AmbiguousError, match="--layout splits or --layout classes"):
        open_dataset(tmp_path)
    as_classes, as_splits = (ReadOptions(layout=Layout.parse(word)) for word in ("classes", "splits"))
    assert classes_of(open_dataset(tmp_path, as_classes)) == {"all": "cat test train"}
    assert classes_of(open_dataset(tmp_path, as_splits)) == {"train": 1, "test": 1, "extra": 1}


SPELLINGS = [
    {"train": "train", "valid": "val", "test": "test"},
    {"train": "Training", "valid": "Validation", "test": "Testing"},
    {"train": "train2017", "valid": "val2017", "test": "test2017"},
    {"train": "seg_train/seg_train", "test": "seg_test/seg_test"},
    {"train": "train_images", "test": "test_images"},
    {"train": "training_set/training_set", "test": "test_set/test_set"},
    {"train": "train", HELD_OUT: "eval"},
]
CLASSES = ["cat", "train", "truck", "0", "10", "test_tube", "bullet train", "n01", "кот", "A", "contest"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([{None: ""}, *SPELLINGS]),
    st.lists(st.sampled_from(CLASSES), min_size=2, max_size=4, unique=True),
    st.sampled_from(["", "data", "flowers/flowers", "archive/images"]),
    st.sampled_from(["", "images"]),
    st.booleans(),
    st.booleans(),
)
def test_any_tree_reads_back_or_is_refused(splits, classes, around, inside, is_class_first, lacks_one):
    expected = {}
    for split, folder in splits.items():
        for name in classes[lacks_one and split == "test" :]:
            levels = [name, folder] if is_class_first and "/" not in folder else [folder, name]
            expected["/".join(filter(None, [around, *levels, inside]))] = Place(split, name)
    try:
        assert place_folders(expected, "here", None, ReadReport()) == expected
    except AmbiguousError as error:
        assert "--layout" in str(error) and {"train", "bullet train"} & set(classes)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a1.png": None, "b2.png": None, "labels.csv": "id,label\nb2,cat\na1,dog\n"}, {"all": "dog cat"}),
        ({**dict.fromkeys(["ab.png", "1.png"]), "labels.csv": "id,label\nab,p\n1,q\n"}, {"all": "q p"}),
        ({"1.png": None, "2.png": None, "labels.csv": ",id,label\n0,2,7\n1,1,3\n"}, {"all": "3 7"}),
        ({"01.png": None, "02.png": None, "labels.txt": "02.png 0\n01.png 4\n"}, {"all": "4 0"}),
        ({"фото.png": None, "b.png": None, "x.csv": "class,file\nb,b.png\n1,фото.png"}, {"all": "b 1"}),
        (
            {
                "train/1.png": None,
                "train/2.png": None,
                "test/1.png": None,
                "trainLabels.csv": "id,label\n1,b\n2,a",
            },
            {"train": "b a", "test": 1},
        ),
        (
            {
                "train/n01/images/n01_0.png": None,
                "train/n02/images/n02_0.png": None,
                "train/n01/n01_boxes.txt": "n01_0.png\t0\t1\t63\t58\n",
                "val/images/val_0.png": None,
                "val/val_annotations.txt": "val_0.png\tn02\t0\t32\t44\t62\n",
                "test/images/test_0.png": None,
                "words.txt": "n01\tgoldfish, Carassius auratus\n",
            },
            {"train": "n01 n02", "valid": "n02", "test": 1},
        ),
        (
            {"a.png": None, "b.png": None, "meta.csv": "label,split,path\nx,test,a.png\ny,train,b.png\n"},
            {"train": "y", "test": "x"},
        ),
        (
            {
                "img/a.png": None,
                "img/b.png": None,
                "train.csv": "file,label\nb.png,1",
                "test.csv": "file,label\na.png,0",
            },
            {"train": "1", "test": "0"},
        ),
        (
            {
                "a.png": None,
                "b.png": None,
                "metadata.jsonl": '{"file_name": "a.png", "label": 2}\n{"file_name": "b.png", "label": 0}',
            },
            {"all": "2 0"},
        ),
        ({"00000/a.png": None, "00001/b.png": None, "dataset.json": '{"labels": null}'}, {"all": 2}),
        ({"b/1.png": None, "c/2.png": None, "labels.csv": "id,label\n1,9\n2,4\n"}, {"all": "b c"}),
        ({"a.png": None, "b.png": None, "labels.csv": "file,Glasses\na.png,1\nb.png,0\n"}, {"all": 2}),
    ],
)
def test_labels_in_a_file(tmp_path, files, expected):
    assert classes_of(open_dataset(tree(tmp_path, files))) == expected


def test_stylegans_folders_are_shards(tmp_path):
    labels = [["00000/a.png", 7], ["00000/b.png", 2], ["00001/c.png", 7]]
    tree(tmp_path / "set", {**dict.fromkeys(dict(labels)), "dataset.json": json.dumps({"labels": labels})})
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    assert classes_of(open_dataset(archive)) == {"all": "7 2 7"}


def test_folders_that_disagree_with_a_table_stop_only_those_who_need_labels(tmp_path):
    table = "file,label,age\n1.png,x,3\n2.png,y,5\n3.png,y,3\n"
    tree(tmp_path, {"a/1.png": None, "a/2.png": None, "b/3.png": None, "labels.csv": table})
    with pytest.raises(DataError, match=r"--labels folders or --labels .*labels\.csv"):
        needed_labels(open_dataset(tmp_path).split(), "--ycond")
    choices = {
        "folders": "a a b",
        "numbers": 3,
        "none": 3,
        "labels.csv": "x y y",
        f"{tmp_path}/labels.csv:age": "3 5 3",
    }
    for choice, expected in choices.items():
        assert classes_of(open_dataset(tmp_path, ReadOptions(labels=choice))) == {"all": expected}
    with pytest.raises(DataError, match="no column size, only label, age"):
        open_dataset(tmp_path, ReadOptions(labels="labels.csv:size"))


def test_an_array_takes_its_labels_in_order(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "answers.npy", Y)
    np.savetxt(tmp_path / "answers.txt", Y, "%d", header="digit", comments="")
    np.savetxt(
        tmp_path / "answers.csv", np.column_stack([range(10), Y]), "%d", ",", header="id,y", comments=""
    )
    (tmp_path / "answers.tsv").write_text("Answers\nlabel\tnote\t\n" + "".join(f"{y}\tseen\t\n" for y in Y))
    for suffix in ("npy", "txt", "csv", "tsv"):
        images = open_dataset(tmp_path / "x.npy", ReadOptions(labels=f"{tmp_path}/answers.{suffix}")).split()
        assert images.labels.tolist() == Y.tolist()


def test_an_accent_is_one_class_however_it_is_stored(tmp_path):
    tree(tmp_path, {"1.png": None, "2.png": None, "labels.csv": "id,label\n1,\xe9lan\n2,e\u0301lan\n"})
    assert open_dataset(tmp_path).class_names == ("\xe9lan",)


def test_classes_are_matched_by_name(tmp_path):
    known = ("dark", "grey", "light")
    images = open_dataset(in_folders(tmp_path, "grey light light")).split()
    assert for_classes(images, known, 3).labels.tolist() == [1, 2, 2]
    assert for_classes(open_dataset(tmp_path / "light").split(), known, 3).labels.tolist() == [2, 2]
    with pytest.raises(DataError, match=r"no class light.*dark, grey"):
        for_classes(images, known[:2], 2)
    with pytest.raises(DataError, match="does not know their names"):
        for_classes(images, (), 3)
    assert [label_number(label, known) for label in ("light", "1")] == [2, 1]
    with pytest.raises(SettingError, match="Did you mean light"):
        label_number("lihgt", known)


@pytest.mark.parametrize("flags", [("out.npz",), ("out",), ("out", "--format", "png")])
@pytest.mark.parametrize("labels", [[0, 5, 9], ["b/c", "кот", "a"]])
def test_prepare_keeps_labels_and_their_names(command, flags, labels):
    np.savez("in.npz", x=X[:3], y=labels)
    command("tf_gen", "prepare", "in.npz", *flags)
    images = open_dataset(flags[0]).split()
    found = {
        x.tobytes(): images.class_names[y] if images.class_names else y
        for x, y in zip(images[:], images.labels)
    }
    assert [found[x.tobytes()] for x in X[:3]] == labels


def test_a_class_name_that_is_not_utf_8(command, tmp_path):
    in_folders(tmp_path / "set", os.fsdecode(b"caf\xe9") + " tea")
    assert command("tf_gen", "inspect", "set", "--json").json()["class_names"] == ["caf\\xe9", "tea"]
    command("tf_gen", "inspect", "set").out.encode()


def test_a_class_folder_that_cannot_be_read(tmp_path, monkeypatch):
    in_folders(tmp_path, "cat dog")
    scandir = os.scandir

    def forbidding(path):
        # The tests may run as root, whom no permission stops.
        if str(path).endswith("dog"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch, pytest.raises(DataError, match=r"dog cannot be read \(Permission"):
        patch.setattr(os, "scandir", forbidding)
        open_dataset(tmp_path)
    (tmp_path / "fox").symlink_to(tmp_path / "unmounted")
    with pytest.raises(DataError, match="fox cannot be reached"):
        open_dataset(tmp_path)


def test_an_unpacked_archive_has_no_name_to_leave_behind(tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "set", "gztar", in_folders(tmp_path / "set", "a b"))
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr("tf_gen.data.image_set.SMALL_BYTES", 0)
    images = open_dataset(archive).split()
    assert not list(Path(tempfile.gettempdir()).iterdir())
    np.testing.assert_array_equal(images[:], X[:2])
