"""A trained PixelSNAIL. It scores, samples and completes through PixelCNN++'s code."""

from __future__ import annotations

from typing import ClassVar

from tf_gen.models.pixelcnn import inference
from tf_gen.models.pixelsnail.network import Network


class Model(inference.Model):
    NETWORK: ClassVar[type[Network]] = Network
