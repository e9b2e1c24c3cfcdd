"""The settings of PixelSNAIL. The defaults are the paper's CIFAR-10 run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import SettingError, did_you_mean
from tf_gen.models.pixelcnn.config import (
    FREE,
    NONLINEARITIES,
    SMALL,
    WEIGHTS,
    AutoregressiveConfig,
)
from tf_gen.settings.config import Figure
from tf_gen.settings.options import MOST_BATCH, MOST_DEPTH, MOST_WIDTH, Role, option, our_option


@dataclass(frozen=True)
class Variant:
    blocks: int
    pooling: int = 1
    per_channel: bool = False


# `pxpp` is PixelCNN++ itself.
MODELS = {
    "h12_noup_smallkey": Variant(12),
    "h12_pool2_smallkey": Variant(12, pooling=2),
    "h8_noup_smallkey": Variant(8),
    "h8_noup_smallkey_ar_chs": Variant(8, per_channel=True),
    "pxpp": Variant(0),
}
_EXPERIMENTS = (
    *(
        "model",
        "h6_noup",
        "h6_noup_hier2",
        "h6_hier4",
        "h6_1mixhier2",
        "h8_noup_124444mix",
        "h16_noup_124444mix",
    ),
    *(
        "h6_noup_124mix_halfattn",
        "h6_noup_1mix_halfattn",
        "h8_noup_1mix_halfattn",
        "h6_shift",
        "h6_shift_small_attn",
    ),
)


_EVERY_GPU = "The published command takes 8 images on each GPU that it finds, so it fixes no global batch."


@dataclass(frozen=True)
class Config(AutoregressiveConfig):
    """Train PixelSNAIL, an autoregressive image model with causal self-attention."""

    FAMILY: ClassVar[str] = "pixelsnail"
    FIGURES: ClassVar[Mapping[str, Figure]] = {
        "cifar10": Figure("bits_per_dim", 2.85, "the paper's abstract", remark=_EVERY_GPU, count=10000),
        "imagenet": Figure("bits_per_dim", 3.80, "the paper's abstract", remark=_EVERY_GPU, count=49999),
    }
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "cifar10": {"data_set": "cifar"},
        "imagenet": {
            "data_set": "imagenet",
            "nr_logistic_mix": 32,
            "dropout_p": 0.0,
            "polyak_decay": 0.9997,
            "save_interval": 1,
        },
        "demo": {**SMALL["demo"], "nr_blocks": 2, "nr_resnet": 2, "max_steps": 750},
        "tiny": {**SMALL["tiny"], "model": "h12_pool2_smallkey", "nr_blocks": 1},
    }

    save_dir: str = option("./runs/pixelsnail", "-o", role=Role.COMMAND, help="the run folder")
    save_interval: int = option(10, "-t", at_least=1, role=FREE, help="epochs between checkpoints")
    load_params: str | None = option(
        None, "-r", role=FREE, incidental=True, help="the path of a checkpoint to go on from"
    )
    model: str = option("h12_noup_smallkey", role=WEIGHTS, help=", ".join(MODELS))
    nr_resnet: int = option(
        4,
        "-q",
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_DEPTH,
        uses_memory=True,
        help="gated blocks before each attention",
    )
    nr_filters: int = option(
        256,
        "-n",
        at_least=2,
        role=WEIGHTS,
        at_most=MOST_WIDTH,
        uses_memory=True,
        help="channels of the hidden layers",
    )
    resnet_nonlinearity: str = option(
        "elu", "-z", choices=NONLINEARITIES, role=WEIGHTS, help="inside the gated blocks"
    )
    lr_decay: float = option(0.999998, "-e", above=0, at_most=1, help="factor on the rate, before each step")
    batch_size: int = option(
        8, "-b", at_least=1, at_most=MOST_BATCH, uses_memory=True, help="images per tower"
    )
    init_batch_size: int = option(
        8,
        "-a",
        at_least=1,
        role=Role.START,
        at_most=MOST_BATCH,
        uses_memory=True,
        help="images for the data-dependent init",
    )
    nr_gpu: int = option(
        0,
        "-g",
        at_least=0,
        at_most=4096,
        help="towers in each process; 0 is one for each GPU, or for the CPU",
    )
    seed: int = option(42, "-s", at_least=0, below=2**31, role=Role.RUN, help="the seed of everything")
    nr_blocks: int | None = our_option(
        None,
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_DEPTH,
        help="attention blocks, in place of the model's own number",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model not in MODELS:
            why = "an undocumented experiment of the original" if self.model in _EXPERIMENTS else "unknown"
            hint = did_you_mean(self.model, MODELS) if why == "unknown" else ""
            raise SettingError(f"--model {self.model} is {why}. Choose from {', '.join(MODELS)}.{hint}")

    @property
    def variant(self) -> Variant:
        return MODELS[self.model]

    @property
    def size_multiple(self) -> int:
        return super().size_multiple if self.model == "pxpp" else 1
