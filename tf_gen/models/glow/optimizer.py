"""Glow's three update rules, with their Polyak averages and their checkpoint keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.errors import SettingError
from tf_gen.optim.optimizer import CountingOptimizer
from tf_gen.optim.packing import VariableSlice
from tf_gen.optim.polyak import Polyak


class GlowOptimizer(CountingOptimizer):
    def __init__(self, parameters: Sequence[Variable], settings: Any, steps_per_epoch: int) -> None:
        """`settings` has the flags `optimizer`, `beta1`, `polyak_epochs` and `weight_decay`."""
        self._name, self._beta1 = settings.optimizer, settings.beta1
        if self._name not in ("adamax", "adam", "adam2"):
            raise SettingError(f"--optimizer must be adamax, adam or adam2, not {self._name!r}.")
        # Tied to the length of an epoch, and so to the batch size and the number of towers.
        self._beta2 = 1 - 1 / (steps_per_epoch * settings.polyak_epochs)
        if self._beta2 < 0:
            raise SettingError(f"--polyak_epochs must be at least one step: 1/{steps_per_epoch} of an epoch.")
        super().__init__(parameters, {"second": 0.0, "first": 0.0} if self._beta1 else {"second": 0.0})
        self.weight_decay = settings.weight_decay
        self.polyak = Polyak(parameters, self._beta2)

    def terms(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """What must be averaged over workers: for adam2, also the squares of their own gradients."""
        return [*gradients, *(map(tf.square, gradients) if self._name == "adam2" else ())]

    def update(self, averaged: Sequence[Tensor], rate: Tensor) -> Operation:
        """`averaged` are the means of `terms`."""
        count = len(self.parameters)
        buckets = [
            self.packing.pack(averaged[start : start + count]) for start in range(0, len(averaged), count)
        ]
        with tf.control_dependencies([tf.group(*buckets)]), tf.control_dependencies([self.polyak.update()]):
            return self.apply_packed([list(pair) for pair in zip(*buckets)], rate)

    def rule(self, terms: Sequence[Tensor], slots: dict[str, Tensor], rate: Tensor) -> Tensor:
        (gradient, *square), beta1, beta2, t = terms, self._beta1, self._beta2, self.t.read_value()
        direction = gradient
        if beta1:
            direction = slots["first"] = beta1 * slots["first"] + (1 - beta1) * gradient
        if self._name == "adamax":
            size = slots["second"] = tf.maximum(beta2 * slots["second"], tf.abs(gradient))
        else:
            slots["second"] = beta2 * slots["second"] + (1 - beta2) * (
                square[0] if square else tf.square(gradient)
            )
            size = tf.sqrt(slots["second"])
        # Textbook Adamax has no such factor for beta2; the published runs do.
        corrected = rate * tf.sqrt(1 - tf.pow(beta2, t)) / (1 - tf.pow(float(beta1), t))
        return direction / (size + 1e-8) * corrected

    def keys(self, scope: str = "", first: int = 0) -> dict[str, VariableSlice]:
        return {**self.unnamed_keys(first, scope), **self.polyak.keys(scope)}
