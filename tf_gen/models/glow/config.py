"""The settings of Glow."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import DataError, SettingError
from tf_gen.settings.config import Figure, RunConfig, WritingOptions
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
REVERSE, SHUFFLE, INVCONV = 0, 1, 2


@dataclass(frozen=True)
class Problem:
    size: int
    classes: int
    # The folder of its TFRecords; None for a problem that is downloaded, and augmented by --dal.
    records: str | None = None


PROBLEMS = {
    "mnist": Problem(32, 10),
    "fashion_mnist": Problem(28, 10),
    "cifar10": Problem(32, 10),
    "imagenet-oord": Problem(64, 1000, "imagenet-oord-tfr"),
    "imagenet": Problem(256, 1000, "imagenet-tfr"),
    "celeba": Problem(256, 1, "celeba-reshard-tfr"),
    "lsun_realnvp": Problem(64, 1, "lsun_realnvp"),
    "lsun": Problem(256, 1, "lsun"),
    "edges2shoes": Problem(32, 10),
}


def _published(problem: str, size: int, levels: int, depth: int, **more: Any) -> dict[str, Any]:
    sizes = {"image_size": size, "n_levels": levels, "depth": depth}
    return {"problem": problem, **sizes, "learntop": True, "flow_coupling": 1, "total_towers": 8, **more}


# The original counts epochs from 1, and stops before --epochs.
ENDLESS = Figure(
    remark="The published command never ends; 1,800 epochs is our choice.", until={"epochs": 1801}
)
_LSUN_FIGURES = {"bedroom": 2.38, "tower": 2.46, "church_outdoor": 2.67}


def _figure(bits: float, count: int | None = None) -> Figure:
    source = "the paper's Tables 2 and 3"
    return Figure("bits_per_dim", bits, source, remark=ENDLESS.remark, count=count, until=ENDLESS.until)


_FIVE_BITS = {"flow_coupling": 0, "n_bits_x": 5}
_CONDITIONAL = {**_FIVE_BITS, "ycond": True, "weight_y": 0.01}
_SMALL = {
    "data": "sample",
    "nr_gpu": 1,
    "flow_coupling": 1,
    "learntop": True,
    "gradient_checkpointing": 0,
    "dal": 0,
}
SMALL_PRESETS = {
    "demo": {
        **_SMALL,
        "width": 64,
        "depth": 8,
        "n_batch_train": 32,
        "n_train": 4000,
        "lr": 0.005,
        "epochs_warmup": 1,
        "epochs_full_valid": 2,
        "max_steps": 1000,
    },
    "tiny": {
        **_SMALL,
        "width": 8,
        "depth": 1,
        "n_levels": 2,
        "n_batch_train": 16,
        "n_batch_init": 32,
        "n_train": 640,
        "lr": 0.01,
        "epochs_warmup": 0,
        "max_steps": 30,
    },
}


@dataclass(frozen=True)
class EditOptions(WritingOptions):
    mode: str = option("interpolation", "-m", choices=("interpolation", "attribute"), help="what to do")
    input: str | None = option(
        None, "-i", is_input=True, help="the images to edit: a picture, or data in any form"
    )
    target: str | None = option(None, "-t", is_input=True, help="interpolation: the images to move towards")
    attribute: str | None = option(None, "-a", help="attribute: its name, or a class")
    data: str | None = option(
        None, is_input=True, help="attribute: images with attributes or labels, to find its direction"
    )
    directions: str | None = option(
        None, is_input=True, help="attribute: an npz that keeps the directions, or z_manipulate.npy"
    )
    points: int = option(5, "-n", at_least=2, at_most=1024, help="pictures in each row")
    scale: float = option(1.0, help="attribute: how far to go, each way")
    label: str = option("0", help="the class, by name or number, for a conditional model")
    output: str = option("edited.png", "-o", help="F.png, F.gif, F.npz or DIR/")


@dataclass(frozen=True)
class FlowConfig(RunConfig):
    """What Glow and joint Glow share."""

    FOLDER_SETTING: ClassVar[str | None] = "logdir"
    CONDITION_SETTING: ClassVar[str | None] = "ycond"

    problem: str = option(
        "cifar10", choices=tuple(PROBLEMS), role=FREE, names_data=True, help="a named data set"
    )
    data_dir: str = option(
        "",
        role=FREE,
        incidental=True,
        names_data=True,
        help="where the problem's files lie (default: under ./data)",
    )
    category: str = option(
        "", role=FREE, names_data=True, help="a sub-folder of the TFRecords, such as bedroom"
    )
    logdir: str = option("./runs/glow", role=Role.COMMAND, help="the run folder")
    inference: bool = option(
        False, role=Role.COMMAND, help="encode and decode the test set, and do not train"
    )
    verbose: bool = option(False, role=FREE, incidental=True, help="print every step")
    dal: int = option(1, choices=(0, 1, 2), help="augmentation: none, shifts, or also turns, zooms and flips")
    fmap: int = option(1, role=FREE, help="accepted; records are read by index")
    pmap: int = option(16, role=FREE, help="accepted; records are read by index")
    n_train: int = option(50000, at_least=1, help="images in an epoch, whatever the data's size")
    n_test: int = option(-1, at_least=-1, help="how many test images to score; -1 is all")
    n_batch_train: int = option(
        64,
        at_least=1,
        at_most=MOST_BATCH,
        uses_memory=True,
        alias="batch_size",
        help="images per tower, at --anchor_size",
    )
    n_batch_test: int = option(50, role=FREE, at_most=MOST_BATCH, help="accepted; the original never used it")
    n_batch_init: int = option(
        256,
        at_least=1,
        role=Role.START,
        at_most=MOST_BATCH,
        uses_memory=True,
        help="images for the data-dependent init, likewise",
    )
    n_sample: int = option(1, role=FREE, at_most=MOST_BATCH, help="accepted; the original never used it")
    optimizer: str = option("adamax", choices=("adamax", "adam", "adam2"), help="the update rule")
    lr: float = option(0.001, above=0, alias="learning_rate", help="the learning rate after the warm-up")
    beta1: float = option(0.9, at_least=0, below=1, help="decay of the first moment")
    polyak_epochs: float = option(1.0, above=0, help="sets both beta2 and the decay of the averages")
    weight_decay: float = option(1.0, above=0, at_most=1, help="factor on the weights at each step; 1 is off")
    epochs: int = option(
        1000000, at_least=1, role=Role.END, help="the run ends before this epoch, counted from 1"
    )
    epochs_warmup: int = option(10, at_least=0, help="epochs over which the rate rises from 0")
    epochs_full_valid: int = option(50, at_least=1, role=FREE, help="epochs between evaluations")
    epochs_full_sample: int = option(50, at_least=1, role=FREE, help="epochs between grids of samples")
    gradient_checkpointing: int = option(
        1, choices=(0, 1, 2), role=FREE, help="keep all, keep each step's input, or invert the flow for it"
    )
    image_size: int = option(
        -1,
        at_least=-1,
        role=FREE,
        at_most=MOST_WIDTH,
        uses_memory=True,
        help="the side of the images; -1 is the data's own",
    )
    anchor_size: int = option(
        32, at_least=1, at_most=MOST_WIDTH, help="the side at which the batch sizes hold"
    )
    width: int = option(
        512,
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_WIDTH,
        uses_memory=True,
        help="hidden channels of the coupling networks",
    )
    depth: int = option(
        32, at_least=1, role=WEIGHTS, at_most=MOST_DEPTH, uses_memory=True, help="steps in each level"
    )
    n_levels: int = option(3, at_least=1, role=WEIGHTS, at_most=16, help="levels; each halves the side")
    n_bits_x: int = option(8, at_least=1, at_most=8, role=WEIGHTS, help="bits per channel")
    learntop: bool = option(False, role=WEIGHTS, help="learn the top prior")
    ycond: bool = option(False, role=WEIGHTS, help="condition the top prior on the label")
    weight_y: float = option(0.0, at_least=0, help="weight of the classification loss, with --ycond")
    flow_permutation: int = option(
        2, choices=(0, 1, 2), role=WEIGHTS, help="reverse, shuffle, 1x1 convolution"
    )
    flow_coupling: int = option(0, choices=(0, 1), role=WEIGHTS, help="additive or affine")
    seed: int = option(0, at_least=0, below=2**31, role=Role.RUN, help="the seed of everything")
    lu_decomposed: bool = our_option(False, role=WEIGHTS, help="the LU form of the 1x1 convolution")
    lr_decay: float = our_option(1.0, above=0, at_most=1, help="factor on the rate at each step; 1 is off")
    channels: int | None = derived(None, help="of the images: 1 or 3")
    classes: int | None = derived(None, help="of a conditional model")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lu_decomposed and self.flow_permutation != INVCONV:
            raise SettingError("--lu_decomposed is a form of --flow_permutation 2.")
        if self.category and self.data is None and PROBLEMS[self.problem].records is None:
            raise SettingError(
                f"--category names a folder of TFRecords, and --problem {self.problem} has none."
            )
        if 0 in (self.image_size, self.n_test):
            raise SettingError("--image_size and --n_test must be -1, or at least 1.")

    @property
    def trains(self) -> bool:
        return not self.inference

    @property
    def n_bins(self) -> int:
        return 2**self.n_bits_x

    @property
    def has_classifier(self) -> bool:
        return self.ycond and self.weight_y > 0

    def check_size(self, height: int, width: int) -> None:
        if height % 2**self.n_levels or width % 2**self.n_levels:
            raise DataError(
                f"The images are {height}x{width}, but --n_levels {self.n_levels} needs a height and a width "
                f"that are multiples of {2**self.n_levels}. Use fewer levels, --image_size, or --resize."
            )

    def local_batch(self, name: str) -> int:
        """One tower's batch for `n_batch_train` or `n_batch_init`: as many pixels as at the anchor size."""
        assert self.image_shape is not None
        height, width = self.image_shape[:2]
        size = getattr(self, name) * self.anchor_size**2 // (height * width)
        if size < 1:
            raise SettingError(
                f"--{name} {getattr(self, name)} counts images of side --anchor_size {self.anchor_size}, and gives "
                f"a local batch of 0 at {height}x{width}. Raise it to {-(-height * width // self.anchor_size**2)}."
            )
        return size

    @property
    def block_repeats(self) -> int:
        return self.depth

    def steps_per_epoch(self, towers: int) -> int:
        return math.ceil(self.n_train / (self.n_batch_train * towers))


@dataclass(frozen=True)
class Config(FlowConfig):
    """Train Glow, a normalising flow with invertible 1x1 convolutions."""

    FAMILY: ClassVar[str] = "glow"
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = ("train.txt", "test.txt", "epoch_*_sample_?.png")
    LOAD_FLAG: ClassVar[str] = "--restore_path"
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {"edit": EditOptions}
    FIGURES: ClassVar[Mapping[str, Figure]] = {
        "cifar10": _figure(3.35, 10000),
        "cifar10_5bit": _figure(1.67, 10000),
        "imagenet32": _figure(4.09),
        "imagenet32_5bit": _figure(1.99),
        "imagenet64": _figure(3.81),
        "imagenet64_5bit": _figure(1.76),
        **{f"lsun64_{category}": _figure(value) for category, value in _LSUN_FIGURES.items()},
        "celeba": _figure(1.03),
        "fashion": Figure(
            "bits_per_dim", 3.13, "our trained model fashion_glow", "69 minutes of one CPU core", count=10000
        ),
        **dict.fromkeys(("cifar10_conditional", "imagenet32_conditional", "lsun64", "lsun128"), ENDLESS),
    }
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "cifar10": _published("cifar10", 32, 3, 32),
        "cifar10_5bit": _published("cifar10", 32, 3, 32, n_bits_x=5),
        "cifar10_conditional": _published("cifar10", 32, 3, 32, **_CONDITIONAL),
        "imagenet32": _published("imagenet-oord", 32, 3, 48),
        "imagenet32_5bit": _published("imagenet-oord", 32, 3, 48, n_bits_x=5),
        "imagenet32_conditional": _published("imagenet", 32, 3, 48, **_CONDITIONAL),
        "imagenet64": _published("imagenet-oord", 64, 4, 48),
        "imagenet64_5bit": _published("imagenet-oord", 64, 4, 48, n_bits_x=5),
        # The README's command has 3 levels; the paper, and the released checkpoints' keys, have 4.
        "lsun64": _published("lsun_realnvp", 64, 4, 48),
        **{f"lsun64_{x}": _published("lsun_realnvp", 64, 4, 48, category=x) for x in _LSUN_FIGURES},
        "lsun128": _published("lsun", 128, 5, 64, **_FIVE_BITS, total_towers=40),
        "celeba": _published("celeba", 256, 6, 32, **_FIVE_BITS, total_towers=40),
        "fashion": {
            "problem": "fashion_mnist",
            "valid": "2000",
            "n_test": 2000,
            "total_towers": 1,
            "flow_coupling": 1,
            "learntop": True,
            "n_levels": 2,
            "depth": 24,
            "width": 96,
            "gradient_checkpointing": 0,
            "dal": 0,
            "anchor_size": 28,
            "n_batch_train": 16,
            "n_train": 16000,
            "lr": 0.004,
            "lr_decay": 0.99986,
            "epochs_warmup": 1,
            "epochs": 21,
            "epochs_full_valid": 2,
            "epochs_full_sample": 2,
        },
        **SMALL_PRESETS,
    }

    restore_path: str = option("", role=FREE, help="a checkpoint to go on from, if the folder has none")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.problem == "edges2shoes":
            raise SettingError("--problem edges2shoes is paired data, for train_glow_joint.")
