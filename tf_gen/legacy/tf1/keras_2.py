"""Where tf-keras differs from the Keras of TensorFlow 1's time."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from tf_gen.compat import Tensor
from tf_gen.data.downloads import refuse_if_offline


def amend_augmentation(image: Any) -> None:
    """Restore the old affine warp. Later versions exchange the two axes of a shift or zoom, and turn the other way."""
    from keras_preprocessing.image import apply_affine_transform

    image.apply_affine_transform = apply_affine_transform


def amend_losses(losses: ModuleType) -> None:
    """Restore TensorFlow 1.15's sign of `cosine_similarity`. Keras's own package negated it, as TensorFlow 2 does."""
    negated = losses.cosine_similarity

    @functools.wraps(negated)
    def cosine_similarity(y_true: Tensor, y_pred: Tensor, axis: int = -1) -> Tensor:
        return -negated(y_true, y_pred, axis)

    vars(losses).update(cosine_similarity=cosine_similarity, negated_cosine=negated)


def amend_layer(base_layer: ModuleType) -> None:
    def apply(layer: Callable[..., Tensor], *arguments: object, **keywords: object) -> Tensor:
        return layer(*arguments, **keywords)

    base_layer.Layer.apply = apply


def amend_downloads(dataset: Any) -> None:
    """Use the data in Keras's folder as it is. Later versions fetch it again unless its archive is there too."""
    download = dataset.get_file

    def get_file(fname: str, origin: str, cache_subdir: str = "datasets", **options: object) -> str:
        path = Path(os.environ.get("KERAS_HOME", "~/.keras"), cache_subdir, fname).expanduser()
        if path.exists():
            return str(path)
        if not path.with_name(f"{path.name}.tar.gz").exists():
            refuse_if_offline(path, f"Put {origin} there, unpacked.")
        return download(fname, origin, cache_subdir=cache_subdir, **options)

    dataset.get_file = get_file
