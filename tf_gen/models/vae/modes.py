"""The original's other modes: test, inpainting, traverse and inspect. They need the weights only."""

from __future__ import annotations

import functools
import itertools
import logging
import time
from pathlib import Path

import numpy as np

from tf_gen import outputs
from tf_gen.checkpoints import catalog
from tf_gen.data.image_set import ImageSet
from tf_gen.data.masks import Masks
from tf_gen.errors import NotFoundError, SettingError
from tf_gen.models.vae import original
from tf_gen.models.vae.config import Config
from tf_gen.models.vae.data import open_masks
from tf_gen.models.vae.model import Model
from tf_gen.parallel.cluster import Cluster
from tf_gen.report.progress import say
from tf_gen.training.modes import Invocation

log = logging.getLogger(__name__)

GRID_SIDE = 10
TRAVERSED_IMAGES, INSPECTED_IMAGES = range(5, 11), range(6)


def checkpoint_in(config: Config, folder: Path, flag: str) -> Path:
    """Find a run's newest checkpoint, the original's for this data set, or the only one in the folder."""
    named = folder / config.legacy_checkpoint
    if catalog.exists(named) and not catalog.own_checkpoints(folder):
        return named
    try:
        catalog.candidates(folder)
    except NotFoundError as error:
        raise NotFoundError(f"{flag}: there is no checkpoint in {folder}.") from error
    return folder


def _test(model: Model, images: ImageSet, cluster: Cluster) -> None:
    began = time.monotonic()
    scores = model.score_images(images, cluster=cluster).summary
    if cluster.is_chief:
        say(
            original.epoch_line(
                0, time.monotonic() - began, original.under_original_keys(model.config, scores)
            )
        )


def _inpainting(model: Model, images: ImageSet) -> None:
    config, x = model.config, images[: GRID_SIDE**2]
    folder, masks = original.results_folder(config), open_masks(config, images.shape[:2])
    # The original leaves the masks in the current folder, so that several models can be given the same.
    stored = Path(f"{masks.name}_{config.data_set}.npz")
    if stored.is_file():
        log.info("Using the masks in %s.", stored)
        masks = Masks(str(stored), images.shape[:2], "The mask file")
    name = "inpainting_{}_{}.png" if config.model == "pixel_vae" else "gen_{}_{}_test.png"
    paths = {kind: folder / name.format(config.data_set, kind) for kind in original.KINDS}
    for path in (*paths.values(), folder / stored.name):
        model.outputs(config.overwrite, [str(stored)]).claim(path)
    observed = masks.at(np.arange(len(x)), config.seed)
    completed = model.inpaint(x, observed, config.seed)
    outputs.write_arrays(folder / stored.name, masks=observed.astype(np.uint8))
    kinds = (x, original.with_holes(model.network.pixels, x, observed), completed)
    original.write_grids(paths.__getitem__, GRID_SIDE, *kinds)
    log.info("Wrote the pictures to %s.", folder)


def _traversals(model: Model, images: ImageSet) -> None:
    config = model.config
    if not config.has_latents:
        raise SettingError(f"--mode {config.mode} needs a latent code, and {config.model} has none.")
    masks = open_masks(config, images.shape[:2]) if config.mode == "traverse" else None
    folder, wanted = config.folder / "results", TRAVERSED_IMAGES if masks else INSPECTED_IMAGES
    indices = [index for index in wanted if index < len(images)] or range(len(images))

    def path(index: int, kind: str) -> Path:
        if masks is None:
            return folder / f"inspect_{config.data_set}_sample_{index}.png"
        return folder / f"traverse_{config.data_set}_{kind}_{index}_{masks.name}.png"

    for index, kind in itertools.product(indices, original.KINDS):
        model.outputs(config.overwrite).claim(path(index, kind))
    for index in indices:
        x = images[[index]]
        observed = masks.at(np.array([index]), config.seed) if masks else None
        cells = model.traverse(x[0], observed, seed=config.seed)
        steps, cells = cells.shape[1], cells.reshape(-1, *images.shape)
        if observed is None:
            original.write_grid(path(index, "sample"), cells, steps)
            continue
        holes = original.with_holes(model.network.pixels, x, observed)
        kinds = (np.repeat(x, len(cells), axis=0), np.repeat(holes, len(cells), axis=0), cells)
        original.write_grids(functools.partial(path, index), steps, *kinds)
    log.info("Wrote the pictures to %s.", folder)


def run_mode(call: Invocation[Config]) -> None:
    with call.open_model(
        checkpoint_in(call.config, call.config.folder, f"--mode {call.config.mode}")
    ) as model:
        config, cluster, images = (
            model.config,
            call.cluster,
            call.test_images(model, accepts_trained=model.config.mode != "test"),
        )
        if config.mode == "test" or (config.mode == "inpainting" and config.model != "pixel_vae"):
            _test(model, images, cluster)
        if config.mode != "test":
            draw = _inpainting if config.mode == "inpainting" else _traversals
            cluster.from_chief(lambda: draw(model, images))
