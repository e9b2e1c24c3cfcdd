"""A trained PixelSNAIL. It scores, samples and completes through PixelCNN++'s code."""

from __future__ import annotations

from tf_gen.models.pixelcnn import model
from tf_gen.models.pixelsnail import original
from tf_gen.models.pixelsnail.config import Config
from tf_gen.models.pixelsnail.network import Network


class Model(model.Model):
    CONFIG = Config
    FORMAT = original.Format
    NETWORK = Network
