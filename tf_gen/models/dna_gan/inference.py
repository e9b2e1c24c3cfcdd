"""A trained DNA-GAN. `swap_list` chooses among its attributes, by their positions in training."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.models.dna_gan.config import Config
from tf_gen.models.dna_gan.data import Data
from tf_gen.models.gene_gan.inference import SwapModel
from tf_gen.settings.config import Shapes


class Model(SwapModel):
    CONFIG: ClassVar[Any] = Config
    SWAP_FILES: ClassVar[tuple[str, ...]] = ("swap.jpg",)
    DATA: ClassVar[Any] = Data
    SCOPES: ClassVar[tuple[str, ...]] = (f"{Config.ENCODER}/", f"{Config.DECODER}/")
    TRAINING_SCOPES: ClassVar[tuple[str, ...]] = tuple(f"{name}/" for name in Config.CRITICS)

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        shown = super().settings_in(shapes, prefix)
        if shown is not None and "D/fct/b" in shapes:
            shown["attribute_count"] = shapes["D/fct/b"][-1]
        return shown

    def swap_pictures(self, x: Any, target: Any, swap_list: Sequence[int] = (0,)) -> list[np.ndarray]:
        row = [*self.prepared(x, target), *self.swap(x, target, swap_list)]
        return [np.hstack([images[0] for images in row])]
