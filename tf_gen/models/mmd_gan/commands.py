"""Walks between the codes of samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tf_gen.data.transforms import from_signed_unit
from tf_gen.inference.arguments import sample_labels
from tf_gen.models.mmd_gan.config import EditOptions
from tf_gen.report.image_files import claim_images, save_images

if TYPE_CHECKING:
    from tf_gen.models.mmd_gan.model import Model


def between(first: np.ndarray, second: np.ndarray, points: int) -> np.ndarray:
    """Give [N, points, D] codes. A quarter circle keeps them standard normal, where a line would shrink them."""
    angles = np.linspace(0, np.pi / 2, points)[:, None]
    return np.cos(angles) * first[:, None] + np.sin(angles) * second[:, None]


def edit(model: Model, options: EditOptions) -> np.ndarray:
    label = None if options.label is None else model.label_number(options.label)
    target = claim_images(options.output, model.outputs(options.overwrite))
    labels = sample_labels(label, options.rows, model.classes)
    ends = model.codes(np.arange(options.rows + 1), options.seed)
    codes = between(ends[:-1], ends[1:], options.points).reshape(-1, ends.shape[1])
    drawn = model.generate(codes, None if labels is None else labels.repeat(options.points))
    images = from_signed_unit(drawn.clip(-1, 1))
    save_images(target, images, columns=options.points)
    return images
