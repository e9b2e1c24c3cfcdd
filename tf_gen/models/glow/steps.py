"""One step of the flow, and a chain of them whose gradient keeps few activations, or none."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.models.glow.config import REVERSE, SHUFFLE
from tf_gen.models.glow.layers import (
    Actnorm,
    Conv,
    InvertibleConv,
    LuConv,
    Mixing,
    Shuffle,
    ZeroConv,
    even_and_odd,
)
from tf_gen.optim.gradients import plain_gradients

KEEP_ALL, KEEP_INPUTS, INVERT = 0, 1, 2
_MIXING, _NETWORK = ("_norm", "_mixing"), ("_first", "_second", "_last")


def _mixing(config: Any, channels: int) -> Mixing:
    if config.flow_permutation == REVERSE:
        return Mixing()
    if config.flow_permutation == SHUFFLE:
        return Shuffle(channels)
    return LuConv(channels) if config.lu_decomposed else InvertibleConv(channels)


class Step:
    """Actnorm, a mixing of the channels, and a coupling. Its variables go into the current scope."""

    def __init__(self, config: Any, channels: int, init: list[Operation] | None = None) -> None:
        self._affine = config.flow_coupling == 1
        self._norm, self._mixing = Actnorm(channels, init), _mixing(config, channels)
        with tf.variable_scope("f1/l_1"):
            self._first = Conv(3, channels // 2, config.width, init)
        with tf.variable_scope("f1/l_2"):
            self._second = Conv(1, config.width, config.width, init)
        with tf.variable_scope("f1/l_last"):
            self._last = ZeroConv(config.width, channels if self._affine else channels // 2)

    def tensors(self, layers: Sequence[str] = (*_MIXING, *_NETWORK)) -> list[Tensor]:
        return [tensor for name in layers for tensor in getattr(self, name).tensors]

    def detached(self) -> Step:
        twin = copy.copy(self)
        for name in (*_MIXING, *_NETWORK):
            setattr(twin, name, getattr(self, name).detached())
        return twin

    def log_det_per_pixel(self) -> Tensor:
        """Of the actnorm and the mixing, which is the same for every example."""
        return tf.reduce_sum(self._norm.log_scale) + self._mixing.log_det

    def _mix(self, x: Tensor) -> Tensor:
        return self._mixing(self._norm(x))

    def _unmix(self, mixed: Tensor) -> Tensor:
        return self._norm.inverse(self._mixing.inverse(mixed))

    def _coupling(self, kept: Tensor) -> tuple[Tensor, Tensor | None]:
        """The shift, and the scale if there is one."""
        output = self._last(self._second(self._first(kept)))
        if not self._affine:
            return output, None
        shift, raw = even_and_odd(output)
        return shift, tf.sigmoid(raw + 2.0)

    @staticmethod
    def _couple(x: Tensor, shift: Tensor, scale: Tensor | None) -> tuple[Tensor, Tensor]:
        if scale is None:
            return x + shift, tf.zeros(tf.shape(x)[:1])
        return (x + shift) * scale, tf.reduce_sum(tf.log(scale), axis=[1, 2, 3])

    @staticmethod
    def _uncouple(y: Tensor, shift: Tensor, scale: Tensor | None) -> Tensor:
        return (y if scale is None else y / scale) - shift

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the coupling's log-determinant for each example."""
        kept, changed = tf.split(self._mix(x), 2, axis=3)
        changed, log_det = self._couple(changed, *self._coupling(kept))
        return tf.concat([kept, changed], axis=3), log_det

    def inverse(self, y: Tensor) -> Tensor:
        kept, changed = tf.split(y, 2, axis=3)
        return self._unmix(tf.concat([kept, self._uncouple(changed, *self._coupling(kept))], axis=3))

    def backward_from_input(self, x: Tensor, dy: Tensor, dlog_det: Tensor) -> list[Tensor]:
        """The gradients of the input and of `tensors`, by running the step again."""
        return plain_gradients(self(x), [x, *self.tensors()], [dy, dlog_det])

    def backward_from_output(self, y: Tensor, dy: Tensor, dlog_det: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The input, and those gradients. One pass through the network serves both."""
        (kept, changed), (d_kept, d_changed) = tf.split(y, 2, axis=3), tf.split(dy, 2, axis=3)
        coupling = self._coupling(kept)
        before = tf.stop_gradient(self._uncouple(changed, *coupling))
        via_network, d_before, *d_network = plain_gradients(
            self._couple(before, *coupling), [kept, before, *self.tensors(_NETWORK)], [d_changed, dlog_det]
        )
        x = tf.stop_gradient(self._unmix(tf.concat([kept, before], axis=3)))
        d_mixed = tf.concat([d_kept + via_network, d_before], axis=3)
        return x, [*plain_gradients(self._mix(x), [x, *self.tensors(_MIXING)], d_mixed), *d_network]


def _forward(steps: Sequence[Step], x: Tensor) -> tuple[list[Tensor], Tensor]:
    values, total = [x], 0.0
    for step in steps:
        y, log_det = step(values[-1])
        values.append(y)
        total += log_det
    return values, total


def chain(steps: Sequence[Step], x: Tensor, mode: int) -> tuple[Tensor, Tensor]:
    """All the steps in turn: the output, and the log-determinant. `mode` says what the gradient keeps."""
    if mode == KEEP_ALL:
        (*_, y), log_det = _forward(steps, x)
    else:
        y, log_det = _forgetting(steps, x, mode)
    return y, log_det + x.shape[1] * x.shape[2] * sum(step.log_det_per_pixel() for step in steps)


def _forgetting(steps: Sequence[Step], x: Tensor, mode: int) -> tuple[Tensor, Tensor]:
    @tf.custom_gradient
    def run(x: Tensor, *_: Tensor) -> tuple[tuple[Tensor, Tensor], Any]:
        values, log_det = _forward(steps, x)

        def backward(dy: Tensor, dlog_det: Tensor) -> list[Tensor]:
            y, own, found = values[-1], list[Tensor](), list[Tensor]()
            for step, stored in zip(reversed(steps), reversed(values[:-1])):
                # Waiting for the step after it keeps one step's activations alive at a time, and keeps
                # the graph optimiser from merging the recomputation with the forward pass.
                with tf.control_dependencies([dy, *own]):
                    start = tf.stop_gradient(tf.identity(y if mode == INVERT else stored))
                if mode == INVERT:
                    y, (dy, *own) = step.detached().backward_from_output(start, dy, dlog_det)
                else:
                    dy, *own = step.detached().backward_from_input(start, dy, dlog_det)
                found = own + found
            return [dy, *found]

        return (values[-1], log_det), backward

    return run(x, *(tensor for step in steps for tensor in step.tensors()))
