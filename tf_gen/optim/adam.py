"""The Adam of PixelCNN++ and its descendants."""

from __future__ import annotations

from collections.abc import Sequence

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.nn.graphs import table
from tf_gen.nn.style import current_style
from tf_gen.optim.gradients import densified, plain_gradients
from tf_gen.optim.optimizer import CountingOptimizer
from tf_gen.optim.packing import BUCKET_SIZE, VariableSlice


class Adam(CountingOptimizer):
    """Unlike textbook Adam, the epsilon is inside the root; the published learning rates assume so."""

    def __init__(
        self,
        parameters: Sequence[Variable],
        mom1: float = 0.9,
        mom2: float = 0.999,
        epsilon: float = 1e-8,
        bucket_size: int = BUCKET_SIZE,
    ) -> None:
        self.mom1, self.mom2, self.epsilon = mom1, mom2, epsilon
        slots = {"second": 0.0, "first": 0.0} if mom1 > 0 else {"second": 0.0}
        super().__init__(parameters, slots, bucket_size)

    def rule(self, gradient: Tensor, slots: dict[str, Tensor], rate: Tensor) -> Tensor:
        t, direction = self.t.read_value(), gradient
        if self.mom1 > 0:
            direction = slots["first"] = self.mom1 * slots["first"] + (1 - self.mom1) * gradient
            rate = rate / (1 - tf.pow(self.mom1, t))
        slots["second"] = self.mom2 * slots["second"] + (1 - self.mom2) * tf.square(gradient)
        return tf.rsqrt(slots["second"] / (1 - tf.pow(self.mom2, t)) + self.epsilon) * direction * rate


def adam_updates(
    params: Sequence[Variable],
    cost_or_grads: Tensor | Sequence[Tensor],
    lr: float | Tensor = 0.001,
    mom1: float = 0.9,
    mom2: float = 0.999,
    eps: float = 1e-8,
) -> Operation:
    """One Adam step on any graph. Creates `Variable` (t), then each parameter's second and first moment."""
    given = isinstance(cost_or_grads, list | tuple)
    gradients = cost_or_grads if given else plain_gradients(cost_or_grads, params)
    if len(gradients) != len(params):
        raise ValueError(f"adam_updates got {len(gradients)} gradients for {len(params)} parameters.")
    adam = Adam(params, mom1, mom2, eps, BUCKET_SIZE if current_style().packed else 0)
    with tf.control_dependencies([] if given else [cost_or_grads]):
        train_op = adam.apply(densified(params, gradients), lr)
    table(train_op.graph, "adam")[train_op] = adam
    return train_op


def adam_state(train_op: Operation, first: int = 0) -> dict[str, VariableSlice]:
    """The counter and the moments behind an op of `adam_updates`, under the originals' checkpoint keys."""
    return table(train_op.graph, "adam")[train_op].unnamed_keys(first)
