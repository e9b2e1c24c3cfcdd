"""The settings of joint Glow: two flows, A and B, whose codes are pulled together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import SettingError
from tf_gen.models.glow.config import ENDLESS, FREE, SMALL_PRESETS, FlowConfig
from tf_gen.settings.config import Figure, WritingOptions
from tf_gen.settings.options import Options, Role, option, our_option

DOMAINS = ("A", "B")
_PUBLISHED = {"image_size": 32, "flow_coupling": 1, "learntop": True, "total_towers": 4}


@dataclass(frozen=True)
class EditOptions(WritingOptions):
    mode: str = option("translate", "-m", choices=("translate",), help="what to do")
    input: str | None = option(
        None, "-i", is_input=True, help="the images to translate: a picture, or data in any form"
    )
    source: str = option("A", choices=DOMAINS, help="their domain")
    label: str = option("0", help="the class, by name or number, for a conditional model")
    output: str = option(
        "translated.png", "-o", help="F.png (each image beside its translation), F.npz or DIR/"
    )


@dataclass(frozen=True)
class SampleOptions(Options):
    domain: str = option("A", choices=DOMAINS, help="which flow draws")


@dataclass(frozen=True)
class Config(FlowConfig):
    """Train two Glows on paired images, so that one's codes decode in the other."""

    FAMILY: ClassVar[str] = "glow_joint"
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = (
        "train_[AB].txt",
        "test_[AB].txt",
        "[AB]_epoch_*_sample_?.png",
    )
    LOAD_FLAG: ClassVar[str] = "--restore_path_A"
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {"edit": EditOptions, "sample": SampleOptions}
    FIGURES: ClassVar[Mapping[str, Figure]] = dict.fromkeys(("mnist", "edges2shoes"), ENDLESS)
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "mnist": {**_PUBLISHED, "problem": "mnist"},
        "edges2shoes": {**_PUBLISHED, "problem": "edges2shoes"},
        "demo": {
            **SMALL_PRESETS["demo"],
            "code_loss_type": "code_all",
            "max_steps": 500,
        },
        "tiny": SMALL_PRESETS["tiny"],
    }

    logdir: str = option("./runs/glow_joint", role=Role.COMMAND, help="the run folder")
    restore_path_A: str = option("", role=FREE, help="a checkpoint to go on from; it holds both flows")
    restore_path_B: str = option("", role=FREE, help="the same; it wins if both are given")
    joint_train: bool = option(
        True, help="add the code loss to both objectives, which is the default; --no_joint_train only logs it"
    )
    code_loss_type: str = option(
        "code_last",
        choices=("code_last", "code_all", "B_all", "B_all_float"),
        help="what is compared; B_all has no gradient, and B_all_float is its form that trains",
    )
    code_loss_fn: str = option("l2", choices=("l2", "l1"), help="for B_all and B_all_float")
    code_loss_scale: float = option(1.0, at_least=0, help="weight of the code loss")
    mle_loss_scale: float = option(1.0, at_least=0, help="weight of bits_x")
    flip_color: bool = option(False, role=FREE, help="accepted; the original never used it")
    epochs_full_valid: int = option(5, at_least=1, role=FREE, help="epochs between evaluations")
    epochs_full_sample: int = option(5, at_least=1, role=FREE, help="epochs between grids of samples")
    data_B: str | None = our_option(
        None, role=FREE, is_input=True, incidental=True, help="domain B's images, if --data has only A's"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data_B is not None and self.data is None:
            raise SettingError("--data_B needs --data, for domain A.")

    @property
    def has_classifier(self) -> bool:
        return False
