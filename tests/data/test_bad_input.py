"""A damaged or hostile file is named, and does no harm."""

import io
import os
import pickle
import signal
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tf_gen
from tests.data import writers
from tests.data.writers import X, Y, npy_bytes
from tf_gen.data.reading import open_dataset
from tf_gen.data.writing import write_examples
from tf_gen.errors import DataError
from tf_gen.report.grids import png_bytes
from tf_gen.report.tables import csv_text


class Payload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def huge_npy():
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        stream, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 32, 32, 3)}
    )
    return stream.getvalue()


def huge_png():
    data = png_bytes(X[0])
    header = b"IHDR" + struct.pack(">II", 10000, 10000) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.npz", b"", "is empty"),
        ("a.zip", b"<!DOCTYPE html><html>Quota exceeded", "HTML page"),
        ("a.npy", b"plain text", "not a NumPy file"),
        ("a.npy", npy_bytes(X)[:-5], "truncated"),
        ("a.npy", huge_npy(), "truncated"),
        ("a.npy", npy_bytes(X * 2.0), "from 0 to 510"),
        ("a.npy", npy_bytes(X * np.nan), "not finite"),
        ("a.npy", npy_bytes(X[0]), "one RGB image"),
        ("a.npy", npy_bytes(X[:0]), "no images"),
        ("a.png", png_bytes(X[0])[:200], "cannot be read"),
        ("a.png", huge_png(), "the limit is"),
        ("a.txt", b"words", "no images in a known form"),
        ("data_batch_1.bin", bytes(3000), "truncated"),
        ("train-images-idx3-ubyte", b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 28, 28), "truncated"),
        ("a.tfrecords", struct.pack("<Q", 2**60) + bytes(20), "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_named(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{words}"):
        open_dataset(tmp_path / name)


def test_a_changed_pixel_fails_its_records_checksum(tmp_path):
    path = tmp_path / "a.tfrecords"
    write_examples(path, ({"shape": x.shape, "data": x.tobytes()} for x in X[:3]))
    content = bytearray(path.read_bytes())
    content[content.index(X[1].tobytes()) + 5] ^= 1
    path.write_bytes(content)
    with pytest.raises(DataError, match=f"a.tfrecords.*byte {len(content) // 3} fails its checksum"):
        open_dataset(path)


def test_ambiguous_arrays_and_wrong_labels(tmp_path):
    np.savez(tmp_path / "two.npz", left=X, right=X)
    with pytest.raises(DataError, match="both left and right"):
        open_dataset(tmp_path / "two.npz")
    np.savez(tmp_path / "short.npz", images=X, labels=Y[:4])
    with pytest.raises(DataError, match="4 labels for 10 images"):
        open_dataset(tmp_path / "short.npz")


def test_no_pickle_runs_code(tmp_path):
    payload = Payload(tmp_path / "ran")
    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({"data": payload}))
    np.savez(tmp_path / "a.npz", x=np.array([payload], object))
    for name, words in (("data_batch_1", "only arrays are allowed"), ("a.npz", "never loaded")):
        with pytest.raises(DataError, match=words):
            open_dataset(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_no_archive_member_lands_anywhere(tmp_path):
    (tmp_path / "deep").mkdir()
    with tarfile.open(tmp_path / "deep" / "a.tar.gz", "w:gz") as archive:
        for name in ("good.png", "../escaped.png", str(tmp_path / "absolute.txt")):
            member, data = tarfile.TarInfo(name), png_bytes(X[0])
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    assert open_dataset(tmp_path / "deep" / "a.tar.gz").split().names == ["good.png"]
    assert [path.name for path in tmp_path.rglob("*")] == ["deep", "a.tar.gz"]


def test_a_tar_cut_between_members(tmp_path):
    path = Path(writers.archived(writers.cifar_binary, "tar")(tmp_path))
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1].offset
    path.write_bytes(path.read_bytes()[:last])
    with pytest.raises(DataError, match="truncated"):
        open_dataset(path)


def test_a_name_in_a_table_stays_text():
    assert (
        csv_text({"file": ["=1+1", "a,b"], "score": [-1.5, 2]}) == 'file,score\r\n\'=1+1,-1.5\r\n"a,b",2\r\n'
    )


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    small = X[:2, :4, :4]
    (folder / "a.npy").write_bytes(npy_bytes(small))
    np.savez(folder / "a.npz", x=small, y=Y[:2])
    np.savez_compressed(folder / "b.npz", x=small, y=Y[:2])
    (folder / "data_batch_1").write_bytes(pickle.dumps({"data": writers.planes(small), "labels": [0, 1]}, 2))
    (folder / "train-images-idx3-ubyte").write_bytes(writers.idx(small[..., 0]))
    (folder / "a.png").write_bytes(png_bytes(small[0]))
    write_examples(
        folder / "a.tfrecords", ({"shape": x.shape, "data": x.tobytes(), "label": 1} for x in small)
    )
    for kind in ("zip", "gztar"):
        (folder / kind).mkdir()
        archive = Path(writers.archived(lambda inside: np.save(inside / "x.npy", small), kind)(folder / kind))
        archive.rename(folder / archive.name)
    return sorted(path for path in folder.iterdir() if path.is_file())


@settings(
    max_examples=600, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.data())
def test_any_damage_gives_images_or_a_data_error(whole_files, tmp_path, data):
    source = data.draw(st.sampled_from(whole_files))
    content = bytearray(source.read_bytes())
    places = st.integers(0, len(content) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=3)):
        content[place] = value
    (tmp_path / source.name).write_bytes(content[: data.draw(st.none() | places)])
    try:
        images = open_dataset(tmp_path / source.name).split()
        pixels = images[:]
    except DataError as error:
        assert source.name in str(error)
    else:
        assert pixels.dtype == np.uint8 and pixels.shape == (len(images), *images.shape)


def test_the_projectors_labels_stay_text(tmp_path):
    tf_gen.embedding_image_wrapper(
        np.zeros((3, 2)), "codes", file_folder=tmp_path, labels=["=1", "-1", "cat"]
    )
    assert next(tmp_path.glob("*_label.tsv")).read_text().split()[3::2] == ["'=1", "-1", "cat"]


def test_a_terminated_prepare_leaves_nothing(command, monkeypatch):
    def write_half(path, dataset):
        path.write_bytes(b"half")
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("tf_gen.data.writing.write_npz", write_half)
    with pytest.raises(SystemExit, match="143"):
        command("tf_gen", "prepare", "sample", "out.npz")
    assert not os.listdir()
