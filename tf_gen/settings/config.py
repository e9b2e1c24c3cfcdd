"""The flags that every trainer takes, and the base of each family's `Config`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from tf_gen.errors import SettingError, did_you_mean
from tf_gen.outputs import OVERWRITE_HELP
from tf_gen.settings.options import (
    MOST_WIDTH,
    Options,
    Role,
    derived,
    option,
    our_option,
)
from tf_gen.settings.reading import Reading

ConfigT = TypeVar("ConfigT", bound="RunConfig")
Shapes = Mapping[str, tuple[int, ...]]
PRECISIONS = ("float32", "tf32", "bfloat16")
CLUSTERS = ("auto", "alone", "horovod", "mpi4py")


@dataclass(frozen=True)
class Assumed:
    """A setting that a checkpoint does not show, but that the original fixed in its source.

    `allowed` lists the values that a user may give in its place, if the variables restrict them.
    """

    value: Any
    allowed: Sequence[Any] | None = None


@dataclass(frozen=True)
class Unknown:
    """A setting that changes results and that a checkpoint does not show, so the user must give it."""

    allowed: Sequence[Any] | None = None
    # False if only some of a model's methods depend on it. Those call `Model.require`.
    needed_to_load: bool = True


@dataclass(frozen=True)
class Figure:
    """What was published for a preset, and how it was measured. `tf_gen reproduce` reads it."""

    # A key of what `Model.score_images` gives, and its published value.
    score: str | None = None
    value: float | None = None
    source: str = "no published figure is known to us"
    cost: str | None = None
    remark: str | None = None
    # What is scored: by default the test images. Their count, where it is certain, tells other data apart.
    split: str | None = None
    count: int | None = None
    # Keywords of `Model.score_images`.
    protocol: Mapping[str, Any] = field(default_factory=dict)
    # Ends a run whose published command would never end.
    until: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SamplingOptions(Options):
    """For the subcommands that draw from an autoregressive model."""

    method: str = option(
        "cached", choices=("cached", "naive"), help="`naive` is the original's whole pass for each pixel"
    )


@dataclass(frozen=True)
class WritingOptions(Options):
    """The base of each family's flags for `tf_gen edit`."""

    overwrite: bool = option(False, help=OVERWRITE_HELP)


@dataclass(frozen=True)
class RunConfig(Reading):
    FAMILY: ClassVar[str]
    # For a variant, the families that it is derived from. It can start from their weights.
    BASES: ClassVar[tuple[str, ...]] = ()
    # For a family of a user's own, a digest of its files. It is all that format 1 recorded of their code.
    SOURCE: ClassVar[str | None] = None
    # Settings by name. In a published preset, `total_towers` is shared out among the ranks.
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]]
    # By the name of a published preset.
    FIGURES: ClassVar[Mapping[str, Figure]] = {}
    # The original's own flag for the run folder, if it had one.
    FOLDER_SETTING: ClassVar[str | None] = None
    # What a user adds to go on from an original's checkpoint that lies in the run folder.
    LOAD_FLAG: ClassVar[str] = "--init_from"
    # The switch that makes the model conditional, in a family that can be fine-tuned onto other classes.
    CONDITION_SETTING: ClassVar[str | None] = None
    # Patterns of the names that the original writes in a run folder, beside its checkpoints.
    ORIGINAL_FILES: ClassVar[tuple[str, ...]] = ()
    # Further flags of `tf_gen SUBCOMMAND` for this family; they reach the model's method as keywords.
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {}

    preset: str | None = our_option(
        None,
        role=Role.FREE,
        incidental=True,
        help="a published setting, `demo` (minutes) or `tiny` (seconds)",
    )
    data: str | None = our_option(
        None,
        role=Role.FREE,
        is_input=True,
        incidental=True,
        help="images in any supported form; cifar10, mnist or fashion_mnist; or `sample` for the built-in set",
    )
    valid: str | None = our_option(
        None,
        role=Role.FREE,
        is_input=True,
        incidental=True,
        help="choose the best checkpoint on N held-out images, or on a path's (default: the data's validation split)",
    )
    hold_out: bool = our_option(
        True, role=Role.FREE, help="hold test and validation images out of data that has no split"
    )
    mirror: bool = our_option(False, help="flip half of the training images from left to right")
    run_dir: str | None = our_option(
        None, role=Role.COMMAND, help="the run folder; the same command resumes it"
    )
    max_steps: int | None = our_option(
        None, at_least=0, role=Role.END, help="end at this step, in place of any other end"
    )
    init_from: str | None = our_option(
        None, role=Role.START, help="fine-tune: start from this model's weights alone"
    )
    nr_gpu: int = our_option(1, at_least=1, at_most=4096, help="towers in each process, with or without GPUs")
    seed: int = our_option(0, at_least=0, below=2**31, role=Role.RUN, help="the seed of everything")
    precision: str = our_option(
        "float32", choices=PRECISIONS, is_inherited=False, help="of the networks' products"
    )
    jit: bool = our_option(
        False, is_inherited=False, help="compile each tower, and the cached sampler, with XLA"
    )
    cluster: str = our_option("auto", choices=CLUSTERS, role=Role.COMMAND, help="how ranks talk")
    checkpoint_steps: int | None = our_option(
        None, at_least=1, role=Role.FREE, incidental=True, help="also save every N steps"
    )
    eval_steps: int | None = our_option(
        None,
        at_least=1,
        role=Role.FREE,
        help="also score the validation images every N steps, for --step best",
    )
    keep_checkpoints: int = our_option(
        5, at_least=0, role=Role.FREE, incidental=True, help="how many to keep beside the best; 0 keeps all"
    )
    on_nan: str = our_option(
        "stop", choices=("stop", "rollback"), role=Role.FREE, help="what to do when training diverges"
    )
    trace: bool = our_option(False, role=Role.COMMAND, help="take a few steps, and write timeline.json")
    ignore_unused: bool = our_option(
        False,
        role=Role.FREE,
        is_inherited=False,
        help="accept a checkpoint with trained variables that this network does not use",
    )
    same_code: bool = our_option(
        False, role=Role.COMMAND, help="vouch for the code of a variant that an earlier release trained"
    )
    overwrite: bool = our_option(False, role=Role.COMMAND, help=OVERWRITE_HELP)
    image_shape: tuple[int, ...] | None = derived(
        None, at_most=MOST_WIDTH, help="height, width and channels", role=Role.RUN
    )
    class_names: tuple[str, ...] | None = derived(None, help="of a conditional model's labels, in order")
    vector_labels: bool = derived(False, help="whether a conditional model was trained on vectors")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_shape is not None and (
            len(self.image_shape) not in (2, 3) or min(self.image_shape) < 1
        ):
            raise SettingError(f"image_shape must be a height and a width, not {self.image_shape}.")

    @classmethod
    def explicit(cls, typed: Mapping[str, Any], ranks: int = 1) -> dict[str, Any]:
        """The settings that the user chose, by hand or through a preset. Defaults are left out."""
        typed = cls.without_aliases(typed)
        name = typed.get("preset")
        if name is not None and name not in cls.PRESETS:
            hint = did_you_mean(name, cls.PRESETS)
            raise SettingError(f"--preset must be one of {', '.join(cls.PRESETS)}, not {name!r}.{hint}")
        settings = dict(cls.PRESETS[name]) if name else {}
        total = settings.pop("total_towers", None)
        if total is not None and "nr_gpu" not in typed:
            if total % ranks:
                raise SettingError(
                    f"--preset {name} has {total} towers in all, which {ranks} ranks cannot share evenly. "
                    "Change the number of ranks, or give --nr_gpu."
                )
            settings["nr_gpu"] = total // ranks
        elif ranks > 1:
            settings["nr_gpu"] = 1
        settings.update(typed)
        folders = [settings.get(key) for key in ("run_dir", cls.FOLDER_SETTING) if key and key in typed]
        if cls.FOLDER_SETTING and folders:
            if len({Path(str(folder)) for folder in folders}) > 1:
                raise SettingError(f"--run_dir and --{cls.FOLDER_SETTING} name two folders. Give one.")
            settings["run_dir"] = settings[cls.FOLDER_SETTING] = folders[0]
        return {key: cls.checked(key, value) for key, value in settings.items()}

    @classmethod
    def for_loading(cls, typed: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that the keywords of `tf_gen.load` mean. Of a preset, only the architecture counts."""
        chosen = cls.explicit(typed)
        return {k: v for k, v in chosen.items() if k in typed or cls.options()[k].role is Role.WEIGHTS}

    @classmethod
    def data_settings(cls) -> list[str]:
        """The original's own flags that name data."""
        return [name for name, details in cls.options().items() if details.names_data]

    def stored(self) -> dict[str, Any]:
        """What a checkpoint records of these settings. How the towers are shared among ranks is no part of it."""
        training = {name: x for name, x in self.settings(Role.NOTED).items() if name != "nr_gpu"}
        return {
            "family": self.FAMILY,
            "settings": self.settings(Role.WEIGHTS, Role.RUN),
            "training": training,
        }

    @classmethod
    def is_base(cls, state: Mapping[str, Any]) -> bool:
        """Whether a checkpoint with this state is of a base of this variant, and so may lack its variables."""
        return bool(cls.BASES) and state.get("family") != cls.FAMILY

    # These two are fields, and so are stored, only in the families whose weights depend on them.
    @property
    def classes(self) -> int | None:
        """The number of labels of a conditional model."""
        return None

    @property
    def channels(self) -> int | None:
        """The number of image channels that the weights model."""
        return None

    @property
    def folder(self) -> Path:
        own = getattr(self, self.FOLDER_SETTING) if self.FOLDER_SETTING else None
        return Path(self.run_dir or own or f"runs/{self.FAMILY}").expanduser()

    @property
    def trains(self) -> bool:
        """False if a flag of the original asks for something else, which the training's `RUN_MODE` does."""
        return True

    @property
    def block_repeats(self) -> int:
        """How often the network repeats a block at one size."""
        return 1

    @property
    def visible_gpus(self) -> str | None:
        """What CUDA_VISIBLE_DEVICES becomes, for an original with such a flag, if it was typed."""
        return None
