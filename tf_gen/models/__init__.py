"""The table of families. Each is a folder with `config`, `network`, `model` and `training`."""

from __future__ import annotations

import importlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tf_gen.errors import SettingError
from tf_gen.settings.config import Figure
from tf_gen.settings.naming import named_config


@dataclass(frozen=True)
class Family:
    """A kind of model: its settings, its training, and what `tf_gen.load` returns for it."""

    name: str
    package: str
    # For a family of a user's own. Our classes are imported from `package` when they are asked for.
    own_training: Any = None

    @property
    def trainer(self) -> str:
        return "tf_gen train" if self.own_training else f"train_{self.name}"

    def _module(self, module: str) -> Any:
        return importlib.import_module(f"{__name__}.{self.package}.{module}")

    @property
    def config(self) -> Any:
        return self.model.CONFIG if self.own_training else self._module("config").Config

    @property
    def training(self) -> Any:
        return self.own_training or self._module("training").Training

    @property
    def model(self) -> Any:
        return self.training.MODEL if self.own_training else self._module("model").Model

    @property
    def network(self) -> Any:
        return self.model.NETWORK

    def derive(
        self,
        name: str,
        network: type | None = None,
        loss: Callable[[Any], Any] | None = None,
        config: type | None = None,
        optimizer: type | None = None,
        schedule: Callable[[int, Any], float] | None = None,
        head: type | None = None,
        coupling: type | None = None,
    ) -> Family:
        """Make a variant with a subclass of `self.network`, another loss, or a subclass of `self.config`.

        `optimizer` is a subclass of `extend.Optimizer`. `schedule(step, config)` gives the factor on the base
        learning rates, in place of the family's own warm-up and decay. `head` is a subclass of `extend.Head`,
        for an autoregressive family, and `coupling` one of `extend.Coupling`, for a flow.
        """
        from tf_gen.optim.custom import CustomOptimizer

        if optimizer and not (isinstance(optimizer, type) and issubclass(optimizer, CustomOptimizer)):
            raise SettingError(f"The optimizer of {name} must be a subclass of extend.Optimizer.")
        if name in (self.name, *(family.name for family in FAMILIES)):
            raise SettingError(f"There is already a family called {name}. Give yours another name.")
        network, config = network or self.network, config or self.config
        for word, given in (("network", network), ("config", config)):
            if not (isinstance(given, type) and issubclass(given, getattr(self, word))):
                base = (
                    f"its base family's `{word}`" if self.name else f"extend.{getattr(self, word).__name__}"
                )
                raise SettingError(f"The {word} of {name} must be a subclass of {base}.")
        for word, part in (("head", head), ("coupling", coupling)):
            if part is not None:
                network = _with_part(name, network, word, part)
        losses = (*self.training.LOSSES, *([loss] if loss else []))
        bases = (self.name, *self.config.BASES) if self.name else ()
        settings = named_config(config, name, bases, code=[*network.__mro__, *losses])
        model = type("Model", (self.model,), {"CONFIG": settings, "NETWORK": network, "IS_A_USERS": True})
        parts = {"MODEL": model, "LOSSES": losses, "OPTIMIZER": optimizer, "SCHEDULE": schedule}
        training = type("Training", (self.training,), {key: part for key, part in parts.items() if part})
        return Family(name, self.package, training)


def _with_part(family: str, network: type, word: str, part: type) -> type:
    """A subclass of the network with this head or coupling."""
    from tf_gen.models.glow.couplings import Coupling
    from tf_gen.models.pixelcnn.heads import ChannelHead

    if not hasattr(network, word.upper()):
        raise SettingError(f"The network of {family} has no {word}, so yours would never be called.")
    base = ChannelHead if word == "head" else Coupling
    if not (isinstance(part, type) and issubclass(part, base)):
        raise SettingError(f"The {word} of {family} must be a subclass of extend.{word.title()}.")
    missing = sorted(part.__abstractmethods__)
    if not hasattr(part, "PARAMETERS"):
        missing.append("PARAMETERS")
    if missing:
        raise SettingError(f"The {word} of {family} lacks {' and '.join(missing)}.")
    return type(network.__name__, (network,), {word.upper(): part})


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


ARITHMETIC = Path(__file__).with_name("arithmetic.json")


@dataclass(frozen=True)
class PublishedRun:
    """One of an original's documented runs, or the run of one of our trained models."""

    family: Family
    preset: str
    figure: Figure

    @property
    def arithmetic(self) -> dict[str, float]:
        """The `steps` of the whole run, and its `flop`. benchmarks/arithmetic.py counts them."""
        return json.loads(ARITHMETIC.read_bytes())[f"{self.family.name}_{self.preset}"]


def published_runs() -> dict[str, PublishedRun]:
    """List the runs under the names `<family>_<preset>`."""
    return {
        f"{family.name}_{preset}": PublishedRun(family, preset, family.config.FIGURES.get(preset, Figure()))
        for family in FAMILIES
        for preset in family.config.PRESETS
        if preset not in ("demo", "tiny")
    }
