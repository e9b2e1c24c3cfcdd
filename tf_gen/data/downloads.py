"""Checked downloads, and the published data sets that the originals fetch or expect by name."""

from __future__ import annotations

import logging
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tf_gen import atomic
from tf_gen.errors import DataError, NotFoundError

log = logging.getLogger(__name__)

_KERAS_MIRROR = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
_RETRIES = 2
_WRONG_CHECKSUM = "wrong checksum"


def refuse_if_offline(target: Path, advice: str) -> None:
    if os.environ.get("TF_GEN_OFFLINE", "0") not in ("", "0"):
        raise NotFoundError(f"{target} does not exist, and TF_GEN_OFFLINE forbids downloads. {advice}")


def _cause(error: BaseException) -> str:
    """The kind of a failure, and the words of the innermost error, which requests wraps in several others."""
    if "does not match the known hash" in str(error):
        return _WRONG_CHECKSUM
    innermost = error
    while inner := innermost.__cause__ or innermost.__context__:
        innermost = inner
    return f"{type(error).__name__}: {str(innermost).partition(' for url: ')[0]}"


@dataclass(frozen=True)
class Download:
    """A file to download, with its checksum. The `fallbacks` are tried in turn if `url` fails."""

    url: str
    sha256: str
    fallbacks: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def fetch(self, folder: Path, otherwise: str = "") -> Path:
        """The file in `folder`. It appears there whole and checked, or not at all."""
        target = folder / self.name
        if target.exists():
            return target
        advice = f"Put {self.url} there{otherwise}."
        refuse_if_offline(target, advice)
        atomic.check_writable(target)
        import pooch

        pooch.get_logger().setLevel(logging.WARNING)
        registry, causes = {self.name: f"sha256:{self.sha256}"}, {}
        with tempfile.TemporaryDirectory(prefix="tf_gen-") as scratch:
            for url in (self.url, *self.fallbacks):
                log.info("Downloading %s", url)
                source = pooch.Pooch(scratch, "", registry, {self.name: url}, retry_if_failed=_RETRIES)
                try:
                    fetched = source.fetch(self.name, progressbar=True)
                except (OSError, ValueError) as error:
                    causes[url] = _cause(error)
                    continue
                with atomic.replacing(target) as partial:
                    shutil.move(fetched, partial)
                return target
        failures = " and ".join(f"from {urlsplit(url).netloc} ({cause})" for url, cause in causes.items())
        kind = DataError if _WRONG_CHECKSUM in causes.values() else NotFoundError
        raise kind(f"{target} does not exist, and its download failed {failures}.\n{advice}")


def _idx_files(bases: Sequence[str], *sums: str) -> tuple[Download, ...]:
    kinds = ("images-idx3", "labels-idx1")
    names = [f"{split}-{kind}-ubyte.gz" for split in ("t10k", "train") for kind in kinds]
    return tuple(
        Download(bases[0] + name, sha256, tuple(base + name for base in bases[1:]))
        for name, sha256 in zip(names, sums)
    )


@dataclass(frozen=True)
class Published:
    # Where it may lie under the data folder. The first that exists is read; downloads go to the last.
    # An absolute path is where a system package puts it.
    places: tuple[str, ...]
    downloads: tuple[Download, ...] = ()
    advice: str = ""


PUBLISHED = {
    "cifar10": Published(
        (
            "cifar-10-python/cifar-10-batches-py",
            "cifar-10-batches-py",
            "cifar-10-batches-bin",
            "cifar-10-python/cifar-10-python.tar.gz",
            "cifar-10-python.tar.gz",
            "cifar-10-binary.tar.gz",
            "cifar-10-python",
        ),
        (
            Download(
                f"{_KERAS_MIRROR}cifar-10-python.tar.gz",
                "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
                ("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",),
            ),
        ),
    ),
    "mnist": Published(
        ("mnist",),
        _idx_files(
            ["https://storage.googleapis.com/cvdf-datasets/mnist/"],
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        ),
    ),
    "fashion_mnist": Published(
        ("/usr/share/datasets/fashion-mnist", "fashion_mnist"),
        _idx_files(
            [_KERAS_MIRROR, "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"],
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        ),
    ),
    "small_imagenet": Published(
        ("small_imagenet/imgnet_32x32.npz", "imgnet_32x32.npz", "small_imagenet"),
        advice="Its download site has closed: put imgnet_32x32.npz there, or train_32x32 and valid_32x32 "
        "(folders or tar files)",
    ),
}


def published_path(name: str, data_dir: str | os.PathLike[str] = "data") -> Path:
    """Find a published data set under `data_dir`, and download it if it is absent."""
    if name not in PUBLISHED:
        raise NotFoundError(f"There is no data set {name!r}. The names are {', '.join(PUBLISHED)}.")
    published = PUBLISHED[name]
    *places, home = (Path(data_dir).expanduser() / place for place in published.places)
    for place in places:
        if place.exists():
            return place
    otherwise = ", or name other images with --data (`--data sample` is built in)"
    if not published.downloads and not home.exists():
        raise NotFoundError(f"{home} does not exist. {published.advice}{otherwise}.")
    for download in published.downloads:
        if not (home / download.name.removesuffix(".gz")).exists():
            download.fetch(home, otherwise)
    return home
