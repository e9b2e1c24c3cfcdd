"""The settings of PixelCNN++. The defaults are the paper's CIFAR-10 run."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import DataError, SettingError
from tf_gen.settings.config import Figure, RunConfig, SamplingOptions
from tf_gen.settings.options import (
    MOST_BATCH,
    MOST_DEPTH,
    MOST_WIDTH,
    Options,
    Role,
    derived,
    option,
    our_option,
)

WEIGHTS, FREE = Role.WEIGHTS, Role.FREE
NONLINEARITIES = ("concat_elu", "elu", "relu")
DATA_SETS = {"cifar": "cifar10", "imagenet": "small_imagenet", "fashion_mnist": "fashion_mnist"}
_SAMPLE = {"data": "sample", "data_set": "sample", "nr_gpu": 1, "nr_resnet": 1}
SMALL: Mapping[str, Mapping[str, Any]] = {
    "demo": {
        **_SAMPLE,
        "nr_filters": 32,
        "nr_logistic_mix": 5,
        "learning_rate": 0.004,
        "lr_decay": 0.998,
        "dropout_p": 0.0,
        "polyak_decay": 0.95,
        "save_interval": 2,
        "max_steps": 625,
    },
    "tiny": {
        **_SAMPLE,
        "nr_filters": 4,
        "nr_logistic_mix": 2,
        "batch_size": 4,
        "learning_rate": 0.01,
        "polyak_decay": 0.8,
        "max_steps": 30,
    },
}


@dataclass(frozen=True)
class AutoregressiveConfig(RunConfig):
    """What PixelCNN++ shares with the families that build on it. They restate the defaults that differ."""

    FOLDER_SETTING: ClassVar[str | None] = "save_dir"
    LOAD_FLAG: ClassVar[str] = "--load_params"
    CONDITION_SETTING: ClassVar[str | None] = "class_conditional"
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {
        "sample": SamplingOptions,
        "inpaint": SamplingOptions,
    }

    data_dir: str = option(
        "./data",
        "-i",
        role=FREE,
        incidental=True,
        names_data=True,
        help="where --data_set lies, or is downloaded to",
    )
    save_dir: str = option("./runs/pixelcnn", "-o", role=Role.COMMAND, help="the run folder")
    data_set: str = option(
        "cifar",
        "-d",
        role=FREE,
        names_data=True,
        help="cifar, imagenet or fashion_mnist; with --data it only names files",
    )
    save_interval: int = option(
        20, "-t", at_least=1, role=FREE, help="epochs between checkpoints and samples"
    )
    nr_resnet: int = option(
        5,
        "-q",
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_DEPTH,
        uses_memory=True,
        help="gated blocks in each stage",
    )
    nr_filters: int = option(
        160,
        "-n",
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_WIDTH,
        uses_memory=True,
        help="channels of the hidden layers",
    )
    nr_logistic_mix: int = option(
        10, "-m", at_least=1, role=WEIGHTS, at_most=1024, help="components of the mixture"
    )
    resnet_nonlinearity: str = option(
        "concat_elu", "-z", choices=NONLINEARITIES, role=WEIGHTS, help="inside the gated blocks"
    )
    class_conditional: bool = option(False, "-c", role=WEIGHTS, help="condition on the label")
    learning_rate: float = option(0.001, "-l", above=0, help="before any decay")
    lr_decay: float = option(0.999995, "-e", above=0, at_most=1, help="factor on the rate, before each step")
    batch_size: int = option(
        16, "-b", at_least=1, at_most=MOST_BATCH, uses_memory=True, help="images per tower"
    )
    init_batch_size: int = option(
        16,
        "-u",
        "-a",
        at_least=1,
        role=Role.START,
        at_most=MOST_BATCH,
        uses_memory=True,
        help="images for the data-dependent init",
    )
    dropout_p: float = option(0.5, "-p", at_least=0, below=1, help="probability of dropping")
    max_epochs: int = option(5000, "-x", at_least=0, role=Role.END, help="where the run ends")
    nr_gpu: int = option(
        8, "-g", at_least=1, at_most=4096, help="towers in each process, with or without GPUs"
    )
    polyak_decay: float = option(0.9995, at_least=0, below=1, help="of the averaged weights, per step")
    seed: int = option(1, "-s", at_least=0, below=2**31, role=Role.RUN, help="the seed of everything")
    save_memory: bool = our_option(False, "-k", role=FREE, help="recompute activations in the backward pass")
    take_max: bool = our_option(False, role=FREE, is_inherited=False, help="sample greedily, without noise")
    channels: int | None = derived(None, help="of the images: 1 or 3")
    classes: int | None = derived(None, help="of a conditional model: the largest training label + 1")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data is None and self.data_set not in (*DATA_SETS, "sample"):
            raise SettingError(
                f"--data_set must be cifar, imagenet or fashion_mnist, not {self.data_set!r}. For others use --data."
            )
        if not re.fullmatch(r"[\w.+-]+", self.data_set):
            raise SettingError(f"--data_set names files, so it must be a plain word, not {self.data_set!r}.")
        if self.class_conditional and self.data is None and self.data_set == "imagenet":
            raise SettingError("--class_conditional needs labels, and small ImageNet has none.")

    @property
    def energy_distance(self) -> bool:
        """Only PixelCNN++ itself has this flag."""
        return False

    @property
    def size_multiple(self) -> int:
        """The network halves the image twice."""
        return 4

    def check_size(self, height: int, width: int) -> None:
        if height % self.size_multiple or width % self.size_multiple:
            raise DataError(
                f"The images are {height}x{width}, but the model needs a height and a width that are "
                f"multiples of {self.size_multiple}. --resize converts them."
            )

    @property
    def block_repeats(self) -> int:
        return self.nr_resnet


@dataclass(frozen=True)
class Config(AutoregressiveConfig):
    """Train PixelCNN++, an autoregressive image model with a mixture of logistics for each pixel."""

    FAMILY: ClassVar[str] = "pixelcnn"
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = ("*_sample[0-9]*.png", "*_sample[0-9]*.npz", "test_bpd_*.npz")
    FIGURES: ClassVar[Mapping[str, Figure]] = {
        "cifar10": Figure(
            "bits_per_dim",
            2.92,
            "the authors' README",
            "about 5 days on 8 Maxwell TITAN X; 3.0 after about 10 hours",
            "The published command has 5,000 epochs; how many the figure took is not known to us.",
            count=10000,
        ),
        "fashion": Figure(
            "bits_per_dim",
            2.79,
            "our trained model fashion_pixelcnn",
            "82 minutes of one CPU core",
            count=10000,
        ),
    }
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "cifar10": {"data_set": "cifar", "total_towers": 8},
        "fashion": {
            "data_set": "fashion_mnist",
            "valid": "2000",
            "total_towers": 1,
            "nr_resnet": 1,
            "nr_filters": 32,
            "nr_logistic_mix": 5,
            "learning_rate": 0.005,
            "lr_decay": 0.9997,
            "dropout_p": 0.0,
            "polyak_decay": 0.995,
            "save_interval": 1,
            "max_epochs": 3,
            "num_samples": 4,
        },
        "demo": {**SMALL["demo"], "num_samples": 4},
        "tiny": SMALL["tiny"],
    }

    load_params: bool = option(
        False, "-r", role=FREE, incidental=True, help="go on from <save_dir>/params_<data_set>.ckpt"
    )
    energy_distance: bool = option(False, "-ed", role=WEIGHTS, help="train a sampler, not a likelihood")
    graph_cloning: bool = our_option(False, "-gc", role=FREE, help="accepted; it changes no number")
    num_samples: int = option(
        1, "-ns", at_least=1, role=FREE, at_most=MOST_BATCH, help="global batches of samples per save"
    )
