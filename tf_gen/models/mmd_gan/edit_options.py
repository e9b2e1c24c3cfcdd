"""The family's own flags for `tf_gen edit`."""

from __future__ import annotations

from dataclasses import dataclass

from tf_gen.settings.config import WritingOptions
from tf_gen.settings.options import option


@dataclass(frozen=True)
class EditOptions(WritingOptions):
    rows: int = option(8, at_least=1, at_most=1000, help="pairs of samples to interpolate between")
    points: int = option(9, "-n", at_least=2, at_most=1000, help="pictures in each row")
    seed: int = option(0, at_least=0, help="row i goes from sample i of this seed to sample i + 1")
    label: str | None = option(None, help="the class, by name or number (default: each in turn)")
    output: str = option("edited.png", "-o", help="F.png, F.gif, F.npz or DIR/")
