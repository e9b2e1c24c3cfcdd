"""`tf_gen.load`: recognise a checkpoint, and return its model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tf_gen.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tf_gen.errors import CheckpointError, SettingError
from tf_gen.finding import Named, find_family, installed
from tf_gen.inference.completion import SAMPLING_BATCHES
from tf_gen.inference.recognition import open_model
from tf_gen.models import FAMILIES, Family
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.report.progress import phase
from tf_gen.settings.config import RunConfig
from tf_gen.settings.options import MOST_BATCH, Options


def family_of(checkpoint: Checkpoint, named: Named | None = None) -> Family:
    if named is not None:
        return find_family(named)
    if recorded := checkpoint.state.get("family"):
        if family := installed(recorded):
            return family
        raise CheckpointError(
            f"{checkpoint.prefix} is of the family {recorded}, which is not installed. "
            "Name the file that defines it with --family FILE.py (in Python, family=)."
        )
    for family in FAMILIES:
        if family.model.checkpoint_format().settings_in(checkpoint.shapes, checkpoint.prefix):
            return family
    names = ", ".join(sorted(checkpoint.shapes)[:3])
    raise CheckpointError(
        f"{checkpoint.prefix} fits no family that tf_gen knows. Its variables are {names}, ... "
        "A model of your own needs --family FILE.py."
    )


def load_checkpoint(
    checkpoint: Checkpoint, devices: Devices | None = None, only_to_describe: bool = False, /, **settings: Any
) -> Any:
    family = family_of(checkpoint, settings.pop("family", None))
    weights, batch_size = settings.pop("weights", None), settings.pop("batch_size", None)
    if batch_size is not None and not (isinstance(batch_size, int) and 0 < batch_size <= MOST_BATCH):
        raise SettingError(f"--batch_size must be at least 1 and at most {MOST_BATCH}, not {batch_size!r}.")
    model = open_model(
        family.model, checkpoint, settings, devices, weights, only_to_describe=only_to_describe
    )
    if batch_size:
        model.batch_size, model.sampling_batch = batch_size, SAMPLING_BATCHES * batch_size
    return model


@dataclass(frozen=True)
class ModelRequest:
    """Which model to open, and how."""

    path: Path
    step: int | str = "latest"
    family: Named | None = None
    # The keywords of `load` and the family's options for the job. A command can parse them once it knows the family.
    keywords: Callable[[Family], Mapping[str, Any]] = lambda _: {}
    # See `Provenance.objects`.
    objects: Mapping[str, Any] = field(default_factory=dict)


def family_options(
    kind: type[RunConfig], job: str, keywords: Mapping[str, Any], strictly: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A family's own options for a subcommand, and the other keywords. `strictly` allows no others."""
    own = kind.SUBCOMMAND_OPTIONS.get(job, Options)
    options, rest = (own.of(keywords), {}) if strictly else own.taken_from(keywords)
    return options.settings(), rest


def open_for(job: str, request: ModelRequest, cluster: Cluster | None = None) -> tuple[Any, dict[str, Any]]:
    """The model for a subcommand, and the values of its family's own options for that."""
    checkpoint, cluster = open_checkpoint(request.path, request.step), cluster or Cluster()
    family = family_of(checkpoint, request.family)
    if job in ("sample", "inpaint", "edit") and not hasattr(family.model, job):
        raise SettingError(f"{request.path} is a {family.name} model, which cannot {job}.")
    options, settings = family_options(family.config, job, request.keywords(family))
    devices = Devices.find(cluster.local_rank, cluster.local_size)
    with phase("loading the model", shown=cluster.is_chief and job != "load"):
        model = load_checkpoint(checkpoint, devices, job == "inspect", family=family, **settings)
    if model.provenance:
        model.provenance = replace(model.provenance, objects=request.objects)
    model.show_progress = cluster.is_chief and job != "load"
    return model, options


def load_request(request: ModelRequest) -> Any:
    return open_for("load", request)[0]


def load(path: str | os.PathLike[str], /, step: int | str = "latest", **settings: Any) -> Any:
    """The model in a run folder, a folder of checkpoints, a checkpoint prefix or one of its files.

    `path` may also be the name of a trained model, such as "fashion_glow".
    `step` is a number, "best" or "latest". `settings` are the original's long flags, for what the
    variables cannot show; also `weights` ("ema" or "raw"), `batch_size` and `image_shape`.
    For a family of your own, `family` is its file or its `FAMILY`.
    """
    return load_checkpoint(open_checkpoint(path, step), **settings)
