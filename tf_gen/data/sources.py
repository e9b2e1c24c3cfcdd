"""Where to get the published data sets that tf_gen cannot download, and the form in which they are read."""

from __future__ import annotations

from pathlib import Path

from tf_gen.errors import NotFoundError

_CELEBA = "CelebA (https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html)"
_LSUN = "LSUN (https://github.com/fyu/lsun)"


def _glow(what: str, archive: str, size: str) -> str:
    address = f"https://openaipublic.azureedge.net/glow-demo/data/{archive}-tfr.tar"
    return (
        f"{what} as Glow's TFRecords, in train/ and validation/. The authors offer them at {address} ({size})"
    )


def _records(what: str, side: int) -> str:
    return f"{what}, as TFRecords whose feature `x` is a {side}x{side} image with its channels first"


# By the family, and its original's name for the data set.
SOURCES = {
    "glow imagenet-oord": _glow("downsampled ImageNet", "imagenet-oord", "20 GB"),
    "glow imagenet": _glow("ImageNet with its labels", "imagenet", "20 GB"),
    "glow celeba": _glow("CelebA-HQ at 256x256", "celeba", "4 GB"),
    "glow lsun_realnvp": _glow("LSUN with a short side of 96", "lsun_realnvp", "140 GB"),
    "glow lsun": _glow("LSUN at 256x256", "lsun", "700 GB"),
    "glow_joint edges2shoes": "the edges2shoes pairs of pix2pix (https://github.com/phillipi/pix2pix), as A.npy "
    "and B.npy in train/ and val/, or as pictures with the two domains side by side",
    "mmd_gan stl": _records("the unlabelled images of STL-10 (https://cs.stanford.edu/~acoates/stl10/)", 48),
    "mmd_gan celebA": _records(f"the aligned faces of {_CELEBA}, resized to 72x88 and cropped", 64),
    "mmd_gan lsun": _records(f"the bedrooms of {_LSUN}", 64),
    "genegan celeba": f"the in-the-wild pictures of {_CELEBA}, aligned by `tf_gen prepare --align`, "
    "with list_attr_celeba.txt in the folder above them",
    "vae celeba": f"the faces of {_CELEBA}, as square pictures of the size in the folder's name",
    "vae church_outdoor": f"the churches of {_LSUN}, as pictures of 32x32",
    "vae binarized-mnist": "a binarised MNIST, such as that of Larochelle and Murray (2011), as an array X "
    "with 784 values of 0 or 1 for each image",
}


def missing(name: str, *places: Path | str) -> NotFoundError:
    """Make the error for a data set of `SOURCES` that is not in its places."""
    where = " and ".join(map(str, places))
    content = f" That place is for {SOURCES[name]}." if name in SOURCES else ""
    return NotFoundError(
        f"The data set is missing from {where} (see --data_dir).{content} "
        "Or name other images with --data (`--data sample` is built in)."
    )
