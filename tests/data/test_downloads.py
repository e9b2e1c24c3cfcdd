"""Downloads, from a server of the test's own on loopback; and the original's DataLoader."""

import dataclasses
import hashlib
import http.server
import itertools
import shutil
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import tf_gen
from tests.data import writers
from tests.data.writers import X, Y
from tf_gen.data.downloads import PUBLISHED, Download
from tf_gen.data.reading import open_published
from tf_gen.errors import DataError, NotFoundError


class Unreliable(http.server.BaseHTTPRequestHandler):
    """Answers each request with the server's next fault, and with the file once there are none left."""

    def do_GET(self):
        self.server.asked.append(self.path.split("/")[1])
        fault, body = next(self.server.faults, None), self.server.body
        if isinstance(fault, int):
            self.send_error(fault)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({None: body, "cut": body[:100], "altered": body[::-1]}[fault])


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Points both of CIFAR-10's addresses at a small archive."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Unreliable)
    server.body = Path(writers.archived(writers.cifar_python, "gztar")(tmp_path)).read_bytes()
    server.asked, server.faults = [], iter(())
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    mirror, home = (
        f"http://127.0.0.1:{server.server_port}/{host}/cifar-10-python.tar.gz" for host in ("mirror", "home")
    )
    download = Download(mirror, hashlib.sha256(server.body).hexdigest(), (home,))
    monkeypatch.setitem(
        PUBLISHED, "cifar10", dataclasses.replace(PUBLISHED["cifar10"], downloads=(download,))
    )
    monkeypatch.delenv("TF_GEN_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("faults", "asked"),
    [([], ["mirror"]), ([503, "cut"], ["mirror"] * 3), ([404] * 3 + ["cut"], ["mirror"] * 3 + ["home"] * 2)],
)
def test_cifar_is_downloaded_once_in_spite_of_faults(server, tmp_path, faults, asked):
    server.faults = iter(faults)
    np.testing.assert_array_equal(open_published("cifar10", tmp_path / "data").split("train")[:], X[:7])
    assert len(open_published("cifar10", tmp_path / "data").split()) == 3
    assert server.asked == asked


@pytest.mark.parametrize(
    ("fault", "words"), [("altered", "wrong checksum"), (503, "503 Server Error"), ("cut", "IncompleteRead")]
)
def test_a_failed_download_names_its_cause_and_leaves_nothing(server, tmp_path, fault, words):
    server.faults = itertools.repeat(fault)
    with pytest.raises(DataError if fault == "altered" else NotFoundError, match=words):
        open_published("cifar10", tmp_path / "data")
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(("scheme", "words"), [("http", "ProxyError: .*refused"), ("socks5", "SOCKS")])
def test_a_proxy_at_fault_is_named(server, tmp_path, monkeypatch, scheme, words):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(NotFoundError, match=words):
            open_published("cifar10", tmp_path / "data")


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
