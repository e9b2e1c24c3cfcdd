"""One step of the flow, and a chain of them whose gradient keeps few activations, or none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.models.glow.config import REVERSE, SHUFFLE
from tf_gen.models.glow.layers import (
    Actnorm,
    Conv,
    InvertibleConv,
    LuConv,
    Mixing,
    Reverse,
    Shuffle,
    ZeroConv,
    even_and_odd,
)
from tf_gen.nn.fast.blocks import block
from tf_gen.nn.fast.xla import afresh
from tf_gen.optim.gradients import plain_gradients

KEEP_ALL, KEEP_INPUTS, INVERT = 0, 1, 2


def _mixing(config: Any, channels: int) -> Mixing:
    if config.flow_permutation == REVERSE:
        return Reverse()
    if config.flow_permutation == SHUFFLE:
        return Shuffle.create(channels)
    return (LuConv if config.lu_decomposed else InvertibleConv).create(channels)


def _floats(layers: Any) -> list[Tensor]:
    return [x for x in tf.nest.flatten(layers) if x.dtype.is_floating]


def _couple(x: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    """Give the coupled x and the log-determinant. In an affine coupling, `output` is twice as wide as x."""
    if output.shape[3] == x.shape[3]:
        return x + output, tf.zeros(tf.shape(x)[:1])
    shift, scale = _shift_and_scale(output)
    return (x + shift) * scale, tf.reduce_sum(tf.log(scale), axis=[1, 2, 3])


def _uncouple(y: Tensor, output: Tensor) -> Tensor:
    if output.shape[3] == y.shape[3]:
        return y - output
    shift, scale = _shift_and_scale(output)
    return y / scale - shift


def _shift_and_scale(output: Tensor) -> tuple[Tensor, Tensor]:
    shift, raw = even_and_odd(output)
    return shift, tf.sigmoid(raw + 2.0)


class Step(NamedTuple):
    """Actnorm, a mixing of the channels, and a coupling."""

    norm: Actnorm
    mixing: Mixing
    first: Conv
    second: Conv
    last: ZeroConv

    @classmethod
    def create(cls, config: Any, channels: int) -> Step:
        norm, mixing = Actnorm.create(channels), _mixing(config, channels)
        with tf.variable_scope("f1/l_1"):
            first = Conv.create(3, channels // 2, config.width)
        with tf.variable_scope("f1/l_2"):
            second = Conv.create(1, config.width, config.width)
        with tf.variable_scope("f1/l_last"):
            last = ZeroConv.create(config.width, channels if config.flow_coupling == 1 else channels // 2)
        return cls(norm, mixing, first, second, last)

    def read(self) -> Step:
        """The step on the values of its variables."""
        return tf.nest.map_structure(tf.convert_to_tensor, self)

    def _mix(self, x: Tensor) -> Tensor:
        return self.mixing(self.norm(x))

    def _unmix(self, kept: Tensor, changed: Tensor) -> Tensor:
        return self.norm.inverse(self.mixing.inverse(tf.concat([kept, changed], axis=3)))

    def _network(self, kept: Tensor) -> Tensor:
        return self.last(self.second(self.first(kept)))

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the coupling's log-determinant for each example."""
        kept, changed = tf.split(self._mix(x), 2, axis=3)
        changed, log_det = _couple(changed, self._network(kept))
        return tf.concat([kept, changed], axis=3), log_det

    def inverse(self, y: Tensor) -> Tensor:
        kept, changed = tf.split(y, 2, axis=3)
        return self._unmix(kept, _uncouple(changed, self._network(kept)))

    def initialising(self, x: Tensor) -> tuple[Tensor, tuple[Actnorm, ...]]:
        """The output, with the three actnorms that standardise this batch."""
        norm = Actnorm.standardising(x)
        kept, changed = tf.split(self.mixing(norm(x)), 2, axis=3)
        hidden, first = self.first.initialising(kept)
        hidden, second = self.second.initialising(hidden)
        return tf.concat([kept, _couple(changed, self.last(hidden))[0]], axis=3), (norm, first, second)

    def _detached(self) -> Step:
        """A twin on copies of the weights. `tf.gradients` visits all that depends on its xs, so it needs these."""
        return tf.nest.map_structure(tf.identity, self)

    def backward_from_input(self, x: Tensor, dy: Tensor, dlog_det: Tensor) -> list[Tensor]:
        """The gradients of the input and of the float weights, by running the step again."""
        step = self._detached()
        return plain_gradients(step(x), [x, *_floats(step)], [dy, dlog_det])

    def backward_from_output(self, y: Tensor, dy: Tensor, dlog_det: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The input, and those gradients. One pass through the network serves both."""
        step = self._detached()
        (kept, changed), (d_kept, d_changed) = tf.split(y, 2, axis=3), tf.split(dy, 2, axis=3)
        output = step._network(kept)
        before = tf.stop_gradient(_uncouple(changed, output))
        via_network, d_before, *d_network = plain_gradients(
            _couple(before, output), [kept, before, *_floats(step[2:])], [d_changed, dlog_det]
        )
        x = tf.stop_gradient(step._unmix(kept, before))
        d_mixed = tf.concat([d_kept + via_network, d_before], axis=3)
        return x, [*plain_gradients(step._mix(x), [x, *_floats(step[:2])], d_mixed), *d_network]


def initialising_chain(steps: Sequence[Step], x: Tensor, assignments: list[Operation]) -> Tensor:
    """All the steps in turn, each with its actnorms set from what reaches them."""
    for step in steps:
        x, norms = block(Step.initialising, step.read(), x, differentiable=False)
        pairs = zip(_floats((step.norm, step.first.norm, step.second.norm)), _floats(norms))
        assignments += [variable.assign(value, read_value=False) for variable, value in pairs]
    return x


def _forward(steps: Sequence[Step], x: Tensor, differentiable: bool) -> tuple[list[Tensor], Tensor]:
    values, total = [x], 0.0
    for step in steps:
        y, log_det = block(Step.__call__, step, values[-1], differentiable=differentiable)
        values.append(y)
        total += log_det
    return values, total


def chain(steps: Sequence[Step], x: Tensor, mode: int) -> tuple[Tensor, Tensor]:
    """All the steps in turn: the output, and the log-determinant. `mode` says what the gradient keeps."""
    steps = [step.read() for step in steps]
    if mode == KEEP_ALL:
        (*_, y), of_couplings = _forward(steps, x, differentiable=True)
    else:
        y, of_couplings = _forgetting(steps, x, mode)
    # The other layers' log-determinants do not depend on x. So all the steps' are found at once, as a batch.
    norms, mixings = tf.nest.map_structure(lambda *xs: tf.stack(xs), *(step[:2] for step in steps))
    return y, of_couplings + x.shape[1] * x.shape[2] * (norms.log_det() + mixings.log_det())


def _forgetting(steps: Sequence[Step], x: Tensor, mode: int) -> tuple[Tensor, Tensor]:
    @tf.custom_gradient
    def run(x: Tensor, *_: Tensor) -> tuple[tuple[Tensor, Tensor], Any]:
        values, log_det = _forward(steps, x, differentiable=False)

        def backward(dy: Tensor, dlog_det: Tensor) -> list[Tensor]:
            y, own, found = values[-1], list[Tensor](), list[Tensor]()
            for step, stored in zip(reversed(steps), reversed(values[:-1])):
                # Waiting for the step after it keeps one step's activations alive at a time, and keeps
                # the graph optimizer from merging the recomputation with the forward pass.
                with tf.control_dependencies([dy, *own]):
                    start = tf.stop_gradient(tf.identity(y if mode == INVERT else stored))
                start, dy = afresh([start, dy])
                if mode == INVERT:
                    y, (dy, *own) = block(
                        Step.backward_from_output, step, start, dy, dlog_det, differentiable=False
                    )
                else:
                    dy, *own = block(
                        Step.backward_from_input, step, start, dy, dlog_det, differentiable=False
                    )
                found = own + found
            return [dy, *found]

        return (values[-1], log_det), backward

    return run(x, *_floats(steps))
