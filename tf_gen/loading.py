"""`tf_gen.load`: recognise a checkpoint, and return its model."""

from __future__ import annotations

import os
from typing import Any

from tf_gen.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.compat import use_precision
from tf_gen.errors import CheckpointError, SettingError
from tf_gen.inference.recognition import belongs_to, settings_for
from tf_gen.models import FAMILIES, Family
from tf_gen.parallel.devices import Devices
from tf_gen.settings.options import Role


def family_of(checkpoint: Checkpoint) -> Family:
    for family in FAMILIES:
        if belongs_to(family.config, checkpoint):
            return family
    names = ", ".join(sorted(checkpoint.shapes)[:3])
    raise CheckpointError(
        f"{checkpoint.prefix} fits no family that tf_gen knows. Its variables are {names}, ..."
    )


def _run_settings(family: Family, checkpoint: Checkpoint) -> dict[str, Any]:
    """The rest of the run's settings, if our checkpoint still lies in its folder."""
    record = RunFolder.around(checkpoint.prefix).read_record() if checkpoint.state else {}
    recorded = record.get("settings", {}) if record.get("family") == family.name else {}
    # How the run computed and sampled is no default for whoever loads it.
    known = family.config.options().keys() - {"precision", "take_max"}
    return {name: value for name, value in recorded.items() if name in known}


def load_checkpoint(checkpoint: Checkpoint, devices: Devices | None = None, /, **settings: Any) -> Any:
    family = family_of(checkpoint)
    weights, batch_size = settings.pop("weights", None), settings.pop("batch_size", None)
    if batch_size is not None and not (isinstance(batch_size, int) and batch_size > 0):
        raise SettingError(f"--batch_size must be at least 1, not {batch_size!r}.")
    given = family.config.for_loading(settings)
    config = family.config.of(
        {**_run_settings(family, checkpoint), **settings_for(family.config, checkpoint, given, Role.WEIGHTS)}
    )
    use_precision(config.precision)
    model = family.model.from_checkpoint(checkpoint, config, weights, devices)
    model.batch_size = batch_size or model.batch_size
    return model


def load(path: str | os.PathLike[str], /, step: int | str = "latest", **settings: Any) -> Any:
    """The model in a run folder, a folder of checkpoints, a checkpoint prefix or one of its files.

    `step` is a number, "best" or "latest". `settings` are the original's long flags, for what the
    variables cannot show; also `weights` ("ema" or "raw"), `batch_size` and `image_shape`.
    """
    return load_checkpoint(open_checkpoint(path, step), **settings)
