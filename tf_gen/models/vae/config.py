"""The settings of the five models. One that is not given takes the value that the original ships."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import SettingError, did_you_mean
from tf_gen.models.vae import architectures, presets
from tf_gen.settings.config import RunConfig, SamplingOptions, WritingOptions
from tf_gen.settings.options import (
    MOST_BATCH,
    MOST_DEPTH,
    MOST_IMAGES,
    MOST_WIDTH,
    Options,
    Role,
    derived,
    option,
    our_option,
)


@dataclass(frozen=True)
class EvaluateOptions(Options):
    mask: str | None = option(
        None, is_input=True, help="what to hide: a name or a file (default: the run's --mask_type)"
    )
    samples: int | None = option(
        None, at_least=1, at_most=MOST_IMAGES, help="add the importance-weighted bound from N codes an image"
    )


@dataclass(frozen=True)
class EditOptions(WritingOptions):
    data: str | None = option(
        None, is_input=True, help="images in any supported form (default: the run's own)"
    )
    split: str | None = option(None, help="train, valid, test or all (default: test, or all if unsplit)")
    resize: int | None = option(
        None, at_least=1, at_most=MOST_WIDTH, help="crop to a square, then resize to this side"
    )
    channels: int | None = option(None, choices=(1, 3), help="convert to grey or to RGB")
    image_id: int = option(0, at_least=0, help="the image whose latent code is traversed")
    mask: str | None = option(
        None, is_input=True, help="redraw only this region: a name or a file (default: every pixel)"
    )
    coordinates: tuple[int, ...] | None = option(None, at_least=0, help="a row for each (default: all)")
    traversal_range: tuple[float, float] = option((-6.0, 6.0), help="the first and the last value")
    num_traversal_step: int = option(13, at_least=1, at_most=1024, help="values in a row")
    seed: int = option(0, at_least=0, help="of the mask and the pixels' noise")
    temperature: float = option(1.0, at_least=0, help="scales the pixels' noise")
    output: str = option("traversal.png", "-o", help="F.png (a grid), F.gif, F.npz, F.npy or DIR/")


log = logging.getLogger(__name__)

WEIGHTS, RUN, FREE = Role.WEIGHTS, Role.RUN, Role.FREE
MODELS = ("conv_vae", "pixel_vae", "bidirectional", "mse_vae", "binary_pixelcnn")
REGULARISERS = ("none", "kld", "mmd", "tc", "info-tc", "tc-dwmmd", "mmd-tc")
MODES = ("train", "test", "inpainting", "traverse", "inspect")
NONLINEARITIES = ("relu", "elu", "tanh", "sigmoid")
NO_MASK = "none"
_CLASS_NAMES = {
    "ConvVAE": "conv_vae",
    "ControlledConvPixelVAE": "pixel_vae",
    "BidirectionalPixelCNN": "bidirectional",
}
# Every one of the original's JSON files has these keys. None names its model: the script did.
_KEYS_OF_A_SHIPPED_FILE = {"img_size", "network_type", "data_set", "mask_type", "sample_range"}


@dataclass(frozen=True)
class Config(RunConfig):
    """Train a VAE, the controllable PixelVAE or a PixelCNN to complete images.

    A flag that shows no default takes the value shipped for the model and the data; --dry_run prints them.
    """

    FAMILY: ClassVar[str] = "vae"
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = ("logfile", "results/*/train_*.png", "*_vae_sample[0-9]*.png")
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = presets.PRESETS
    FOLDER_SETTING: ClassVar[str | None] = "save_dir"
    LOAD_FLAG: ClassVar[str] = "--load_params"
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {
        "sample": SamplingOptions,
        "inpaint": SamplingOptions,
        "evaluate": EvaluateOptions,
        "edit": EditOptions,
    }

    model: str = our_option("pixel_vae", choices=MODELS, role=WEIGHTS, help="what to train")
    img_size: int | None = option(
        None, "-is", at_least=4, role=WEIGHTS, at_most=MOST_WIDTH, help="the side of the images"
    )
    network_type: str | None = option(
        None, "-ns", role=WEIGHTS, help="binary (28x28), large (32x32), or for pixel_vae also small (32x32)"
    )
    data_set: str | None = option(
        None,
        "-ds",
        role=FREE,
        names_data=True,
        help="celeba, church_outdoor or binarized-mnist; with --data it names files",
    )
    data_dir: str = option(
        "./data", role=FREE, incidental=True, names_data=True, help="where --data_set lies"
    )
    save_dir: str = option("./runs/vae", "-sd", role=Role.COMMAND, help="the run folder")
    exp_name: str = option(
        "default", "-en", role=FREE, incidental=True, help="pictures go to <save_dir>/results/<exp_name>"
    )
    batch_size: int | None = option(
        None, "-bs", at_least=1, at_most=MOST_BATCH, uses_memory=True, help="images per tower"
    )
    learning_rate: float | None = option(None, "-lr", above=0, help="constant")
    nonlinearity: str = option("elu", "-n", choices=NONLINEARITIES, role=WEIGHTS, help="of the hidden layers")
    save_interval: int | None = option(None, "-si", at_least=1, role=FREE, help="epochs between saves")
    mask_type: str | None = option(
        None, "-mt", is_input=True, help="what to hide: a name such as random_rec, or a file"
    )
    sample_range: float = option(
        1.0, "-sr", at_least=0, role=FREE, help="a colour is drawn within this many scales of its mean"
    )
    nr_logistic_mix: int = option(
        10, "-nlm", at_least=1, role=WEIGHTS, at_most=1024, help="components of the mixture"
    )
    nr_resnet: int | None = option(
        None,
        "-nr",
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_DEPTH,
        uses_memory=True,
        help="pairs of gated blocks",
    )
    nr_filters: int | None = option(
        None,
        "-nf",
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_WIDTH,
        uses_memory=True,
        help="channels of the PixelCNNs",
    )
    z_dim: int | None = option(
        None, "-zd", at_least=1, role=WEIGHTS, at_most=MOST_BATCH, help="latent coordinates"
    )
    reg_type: str | None = option(None, "-rt", choices=REGULARISERS, help="the regulariser")
    beta: float | None = option(None, "-b", at_least=0, help="the regulariser's weight")
    lam: float | None = option(None, at_least=0, help="free bits: the floor under kld or mmd")
    phase: str = option("pvae", "-p", choices=("pvae", "ce"), role=RUN, help="of pixel_vae")
    pvae_dir: str | None = option(None, "-pd", role=Role.START, help="the pvae run that phase ce starts from")
    one_stage: bool = option(False, "-os", role=RUN, help="train all four networks at once, as in phase ce")
    mode: str = option("train", "-um", choices=MODES, role=Role.COMMAND, help="what to do")
    gpus: str | None = option(
        None, "-g", role=Role.COMMAND, help="the visible GPUs, such as 0,1: a tower on each"
    )
    nr_gpu: int = option(
        1, "-ng", at_least=0, at_most=4096, help="towers in each process, with or without GPUs"
    )
    seed: int = option(1, "-s", at_least=0, below=2**31, role=RUN, help="the seed of everything")
    load_params: bool = option(
        False, "-lp", role=FREE, incidental=True, help="go on from <save_dir>/params_<data_set>.ckpt"
    )
    debug: bool = option(False, "-d", help="train on two batches (mse_vae: on the test images)")
    max_epochs: int | None = our_option(None, at_least=0, role=Role.END, help="where the run ends")
    dropout_p: float = our_option(0.5, at_least=0, below=1, help="probability of dropping, in the PixelCNNs")
    unscaled_masks: bool = our_option(
        False,
        help="as the original, give 28x28 images the rectangles of 32x32, so that bottom_half hides 43%",
    )
    tc_population: int = our_option(10000, at_least=2, help="the data set size that mi and tc assume")
    channels: int | None = derived(None, help="of the images: 1 or 3")

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        if name == "model" and isinstance(value, str):
            value = _CLASS_NAMES.get(value, value)
        if name == "network_type" and isinstance(value, str):
            value = value.lower()
        value = super().checked(name, value)
        if name == "network_type" and value not in (None, *architectures.AUTOENCODERS):
            if hint := did_you_mean(value, architectures.AUTOENCODERS):
                raise SettingError(f"--network_type must be binary, large or small, not {value!r}.{hint}")
            return "small"  # as in the original, any other word means this
        return value

    @classmethod
    def explicit(cls, typed: Mapping[str, Any], ranks: int = 1) -> dict[str, Any]:
        typed = dict(typed)
        if typed.keys() >= _KEYS_OF_A_SHIPPED_FILE and not typed.keys() & {"model", "preset"}:
            latent = "pixel_vae" if typed.keys() & {"phase", "nr_resnet"} else "conv_vae"
            typed["model"] = latent if typed.keys() & {"z_dim", "phase"} else "bidirectional"
            log.info("The settings are those of the original's %s (see --model).", typed["model"])
        if "reg_type" in typed and typed["reg_type"] is None:
            typed["reg_type"] = "none"
        if typed.get("one_stage"):
            typed["phase"] = "ce"
        if not cls.checked("nr_gpu", typed.get("nr_gpu", 0)):
            typed.pop("nr_gpu", None)
            if typed.get("gpus") is not None and ranks == 1:
                typed["nr_gpu"] = len(str(typed["gpus"]).split(","))
        return super().explicit(typed, ranks)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(**self._named_data())
        self._fill(**presets.defaults(self.model, self.network_type, self.phase, self.reg_type))
        if self.one_stage:
            object.__setattr__(self, "phase", "ce")
        self._check_architecture()
        self._check_objective()
        for name in ("data_set", "exp_name"):
            if not re.fullmatch(r"\w[\w .+=-]*", getattr(self, name)):
                raise SettingError(f"--{name} names files, so it must be a plain word.")
        if self.gpus and not re.fullmatch(r"[\w-]+(,[\w-]+)*", self.gpus):
            raise SettingError(f"--gpus must be a list such as 0,1, not {self.gpus!r}.")

    def _fill(self, **values: Any) -> None:
        for name, value in values.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)

    def _named_data(self) -> dict[str, Any]:
        """What follows from the data's name. For a path, the images decide."""
        if self.model == "mse_vae":
            size = self.img_size or {None: 128, "sample": 32}.get(self.data)
            return {
                "img_size": size,
                "data_set": "sample" if self.data == "sample" else f"celeba{size or ''}",
            }
        kind = self.network_type or ("binary" if self.model == "binary_pixelcnn" else None)
        if kind is None and self.img_size is not None:
            kind = "binary" if self.img_size == 28 else "large"
        if self.data in (None, "sample"):
            kind = kind or ("binary" if self.data or self.data_set == "binarized-mnist" else "large")
            name = self.data or ("binarized-mnist" if kind == "binary" else "celeba")
            return {"network_type": kind, "img_size": 28 if kind == "binary" else 32, "data_set": name}
        return {"network_type": kind, "data_set": "data"}

    def _check_architecture(self) -> None:
        size, kind = self.img_size, self.network_type
        if self.model == "mse_vae":
            if size is not None and (size < 8 or size > 256 or size & (size - 1)):
                raise SettingError(f"mse_vae needs an --img_size of 8, 16, ... or 256, not {size}.")
            if self.binary:
                raise SettingError("mse_vae has no --network_type binary.")
        elif not self.has_latents:
            if size is not None and size % 4:
                raise SettingError(f"{self.model} needs an --img_size that is a multiple of 4, not {size}.")
            if self.model == "binary_pixelcnn" and not self.binary:
                raise SettingError(f"binary_pixelcnn needs --network_type binary, not {kind}.")
        elif self.model == "conv_vae" and kind == "small":
            raise SettingError("conv_vae needs --network_type large or binary.")
        elif kind is not None and size not in (None, architectures.AUTOENCODERS[kind].img_size):
            raise SettingError(
                f"{self.model} has no {kind} network for --img_size {size}: --network_type binary takes "
                "28x28 images, and large takes 32x32. --resize 32 converts others."
            )

    def _check_objective(self) -> None:
        if self.model != "pixel_vae" and self.phase == "ce":
            raise SettingError(f"--phase ce and --one_stage are for pixel_vae, not {self.model}.")
        if self.model == "mse_vae" and self.reg_type != "kld":
            raise SettingError(f"mse_vae has only --reg_type kld, not {self.reg_type}.")
        if self.trains and self.has_latents and self.batch_size == 1 and "tc" in str(self.reg_type):
            raise SettingError(
                f"--reg_type {self.reg_type} compares the images of a tower's batch with one another, "
                "so it needs a --batch_size of at least 2."
            )

    @property
    def binary(self) -> bool:
        return self.network_type == "binary"

    @property
    def has_latents(self) -> bool:
        return self.model.endswith("_vae")

    @property
    def scores_every_pixel(self) -> bool:
        """Otherwise the loss covers the hidden pixels only."""
        return self.model in ("mse_vae", "binary_pixelcnn") or (self.model, self.phase) == (
            "pixel_vae",
            "pvae",
        )

    @property
    def trains(self) -> bool:
        return self.mode == "train"

    @property
    def visible_gpus(self) -> str | None:
        return self.gpus

    @property
    def legacy_checkpoint(self) -> str:
        fixed = {"mse_vae": "params_celeba.ckpt", "binary_pixelcnn": "params.ckpt"}
        return fixed.get(self.model, f"params_{self.data_set}.ckpt")
