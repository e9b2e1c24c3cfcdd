"""The flags of `tf_gen edit`: those of the originals' test.py and vis.py."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tf_gen.errors import SettingError
from tf_gen.settings.config import WritingOptions
from tf_gen.settings.options import option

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
