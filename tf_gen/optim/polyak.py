"""Polyak averages: shadow <- decay * shadow + (1 - decay) * weight, with no warm-up or debiasing."""

from __future__ import annotations

from collections.abc import Sequence

from tf_gen.compat import Operation, Variable, tf
from tf_gen.optim.optimizer import assign
from tf_gen.optim.packing import Packing, VariableSlice


def shadow_key(name: str) -> str:
    return f"{name}/ExponentialMovingAverage"


class Polyak:
    def __init__(self, parameters: Sequence[Variable], decay: float) -> None:
        self._parameters, self._decay = list(parameters), decay
        self._packing = Packing(parameters)
        self._shadows = self._packing.variables("shadow")

    def keys(self, scope: str = "") -> dict[str, VariableSlice]:
        parts = self._packing.parts(self._shadows)
        return {scope + shadow_key(p.op.name): part for p, part in zip(self._parameters, parts)}

    def _weights(self) -> list[Variable]:
        return self._packing.pack(self._parameters)

    def start(self) -> Operation:
        """Copy the weights. Run it after any data-dependent initialisation."""
        return tf.group(*map(assign, self._shadows, self._weights()))

    def update(self) -> Operation:
        """Average in the weights. As in the originals, the optimizer's step comes after this."""
        moves = [
            shadow.assign_sub((shadow.read_value() - weights) * (1 - self._decay), read_value=False)
            for shadow, weights in zip(self._shadows, self._weights())
        ]
        return tf.group(*moves)

    def swap(self) -> Operation:
        """Exchange every weight with its shadow."""
        weights, shadows = self._weights(), [shadow.read_value() for shadow in self._shadows]
        with tf.control_dependencies([tf.group(*weights, *shadows)]):
            to_weights = map(assign, self._parameters, self._packing.unpack(shadows))
            return tf.group(*map(assign, self._shadows, weights), *to_weights)
