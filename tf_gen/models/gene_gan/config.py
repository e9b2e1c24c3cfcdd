"""The settings of GeneGAN, and those that DNA-GAN shares with it. The defaults are the originals'."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import SettingError
from tf_gen.settings.config import RunConfig, WritingOptions
from tf_gen.settings.options import (
    MOST_BATCH,
    MOST_WIDTH,
    Options,
    Role,
    derived,
    option,
    our_option,
)

# How many pictures each mode takes beside --input.
_TARGET_COUNTS = {"swap": 1, "interpolation": 1, "interpolation2": 2, "matrix": 4, "gradients": 0}


@dataclass(frozen=True)
class EditOptions(WritingOptions):
    # Where the originals look when no model is named.
    DEFAULT_MODEL: ClassVar[str] = "train_log/model/"

    mode: str = option("swap", "-m", choices=tuple(_TARGET_COUNTS), help="what to make")
    input: str | None = option(
        None, "-i", is_input=True, help="the picture to change: a file, or sample:N for a built-in one"
    )
    target: str | None = option(None, "-t", is_input=True, help="a picture that has the attribute")
    targets: tuple[str, ...] = option(
        (), is_input=True, help="two pictures for interpolation2, four for matrix"
    )
    attributes: tuple[str, ...] = option((), "-a", help="as in training; needed only to check them")
    swap_list: tuple[int, ...] = option(
        (), at_least=0, help="which attributes, by position (default: 0; for interpolation2, 0 1)"
    )
    num: int = option(2, "-n", at_least=1, at_most=1024, help="steps of an interpolation")
    size: tuple[int, int] = option((3, 3), "-s", at_least=2, at_most=256, help="rows and columns of a grid")
    latent_path: str = option("latent", help="the folder for the gradients")
    output: str | None = option(None, "-o", help="F.png, F.jpg or DIR/ (default: the original's names, here)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.input is None:
            raise SettingError("Name the picture to change with --input (-i).")
        wanted = _TARGET_COUNTS[self.mode]
        if len(self.donors) != wanted:
            needs = {0: "no --target", 1: "one --target (-t)"}.get(wanted, f"{wanted} --targets")
            raise SettingError(f"--mode {self.mode} takes {needs}, not {len(self.donors)}.")

    @property
    def donors(self) -> tuple[str, ...]:
        return self.targets if self.target is None else (self.target, *self.targets)


WEIGHTS, FREE = Role.WEIGHTS, Role.FREE
MODEL_FOLDER, LOG_FOLDER, PICTURE_FOLDER = "model", "logs", "sample_img"
DEFAULT_SIDE = 64
# The encoder halves an image three times, and a critic four times.
SIZE_MULTIPLE, CRITIC_STRIDE = 8, 16

_SMALL = {"data": "sample", "image_shape": (32, 32, 3), "nr_gpu": 1}
DEMO = {
    **_SMALL,
    "width": 16,
    "batch_size": 16,
    "g_lr": 0.001,
    "d_lr": 0.001,
    "decay_rate": 0.3,
    "decay_step": 1500,
    "critic_weight": 16.0,
    "critic_burst": 20,
    "summary_every": 250,
    "max_steps": 700,
}
TINY = {**_SMALL, "width": 4, "batch_size": 4, "g_lr": 0.005, "d_lr": 0.001, "max_steps": 30}


def critic_cells(height: int, width: int) -> int:
    return -(-height // CRITIC_STRIDE) * -(-width // CRITIC_STRIDE)


@dataclass(frozen=True)
class SwapConfig(RunConfig):
    """What GeneGAN and DNA-GAN share."""

    FOLDER_SETTING: ClassVar[str | None] = "exp_dir"
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = (f"{PICTURE_FOLDER}/iter_*.jpg",)
    # The variable scopes, and the pixel range that the encoder and the critics see.
    ENCODER: ClassVar[str]
    DECODER: ClassVar[str]
    CRITICS: ClassVar[tuple[str, ...]]
    SIGNED_INPUT: ClassVar[bool]
    # The setting that names the attributes, and where under --data_dir the original reads, best first.
    ATTRIBUTE_SETTING: ClassVar[str]
    DATA_FOLDERS: ClassVar[tuple[str, ...]]

    gpu: str | None = option(
        None, "-g", role=Role.COMMAND, help="the visible GPUs, such as 0 or 0,1 (default: all)"
    )
    data_dir: str = our_option(
        "datasets/celebA/",
        role=FREE,
        incidental=True,
        names_data=True,
        help="CelebA as the original lays it out",
    )
    exp_dir: str = our_option("train_log", role=Role.COMMAND, help="the run folder")
    attribute_table: str | None = our_option(
        None, role=FREE, is_input=True, help="the table, if it is not with the pictures"
    )
    skip_missing: bool = our_option(False, role=FREE, help="leave out the table's rows that have no picture")
    image_shape: tuple[int, ...] | None = our_option(
        None,
        at_least=1,
        role=Role.RUN,
        at_most=MOST_WIDTH,
        help="height and width to resize to, multiples of 8 (default: 64)",
    )
    batch_size: int = our_option(
        64,
        at_least=1,
        at_most=MOST_BATCH,
        uses_memory=True,
        help="images with, and as many without, each attribute, per tower",
    )
    nhwc: tuple[int, int, int, int] | None = our_option(
        None, role=FREE, at_most=MOST_WIDTH, help="--batch_size and --image_shape in one"
    )
    width: int = our_option(
        128,
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_WIDTH,
        uses_memory=True,
        help="channels of the first layers; the code has 4 times as many",
    )
    second_ratio: float = our_option(
        0.25, above=0, at_most=1, role=WEIGHTS, help="an attribute's share of the code"
    )
    max_iter: int = our_option(100000, at_least=0, role=Role.END, help="where the run ends")
    g_lr: float = our_option(5e-5, above=0, alias="learning_rate", help="the generator's learning rate")
    d_lr: float = our_option(5e-5, above=0, alias="learning_rate", help="the critic's learning rate")
    decay_rate: float = our_option(
        1.0, above=0, at_most=1, help="factor on both rates over each --decay_step"
    )
    decay_step: int = our_option(10000, at_least=1, help="iterations for one --decay_rate")
    weight_decay: float = our_option(
        5e-5, at_least=0, help="on the generator's kernels; DNA-GAN applies none"
    )
    critic_weight: float = our_option(
        1.0, at_least=0, help="of the critic's scores in the generator's loss; a narrow critic needs more"
    )
    critic_burst: int = our_option(
        100, at_least=1, help="critic steps, in place of one, at every --burst_every"
    )
    burst_every: int = our_option(500, at_least=1, help="iterations between bursts of critic steps")
    summary_every: int = our_option(20, at_least=1, role=FREE, help="iterations between summaries")
    save_every: int = our_option(
        500, at_least=1, role=FREE, help="iterations between checkpoints and pictures"
    )
    shuffle: bool = our_option(True, help="--no_shuffle takes the images in the data's order")
    num_threads: int = our_option(
        10, at_least=1, role=FREE, at_most=1024, help="threads that decode pictures"
    )
    critic_cells: int | None = derived(None, help="the places that a critic's last layer reads")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self._unpacked({"nhwc": self.nhwc}).items():
            object.__setattr__(self, name, value)
        object.__setattr__(self, "nhwc", None)
        if not self.piece_size:
            raise SettingError(
                f"--second_ratio {self.second_ratio} gives an attribute none of the code's {self.code_size} channels."
            )

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        value = super().checked(name, value)
        if name != "image_shape" or value is None:
            return value
        shape = value * 2 if len(value) == 1 else value
        if not shape or shape[2:] not in ((), (3,)) or any(side % SIZE_MULTIPLE for side in shape[:2]):
            raise SettingError(
                f"--image_shape must be a height and a width that are multiples of {SIZE_MULTIPLE}, "
                f"with 3 channels, not {' '.join(map(str, value))}."
            )
        return (*shape[:2], 3)

    @classmethod
    def _unpacked(cls, typed: Mapping[str, Any]) -> dict[str, Any]:
        """Replace `nhwc` with the two settings that it stands for, since only one of them may change in a run."""
        settings = dict(typed)
        if (nhwc := cls.checked("nhwc", settings.pop("nhwc", None))) is not None:
            for name, value in (("batch_size", nhwc[0]), ("image_shape", nhwc[1:])):
                settings[name] = cls.checked(name, value)
                if cls.checked(name, typed.get(name, value)) != settings[name]:
                    raise SettingError(f"--nhwc and --{name} disagree. Give one.")
        return settings

    @classmethod
    def explicit(cls, typed: Mapping[str, Any], ranks: int = 1) -> dict[str, Any]:
        settings = super().explicit(cls._unpacked(typed), ranks)
        if "data_dir" in typed and "data" not in typed:  # it beats a preset's built-in images
            settings.pop("data", None)
        return settings

    @classmethod
    def for_loading(cls, typed: Mapping[str, Any]) -> dict[str, Any]:
        return super().for_loading(cls._unpacked(typed))

    @property
    def attribute_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def piece_count(self) -> int:
        raise NotImplementedError

    def piece(self, index: int) -> slice:
        """The channels of the code that an attribute owns."""
        raise NotImplementedError

    @property
    def code_size(self) -> int:
        return 4 * self.width

    @property
    def piece_size(self) -> int:
        return int(self.code_size * self.second_ratio)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width to work at: as given, or the square that the checkpoint's critic reads."""
        if self.image_shape:
            return self.image_shape[0], self.image_shape[1]
        root = math.isqrt(self.critic_cells or 0)
        side = root * CRITIC_STRIDE if root and root**2 == self.critic_cells else DEFAULT_SIDE
        return side, side

    @property
    def visible_gpus(self) -> str | None:
        return self.gpu

    def critic_steps(self, iteration: int) -> int:
        return self.critic_burst if iteration % self.burst_every == 0 else 1

    def rates(self, iteration: int) -> tuple[float, float]:
        """The generator's and the critic's."""
        decay = self.decay_rate ** (iteration / self.decay_step)
        return self.g_lr * decay, self.d_lr * decay


@dataclass(frozen=True)
class Config(SwapConfig):
    """Train GeneGAN, which learns to move one attribute between pictures from yes-or-no labels alone."""

    FAMILY: ClassVar[str] = "genegan"
    ENCODER: ClassVar[str] = "G_splitter"
    DECODER: ClassVar[str] = "G_joiner"
    CRITICS: ClassVar[tuple[str, ...]] = ("D_Ax", "D_Be")
    SIGNED_INPUT: ClassVar[bool] = False
    ATTRIBUTE_SETTING: ClassVar[str] = "attribute"
    DATA_FOLDERS: ClassVar[tuple[str, ...]] = ("align_5p", "align_5p_tfrecords")
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {"edit": EditOptions}
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "celeba": {"attribute": "Bangs", "total_towers": 1},
        "demo": {**DEMO, "attribute": "Bar", "exp_dir": "runs/genegan"},
        "tiny": {**TINY, "attribute": "Trouser", "exp_dir": "runs/genegan"},
    }

    attribute: str = option(
        "Smiling", "-a", role=Role.RUN, help="a column of the table, or a class by its name or number"
    )
    paired: str | None = our_option(
        None,
        role=FREE,
        is_input=True,
        help="pictures without the attribute, named like those with it (Ae_dst)",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.piece_size == self.code_size:
            raise SettingError(
                f"--second_ratio {self.second_ratio} leaves none of the code for the background."
            )

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return (self.attribute,)

    @property
    def piece_count(self) -> int:
        return 1

    def piece(self, index: int) -> slice:
        return slice(self.code_size - self.piece_size, self.code_size)
