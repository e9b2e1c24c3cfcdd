"""From a checkpoint to its model: reconciling the user's settings with what it shows and records."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.checkpoints.record import known_settings
from tf_gen.checkpoints.state import check_shape
from tf_gen.compat import tf, use_precision
from tf_gen.data.usage import Usage
from tf_gen.errors import CheckpointError
from tf_gen.inference import probe
from tf_gen.inference.held_out import Provenance
from tf_gen.inference.model import Model, ModelT
from tf_gen.parallel.devices import Devices
from tf_gen.settings.config import RunConfig, Unknown
from tf_gen.settings.options import Role
from tf_gen.settings.resolution import Stored, refuse_unknown, resolve

_ACTIVATIONS = ("Elu", "Relu", "Relu6", "LeakyRelu", "Selu", "Sigmoid", "Softplus", "Tanh")


def activation_in_graph(prefix: Path, choices: Sequence[str]) -> str | Unknown:
    """The hidden layers' nonlinearity, from the graph that TensorFlow's Saver leaves beside a checkpoint.

    Gates and likelihoods use other such functions, but far fewer times.
    """
    try:
        graph = tf.MetaGraphDef.FromString(Path(f"{prefix}.meta").read_bytes()).graph_def
    except (OSError, DecodeError):
        return Unknown(choices)
    in_the_model = (x.op for x in graph.node if re.search(r"(^|/)model(_\d+)?/", x.name))
    counts = Counter(op.lower() for op in in_the_model if op in _ACTIVATIONS)
    commonest = max(counts, key=counts.__getitem__, default="")
    if commonest and commonest not in choices:
        raise CheckpointError(
            f"{prefix}.meta shows the nonlinearity {commonest}, where the original has {' or '.join(choices)}. "
            "A fork's checkpoint needs the fork's own code (see `tf_gen run`)."
        )
    return commonest or Unknown(choices)


def shown_settings(kind: type[Model[Any]], checkpoint: Checkpoint, or_a_base: bool = False) -> dict[str, Any]:
    """What a checkpoint's variables show and its state records. Some values may be `Assumed` or `Unknown`."""
    config, recorded = kind.CONFIG, checkpoint.state.get("family")
    families = (config.FAMILY, *config.BASES) if or_a_base else (config.FAMILY,)
    if recorded and config.BASES:  # The base family's way of counting layers need not fit a variant.
        shown: dict[str, Any] | None = {}
    else:
        shown = kind.checkpoint_format().settings_in(checkpoint.shapes, checkpoint.prefix)
    if recorded not in (None, *families) or (shown is None and not config.BASES):
        other = f" but of {recorded}" if recorded else ""
        raise CheckpointError(f"{checkpoint.prefix} is not a checkpoint of {config.FAMILY}{other}.")
    return {**(shown or {}), **checkpoint.state.get("settings", {})}


def provenance_of(config: type[RunConfig], checkpoint: Checkpoint) -> Provenance | None:
    """What one of our checkpoints knows of its run, with run.json if it still lies in the run's folder."""
    state = checkpoint.state
    if not state:
        return None
    record = RunFolder.around(checkpoint.prefix).read_record()
    recorded = record.get("settings", {}) if record.get("family") == state["family"] else {}
    # run.json has the run's latest settings, and a checkpoint those of its own step. Format 1 stored none.
    training = state.get("training", {})
    stored = {**training, **recorded} if state["format"] == 1 else {**recorded, **training}
    settings = known_settings(config, {**stored, **state["settings"]})
    settings = {name: x for name, x in settings.items() if config.options()[name].role is not Role.COMMAND}
    return Provenance(
        settings, config.of(settings), Usage.from_state(state), record if recorded else {}, checkpoint.prefix
    )


def restore_model(
    kind: type[ModelT],
    checkpoint: Checkpoint,
    config: RunConfig,
    weights: str | None,
    devices: Devices | None = None,
) -> ModelT:
    """The model with a checkpoint's weights, which must be exactly those that its networks need."""
    stored = kind.checkpoint_format()
    stored.check_fit(config, checkpoint)
    weights, keys = stored.choose_weights(checkpoint, weights)
    step = checkpoint.state["step"] if checkpoint.state else stored.original_step(checkpoint)
    arrays = {name: checkpoint[key] for name, key in keys.items()}
    arrays |= {name: np.array(x, np.float32) for name, x in checkpoint.state.get("statistics", {}).items()}
    model = kind(config, arrays, step, weights, devices)
    model.stored_keys, model.chosen_on = keys, checkpoint.chosen_on
    try:
        shapes = model.variable_shapes()
        model.unused_variables = stored.check_unused(checkpoint, shapes, config.ignore_unused)
        for name in filter(arrays.__contains__, shapes):
            check_shape(keys[name], arrays[name].shape, shapes[name])
    except BaseException:
        model.close()
        raise
    return model


def check_code(
    kind: type[Model[Any]], checkpoint: Checkpoint, run: Provenance, devices: Devices | None, vouched: bool
) -> None:
    """Refuse a user's family whose network no longer computes what it did when the checkpoint was saved."""
    state, family = checkpoint.state, kind.CONFIG.FAMILY
    if state["family"] != family:
        return
    if "probe" not in state:
        if state.get("source", kind.CONFIG.SOURCE) != kind.CONFIG.SOURCE and not vouched:
            raise CheckpointError(
                f"The files of {family} have been edited since an earlier release saved {checkpoint.prefix}, "
                "which cannot show whether the network has changed. Restore them, or give --same_code if it has not."
            )
        return
    weights, stored = next(iter(state["probe"].items()))
    config = run.config.replace(precision="float32", jit=False, ignore_unused=False)
    with restore_model(kind, checkpoint, config, weights, devices) as model:
        if not probe.agree(probe.digest(model.probe_arrays()), stored):
            raise CheckpointError(
                f"The code of {family} has changed since {checkpoint.prefix} was saved: its network gives other "
                "outputs from the same weights. Restore the code, or train a new run (see --init_from)."
            )


def open_model(
    kind: type[ModelT],
    checkpoint: Checkpoint,
    typed: Mapping[str, Any],
    devices: Devices | None = None,
    weights: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    only_to_describe: bool = False,
) -> ModelT:
    """The one way to a model. `defaults` serve where neither the checkpoint nor `typed` has a setting."""
    run = provenance_of(kind.CONFIG, checkpoint)
    stored = Stored(checkpoint.prefix, run.settings if run else {}, shown_settings(kind, checkpoint))
    resolved = resolve(kind.CONFIG, typed, stored=stored, to_load=True)
    settings, unknown = resolved.settings, resolved.unknown
    if only_to_describe:
        settings |= {name: x.allowed[0] for name, x in unknown.items() if x.allowed}
    else:
        refuse_unknown(kind.CONFIG, checkpoint.prefix, unknown)
    config = kind.CONFIG.of({**(defaults or {}), **settings})
    if run and not only_to_describe:
        check_code(kind, checkpoint, run, devices, config.same_code)
    use_precision(config.precision)
    model = restore_model(kind, checkpoint, config, weights, devices)
    model.provenance, model.unknown = run, set(unknown)
    return model
