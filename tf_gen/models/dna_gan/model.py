"""A trained DNA-GAN. `swap_list` chooses among its attributes, by their positions in training."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.data.splits import TrainingData
from tf_gen.models.dna_gan.config import Config
from tf_gen.models.gene_gan import data, original
from tf_gen.models.gene_gan.config import SwapConfig
from tf_gen.models.gene_gan.model import SwapModel
from tf_gen.settings.config import Shapes

log = logging.getLogger(__name__)


class Data(data.Data):
    config: Config

    def fitted_config(self, data: TrainingData) -> SwapConfig:
        config = self.config
        if config.piece_count * config.piece_size == config.code_size:
            log.warning("The attributes take the whole code, and leave no background. Lower --second_ratio.")
        return super().fitted_config(data).replace(attribute_count=len(config.attributes))


class Format(original.Format):
    SCOPES = (f"{Config.ENCODER}/", f"{Config.DECODER}/")
    TRAINING_SCOPES = tuple(f"{name}/" for name in Config.CRITICS)

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        shown = super().settings_in(shapes, prefix)
        if shown is not None and "D/fct/b" in shapes:
            shown["attribute_count"] = shapes["D/fct/b"][-1]
        return shown


class Model(SwapModel):
    CONFIG = Config
    DATA = Data
    FORMAT = Format
    SWAP_FILES = ("swap.jpg",)

    def swap_pictures(
        self, x: ArrayLike, target: ArrayLike, swap_list: Sequence[int] = (0,)
    ) -> list[np.ndarray]:
        row = [*self.prepared(x, target), *self.swap(x, target, swap_list)]
        return [np.hstack([images[0] for images in row])]
