"""Where tf-keras differs from the Keras of TensorFlow 1's time."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tf_gen.data.downloads import refuse_if_offline


def amend_augmentation(image: Any) -> None:
    """Later versions exchange the two axes of a shift or zoom, and turn the other way."""
    from keras_preprocessing.image import apply_affine_transform

    image.apply_affine_transform = apply_affine_transform


def amend_downloads(dataset: Any) -> None:
    """Data in Keras's folder is used as it is. Later versions fetch it again unless its archive is there too."""
    download = dataset.get_file

    def get_file(fname: str, origin: str, cache_subdir: str = "datasets", **options: Any) -> str:
        path = Path(os.environ.get("KERAS_HOME", "~/.keras"), cache_subdir, fname).expanduser()
        if path.exists():
            return str(path)
        if not path.with_name(f"{path.name}.tar.gz").exists():
            refuse_if_offline(path, f"Put {origin} there, unpacked.")
        return download(fname, origin, cache_subdir=cache_subdir, **options)

    dataset.get_file = get_file
