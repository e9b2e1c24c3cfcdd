"""One step of the flow, and a chain of steps whose gradient recomputes their activations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.models.glow.config import REVERSE, SHUFFLE, FlowConfig
from tf_gen.models.glow.couplings import Coupling
from tf_gen.models.glow.layers import (
    Actnorm,
    Conv,
    InvertibleConv,
    LuConv,
    Mixing,
    Reverse,
    Shuffle,
    ZeroConv,
    interleaved,
)
from tf_gen.nn.fast.blocks import block
from tf_gen.nn.fast.xla import afresh
from tf_gen.optim.gradients import plain_gradients

KEEP_ALL, KEEP_INPUTS, INVERT = 0, 1, 2


def _mixing(config: FlowConfig, channels: int) -> Mixing:
    if config.flow_permutation == REVERSE:
        return Reverse()
    if config.flow_permutation == SHUFFLE:
        return Shuffle.create(channels)
    return (LuConv if config.lu_decomposed else InvertibleConv).create(channels)


def _floats(layers: Any) -> list[Tensor]:
    return [x for x in tf.nest.flatten(layers) if tf.is_tensor(x) and x.dtype.is_floating]


def _map_weights(function: Callable[[Tensor], Tensor], step: Step) -> Step:
    return tf.nest.map_structure(lambda x: function(x) if tf.is_tensor(x) else x, step)


class Step(NamedTuple):
    """Actnorm, a mixing of the channels, and a coupling."""

    norm: Actnorm
    mixing: Mixing
    first: Conv
    second: Conv
    last: ZeroConv
    coupling: Coupling
    coupling_weights: dict[str, Tensor]

    @classmethod
    def create(cls, config: FlowConfig, channels: int, coupling: Coupling) -> Step:
        norm, mixing = Actnorm.create(channels), _mixing(config, channels)
        with tf.variable_scope("f1/l_1"):
            first = Conv.create(3, channels // 2, config.width)
        with tf.variable_scope("f1/l_2"):
            second = Conv.create(1, config.width, config.width)
        with tf.variable_scope("f1/l_last"):
            last = ZeroConv.create(config.width, coupling.PARAMETERS * channels // 2)
        with tf.variable_scope("coupling"):
            own = dict(coupling.weights(channels // 2))
        return cls(norm, mixing, first, second, last, coupling, own)

    def read(self) -> Step:
        """The step on the values of its variables."""
        return _map_weights(tf.convert_to_tensor, self)

    def _mix(self, x: Tensor) -> Tensor:
        return self.mixing(self.norm(x))

    def _unmix(self, kept: Tensor, changed: Tensor) -> Tensor:
        return self.norm.inverse(self.mixing.inverse(tf.concat([kept, changed], axis=3)))

    def _network(self, kept: Tensor) -> Tensor:
        return self.last(self.second(self.first(kept)))

    def _parameters(self, output: Tensor) -> list[Tensor]:
        return interleaved(output, self.coupling.PARAMETERS)

    def couple(self, x: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
        """The coupling of x by the network's output, and each example's log-determinant."""
        y, log_det = self.coupling.forward(x, self._parameters(output), **self.coupling_weights)
        log_det = tf.convert_to_tensor(log_det)
        if log_det.shape.rank == 1 and log_det.shape.is_compatible_with(x.shape[:1]):
            return y, log_det
        if not log_det.shape.is_compatible_with(x.shape):
            raise SettingError(
                f"{type(self.coupling).__name__}.forward must give a log-determinant for each element {x.shape} "
                f"or for each example, not of shape {log_det.shape}."
            )
        return y, tf.reduce_sum(log_det, axis=[1, 2, 3])

    def uncouple(self, y: Tensor, output: Tensor) -> Tensor:
        return self.coupling.inverse(y, self._parameters(output), **self.coupling_weights)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the coupling's log-determinant for each example."""
        kept, changed = tf.split(self._mix(x), 2, axis=3)
        changed, log_det = self.couple(changed, self._network(kept))
        return tf.concat([kept, changed], axis=3), log_det

    def inverse(self, y: Tensor) -> Tensor:
        kept, changed = tf.split(y, 2, axis=3)
        return self._unmix(kept, self.uncouple(changed, self._network(kept)))

    @property
    def _is_whole(self) -> bool:
        """Whether a subclass has replaced the whole map, which then cannot be taken apart into its layers."""
        return type(self).__call__ is not Step.__call__

    def initialising(self, x: Tensor) -> tuple[Tensor, dict[str, Actnorm]]:
        """The output, and by their layers' names the actnorms that standardise this batch."""
        step, norms = self, {}
        if isinstance(self.norm, Actnorm):
            norms["norm"] = self.norm.standardising(x)
            step = step._replace(norm=norms["norm"])
        kept, changed = tf.split(step._mix(x), 2, axis=3)
        hidden = kept
        for name, layer in (("first", self.first), ("second", self.second)):
            if isinstance(layer, Conv):
                hidden, norms[name] = layer.initialising(hidden)
                step = step._replace(**{name: layer._replace(norm=norms[name])})  # type: ignore[arg-type]
            else:
                hidden = layer(hidden)
        if self._is_whole:
            return step(x)[0], norms
        return tf.concat([kept, self.couple(changed, self.last(hidden))[0]], axis=3), norms

    def _detached(self) -> Step:
        """The step on copies of its weights, since `tf.gradients` visits all that depends on its xs."""
        return _map_weights(tf.identity, self)

    def backward_from_input(self, x: Tensor, dy: Tensor, dlog_det: Tensor) -> list[Tensor]:
        """The gradients of the input and of the float weights, by running the step again."""
        step = self._detached()
        return plain_gradients(step(x), [x, *_floats(step)], [dy, dlog_det])

    def backward_from_output(self, y: Tensor, dy: Tensor, dlog_det: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The input, and the gradients of it and of the float weights, from one pass through the network."""
        if self._is_whole:
            x = tf.stop_gradient(self.inverse(y))
            return x, self.backward_from_input(x, dy, dlog_det)
        step = self._detached()
        (kept, changed), (d_kept, d_changed) = tf.split(y, 2, axis=3), tf.split(dy, 2, axis=3)
        output = step._network(kept)
        before = tf.stop_gradient(step.uncouple(changed, output))
        via_network, d_before, *d_network = plain_gradients(
            step.couple(before, output), [kept, before, *_floats(step[2:])], [d_changed, dlog_det]
        )
        x = tf.stop_gradient(step._unmix(kept, before))
        d_mixed = tf.concat([d_kept + via_network, d_before], axis=3)
        return x, [*plain_gradients(step._mix(x), [x, *_floats(step[:2])], d_mixed), *d_network]


def initialising_chain(steps: Sequence[Step], x: Tensor, assignments: list[Operation]) -> Tensor:
    """All the steps in turn, each with its actnorms set from what reaches them."""
    for step in steps:
        x, norms = block(type(step).initialising, step.read(), x, differentiable=False)
        for name, values in norms.items():
            variables = step.norm if name == "norm" else getattr(step, name).norm
            assignments += [
                variable.assign(value, read_value=False) for variable, value in zip(variables, values)
            ]
    return x


def _forward(steps: Sequence[Step], x: Tensor, differentiable: bool) -> tuple[list[Tensor], Tensor]:
    values, total = [x], 0.0
    for step in steps:
        y, log_det = block(type(step).__call__, step, values[-1], differentiable=differentiable)
        values.append(y)
        total += log_det
    return values, total


def chain(steps: Sequence[Step], x: Tensor, mode: int) -> tuple[Tensor, Tensor]:
    """All the steps in turn: the output, and the log-determinant. `mode` says what the gradient keeps."""
    steps = [step.read() for step in steps]
    if mode == KEEP_ALL:
        (*_, y), of_couplings = _forward(steps, x, differentiable=True)
    else:
        y, of_couplings = _recomputing(steps, x, mode)
    # The other layers' log-determinants do not depend on x. So all the steps' are found at once, as a batch.
    norms, mixings = tf.nest.map_structure(lambda *xs: tf.stack(xs), *(step[:2] for step in steps))
    return y, of_couplings + x.shape[1] * x.shape[2] * (norms.log_det() + mixings.log_det())


def _recomputing(steps: Sequence[Step], x: Tensor, mode: int) -> tuple[Tensor, Tensor]:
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
