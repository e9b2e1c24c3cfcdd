"""What `tf_gen inspect` says about a data set or a model. Data needs no TensorFlow."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.record import read_record
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.errors import UnknownSizeError
from tf_gen.report.grids import captioned
from tf_gen.report.image_files import save_picture
from tf_gen.settings.options import Role

if TYPE_CHECKING:
    from tf_gen.inference.model import Model

log = logging.getLogger(__name__)

_PREVIEWED = 16


def _captions(images: ImageSet, count: int) -> list[str]:
    if images.labels is None:
        return [""] * count
    labels = images.labels[:count].tolist()
    return [f"{x}: {images.class_names[x]}" if images.class_names else str(x) for x in labels]


def write_preview(path: Path, dataset: Dataset) -> None:
    firsts = {name: images[:_PREVIEWED] for name, images in dataset.splits.items()}
    save_picture(
        path, captioned({name: (x, _captions(dataset.splits[name], len(x))) for name, x in firsts.items()})
    )
    log.info("Wrote %s.", path)


def data_facts(dataset: Dataset) -> dict[str, Any]:
    splits = {
        name: {
            "count": len(images),
            "shape": images.shape,
            "labels": None if images.labels is None else len(np.unique(images.labels)),
            "fingerprint": images.fingerprint,
            **({"label_fault": images.label_fault} if images.label_fault else {}),
        }
        for name, images in dataset.splits.items()
    }
    first = next(iter(dataset.splits.values()))
    return {
        "kind": "data",
        "format": dataset.format,
        "count": sum(map(len, dataset.splits.values())),
        "shape": first.shape,
        "labels": next(iter(splits.values()))["labels"],
        "class_names": list(dataset.class_names),
        "attributes": list(first.attributes),
        "splits": splits,
        "left_out": list(dataset.left_out),
    }


def model_facts(model: Model[Any], prefixes: list[Path]) -> dict[str, Any]:
    """`prefixes` are the checkpoints of the model's folder."""
    record = read_record(catalog.run_folder(prefixes[0]))
    # Of an original's checkpoint only the architecture is known.
    settings = model.config.settings() if record else model.config.settings(Role.WEIGHTS)
    settings |= dict.fromkeys(model.unknown & settings.keys())
    try:
        image_shape = model.image_shape
    except UnknownSizeError:
        image_shape = None
    return {
        "kind": "model",
        "family": model.family,
        "step": model.step,
        "steps": sorted({step for x in prefixes if (step := catalog.step_in_name(x)) is not None}),
        "weights": model.weights,
        "image_shape": image_shape,
        "parameters": model.parameter_count,
        **{name: record[name] for name in ("format", "complete", "best", "parent") if name in record},
        "settings": settings,
    }
