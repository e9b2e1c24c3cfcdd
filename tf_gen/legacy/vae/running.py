"""What both kinds of Learner need: the one loop on a caller's session, and saves."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from tf_gen.checkpoints.state import save_if_finite
from tf_gen.compat import Session, Variable, tf
from tf_gen.errors import UserError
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
    session: MySession | Session | None = None

    def set_session(self, sess: MySession | Session) -> None:
        """Use a `MySession`, or a plain session whose variables have been initialised."""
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
    session: MySession | Session, epochs: range, train: Callable[[], object], finish: Callable[[int], None]
) -> None:
    """Run the training loop with an epoch as its step, since `train_epoch` is what a subclass replaces."""
    arguments = (lambda _: train(), [_AfterEpoch(finish)], epochs.start, epochs.stop)
    if isinstance(session, MySession):
        session.loop(*arguments)
    else:
        Loop(*arguments).run()


def all_variables(session: Session) -> list[Variable]:
    return session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)


def save_all(session: Session, prefix: Path) -> None:
    save_if_finite(session, by_name(all_variables(session)), prefix)
