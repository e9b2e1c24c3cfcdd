"""What a run has done with its images: which it held out, and which it trained or validated on."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tf_gen.data import image_set
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.order import generator

NO_KEYS = np.empty(0, np.uint64)
# The random sites with which format 1 chose its hold-outs.
_SITES = {"test": "testing", "valid": "validation"}


def _packed(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    return {name: base64.b64encode(x.astype("<u8").tobytes()).decode() for name, x in arrays.items()}


def _unpacked(texts: Mapping[str, str]) -> dict[str, np.ndarray]:
    return {name: np.frombuffer(base64.b64decode(x), "<u8") for name, x in texts.items()}


def is_quick_to_key(images: ImageSet) -> bool:
    """Whether reading every image once is too little work to delay a start. It is so for CIFAR-10."""
    return len(images) * int(np.prod(images.shape)) <= 2 * image_set.SMALL_BYTES


def other_rows(total: int, rows: np.ndarray) -> np.ndarray:
    return np.setdiff1d(np.arange(total), rows)


@dataclass(frozen=True, eq=False)
class Usage:
    """The images that a run held out and used, as its checkpoints store them. By default there are none."""

    # Of the run's own `train`, `test` and `valid` images.
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    # The places of the held-out images: `test` in the data, and `valid` in what that left.
    rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The `ImageSet.keys` that the run or any of its parents has used for `train` and for `valid`.
    keys: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Format 1 stored neither rows nor keys, and chose its rows by the run's seed.
    seed: int | None = None

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Usage:
        if "data" not in state:
            return cls()
        if "held_out" not in state:
            return cls(state["data"], seed=state["settings"]["seed"])
        rows = {name: x.astype(np.int64) for name, x in _unpacked(state["held_out"]).items()}
        return cls(state["data"], rows, _unpacked(state["seen"]))

    def as_state(self) -> dict[str, Any]:
        state = {"data": self.fingerprints} if self.fingerprints else {}
        if state and self.seed is None:
            return {**state, "held_out": _packed(self.rows), "seen": _packed(self.keys)}
        return state

    def held_rows(self, split: str, total: int, count: int | None = None) -> np.ndarray:
        """The rows that the run held out of `total` images, where it was asked for `count`."""
        if self.seed is None:
            rows = self.rows.get(split, np.empty(0, np.int64))
            return rows[rows < total][:count]
        count = count or min(10000, max(1, round(total * 0.1)))
        return np.sort(generator(self.seed, _SITES[split]).permutation(total)[:count])

    def has_seen(self, images: ImageSet, *splits: str) -> np.ndarray:
        """True for each image that the model used for one of these splits."""
        if any(name in self.fingerprints and images.as_recorded(self.fingerprints[name]) for name in splits):
            return np.ones(len(images), bool)
        known = np.concatenate([self.keys.get(name, NO_KEYS) for name in splits])
        return np.isin(images.keys, known) if len(known) else np.zeros(len(images), bool)

    def test_rows(self, dataset: Dataset) -> np.ndarray | None:
        """The rows of the default split on which the run tested; None if this is not the run's data."""
        images, recorded = dataset.splits[dataset.default_split], self.fingerprints.get("test")
        if not dataset.has_test_split:
            rows = self.held_rows("test", len(images))
            if len(rows) and images.subset(rows).as_recorded(recorded):
                return rows
        return np.arange(len(images)) if images.as_recorded(recorded) else None

    def recovered_from(self, dataset: Dataset) -> Usage | None:
        """Work out the keys that format 1 did not store; None if this is not the run's data."""
        if (rows := self.test_rows(dataset)) is None:
            return None
        train = dataset.splits.get("train") or dataset.splits[dataset.default_split]
        if not dataset.has_test_split and len(rows) < len(train):
            return replace(self, keys={"train": np.delete(train.keys, rows)})
        return replace(self, keys={"train": train.keys if is_quick_to_key(train) else NO_KEYS})
