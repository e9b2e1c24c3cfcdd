"""The flags that say how images are read. Every trainer and every subcommand that reads images takes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tf_gen.settings.options import (
    Options,
    Role,
    derived,
    our_option,
)

if TYPE_CHECKING:
    from tf_gen.data.options import ReadOptions


@dataclass(frozen=True)
class Reading(Options):
    """These may change when a run resumes, since the data's fingerprint shows whether the images have."""

    resize: str | None = our_option(
        None,
        role=Role.FREE,
        uses_memory=True,
        help="a size such as 32 or 48x64: crop to its proportions, then resize",
    )
    # The name `channels` is taken: in several families it is the number of channels that the weights model.
    to_channels: int | None = our_option(
        None, long_flag="--channels", choices=(1, 3), role=Role.FREE, help="convert to grey or to RGB"
    )
    labels: str | None = our_option(
        None,
        role=Role.FREE,
        is_input=True,
        help="where the classes are: folders, numbers, attributes, none, FILE, FILE:COLUMN or :COLUMN",
    )
    pixel_range: str | None = our_option(
        None, role=Role.FREE, help="the values of black and white, such as 0,1 or -1,1 or 0,4095"
    )
    layout: str | None = our_option(
        None,
        role=Role.FREE,
        help="what the data leaves in doubt: splits or classes, axes such as NCHW, a size such as 32x48, "
        "images=KEY, skip=PATTERN, AB or BA, and others (see docs/data.md)",
    )
    skip_damaged: bool = our_option(False, role=Role.FREE, help="leave out pictures that cannot be decoded")
    damaged_pictures: tuple[str, ...] = derived((), role=Role.FREE, help="those that the run has found")

    @classmethod
    def checked(cls, name: str, value: Any) -> Any:
        """In Python and in JSON, a size or a range may be a pair of numbers."""
        if name in ("resize", "pixel_range") and isinstance(value, tuple | list):
            value = ("x" if name == "resize" else ",").join(map(str, value))
        return super().checked(name, value)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resize or self.pixel_range or self.layout:
            self.read_options()  # A mistake is reported before TensorFlow starts.

    def inputs(self) -> list[str]:
        label_file, _ = self.read_options().label_source
        return [*super().inputs(), label_file] if label_file else super().inputs()

    def read_options(self) -> ReadOptions:
        from tf_gen.data.options import Layout, ReadOptions, parse_range, parse_size

        return ReadOptions(
            parse_size(self.resize) if self.resize else None,
            self.to_channels,
            labels=self.labels,
            pixel_range=parse_range(self.pixel_range) if self.pixel_range else None,
            layout=Layout.parse(self.layout) if self.layout else Layout(),
            skip_damaged=self.skip_damaged,
            known_damaged=self.damaged_pictures,
        )
