"""The legacy `FLAGS`: one mutable object, read at the time of use. The commands do not use it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class Flags:
    num_gpus: int = 1
    EPSI: float = 1e-10
    SILENT_MODE: bool = False
    IMAGE_FORMAT: str = "channels_first"
    IMAGE_FORMAT_ALIAS: str = "NCHW"
    DEFAULT_IN: str = "MMD-GAN/Data/"
    DEFAULT_DOWNLOAD: str = "MMD-GAN/Data/"
    DEFAULT_OUT: str = "MMD-GAN/Results/"
    INCEPTION_V1: str = "MMD-GAN/Addon/inception_v1/inceptionv1_for_inception_score.pb"
    INCEPTION_V3: str | None = None
    WEIGHT_INITIALIZER: str = "default"
    SPECTRAL_NORM_MODE: str = "default"
    # Old scripts set these; nothing reads them.
    TENSORFLOW_VERSION: str | None = None
    CUDA_VERSION: str | None = None
    CUDNN_VERSION: str | None = None
    DRIVER_VERSION: str | None = None
    PLT_ACC: str | None = None
    PLT_KEY: str | None = None

    def print(self, info: object, force_print: bool = False) -> None:
        if force_print or not self.SILENT_MODE:
            print(info)


FLAGS = Flags()
