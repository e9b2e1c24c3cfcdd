"""Fine-tuning onto other classes: the weights that have an entry for each class are rearranged."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.state import State
from tf_gen.data.layout.account import listed
from tf_gen.data.layout.labels import numbers_of

log = logging.getLogger(__name__)


def _sources(config: Any, parent: Mapping[str, Any], count: int) -> np.ndarray:
    """Give each of the run's classes its number among the parent's `count`, or -1."""
    names, own = parent.get("class_names") or (), np.arange(config.classes)
    if config.classes == count and (not names or names == list(config.class_names or names)):
        return own
    if config.class_names:
        return np.array(numbers_of(config.class_names, names, count))
    # The places in two embeddings of different lengths have nothing to do with each other.
    return np.where((own < count) & (not config.vector_labels), own, -1)


def class_weights(
    config: Any,
    axes: Mapping[str, int | None],
    weights: State,
    checkpoint: Checkpoint,
    keys: Mapping[str, str],
) -> dict[str, np.ndarray]:
    """Give the values of the `weights` that `axes` describes. `keys` are their names in the checkpoint."""
    parent, arrays = checkpoint.state.get("settings", {}), {}
    sources = np.full(getattr(config, "classes", None) or 0, -1)
    for name, axis in ((x, axis) for x in weights for end, axis in axes.items() if x.endswith(end)):
        if name not in keys:
            arrays[name] = np.zeros(weights[name].shape, np.float32)
        elif axis is not None:
            old = checkpoint[keys[name]]
            sources = _sources(config, parent, old.shape[axis])
            # A new class starts as the average one. A new place in a vector must add nothing.
            fresh = old.mean(axis, keepdims=True) * (not config.vector_labels)
            arrays[name] = np.concatenate([old, fresh], axis).take(sources, axis)
    if arrays and (sources < 0).any():
        titles = config.class_names or [str(number) for number in range(config.classes)]
        new = listed([titles[number] for number in np.flatnonzero(sources < 0)], 12)
        what = "places of the vector" if config.vector_labels else "classes"
        log.info("The weights of these %s are not in %s, and start afresh: %s.", what, checkpoint.prefix, new)
    return arrays
