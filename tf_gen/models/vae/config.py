"""The settings of the five models. One that is not given takes the value that the original ships."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tf_gen.checkpoints import catalog
from tf_gen.errors import DataError, NotFoundError, SettingError, did_you_mean
from tf_gen.models.vae import architectures, presets
from tf_gen.models.vae.verb_options import EditOptions, EvaluateOptions
from tf_gen.settings.config import RunConfig, SamplingOptions, Shapes
from tf_gen.settings.options import Options, Role, derived, option

if TYPE_CHECKING:
    from tf_gen.data.formats.common import ReadOptions
    from tf_gen.data.image_set import Dataset
    from tf_gen.data.masks import Masks
    from tf_gen.data.splits import TrainingData

log = logging.getLogger(__name__)

WEIGHTS, RUN, FREE = Role.WEIGHTS, Role.RUN, Role.FREE
MODELS = ("conv_vae", "pixel_vae", "bidirectional", "mse_vae", "binary_pixelcnn")
REGULARISERS = ("none", "kld", "mmd", "tc", "info-tc", "tc-dwmmd", "mmd-tc")
MODES = ("train", "test", "inpainting", "traverse", "inspect")
NO_MASK = "none"
_CLASS_NAMES = {
    "ConvVAE": "conv_vae",
    "ControlledConvPixelVAE": "pixel_vae",
    "BidirectionalPixelCNN": "bidirectional",
}
# Every one of the original's JSON files has these keys. None names its model: the script did.
_KEYS_OF_A_SHIPPED_FILE = {"img_size", "network_type", "data_set", "mask_type", "sample_range"}


def _ours(default: Any, help: str, role: Role = Role.NOTED, **limits: Any) -> Any:
    return option(default, help=help, role=role, original=False, **limits)


@dataclass(frozen=True)
class Config(RunConfig):
    """Train a VAE, the controllable PixelVAE or a PixelCNN to complete images.

    A flag that shows no default takes the value shipped for the model and the data; --dry_run prints them.
    """

    FAMILY: ClassVar[str] = "vae"
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = presets.PRESETS
    FOLDER_SETTING: ClassVar[str | None] = "save_dir"
    LOAD_FLAG: ClassVar[str] = "--load_params"
    VERB_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {
        "sample": SamplingOptions,
        "inpaint": SamplingOptions,
        "evaluate": EvaluateOptions,
        "edit": EditOptions,
    }

    model: str = _ours("pixel_vae", "what to train", WEIGHTS, choices=MODELS)
    img_size: int | None = option(None, "-is", at_least=4, role=WEIGHTS, help="the side of the images")
    network_type: str | None = option(
        None, "-ns", role=WEIGHTS, help="binary (28x28), large (32x32), or for pixel_vae also small (32x32)"
    )
    data_set: str | None = option(
        None, "-ds", role=FREE, help="celeba, church_outdoor or binarized-mnist; with --data it names files"
    )
    data_dir: str = option("./data", role=FREE, help="where --data_set lies")
    save_dir: str = option("./runs/vae", "-sd", role=FREE, help="the run folder")
    exp_name: str = option("default", "-en", role=FREE, help="pictures go to <save_dir>/results/<exp_name>")
    batch_size: int | None = option(None, "-bs", at_least=1, help="images per tower")
    learning_rate: float | None = option(None, "-lr", above=0, help="constant")
    nonlinearity: str = option(
        "elu", "-n", choices=("relu", "elu", "tanh", "sigmoid"), role=WEIGHTS, help="of the hidden layers"
    )
    save_interval: int | None = option(None, "-si", at_least=1, role=FREE, help="epochs between saves")
    mask_type: str | None = option(None, "-mt", help="what to hide: a name such as random_rec, or a file")
    sample_range: float = option(
        1.0, "-sr", at_least=0, role=FREE, help="a colour is drawn within this many scales of its mean"
    )
    nr_logistic_mix: int = option(10, "-nlm", at_least=1, role=WEIGHTS, help="components of the mixture")
    nr_resnet: int | None = option(None, "-nr", at_least=1, role=WEIGHTS, help="pairs of gated blocks")
    nr_filters: int | None = option(None, "-nf", at_least=1, role=WEIGHTS, help="channels of the PixelCNNs")
    z_dim: int | None = option(None, "-zd", at_least=1, role=WEIGHTS, help="latent coordinates")
    reg_type: str | None = option(None, "-rt", choices=REGULARISERS, help="the regulariser")
    beta: float | None = option(None, "-b", at_least=0, help="the regulariser's weight")
    lam: float | None = option(None, at_least=0, help="free bits: the floor under kld or mmd")
    phase: str = option("pvae", "-p", choices=("pvae", "ce"), role=RUN, help="of pixel_vae")
    pvae_dir: str | None = option(None, "-pd", role=FREE, help="the pvae run that phase ce starts from")
    one_stage: bool = option(False, "-os", role=RUN, help="train all four networks at once, as in phase ce")
    mode: str = option("train", "-um", choices=MODES, role=FREE, help="what to do")
    gpus: str | None = option(None, "-g", role=FREE, help="the visible GPUs, such as 0,1: a tower on each")
    nr_gpu: int = option(1, "-ng", at_least=0, help="towers in each process, with or without GPUs")
    seed: int = option(1, "-s", at_least=0, below=2**31, role=RUN, help="the seed of everything")
    load_params: bool = option(False, "-lp", role=FREE, help="go on from <save_dir>/params_<data_set>.ckpt")
    debug: bool = option(False, "-d", help="train on two batches (mse_vae: on the test images)")
    max_epochs: int | None = _ours(None, "where the run ends", FREE, at_least=0)
    dropout_p: float = _ours(0.5, "probability of dropping, in the PixelCNNs", at_least=0, below=1)
    tc_population: int = _ours(10000, "the data set size that mi and tc assume", at_least=2)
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
        if typed.get("mask_type") not in (None, NO_MASK):
            from tf_gen.data.masks import check_source

            check_source(cls.checked("mask_type", typed["mask_type"]), "--mask_type")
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
        """What follows from the data's name. For a path, `for_data` decides."""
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
                "28x28 images, and large takes 32x32. `tf_gen prepare --resize 32` converts others."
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

    @classmethod
    def shown_by(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return architectures.shown_by(shapes)

    def checkpoint_in(self, folder: Path, flag: str) -> Path:
        """A run's newest checkpoint, the original's for this data set, or the only one there."""
        named = folder / self.legacy_checkpoint
        if catalog.exists(named) and not catalog.own_checkpoints(folder):
            return named
        try:
            catalog.candidates(folder)
        except NotFoundError as error:
            raise NotFoundError(f"{flag}: there is no checkpoint in {folder}.") from error
        return folder

    def seed_checkpoint(self) -> Path | None:
        from tf_gen.checkpoints.folder import RunFolder

        if self.load_params:
            return self.checkpoint_in(self.folder, "--load_params")
        if self.phase != "ce" or self.one_stage or self.init_from or RunFolder(self.folder).originals():
            return None
        if not self.pvae_dir:
            raise SettingError(
                "--phase ce starts from a run of phase pvae: name it with --pvae_dir, or use --one_stage."
            )
        return self.checkpoint_in(Path(self.pvae_dir).expanduser(), "--pvae_dir")

    def open_masks(self, size: tuple[int, int], source: str | None = None) -> Masks:
        """Those of `source` (a --mask), or else of --mask_type."""
        from tf_gen.data.masks import Masks

        name, flag = (source, "--mask") if source else (str(self.mask_type), "--mask_type")
        if name == NO_MASK and not self.scores_every_pixel:
            raise SettingError(f"{flag} none hides nothing, and this model is scored on hidden pixels.")
        must_hide = name != NO_MASK and self.model != "mse_vae"
        return Masks("transparent" if name == NO_MASK else name, size, flag, must_hide)

    def open_default_data(self) -> Dataset:
        from tf_gen.models.vae.data import open_named

        name = "celeba" if self.model == "mse_vae" else str(self.data_set)  # there it only names pictures
        return open_named(name, Path(self.data_dir).expanduser(), self.img_size or 32)

    def _binarises(self, shape: tuple[int, ...]) -> bool:
        return self.binary if self.network_type else tuple(shape) == (28, 28, 1)

    def open_data(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        from tf_gen.models.vae.data import as_binary

        dataset = super().open_data(source, options)
        shape = dataset.split().shape
        return as_binary(dataset) if self._binarises(shape) and shape[2] == 1 else dataset

    def adapt_sample(self, dataset: Dataset) -> Dataset:
        from tf_gen.models.vae.data import adapted_sample

        return adapted_sample(dataset, self.img_size or 28, 1 if self.binary else self.channels or 3)

    def for_data(self, data: TrainingData) -> Config:
        height, width, channels = shape = data.train.shape
        binary = self._binarises(shape)
        size, wanted = self.img_size or height, 1 if binary else self.channels or channels
        if shape != (size, size, wanted):
            raise DataError(
                f"The images are {height}x{width}x{channels}, but this {self.model} takes "
                f"{size}x{size}x{wanted} (see --img_size and --network_type). "
                f"`tf_gen prepare --resize {size} --channels {wanted}` converts them."
            )
        kind = self.network_type or ("binary" if binary else "large")
        config = self.replace(image_shape=shape, img_size=size, channels=channels, network_type=kind)
        config.open_masks((size, size))
        return config
