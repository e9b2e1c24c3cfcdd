"""The settings of DNA-GAN."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.errors import SettingError
from tf_gen.models.gene_gan.config import DEMO, TINY, EditOptions, SwapConfig
from tf_gen.settings.options import Options, Role, derived, option, our_option


@dataclass(frozen=True)
class Config(SwapConfig):
    """Train DNA-GAN, which gives each of several attributes its own piece of one code."""

    FAMILY: ClassVar[str] = "dnagan"
    ENCODER: ClassVar[str] = "encoder"
    DECODER: ClassVar[str] = "decoder"
    CRITICS: ClassVar[tuple[str, ...]] = ("D",)
    SIGNED_INPUT: ClassVar[bool] = True
    ATTRIBUTE_SETTING: ClassVar[str] = "attributes"
    DATA_FOLDERS: ClassVar[tuple[str, ...]] = ("align_5p_tfrecords", "align_5p")
    SUBCOMMAND_OPTIONS: ClassVar[Mapping[str, type[Options]]] = {"edit": EditOptions}
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "celeba": {"attributes": ("Bangs", "Eyeglasses"), "own_labels": False, "total_towers": 1},
        "demo": {
            **DEMO,
            "attributes": ("Bar", "Tint"),
            "batch_size": 8,
            "max_steps": 1500,
            "exp_dir": "runs/dnagan",
        },
        "tiny": {**TINY, "attributes": ("Trouser", "Bag"), "exp_dir": "runs/dnagan"},
    }

    attributes: tuple[str, ...] = option(
        (), "-a", role=Role.RUN, help="columns of the table, or classes by their names or numbers"
    )
    max_iter: int = our_option(200000, at_least=0, role=Role.END, help="where the run ends")
    mismatched_labels: bool = our_option(
        False, help="as the original, give the critic the labels of other images"
    )
    own_labels: bool = our_option(
        True, help="score a swapped image under its own labels, which is the default; the original did not"
    )
    attribute_count: int | None = derived(None, help="the number of attributes that the critic scores")

    def __post_init__(self) -> None:
        super().__post_init__()
        count = len(self.attributes)
        if len(set(self.attributes)) < count:
            raise SettingError(f"--attributes names one twice: {' '.join(self.attributes)}.")
        if count and self.attribute_count not in (None, count):
            raise SettingError(
                f"The checkpoint has {self.attribute_count} attributes, but --attributes names {count}."
            )
        if self.piece_count * self.piece_size > self.code_size:
            raise SettingError(
                f"{self.piece_count} attributes of {self.piece_size} channels do not fit in a code of "
                f"{self.code_size}. Set --second_ratio below 1/{self.piece_count}."
            )

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return self.attributes

    @property
    def piece_count(self) -> int:
        """A generator alone does not show how many pieces it was trained with."""
        return len(self.attributes) or self.attribute_count or self.code_size // self.piece_size

    def piece(self, index: int) -> slice:
        return slice(index * self.piece_size, (index + 1) * self.piece_size)
