"""What `tf_gen sample` and `tf_gen inpaint` do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.data.formats.numpy_files import load_array
from tf_gen.data.image_set import ImageSet
from tf_gen.data.masks import open_masks
from tf_gen.inference import sample_job
from tf_gen.parallel.cluster import Cluster
from tf_gen.report.image_files import is_grid, save_images, save_stored_images

_GRID_IMAGES, _TRIPLES_IN_A_ROW, _HOLE_GREY = 16, 4, 128


@dataclass(frozen=True)
class Drawing:
    """What to draw, and the claimed places to write it to."""

    targets: Sequence[str]
    count: int | None
    # A class by its name or its number, or a file of labels or vectors.
    label: str | None
    seed: int
    temperature: float
    # The factor by which a grid is enlarged.
    scale: int

    def condition(self, model: Any) -> Any:
        if self.label is None:
            return None
        if not self.label.endswith((".npy", ".npz")):
            return model.label_number(self.label)
        given = load_array(self.label)
        return np.atleast_2d(given) if model.config.vector_labels or given.dtype.kind == "f" else given


def sample(model: Any, drawing: Drawing, options: Mapping[str, Any], cluster: Cluster) -> None:
    """Draw samples over all ranks. An interrupted job goes on from a folder beside the first target."""

    def save(images: np.ndarray | Path) -> None:
        for target in drawing.targets:
            if isinstance(images, Path):
                save_stored_images(target, images, drawing.scale)
            else:
                save_images(target, images, scale=drawing.scale)

    assert drawing.count is not None
    first, label = Path(os.path.abspath(drawing.targets[0])), drawing.condition(model)
    request = sample_job.Request(model, drawing.count, label, drawing.seed, drawing.temperature, options)
    sample_job.run(request, first.with_name(f"{first.name}.unfinished"), cluster, save)


def inpaint(model: Any, images: ImageSet, mask: str, drawing: Drawing, options: Mapping[str, Any]) -> None:
    """Complete the first images. A grid shows each original, what the model saw, and the completion."""
    only_grids = all(map(is_grid, drawing.targets))
    rows = slice(drawing.count or (_GRID_IMAGES if only_grids else None))
    x, y = images[rows], drawing.condition(model)
    masks = open_masks(mask, len(x), x.shape[1:3], drawing.seed)
    if y is None and model.classes:
        y = images.conditions(rows)
    completed = model.inpaint(x, masks, drawing.seed, y, drawing.temperature, **options)
    triples = np.stack([x, np.where(masks[..., None], x, np.uint8(_HOLE_GREY)), completed], axis=1)
    for target in drawing.targets:
        shown = triples.reshape(-1, *x.shape[1:]) if is_grid(target) else completed
        save_images(target, shown, columns=3 * min(len(x), _TRIPLES_IN_A_ROW), scale=drawing.scale)
