"""The flags that every trainer takes, and what a family's `Config` answers without TensorFlow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from tf_gen.errors import SettingError, did_you_mean
from tf_gen.settings.options import Options, Role, derived, option

if TYPE_CHECKING:
    from tf_gen.data.formats.common import ReadOptions
    from tf_gen.data.image_set import Dataset
    from tf_gen.data.splits import TrainingData

ConfigT = TypeVar("ConfigT", bound="RunConfig")
Shapes = Mapping[str, tuple[int, ...]]
PRECISIONS = ("float32", "tf32", "bfloat16")


@dataclass(frozen=True)
class Assumed:
    """A setting that a checkpoint's variables cannot show: its default, and what else they would allow."""

    value: Any
    allowed: Sequence[Any] | None = None


@dataclass(frozen=True)
class Figure:
    """What was published for a preset, and how it was measured. `tf_gen reproduce` reads it."""

    # A key of what `Model.evaluate` gives, and its published value.
    score: str | None = None
    value: float | None = None
    source: str = "no published figure is known to us"
    cost: str | None = None
    remark: str | None = None
    # What is scored: by default the test images. Their count, where it is certain, tells other data apart.
    split: str | None = None
    count: int | None = None
    # Keywords of `Model.evaluate`.
    protocol: Mapping[str, Any] = field(default_factory=dict)
    # Ends a run whose published command would never end.
    until: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class SamplingOptions(Options):
    """For the verbs that draw from an autoregressive model."""

    method: str = option(
        "cached", choices=("cached", "naive"), help="`naive` is the original's whole pass for each pixel"
    )


def _common(default: Any, help: str, role: Role = Role.FREE, **limits: Any) -> Any:
    return option(default, help=help, role=role, original=False, **limits)


@dataclass(frozen=True)
class RunConfig(Options):
    FAMILY: ClassVar[str]
    # Settings by name. In a published preset, `total_towers` is shared out among the ranks.
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]]
    # By the name of a published preset.
    FIGURES: ClassVar[Mapping[str, Figure]] = {}
    # The original's own flag for the run folder, if it had one.
    FOLDER_SETTING: ClassVar[str | None] = None
    # What a user adds to go on from an original's checkpoint that lies in the run folder.
    LOAD_FLAG: ClassVar[str] = "--init_from"
    # Further flags of `tf_gen VERB` for this family; they reach the model's method as keywords.
    VERB_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {}

    preset: str | None = _common(None, "a published setting, `demo` (minutes) or `tiny` (seconds)")
    data: str | None = _common(None, "images in any supported form, or `sample` for the built-in set")
    valid: str | None = _common(None, "choose the best checkpoint on N held-out images, or on a path's")
    hold_out: bool = _common(True, "test on a tenth of data that has no split; else on the training images")
    run_dir: str | None = _common(None, "the run folder; the same command resumes it")
    max_steps: int | None = _common(None, "end at this step, in place of any other end", at_least=0)
    init_from: str | None = _common(None, "fine-tune: start from this model's weights alone")
    nr_gpu: int = _common(1, "towers in each process, with or without GPUs", Role.NOTED, at_least=1)
    seed: int = _common(0, "the seed of everything", Role.RUN, at_least=0, below=2**31)
    precision: str = _common("float32", "of the networks' products", Role.NOTED, choices=PRECISIONS)
    jit: bool = _common(False, "compile each tower with XLA", Role.NOTED)
    cluster: str = _common("auto", "how ranks talk", choices=("auto", "alone", "horovod", "mpi4py"))
    checkpoint_steps: int | None = _common(None, "also save every N steps", at_least=1)
    keep_checkpoints: int = _common(5, "how many to keep beside the best; 0 keeps all", at_least=0)
    on_nan: str = _common("stop", "what to do when training diverges", choices=("stop", "rollback"))
    trace: bool = _common(False, "take a few steps, and write timeline.json")
    image_shape: tuple[int, ...] | None = derived(None, help="height, width and channels", role=Role.RUN)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.image_shape is not None and (
            len(self.image_shape) not in (2, 3) or min(self.image_shape) < 1
        ):
            raise SettingError(f"image_shape must be a height and a width, not {self.image_shape}.")

    @classmethod
    def explicit(cls, typed: Mapping[str, Any], ranks: int = 1) -> dict[str, Any]:
        """The settings that the user chose, by hand or through a preset. Defaults are left out."""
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

    @property
    def folder(self) -> Path:
        own = getattr(self, self.FOLDER_SETTING) if self.FOLDER_SETTING else None
        return Path(self.run_dir or own or f"runs/{self.FAMILY}").expanduser()

    @property
    def trains(self) -> bool:
        """False if a flag of the original asks for something else, which the family's `modes.run` does."""
        return True

    @property
    def block_repeats(self) -> int:
        """How often the network repeats a block at one size."""
        return 1

    @property
    def visible_gpus(self) -> str | None:
        """What CUDA_VISIBLE_DEVICES becomes, for an original with such a flag, if it was typed."""
        return None

    @classmethod
    def shown_by(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        """The settings that a checkpoint shows, some perhaps `Assumed`. None if it is another family's."""
        raise NotImplementedError

    def seed_checkpoint(self) -> Path | None:
        """The checkpoint that the original's own flags start from. It only seeds a folder that has none."""
        return None

    def open_default_data(self) -> Dataset:
        """The data that the original's own flags name, when there is no --data."""
        raise SettingError("Name the images with --data (`--data sample` is built in).")

    def open_data(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        """A data set as this family reads it: for training, for --valid, and for the verbs."""
        from tf_gen.data.reading import SAMPLE, open_dataset

        if source is None:
            return self.open_default_data()
        dataset = open_dataset(source, options)
        return self.adapt_sample(dataset) if source == SAMPLE else dataset

    def adapt_sample(self, dataset: Dataset) -> Dataset:
        """The built-in 28x28 grey images, padded, repeated or paired as the family needs."""
        return dataset

    def for_data(self: ConfigT, data: TrainingData) -> ConfigT:
        """Fill in what the data decides. Raises if the family cannot train on it."""
        return self.replace(image_shape=data.train.shape)
