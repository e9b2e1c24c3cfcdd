"""Latent traversals: the codes, and the file that `tf_gen edit` writes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf_gen.data.masks import Masks
from tf_gen.data.options import ReadOptions
from tf_gen.errors import SettingError
from tf_gen.inference.held_out import images_to_test
from tf_gen.models.vae.config import EditOptions
from tf_gen.report.image_files import claim_images, save_images


def traversal_codes(mean: np.ndarray, how: EditOptions) -> np.ndarray:
    """[coordinates, steps, D]: copies of `mean`, in each row with one coordinate at evenly spaced values."""
    coordinates = how.coordinates or range(len(mean))
    if max(coordinates) >= len(mean):
        raise SettingError(f"--coordinates run from 0 to {len(mean) - 1}, so there is no {max(coordinates)}.")
    codes = np.tile(mean, (len(coordinates), how.num_traversal_step, 1))
    for row, coordinate in zip(codes, coordinates):
        row[:, coordinate] = np.linspace(*how.traversal_range, how.num_traversal_step)
    return codes


def write_traversal(model: Any, how: EditOptions) -> None:
    target = claim_images(how.output, model.outputs(how.overwrite, how.inputs()))
    conversions = ReadOptions((how.resize, how.resize) if how.resize else None, how.channels)
    images = images_to_test(model, how.data, how.split, conversions, accepts_trained=True).images
    if how.image_id >= len(images):
        raise SettingError(f"--image_id runs from 0 to {len(images) - 1}, so there is no {how.image_id}.")
    index = np.array([how.image_id])
    mask = (
        Masks(how.mask, images.shape[:2], unscaled=model.config.unscaled_masks).at(index, how.seed)[0]
        if how.mask
        else None
    )
    names = ("coordinates", "traversal_range", "num_traversal_step", "seed", "temperature")
    cells = model.traverse(images[index][0], mask, **{name: getattr(how, name) for name in names})
    save_images(target, cells.reshape(-1, *images.shape), columns=how.num_traversal_step)
