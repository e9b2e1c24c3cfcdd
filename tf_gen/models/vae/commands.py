"""Latent traversals: the codes, and the file that `tf_gen edit` writes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tf_gen.data.masks import Masks
from tf_gen.data.options import ReadOptions
from tf_gen.errors import SettingError
from tf_gen.inference.held_out import images_to_test
from tf_gen.models.vae.config import EditOptions
from tf_gen.report.image_files import claim_images, save_images

if TYPE_CHECKING:
    from tf_gen.models.vae.model import Model


def traversal_codes(mean: np.ndarray, edit_options: EditOptions) -> np.ndarray:
    """[coordinates, steps, D]: copies of `mean`, in each row with one coordinate at evenly spaced values."""
    coordinates = edit_options.coordinates or range(len(mean))
    if max(coordinates) >= len(mean):
        raise SettingError(f"--coordinates run from 0 to {len(mean) - 1}, so there is no {max(coordinates)}.")
    codes = np.tile(mean, (len(coordinates), edit_options.num_traversal_step, 1))
    for row, coordinate in zip(codes, coordinates):
        row[:, coordinate] = np.linspace(*edit_options.traversal_range, edit_options.num_traversal_step)
    return codes


def write_traversal(model: Model, edit_options: EditOptions) -> None:
    target = claim_images(edit_options.output, model.outputs(edit_options.overwrite, edit_options.inputs()))
    conversions = ReadOptions(
        (edit_options.resize, edit_options.resize) if edit_options.resize else None, edit_options.channels
    )
    images = images_to_test(
        model, edit_options.data, edit_options.split, conversions, accepts_trained=True
    ).images
    if edit_options.image_id >= len(images):
        raise SettingError(
            f"--image_id runs from 0 to {len(images) - 1}, so there is no {edit_options.image_id}."
        )
    index = np.array([edit_options.image_id])
    mask = (
        Masks(edit_options.mask, images.shape[:2], unscaled=model.config.unscaled_masks).at(
            index, edit_options.seed
        )[0]
        if edit_options.mask
        else None
    )
    names = ("coordinates", "traversal_range", "num_traversal_step", "seed", "temperature")
    cells = model.traverse(images[index][0], mask, **{name: getattr(edit_options, name) for name in names})
    save_images(target, cells.reshape(-1, *images.shape), columns=edit_options.num_traversal_step)
