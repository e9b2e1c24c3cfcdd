"""What both kinds of Learner need: the one loop on a caller's session, sums of gradients, and saves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tf_gen.checkpoints.state import save_if_finite
from tf_gen.compat import Operation, Session, Tensor, Variable, tf
from tf_gen.errors import UserError
from tf_gen.optim.adam import adam_updates
from tf_gen.optim.packing import by_name
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import MySession


def require_graph(caller: str) -> None:
    if tf.executing_eagerly():
        raise UserError(
            f"{caller} builds a graph: call it inside `with tf.Graph().as_default():`, "
            "or call tf.compat.v1.disable_eager_execution() first."
        )


class SessionUser:
    session: Any = None

    def set_session(self, sess: MySession | Session) -> None:
        """A `MySession`, or a plain session whose variables have been initialised."""
        self.session = sess

    @property
    def sess(self) -> Session:
        if self.session is None:
            raise UserError("The learner has no session yet: call set_session.")
        return self.session.sess if isinstance(self.session, MySession) else self.session

    @sess.setter
    def sess(self, sess: Session) -> None:
        self.set_session(sess)


class _AfterEpoch(Hook):
    def __init__(self, finish: Callable[[int], None]) -> None:
        self._finish = finish

    def after_step(self, loop: Loop) -> None:
        self._finish(loop.step - 1)


def run_epochs(
    session: MySession | Session, epochs: range, train: Callable[[], Any], finish: Callable[[int], None]
) -> None:
    """A step of the loop is a whole epoch, since `train_epoch` is what a subclass replaces."""
    arguments = (lambda _: train(), [_AfterEpoch(finish)], epochs.start, epochs.stop)
    if isinstance(session, MySession):
        session.loop(*arguments)
    else:
        Loop(*arguments).run()


def summed(towers: Sequence[Sequence[Tensor]], variables: Sequence[Variable]) -> list[Tensor]:
    """Each variable's gradients, added in tower order. None counts as zero."""
    present = ([tf.convert_to_tensor(x) for x in each if x is not None] for each in zip(*towers))
    return [
        tf.identity(functools.reduce(tf.add, gradients)) if gradients else tf.zeros_like(variable)
        for variable, gradients in zip(variables, present)
    ]


def adam_step(
    variables: Sequence[Variable], gradients: list[Tensor], rate: float | Tensor
) -> tuple[Operation, list[Variable]]:
    """The update, and the optimiser's own variables, of which the first is its counter."""
    earlier = len(tf.global_variables())
    return adam_updates(variables, gradients, rate), tf.global_variables()[earlier:]


def all_variables(session: Session) -> list[Variable]:
    return session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)


def save_all(session: Session, prefix: Path) -> None:
    save_if_finite(session, by_name(all_variables(session)), prefix)
