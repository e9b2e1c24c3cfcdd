"""Runs cached samplers on a CPU, with all that depends on the weights alone computed once for a model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.nn.graphs import ancestors, in_dependency_order
from tf_gen.parallel.devices import Devices

# TensorFlow copies a fed array unless it starts at a multiple of this.
_ALIGNMENT = 64
_IN_THE_CALLER = -1


def _aligned(array: np.ndarray) -> np.ndarray:
    array = np.asarray(array)
    if array.ctypes.data % _ALIGNMENT == 0:
        return array
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = room[-room.ctypes.data % _ALIGNMENT :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def prepared_weights(operations: Iterable[Operation]) -> list[Tensor]:
    """The tensors that the loops among these operations read, and that depend on variables but on no input."""

    def needs(operation: Operation) -> list[Operation]:
        return [] if operation.type in ("Enter", "Merge") else [x.op for x in operation.inputs]

    entering = [x.inputs[0] for x in operations if x.type == "Enter" and x.get_attr("is_constant")]
    varying, weighted = set[Operation](), set[Operation]()
    for operation in in_dependency_order((x.op for x in entering), needs):
        if operation.type in ("Placeholder", "Enter", "Merge") or not varying.isdisjoint(needs(operation)):
            varying.add(operation)
        elif operation.type == "ReadVariableOp" or not weighted.isdisjoint(needs(operation)):
            weighted.add(operation)
    return [x for x in entering if x.op in weighted]


class Sweeper:
    """Gives each batch one thread. A pixel's operations are too small to share, so cores take a batch each.

    It has a session of its own, without the graph optimizer, which takes seconds over a sampler and gains nothing.
    """

    def __init__(self, graph: Any, devices: Devices) -> None:
        config = devices.session_config(for_training=True)
        config.intra_op_parallelism_threads, config.inter_op_parallelism_threads = 1, _IN_THE_CALLER
        self.session = tf.Session(graph=graph, config=config)
        self._prepared: dict[Tensor, dict[Tensor, np.ndarray]] = {}

    def prepared(self, output: Tensor) -> dict[Tensor, np.ndarray]:
        """What to feed for `output`: normalised and packed kernels, which all batches then share."""
        if output not in self._prepared:
            tensors = prepared_weights(ancestors([output]))
            self._prepared[output] = dict(zip(tensors, map(_aligned, self.session.run(tensors))))
        return self._prepared[output]

    def forget_weights(self) -> None:
        self._prepared.clear()
