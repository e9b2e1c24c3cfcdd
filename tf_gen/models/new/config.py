"""The flags that every new model starts with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.settings.config import RunConfig
from tf_gen.settings.options import MOST_BATCH, Role, derived, option


@dataclass(frozen=True)
class Config(RunConfig):
    """A subclass adds flags as fields, and may replace the presets."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "demo": {"data": "sample", "max_steps": 1000},
        "tiny": {"data": "sample", "batch_size": 4, "max_steps": 30},
    }

    learning_rate: float = option(0.001, above=0, help="of Adam")
    batch_size: int = option(32, at_least=1, at_most=MOST_BATCH, uses_memory=True, help="images per tower")
    max_epochs: int = option(100, at_least=0, role=Role.END, help="where the run ends")
    save_interval: int = option(10, at_least=1, role=Role.FREE, help="epochs between checkpoints and samples")
    class_conditional: bool = option(False, role=Role.WEIGHTS, help="give the loss each image's label")
    classes: int | None = derived(None, help="of a conditional model: the largest training label + 1")
