"""Dual learning's data: labelled images, and where the original keeps them and its warm starts."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.data.formats.numpy_files import load_array
from tf_gen.data.image_set import Dataset
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_published
from tf_gen.data.safe_pickle import load_dictionary
from tf_gen.data.splits import TrainingData
from tf_gen.errors import CheckpointError, DataError, NotFoundError
from tf_gen.inference.recognition import open_model, shown_settings
from tf_gen.models.dual.config import Config
from tf_gen.models.pixelcnn import data as pixelcnn
from tf_gen.models.pixelcnn.config import AutoregressiveConfig
from tf_gen.models.pixelcnn.model import Model
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.settings.config import Unknown
from tf_gen.settings.options import filled

# The attribute in which each training image carries its place in the file, through any hold-out.
FILE_ROW = "file row"
FEWEST_CLASSES = 10


class Data(pixelcnn.Data):
    def open_default(self, options: ReadOptions | None) -> Dataset:
        """--data_set only names the sample pictures."""
        return open_published("cifar10", self.config.data_dir, options)

    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        dataset = super().open(source, options)
        if source != self.config.data and source is not None and source == self.config.valid:
            return dataset
        name = "train" if "train" in dataset.splits else dataset.default_split
        images = dataset.splits[name]
        numbered = dataclasses.replace(images, attributes={FILE_ROW: np.arange(len(images))})
        return dataclasses.replace(dataset, splits={**dataset.splits, name: numbered})

    def fitted_config(self, data: TrainingData) -> AutoregressiveConfig:
        known = self.config.classes or max(FEWEST_CLASSES, data.count_classes("Dual learning"))
        config = self.config.replace(
            class_conditional=True, classes=data.count_classes("Dual learning", known)
        )
        return pixelcnn.Data(config).fitted_config(data)


log = logging.getLogger(__name__)

ORIGINAL_NAME = "cifar10-LMscore.train.npz"
# The run folder keeps computed scores under this name, so that a resume need not compute them again.
KEPT_NAME = "lm_scores.npz"


def _computed(config: Config, data: TrainingData, cluster: Cluster, devices: Devices) -> np.ndarray:
    kept = config.folder / KEPT_NAME
    resuming = cluster.from_chief(lambda: kept.exists() and bool(catalog.own_checkpoints(config.folder)))
    if resuming:
        return cluster.from_chief(lambda: load_array(kept))
    typed = {"precision": config.precision, "ignore_unused": config.ignore_unused}
    checkpoint = open_checkpoint(filled(config.lm_model))
    shown = shown_settings(Model, checkpoint)
    if shown["class_conditional"] or shown["energy_distance"]:
        raise CheckpointError(
            f"--lm_model must be an unconditional PixelCNN++ with a likelihood; {config.lm_model} is not."
        )
    if isinstance(shown["resnet_nonlinearity"], Unknown):
        raise CheckpointError(
            f"{config.lm_model} does not show its nonlinearity. Give --lm_model a copy that does, from "
            "`tf_gen export MODEL PATH --resnet_nonlinearity NAME`."
        )
    with open_model(Model, checkpoint, typed, devices) as model:
        log.info("Computing the marginal scores with %s.", config.lm_model)
        model.show_progress = cluster.is_chief
        return model.score_images(data.train, cluster=cluster).per_image["bits_per_dim"]


def _from_file(path: Path, data: TrainingData) -> np.ndarray:
    splits = [x for x in (data.train, data.test, data.valid) if x is not None and FILE_ROW in x.attributes]
    count = max((int(x.attributes[FILE_ROW].max()) + 1 for x in splits), default=len(data.train))
    scores = load_array(path, "arr_0")
    if scores.size != count or scores.dtype.kind not in "iuf":
        raise DataError(
            f"{path} has {scores.size} scores, but there are {count} training images (see --lm_scores)."
        )
    if not (np.isfinite(scores) & (scores > 0)).all():
        raise DataError(f"{path} must hold positive, finite bits/dim.")
    return scores.ravel()[data.train.attributes.get(FILE_ROW, slice(None))]


def marginal_scores(config: Config, data: TrainingData, cluster: Cluster, devices: Devices) -> np.ndarray:
    """-log2 P(x) per dimension, for each image of `data.train`."""
    if config.lm_model:
        return _computed(config, data, cluster, devices)
    if config.lm_scores:
        return _from_file(Path(config.lm_scores), data)
    if config.lm_constant:
        log.warning(
            "Every marginal score is the constant %s: a trial, not dual learning. See --lm_model.",
            config.lm_constant,
        )
        return np.full(len(data.train), config.lm_constant)
    for folder in (config.data_dir, "cifar10_data"):
        if Path(folder, ORIGINAL_NAME).exists():
            return _from_file(Path(folder, ORIGINAL_NAME), data)
    raise NotFoundError(
        f"Dual learning needs each training image's marginal score, and there is no {ORIGINAL_NAME} in --data_dir. "
        "Give --lm_model an unconditional PixelCNN++ to compute them, or --lm_scores a file."
    )


def warm_start(path: str, prefix: str) -> dict[str, np.ndarray]:
    """A pickle of `<name>:0` to a list of one array, by checkpoint key."""
    if not Path(path).is_file():
        raise NotFoundError(f"The warm start {path} does not exist.")
    arrays = {}
    for name, value in load_dictionary(path, Path(path).read_bytes()).items():
        array = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
        if not isinstance(name, str) or not isinstance(array, np.ndarray | np.generic):
            raise DataError(f"{path} may hold only arrays, but {name} is a {type(array).__name__}.")
        arrays[prefix + name.removesuffix(":0")] = np.asarray(array)
    return arrays
