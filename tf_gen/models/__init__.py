"""The table of families. Each is a folder with `config`, `network`, `training` and `inference`."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import Any

from tf_gen.settings.config import Figure


@dataclass(frozen=True)
class Family:
    """Its trainer is `train_<name>`. The classes are imported when they are asked for."""

    name: str
    package: str

    @property
    def trainer(self) -> str:
        return f"train_{self.name}"

    def _room(self, module: str) -> Any:
        return importlib.import_module(f"{__name__}.{self.package}.{module}")

    @property
    def config(self) -> Any:
        return self._room("config").Config

    @property
    def training(self) -> Any:
        return self._room("training").Training

    @property
    def model(self) -> Any:
        return self._room("inference").Model

    @property
    def modes(self) -> Any:
        """The function that takes an `Invocation`, and does what the original's trainer does other than train."""
        return self._room("verbs").run


# `tf_gen.load` takes the first family that recognises a checkpoint.
FAMILIES = (
    Family("dual", "dual"),
    Family("pixelcnn", "pixelcnn"),
    Family("pixelsnail", "pixelsnail"),
    Family("glow", "glow"),
    Family("glow_joint", "glow_joint"),
    Family("mmd_gan", "mmd_gan"),
    Family("genegan", "gene_gan"),
    Family("dnagan", "dna_gan"),
    Family("vae", "vae"),
)


@dataclass(frozen=True)
class PublishedRun:
    """One of an original's documented runs."""

    family: Family
    preset: str
    figure: Figure


def published_runs() -> dict[str, PublishedRun]:
    """By `<family>_<preset>`."""
    return {
        f"{family.name}_{preset}": PublishedRun(family, preset, family.config.FIGURES.get(preset, Figure()))
        for family in FAMILIES
        for preset in family.config.PRESETS
        if preset not in ("demo", "tiny")
    }
