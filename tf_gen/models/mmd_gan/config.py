"""The settings of MMD-GAN. The flags and their defaults are the fork's; the presets are the paper's."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from tf_gen.errors import DataError, NotFoundError, SettingError
from tf_gen.metrics.protocols import INCEPTION_HELP, PROTOCOLS
from tf_gen.models.mmd_gan import published
from tf_gen.models.mmd_gan.architecture import (
    FIRST,
    INITIALIZERS,
    LAST,
    LAYOUTS,
    NORM_MODES,
    Design,
    checked_dictionary,
    read_dictionary,
)
from tf_gen.models.mmd_gan.loss_types import check_loss, formula_of
from tf_gen.models.mmd_gan.schedules import Schedule
from tf_gen.settings.config import Figure, RunConfig, WritingOptions
from tf_gen.settings.options import (
    MOST_BATCH,
    MOST_IMAGES,
    Options,
    Role,
    option,
    our_option,
)


@dataclass(frozen=True)
class EditOptions(WritingOptions):
    rows: int = option(8, at_least=1, at_most=1000, help="pairs of samples to interpolate between")
    points: int = option(9, "-n", at_least=2, at_most=1000, help="pictures in each row")
    seed: int = option(0, at_least=0, help="row i goes from sample i of this seed to sample i + 1")
    label: str | None = option(None, help="the class, by name or number (default: each in turn)")
    output: str = option("edited.png", "-o", help="F.png, F.gif, F.npz or DIR/")


WEIGHTS, RUN, FREE = Role.WEIGHTS, Role.RUN, Role.FREE
OPTIMIZERS = ("adam", "rmsprop", "momentum", "sgd")
_PAPER_NETWORKS = {"cifar": "cifar10", "stl": "stl10", "celebA": "celeba", "lsun": "lsun"}
_SPELLINGS: dict[str, Mapping[str, str]] = {
    "image_format": LAYOUTS,
    "spectral_norm_mode": NORM_MODES,
    **{f"architecture_{net}_key": {"diminuitive": "dim"} for net in ("gen", "dis")},
    **{
        f"optimizer_{net}": {x: x.lower() for x in ("Adam", "RMSProp", "Momentum", "SGD")}
        for net in ("gen", "dis")
    },
}


_UNNAMED_SCORE = "The workbook does not name this score; we take it to be FID."


def _figure(fid: float, count: int, remark: str | None = None) -> Figure:
    source = "the authors' Results_rep.xlsx, k = 64, at their script's rates"
    protocol = {"protocol": "mmd_gan", "samples": 781 * 64}
    return Figure("fid", fid, source, remark=remark, split="train", count=count, protocol=protocol)


def _paper(dataset: str, lr_dis: float, lr_gen: float) -> dict[str, Any]:
    shared = {
        "batch_size": 64,
        "n_iterations": 8,
        "save_per_step": 12500,
        "query_step": 1000,
        "total_towers": 1,
        "hold_out": False,
    }
    return {
        "dataset": dataset,
        "architecture": _PAPER_NETWORKS[dataset],
        "lr_dis": lr_dis,
        "lr_gen": lr_gen,
        **shared,
    }


@dataclass(frozen=True)
class ScoringOptions(Options):
    inception: str | None = option(None, help=f"also give IS, FID and KID, by {INCEPTION_HELP}")
    protocol: str | None = option(
        None, choices=tuple(PROTOCOLS), help="of IS, FID and KID (default: mmd_gan)"
    )
    reference: str | None = option(
        None, is_input=True, help="an npz whose `mu` and `sigma` stand for the real images in FID"
    )
    samples: int | None = option(
        None, at_least=2, at_most=MOST_IMAGES, help="for IS, FID and KID (default: as many as real images)"
    )


@dataclass(frozen=True)
class Config(RunConfig):
    """Train MMD-GAN: a DCGAN pair with spectral normalisation, and the repulsive or another loss."""

    FAMILY: ClassVar[str] = "mmd_gan"
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = ("*_log/*/*.png", "*_log/*/*.npz", "*_log/*/scores_*.json")
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {
        "evaluate": ScoringOptions,
        "edit": EditOptions,
    }
    FIGURES: ClassVar[Mapping[str, Figure]] = {
        "cifar10": _figure(17.00, 50000, "The paper's abstract gives 16.21."),
        "stl10": _figure(37.16, 100000),
        "celeba": _figure(6.81, 9 * 22511, _UNNAMED_SCORE),
        "lsun": _figure(16.01, 61 * 49722, _UNNAMED_SCORE),
        "fashion": Figure(source="our trained model fashion_mmd_gan", cost="22 minutes of one CPU core"),
    }
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "cifar10": _paper("cifar", 5e-4, 2e-4),
        "stl10": _paper("stl", 2e-4, 2e-4),
        "celeba": _paper("celebA", 1e-4, 2e-4),
        "lsun": _paper("lsun", 2e-4, 1e-4),
        "fashion": {
            "dataset": "fashion",
            "valid": "2000",
            "total_towers": 1,
            "d_enc": 16,
            "batch_size": 64,
            "lr_dis": 1e-3,
            "lr_gen": 1e-3,
            "save_per_step": 500,
            "n_iterations": 8,
        },
        "demo": {
            "data": "sample",
            "d_enc": 16,
            "batch_size": 64,
            "lr_dis": 1e-3,
            "lr_gen": 1e-3,
            "save_per_step": 500,
            "max_steps": 1000,
        },
        "tiny": {
            "data": "sample",
            "architecture_gen_key": "tiny",
            "architecture_dis_key": "tiny",
            "batch_size": 16,
            "lr_dis": 2e-3,
            "lr_gen": 2e-3,
            "max_steps": 40,
        },
    }

    dataset: str = option(
        "mnist",
        "-data",
        choices=("mnist", "fashion", *_PAPER_NETWORKS),
        role=FREE,
        names_data=True,
        help="data and networks",
    )
    filename: str | None = option(
        None, "-file", role=FREE, incidental=True, help="outputs are called <dataset>_<filename>"
    )
    loss_type: str = option(
        "rep", "--loss-type", "-loss", role=RUN, help="rep, rmb, mmd_g, hinge, rep_gp, ..."
    )
    optimizer_dis: str = option("adam", "-opt_dis", choices=OPTIMIZERS, role=RUN, help="the discriminator's")
    optimizer_gen: str = option("adam", "-opt_gen", choices=OPTIMIZERS, role=RUN, help="the generator's")
    imbalanced_update: str | None = option(
        None,
        "--imbalanced-update",
        help="periods such as 1,5 (discriminator first), turns such as 5:1, or dynamic",
    )
    architecture_gen_key: str = option(
        "default",
        "--architecture-gen-key",
        "-archg",
        choices=published.FORK_KEYS,
        role=WEIGHTS,
        help="built in",
    )
    architecture_dis_key: str = option(
        "default",
        "--architecture-dis-key",
        "-archd",
        choices=published.FORK_KEYS,
        role=WEIGHTS,
        help="built in",
    )
    lr_dis: float = option(
        5e-4, "--lr-dis", "-lr-dis", above=0, alias="learning_rate", help="the discriminator's learning rate"
    )
    lr_gen: float = option(
        2e-4, "--lr-gen", "-lr-gen", above=0, alias="learning_rate", help="the generator's learning rate"
    )
    lr_end: float = option(1e-7, "--lr-end", "-lr-end", above=0, help="of sgd and momentum, at step 100,000")
    rep_weight_0: float = option(0.0, "--rep-weight-0", "-rep-w1", help="of the cross term in rep and rmb")
    rep_weight_1: float = option(-1.0, "--rep-weight-1", "-rep-w2", help="of the real term: 1 less than that")
    batch_size: int = option(
        128, "--batch-size", "-bs", at_least=1, at_most=MOST_BATCH, uses_memory=True, help="images per tower"
    )
    save_per_step: int = option(1000, "--save-per-step", at_least=1, role=FREE, help="steps in a round")
    n_iterations: int = option(4, "--n-iterations", "-n-it", at_least=0, role=Role.END, help="rounds")
    query_step: int = option(250, "--query-step", "-qstep", at_least=1, role=FREE, help="steps between lines")
    n_threads: int = option(7, "--n-threads", at_least=1, role=FREE, at_most=1024, help="has no effect")
    n_fid_batches: int = option(781, "--n-fid-batches", at_least=1, role=FREE, help="for --compute-fid")
    d_enc: int | None = option(
        None,
        "--d-enc",
        "-d",
        at_least=1,
        role=WEIGHTS,
        at_most=MOST_BATCH,
        help="scores per image (default: 2; the paper's 16)",
    )
    n_class: int | None = option(
        None, "--n-class", at_least=0, role=WEIGHTS, at_most=MOST_BATCH, help="for conditional layers"
    )
    n_instance: int | None = option(None, "--n-instance", at_least=1, role=FREE, help="images in an epoch")
    seed: int = option(0, "-seed", at_least=0, below=2**31, role=RUN, help="the seed of everything")
    mog_type: str | None = option(
        None,
        "--mog-type",
        "-mog",
        role=RUN,
        help="train against a mixture: map, map_lhs, nowlan, sklearn, ...",
    )
    cov_type: str = option(
        "full", "--cov-type", "-cov", choices=("full", "diag", "spherical"), role=RUN, help="of the mixture"
    )
    n_comp: int = option(
        5, "--n-comp", "-n-comp", at_least=1, role=RUN, at_most=1024, help="components of the mixture"
    )
    em_steps: int = option(1, "--em-steps", "-em", at_least=1, help="of scikit-learn, on each batch")
    reg_covar: float | None = option(None, "--reg-covar", at_least=0, help="added to the mixture's variances")
    decay_gamma: float | None = option(
        None, "--decay-gamma", "-decay", at_least=0, at_most=1, help="of the sums of the nowlan mixture"
    )
    re_init_step: int | None = option(
        None, "--re-init-step", at_least=0, help="start the mixture afresh there"
    )
    debug_mode: bool = option(False, "--debug-mode", role=Role.COMMAND, help="the same as --trace")
    sample_same_class: bool = option(False, "--sample-same-class", help="each batch comes from one class")
    compute_fid: bool = option(
        False, "--compute-fid", "-fid", role=FREE, help="IS, FID and KID after each round"
    )
    stop_snorm_grads: bool = option(False, "--stop-snorm-grads", help="no gradient through the spectral norm")
    train_without_mog: bool = option(False, "--train-without-mog", help="keep the mixture, and do not use it")
    fix_cov: bool = option(False, "--fix-cov", help="keep the mixture's covariances at 1")
    fix_pi: bool = option(False, "--fix-pi", help="keep the mixture's weights equal")
    map_em: bool = option(False, "--map-em", help="fit the mixture with priors")
    store_encodings: bool = option(False, "--store-encodings", role=FREE, help="write scores and the mixture")

    architecture: Any = our_option(
        None, role=WEIGHTS, help=f"a JSON file of the dictionary, or {', '.join(published.PAPER_SIZES)}"
    )
    image_format: str = our_option(
        FIRST, choices=(FIRST, LAST), role=WEIGHTS, help="of the dictionary, checkpoints and records"
    )
    spectral_norm_mode: str = our_option(
        "default",
        choices=("default", "sn_paper"),
        role=WEIGHTS,
        help="the convolution's own norm, or its reshaped kernel's",
    )
    weight_initializer: str = our_option("default", choices=INITIALIZERS, role=WEIGHTS, help="of the kernels")
    mmd_g_scale: float | None = our_option(
        None, at_least=0, help="the penalty's weight (default: 0.1; wasserstein 10)"
    )
    data_dir: str = our_option(
        "./data",
        role=FREE,
        incidental=True,
        names_data=True,
        help="where --dataset lies, or is downloaded to",
    )
    inception: str | None = our_option(None, role=FREE, help=f"for --compute-fid: {INCEPTION_HELP}")
    slot_names: str = our_option(
        "upstream", choices=("upstream", "fork"), role=FREE, help="Adam_0 or Adam_dis in checkpoints"
    )

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        if name == "architecture" and value is not None:
            if not isinstance(value, str | os.PathLike):
                return checked_dictionary(value)
            if value in published.PAPER_SIZES:
                return value
            if not Path(value).expanduser().is_file():
                names = ", ".join(published.PAPER_SIZES)
                raise NotFoundError(f"--architecture {value} is neither a JSON file nor one of {names}.")
            return read_dictionary(Path(value).expanduser())
        if name == "imbalanced_update" and isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        if name in _SPELLINGS and isinstance(value, str):
            value = _SPELLINGS[name].get(value, value)
        return super().checked(name, value)

    @classmethod
    def for_loading(cls, typed: Mapping[str, Any]) -> dict[str, Any]:
        """`SNGan` calls the number of classes num_class."""
        return super().for_loading(
            {"n_class" if name == "num_class" else name: x for name, x in typed.items()}
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "architecture", self.architecture or _PAPER_NETWORKS.get(self.dataset))
        object.__setattr__(self, "trace", self.trace or self.debug_mode)
        if self.filename is not None and not re.fullmatch(r"[\w.+-]+", self.filename):
            raise SettingError(f"--filename names files, so it must be a plain word, not {self.filename!r}.")
        check_loss(self.loss_type, self.rep_weights, self.batch_size, self.trains_against_mixture)
        Schedule.parse(self.imbalanced_update)
        for optimizer, rate in ((self.optimizer_dis, self.lr_dis), (self.optimizer_gen, self.lr_gen)):
            if optimizer in ("sgd", "momentum") and self.lr_end >= rate:
                raise SettingError(f"{optimizer} decays its rate of {rate}, so --lr-end must be below that.")
        if self.design.image_shape[2] not in (1, 3):
            raise SettingError(
                f"In {self.image_format} order (see --image_format), the architecture's `input` has "
                f"{self.design.image_shape[2]} channels; images have 1 or 3."
            )

    @functools.cached_property
    def design(self) -> Design:
        dictionary, layout = self.architecture, self.image_format
        if dictionary is None:
            image = (*self.image_shape, 1)[:3] if self.image_shape else published.MNIST_SHAPE
            keys = self.architecture_gen_key, self.architecture_dis_key
            dictionary = published.fork_networks(*keys, self.d_enc, image, layout)
        elif isinstance(dictionary, str):
            dictionary = published.paper_networks(dictionary, self.d_enc, layout)
        return Design.of(dictionary, layout, self.spectral_norm_mode, self.weight_initializer, self.n_class)

    @property
    def classes(self) -> int | None:
        return self.design.classes

    @property
    def rep_weights(self) -> tuple[float, float]:
        return self.rep_weight_0, self.rep_weight_1

    @property
    def trains_against_mixture(self) -> bool:
        return self.mog_type is not None and not self.train_without_mog

    @property
    def name(self) -> str:
        return f"{self.dataset}_{self.filename}" if self.filename else self.dataset

    @property
    def sub_folder(self) -> str:
        """The fork's, or for a paper's preset that of its script."""
        text = f"{self.loss_type}_{self.lr_dis:.0e}_{self.lr_gen:.0e}"
        if self.preset in published.PAPER_SIZES:
            text = f"sngan_{text}_k{self.design.discriminator[0].act_k or 1:.3g}"
        repulsive = formula_of(self.loss_type) in ("rep", "rmb")
        return f"{text}_{self.rep_weight_0:.1f}_{self.rep_weight_1:.1f}" if repulsive else text

    def legacy_folder(self, kind: str) -> Path:
        """Within the run folder. `kind` is ckpt or log."""
        return Path(f"{self.name}_{kind}", self.sub_folder)

    @property
    def folder(self) -> Path:
        return Path("runs", self.name) if self.filename and not self.run_dir else super().folder

    def check_images(self, shape: tuple[int, ...]) -> None:
        if tuple(shape) != self.design.image_shape:
            found, wanted = ("x".join(map(str, x)) for x in (shape, self.design.image_shape))
            raise DataError(
                f"The images are {found}, but the networks take {wanted}. "
                "--resize and --channels convert them."
            )
