"""A trained DNA-GAN. `swap_list` chooses among its attributes, by their positions in training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tf_gen.models.dna_gan.config import Config
from tf_gen.models.gene_gan.inference import SwapModel


class Model(SwapModel):
    SCOPES: ClassVar[tuple[str, ...]] = (f"{Config.ENCODER}/", f"{Config.DECODER}/")

    def swap_pictures(self, x: Any, target: Any, swap_list: Sequence[int] = (0,)) -> dict[str, np.ndarray]:
        row = [*self.prepared(x, target), *self.swap(x, target, swap_list)]
        return {"swap.jpg": np.hstack([images[0] for images in row])}
