"""The trainings that the checks run: without samples, and some going wrong on purpose."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.session.my_session import MySession
from tf_gen.training.base import Training


def without_samples(kind: Any) -> Any:
    """Samples change nothing that is checked, and building a sampler takes longer than the steps do."""
    return type("Training", (kind,), {"make_pictures": lambda *_: None})


def with_fault(kind: Any, at: int, fault: Callable[[Any, MySession], None]) -> Any:
    """Make a `Training` that calls `fault(training, session)` once, before its step number `at`."""
    pending = [fault]

    class Training(kind):
        def step(self, session: MySession, step: int) -> Mapping[str, float]:
            if step + 1 == at and pending:
                pending.pop()(self, session)
            return super().step(session, step)

    return Training


def kill(training: Training[Any], session: MySession) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def poison(training: Training[Any], session: MySession) -> None:
    """Turn every kernel and matrix into NaN."""
    arrays = read_state(session.sess, training.state)
    kernels = {key: x * np.nan for key, x in arrays.items() if x.ndim >= 2 and x.dtype.kind == "f"}
    write_state(session.sess, training.state, {**arrays, **kernels})
