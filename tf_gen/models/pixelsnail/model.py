"""A trained PixelSNAIL. It scores, samples and completes through PixelCNN++'s code."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

from tf_gen.models.pixelcnn import model
from tf_gen.models.pixelsnail import original
from tf_gen.models.pixelsnail.config import Config
from tf_gen.models.pixelsnail.network import Network
from tf_gen.settings.config import Shapes


class Model(model.Model):
    CONFIG: ClassVar[Any] = Config
    NETWORK: ClassVar[type[Network]] = Network

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return original.settings_in(shapes, prefix)
