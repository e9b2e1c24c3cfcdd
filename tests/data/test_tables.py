"""Attribute, partition and landmark tables as people hold them, and `tf_gen prepare` on faces."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tf_gen.data import writing
from tf_gen.data.alignment import TEMPLATE, aligned, read_landmarks
from tf_gen.data.annotations import TableOptions
from tf_gen.data.reading import open_dataset
from tf_gen.data.tables import Grid, Table, match_names
from tf_gen.errors import DataError

NAMES = ["000001.jpg", "000002.jpg", "caf\u00e9 (1).JPG"]
SIGNS = {"Bangs": [-1, 1, 1], "Smiling": [1, -1, 1]}
CELEBA = "3\nBangs Smiling \n000001.jpg -1  1\n000002.jpg 1 -1\ncaf\u00e9 (1).JPG 1  1\n"
KAGGLE = "image_id,Bangs,Smiling\n000001.jpg,-1,1\n000002.jpg,1,-1\ncaf\u00e9 (1).JPG,1,1\n"
REQUIRED = TableOptions(required=True, wanted=("Bangs",))
SPELLINGS = {
    "celeba": CELEBA,
    "crlf": CELEBA.replace("\n", "\r\n"),
    "no count": CELEBA[2:],
    "title": "Faces, 2015\n" + CELEBA,
    "kaggle": KAGGLE,
    "bom": "\ufeff" + KAGGLE,
    "semicolons": KAGGLE.replace(",", ";"),
    "utf-16 tabs": KAGGLE.replace(",", "\t").encode("utf-16"),
    "windows": KAGGLE.encode("cp1252"),
    "zeros": KAGGLE.replace("-1", "0"),
    "words": KAGGLE.replace(",-1", ",FALSE").replace(",1", ", yes"),
    "blank rows": KAGGLE.replace("\n", "\n\n,,\n"),
    "spreadsheet title": "Labels of me.jpg,,\n" + KAGGLE,
    "trailing commas": KAGGLE.replace("\n", ",\n"),
    "other order": "Smiling,n,file,Bangs\n1,7,dir\\cafe\u0301 (1).jpg,1\n-1,8,000002.png,1\n1,9,000001,-1\n",
    "index before id": "Unnamed: 0,id,Bangs,Smiling\n0,2,1,-1\n1,1,-1,1\n2,caf\u00e9 (1),1,1\n",
    "row names of R": '"file","Bangs","Smiling"\n"1","000001.jpg",-1,1\n"2","000002.jpg",1,-1\n'
    '"3","caf\u00e9 (1).JPG",1,1',
    "units": KAGGLE.replace("Smiling\n", "Smiling\n,(1/-1),(1/-1)\n"),
    "empty column": KAGGLE.replace("id,", "id,,").replace("jpg,", "jpg,,").replace("JPG,", "JPG,,"),
    "empty named column": KAGGLE.replace("\n", ",\n").replace("Smiling,", "Smiling,Notes"),
    "pandas index": ",file,Bangs,Smiling\n0,000001.jpg,-1.0,1\n1,000002.jpg,1,-1\n2,caf\u00e9 (1).JPG,1,1\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "celeba" / "img").mkdir(parents=True)
    for index, name in enumerate(NAMES):
        Image.new("RGB", (8, 8), (100 * index,) * 3).save(tmp_path / "celeba" / "img" / name)
    return tmp_path / "celeba"


def put(folder, text, name="list_attr_celeba.txt"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def signs_of(dataset):
    return {name: values.tolist() for name, values in dataset.split("all").attributes.items()}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_attributes(folder, spelling):
    put(folder, SPELLINGS[spelling])
    assert signs_of(open_dataset(folder, tables=REQUIRED)) == SIGNS


def test_tables_are_found_beside_the_folder_in_archives_and_by_content(folder, caplog):
    put(folder, CELEBA)
    assert signs_of(open_dataset(folder / "img")) == SIGNS
    (folder / "list_attr_celeba.txt").unlink()
    put(folder, KAGGLE, "what I saw.csv")
    assert signs_of(open_dataset(folder)) == SIGNS
    assert not caplog.text
    put(folder, "These are 3 faces.", "notes.txt")
    assert signs_of(open_dataset(shutil.make_archive(folder, "zip", folder))) == SIGNS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!DOCTYPE html><html>Quota exceeded</html>", "is an HTML page"),
        ("", "is empty"),
        ("Bangs Smiling\n", "is not a table"),
        (KAGGLE + "gone.jpg,1,1\n", "line 5: there is no picture gone.jpg"),
        (KAGGLE + "000001.jpg,1,1\n", "lines 2 and 5 disagree"),
        (KAGGLE.replace("2.jpg,1", "2.jpg,"), "line 3: column Bangs is empty"),
        (KAGGLE.replace("2.jpg,1", "2.jpg,2"), "line 3: column Bangs is '2'"),
        (KAGGLE.replace("2.jpg,1", "2.jpg,0"), "absent or unknown"),
        (KAGGLE.replace("Smiling", "Bangs"), "two columns called Bangs"),
        (CELEBA.replace("Smiling", "Wearing Hat"), "line 2: the header has 3 names, but a row has 2 values"),
        (CELEBA.replace("Smiling", "Wearing a Hat"), "line 2: the header has 4 names"),
        (KAGGLE.replace(",Smiling", ""), "line 1: the header has 2 names, but a row has 3 cells"),
        (KAGGLE.replace("Smiling", "Smiling,Hat"), "line 1: the header has 4 names, but a row has 3 cells"),
        (KAGGLE.replace("2.jpg,1,", "2.jpg,"), "line 3: 2 cells"),
        (CELEBA[:-3], "line 5: 2 cells"),
    ],
)
def test_a_fault_is_named_and_stops_only_those_who_need_the_table(folder, text, message):
    put(folder, text)
    with pytest.raises(DataError, match=f"list_attr_celeba.txt.*{message}"):
        open_dataset(folder, tables=REQUIRED)
    dataset = open_dataset(folder)
    assert len(dataset.split()) == 3
    assert any(message in note for note in dataset.notes)


def test_pictures_without_a_row_are_left_out_only_when_attributes_are_needed(folder):
    put(folder, CELEBA.replace("000002.jpg 1 -1\n", ""))
    dataset = open_dataset(folder, tables=REQUIRED)
    assert dataset.split()[:][:, 0, 0, 0].tolist() == [0, 200]
    assert signs_of(dataset) == {"Bangs": [-1, 1], "Smiling": [1, 1]}
    assert "announces 3 rows, and has 2" in dataset.notes[0] and "000002.jpg" in dataset.notes[1]
    assert len(open_dataset(folder).split()) == 3


@pytest.mark.parametrize(
    "text",
    [
        "000001.jpg 2\r\n000002.jpg 0\r\n",
        "image_id;partition\n000001.jpg;test\n",
        "image_id,partition,checked\n000001.jpg,2,1\n000002.jpg,0,1\n",
    ],
)
def test_a_partition_gives_splits(folder, text):
    put(folder, CELEBA)
    put(folder, text, "list_eval_partition.txt")
    splits = open_dataset(folder).splits
    assert {name: x.attributes["Bangs"].tolist() for name, x in splits.items()} == {
        "train": [1, 1],
        "test": [-1],
    }


def test_folders_tell_equal_names_apart():
    pictures = ["all/cats/1.jpg", "all/dogs/1.jpg"]
    assert match_names(["dogs/1.png", "/home/all/cats/1.jpg", "2.jpg"], pictures, "t").tolist() == [1, 0, -1]
    with pytest.raises(DataError, match=r"1\.jpg could be all/cats/1\.jpg or all/dogs/1\.jpg"):
        match_names(["1.jpg"], pictures, "t")


def test_names_that_repeat_in_many_folders_are_matched_at_once():
    pictures = [f"all/{folder}/{number}.jpg" for folder in range(10000) for number in range(2)]
    assert match_names([name[4:] for name in pictures], pictures, "t").tolist() == list(range(20000))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["a.jpg", "b", "1", "-1", "2", ",", ";", " ", "\n", '"', "#", "\0", "\u00b2"]))
)
def test_any_text_is_a_table_or_a_named_error(pieces):
    try:
        table = Table.of_grid(Grid("t", "".join(pieces).encode()))
    except DataError as error:
        assert str(error).startswith("t")
    else:
        assert all(len(table.numbers(column)) == len(table.files) for column in table.columns)


def test_landmark_columns_may_be_grouped_by_axis():
    text = "file;x1;x2;x3;x4;x5;y1;y2;y3;y4;y5\na.jpg;1,5;2;3;4;5;6;7;8;9;10\n"
    assert read_landmarks(Table.of_grid(Grid("t", text.encode())))[0].tolist() == [
        [1.5, 6],
        [2, 7],
        [3, 8],
        [4, 9],
        [5, 10],
    ]


def face(angle, scale):
    """A spot on each landmark of a turned and shifted template."""
    turn = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    points = (TEMPLATE - 128) @ turn + (110, 90)
    grid = np.stack(np.meshgrid(np.arange(230), np.arange(200)), -1)
    spots = np.exp(-np.square(grid[:, :, None] - points).sum(-1) / 18).sum(-1)
    return np.rint(255 * spots).astype(np.uint8)[..., None].repeat(3, -1), points


def assert_on_template(image, within):
    for point in TEMPLATE:
        x, y = np.rint(point).astype(int)
        patch = image[y - 14 : y + 15, x - 14 : x + 15, 0].astype(float)
        centre = [np.average(np.arange(-14, 15), weights=patch.sum(axis)) for axis in (0, 1)]
        np.testing.assert_allclose(np.add(centre, (x, y)), point, atol=within)


def test_alignment_puts_landmarks_on_the_template_and_black_outside():
    image, points = face(0.4, 0.9)
    assert_on_template(aligned(image, points), 0.05)
    white = aligned(np.full_like(image, 255), points)
    assert white[128, 128].min() == 255 and white.min() == 0


@pytest.fixture
def wild(tmp_path):
    (tmp_path / "data").mkdir()
    rows = []
    for name, angle, cut in zip(NAMES, (0.3, -0.2, 0), (200, 190, 100)):
        image, points = face(angle, 1)
        Image.fromarray(image[:cut]).save(tmp_path / "data" / name, quality=95)
        rows.append(" ".join([name, *(f"{x:.2f}" for x in points.ravel())]))
    put(tmp_path, "\n".join(["3", " ".join("abcdefghij"), *rows]), "list_landmarks_celeba.txt")
    put(tmp_path, CELEBA)
    return tmp_path


def test_prepare_aligns_then_writes_dnagans_records(wild, command, monkeypatch):
    put(wild, "000001.jpg 0\n000002.jpg 2\ncaf\u00e9 (1).JPG 0\n", "list_eval_partition.txt")
    message = command("tf_gen", "prepare", "data", "align_5p", "--align").err
    assert "(1).JPG is 230 wide and 100 high, and its landmarks fall outside" in message
    assert "outside 1 of 3 pictures" in message
    assert_on_template(np.asarray(Image.open("align_5p/000002.jpg")), 0.3)
    faces = open_dataset("align_5p")
    assert faces.split("test").names == ["000002.jpg"]
    monkeypatch.setattr(writing, "DNAGAN_SHARD_ROWS", 1)
    command("tf_gen", "prepare", "align_5p", "records", "--format", "dnagan")
    assert (wild / "records" / "train" / "01.tfrecords").exists()
    records = open_dataset("records")
    assert {name: x.fingerprint for name, x in records.splits.items()} == {
        name: x.fingerprint for name, x in faces.splits.items()
    }
    assert signs_of(records) == {"Bangs": [-1, 1, 1], "Smiling": [1, 1, -1]}


def test_prepare_names_what_is_missing(wild, command):
    (wild / "data" / NAMES[0]).unlink()
    assert "no picture 000001.jpg" in command.refuses("tf_gen", "prepare", "data", "out", "--align")
    assert "Landmarks are ten" in command.refuses(
        "tf_gen", "prepare", "data", "out", "--landmarks", "list_attr_celeba.txt"
    )
    command("tf_gen", "prepare", "data", "out", "--align", "--skip_missing", "--resize", "64")
    assert open_dataset("out").split()[:].shape == (2, 64, 64, 3)
    (wild / "list_landmarks_celeba.txt").unlink()
    assert "--landmarks" in command.refuses("tf_gen", "prepare", "data", "more", "--align")


def test_names_that_look_like_formulas_are_written_as_text(folder, command):
    (folder / "img" / NAMES[0]).rename(folder / "img" / "-1+1.jpg")
    put(folder, KAGGLE.replace("Bangs", "=1+1").replace(NAMES[0], "-1+1.jpg"))
    command("tf_gen", "prepare", folder, "out", "--format", "png")
    assert (
        (folder.parent / "out" / "attributes.csv")
        .read_text()
        .startswith("image_id,'=1+1,Smiling\n./-1+1.png,")
    )
    assert signs_of(open_dataset("out"))["=1+1"] == SIGNS["Bangs"]
