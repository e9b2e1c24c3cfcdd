"""The checks of a flow variant: its inverse, its log-determinant, and its gradient when that is recomputed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from tf_gen.compat import Operation, Session, Tensor, tf
from tf_gen.models.glow.config import FlowConfig
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.steps import KEEP_ALL, Step, chain
from tf_gen.nn.style import Style, styled
from tf_gen.optim.gradients import plain_gradients
from tf_gen.settings.options import filled
from tf_gen.training import variant_checks as checks
from tf_gen.training.base import TRACED_FROM
from tf_gen.training.variant_checks import VariantError

# With these a Jacobian has at most 192 rows.
SIDE, MOST_LEVELS = 8, 3
_IMAGES = 3
# A quarter of an 8-bit level, and nats for each image.
_INVERSE_TOLERANCE, _LOG_DET_TOLERANCE = 1e-3, 0.02


class _Bijection:
    """A map with its inverse and its stated log-determinant, built so that they can be measured."""

    def __init__(
        self,
        shape: tuple[int, ...],
        forward: Callable[[Tensor], tuple[Tensor, Tensor]],
        inverse: Callable[[Tensor], Tensor],
    ) -> None:
        # The batch has one image for each row of the Jacobian.
        self.size = math.prod(shape)
        self.x = tf.placeholder(tf.float32, [self.size, *shape])
        y, self.log_det = forward(self.x)
        self._y, self._again = y, inverse(y)
        rows = tf.reshape(tf.eye(self.size), [self.size, *y.shape[1:]])
        self._jacobian = tf.reshape(plain_gradients(y, [self.x], rows)[0], [self.size, self.size])
        self.images = np.random.default_rng(0).uniform(-0.5, 0.5, self.x.shape).astype(np.float32)

    def fault(self, session: Session) -> str | None:
        y, again, stated = session.run([self._y, self._again, self.log_det], {self.x: self.images})
        if not (np.isfinite(y).all() and np.isfinite(stated).all()):
            return "the codes or their log-determinant are not finite"
        for row in range(_IMAGES):
            copies = {self.x: np.broadcast_to(self.images[row], self.images.shape)}
            own, log_det, jacobian = session.run([self._y, self.log_det, self._jacobian], copies)
            if not np.allclose(own[row], y[row], 1e-3, 1e-3) or abs(log_det[row] - stated[row]) > 0.01:
                return "an image's code or log-determinant depends on the other images of its batch"
            if not (error := np.abs(again - self.images).max()) <= _INVERSE_TOLERANCE:
                return f"decoding does not invert encoding, and is off by {256 * error:.3g} levels"
            exact = np.linalg.slogdet(jacobian.astype(np.float64))[1]
            if not abs(log_det[row] - exact) <= _LOG_DET_TOLERANCE:
                return (
                    f"the log-determinant is given as {log_det[row]:.3f}, but the Jacobian's is {exact:.3f}"
                )
        return None


def _steps(flow: Flow, labels: Tensor | None) -> Iterator[tuple[str, Step, int]]:
    """Each step, with its place and its number of channels."""
    for level, steps in enumerate(flow.layers((SIDE, SIDE), labels)[0]):
        for number, step in enumerate(steps):
            yield f"step {number} of level {level}", step, 4 * filled(flow.config.channels) * 2**level


def check_flow(kind: type[Flow], config: FlowConfig) -> None:
    config = config.replace(n_levels=min(config.n_levels, MOST_LEVELS))
    with tf.Graph().as_default(), styled(Style(traced=config.block_repeats >= TRACED_FROM)):
        tf.set_random_seed(0)
        flow, labels = kind(config), tf.zeros([1], tf.int32) if config.ycond else None

        def encode(x: Tensor) -> tuple[Tensor, Tensor]:
            encoding = flow.encode(x, labels)
            normal = -0.5 * tf.reduce_sum(math.log(2 * math.pi) + tf.square(encoding.code), axis=1)
            return encoding.code, encoding.log_density - normal

        whole = _Bijection(
            (SIDE, SIDE, filled(config.channels)), encode, lambda z: flow.decode(z, (SIDE, SIDE), labels)
        )
        assignments: list[Operation] = []
        flow.encode(whole.x, labels, init=assignments)
        with checks.perturbed_session() as session:
            # The actnorms keep the perturbed flow's values in range, so that rounding cannot pass for a fault.
            session.run(assignments, {whole.x: whole.images})
            fault = whole.fault(session)
            if fault and (in_a_step := _located(session, flow, labels)):
                raise VariantError(in_a_step)
            _check_coupling(session, *next(_steps(flow, labels))[1:])
            if fault:
                raise VariantError(f"{fault}. No single step shows this.")
            if config.gradient_checkpointing != KEEP_ALL:
                _check_recomputation(session, flow, labels, whole)


def _located(session: Session, flow: Flow, labels: Tensor | None) -> str | None:
    """Describe the fault of the first step that has one."""
    for place, step, channels in _steps(flow, labels):

        def forward(x: Tensor, step: Step = step) -> tuple[Tensor, Tensor]:
            return chain([step], x, KEEP_ALL)

        if fault := _Bijection((2, 2, channels), forward, step.read().inverse).fault(session):
            return f"in {place}, {fault}."
    return None


def _check_coupling(session: Session, step: Step, channels: int) -> None:
    """Try the coupling alone on parameters as large as a trained network's, where a clip on one side shows."""
    shape = (2, 2, channels // 2)
    output = np.random.default_rng(0).uniform(-3, 3, (1, 2, 2, step.coupling.PARAMETERS * shape[2]))
    outputs, step = tf.constant(output.repeat(math.prod(shape), axis=0), tf.float32), step.read()
    coupling = _Bijection(shape, lambda x: step.couple(x, outputs), lambda y: step.uncouple(y, outputs))
    if fault := coupling.fault(session):
        raise VariantError(f"in {type(step.coupling).__name__}, with parameters from -3 to 3, {fault}.")


def _check_recomputation(session: Session, flow: Flow, labels: Tensor | None, whole: _Bijection) -> None:
    mode, variables = flow.config.gradient_checkpointing, tf.trainable_variables()
    x = tf.constant(whole.images[:_IMAGES])
    plain, recomputed = session.run(
        [plain_gradients(flow.encode(x, labels, own).log_density, variables) for own in (KEEP_ALL, mode)]
    )
    largest = max(np.abs(gradient).max() for gradient in plain)
    for variable, expected, found in zip(variables, plain, recomputed):
        if not np.allclose(found, expected, rtol=0, atol=0.01 * np.abs(expected).max() + 1e-4 * largest):
            raise VariantError(
                f"with --gradient_checkpointing {mode}, the gradient of {variable.op.name} is wrong. A step must "
                "depend on its input and its own weights alone."
            )
