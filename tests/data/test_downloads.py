"""Downloads, from a server of the test's own on loopback; and the original's DataLoader."""

import dataclasses
import functools
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tf_gen
from tests.data import writers
from tests.data.writers import X, Y
from tf_gen.data.downloads import PUBLISHED, Download, open_published
from tf_gen.errors import DataError, NotFoundError


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Points CIFAR-10's address at a small archive."""
    archive = Path(writers.archived(writers.cifar_python, "gztar")(tmp_path)).rename(
        tmp_path / "cifar-10-python.tar.gz"
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("TF_GEN_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(sha256=None, folder=""):
        url = f"http://127.0.0.1:{server.server_port}/{folder}{archive.name}"
        download = Download(url, sha256 or hashlib.sha256(archive.read_bytes()).hexdigest())
        monkeypatch.setitem(
            PUBLISHED, "cifar10", dataclasses.replace(PUBLISHED["cifar10"], downloads=(download,))
        )

    yield publish
    server.shutdown()
    server.server_close()


def test_cifar_is_downloaded_once(serve, tmp_path, monkeypatch):
    serve()
    np.testing.assert_array_equal(open_published("cifar10", tmp_path / "data").split("train")[:], X[:7])
    monkeypatch.setenv("TF_GEN_OFFLINE", "1")
    assert len(open_published("cifar10", tmp_path / "data").split()) == 3


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ({"sha256": "0" * 64}, DataError, "wrong checksum"),
        ({"folder": "gone/"}, NotFoundError, "download failed"),
    ],
)
def test_a_failed_download_leaves_nothing(serve, tmp_path, fault, error, words):
    serve(**fault)
    with pytest.raises(error, match=words):
        open_published("cifar10", tmp_path / "data")
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("form", ["npz", "folders", "tars"])
def test_small_imagenet(tmp_path, form):
    home = tmp_path / "small_imagenet"
    for split, images in (("train", X[:7]), ("valid", X[7:])):
        (folder := home / f"{split}_32x32").mkdir(parents=True)
        for index, image in enumerate(images if form != "npz" else ()):
            Image.fromarray(image).save(folder / f"{index}.png")
        if form == "tars":
            shutil.make_archive(folder, "tar", home, folder.name)
            shutil.rmtree(folder)
    if form == "npz":
        np.savez(home / "imgnet_32x32.npz", trainx=X[:7], testx=X[7:])
    dataset = open_published("small_imagenet", tmp_path)
    np.testing.assert_array_equal(np.concatenate([dataset.split("train")[:], dataset.split()[:]]), X)
    assert dataset.split().labels is None


def test_data_loader(tmp_path):
    writers.cifar_python(tmp_path / "cifar-10-python")
    loader = tf_gen.DataLoader(
        tmp_path, "train", 3, np.random.RandomState(4), shuffle=True, return_labels=True
    )
    assert (loader.get_observation_size(), loader.get_num_labels()) == ((32, 32, 3), 3)
    order, random = np.arange(7), np.random.RandomState(4)
    for _ in range(2):
        order = order[random.permutation(7)]
        x, y = map(np.concatenate, zip(*loader))
        np.testing.assert_array_equal(x, X[order[:6]])
        np.testing.assert_array_equal(y, Y[order[:6]])
    plain = tf_gen.DataLoader(tmp_path, "test", 1)
    np.testing.assert_array_equal([*plain.next(2), *plain.next()], X[7:])
