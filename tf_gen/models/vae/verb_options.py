"""The family's own flags for `tf_gen sample`, `inpaint`, `evaluate` and `edit`."""

from __future__ import annotations

from dataclasses import dataclass

from tf_gen.settings.config import WritingOptions
from tf_gen.settings.options import Options, option


@dataclass(frozen=True)
class EvaluateOptions(Options):
    mask: str | None = option(
        None, is_input=True, help="what to hide: a name or a file (default: the run's --mask_type)"
    )
    samples: int | None = option(
        None, at_least=1, help="add the importance-weighted bound from N codes an image"
    )


@dataclass(frozen=True)
class EditOptions(WritingOptions):
    data: str | None = option(
        None, is_input=True, help="images in any supported form (default: the run's own)"
    )
    split: str | None = option(None, help="train, valid, test or all (default: test, or all if unsplit)")
    resize: int | None = option(None, at_least=1, help="crop to a square, then resize to this side")
    channels: int | None = option(None, choices=(1, 3), help="convert to grey or to RGB")
    image_id: int = option(0, at_least=0, help="the image whose latent code is traversed")
    mask: str | None = option(
        None, is_input=True, help="redraw only this region: a name or a file (default: every pixel)"
    )
    coordinates: tuple[int, ...] | None = option(None, at_least=0, help="a row for each (default: all)")
    traversal_range: tuple[float, float] = option((-6.0, 6.0), help="the first and the last value")
    num_traversal_step: int = option(13, at_least=1, help="values in a row")
    seed: int = option(0, at_least=0, help="of the mask and the pixels' noise")
    temperature: float = option(1.0, at_least=0, help="scales the pixels' noise")
    output: str = option("traversal.png", "-o", help="F.png (a sheet), F.gif, F.npz, F.npy or DIR/")
