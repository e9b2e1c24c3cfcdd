"""The settings of dual learning. I2L is the classifier (image to label), and L2I the generator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import SettingError
from tf_gen.models.pixelcnn.config import FREE, SMALL, WEIGHTS, AutoregressiveConfig
from tf_gen.settings.config import Figure
from tf_gen.settings.options import MOST_BATCH, MOST_DEPTH, Role, option, our_option

SIDES = ("I2L", "L2I")
_SMALL = {"resnet_units": 1, "init_batch_size": 16, "lm_constant": 3.2, "learning_rate_I2L": 0.05}


@dataclass(frozen=True)
class Config(AutoregressiveConfig):
    """Train a classifier and a conditional PixelCNN++ together, so that P(x)P(y|x) = P(y)P(x|y)."""

    FAMILY: ClassVar[str] = "dual"
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = ("*_sample[0-9]*.png",)
    FIGURES: ClassVar[Mapping[str, Figure]] = {
        "cifar10": Figure(remark="The documented run fine-tunes the authors' checkpoint: give --load_params.")
    }
    # The classifier is sized by the classes too.
    CONDITION_SETTING: ClassVar[str | None] = None
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        # The original's documented run, which fine-tunes its released checkpoint.
        "cifar10": {
            "total_towers": 4,
            "learning_rate": 1e-4,
            "lr_decay": 1.0,
            "learning_rate_I2L": 2e-4,
            "trade_off_I2L": 30.0,
            "trade_off_L2I": 1.5,
            "bias": 0.02,
            "save_interval": 1,
            "valid_interval": 8,
            "show_interval": 10,
        },
        "demo": {**SMALL["demo"], **_SMALL, "batch_size": 16, "max_steps": 500},
        "tiny": {**SMALL["tiny"], **_SMALL},
    }

    save_dir: str = option("./runs/dual", "-o", role=Role.COMMAND, help="the run folder")
    save_interval: int = option(2, "-t", at_least=1, role=FREE, help="epochs between checkpoints and samples")
    valid_interval: int = option(1, at_least=1, role=FREE, help="epochs between evaluations")
    load_params: str | None = option(None, "-r", role=FREE, help="the name of a checkpoint within --save_dir")
    class_conditional: bool = option(False, "-c", role=FREE, help="accepted; the generator always is")
    batch_size: int = option(
        12, "-b", at_least=1, at_most=MOST_BATCH, uses_memory=True, help="images per tower"
    )
    init_batch_size: int = option(
        100,
        "-a",
        at_least=1,
        role=Role.START,
        at_most=MOST_BATCH,
        uses_memory=True,
        help="images for the data-dependent init",
    )
    nr_gpu: int = option(
        1, "-g", at_least=1, at_most=4096, help="towers in each process, with or without GPUs"
    )
    mode: str = option(
        "train", choices=("train", *SIDES, "ImgGen"), role=Role.COMMAND, help="train, test a side, or sample"
    )
    oneside: str | None = option(None, choices=SIDES, role=Role.RUN, help="update only this network")
    trade_off_I2L: float = option(0.005, help="the classifier's weight on the gap; it enters squared")
    trade_off_L2I: float = option(0.3, help="the generator's weight on the gap; it enters squared")
    bias: float = option(0.0, help="an offset in the gap")
    L2I_normalization: bool = option(False, help="the other form of the gap")
    learning_rate_I2L: float = option(0.001, above=0, help="the classifier's base rate")
    use_wide_resnet: bool = option(False, "-w", role=WEIGHTS, help="ten times the classifier's widths")
    L2IuseSGD: bool = option(False, role=Role.RUN, help="plain SGD for the generator")
    useSoftLabel: int = option(
        0, choices=(0, 1, 2), help="condition on the softmax: never, mostly, or less 0.1"
    )
    steal_params_L2I: str | None = option(
        None, role=Role.START, help="a pickle of arrays to start the generator from"
    )
    steal_params_I2L: str | None = option(
        None, role=Role.START, help="a pickle of arrays to start the classifier from"
    )
    show_interval: int = option(100, at_least=1, role=FREE, help="steps between progress lines")
    num_classes: int = option(
        10, role=FREE, at_most=MOST_BATCH, help="accepted; there are 10, or as many as the labels need"
    )
    resnet_units: int = our_option(
        18, at_least=1, role=WEIGHTS, at_most=MOST_DEPTH, help="per stage; 18 is ResNet-110"
    )
    lm_scores: str | None = our_option(
        None, is_input=True, help="a file of each training image's marginal bits/dim"
    )
    lm_model: str | None = our_option(None, help="an unconditional PixelCNN++ to compute them with")
    lm_constant: float | None = our_option(None, above=0, help="one marginal score for all, as a trial")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lm_scores and self.lm_model:
            raise SettingError("--lm_scores and --lm_model both supply the marginal scores. Give one.")

    @property
    def trains(self) -> bool:
        return self.mode == "train"
