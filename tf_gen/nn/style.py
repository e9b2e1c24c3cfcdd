"""How layers are put into the graph that is being built. No choice here changes what a network means."""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    """The default is for a user's own graph: plain float32 operations, which any tool can look into."""

    # The networks' matrix products and convolutions take bfloat16 inputs. All else stays float32.
    bfloat16: bool = False
    # Convolutions are recast as matrix products, which TensorFlow's own CPU kernels do faster.
    products: bool = False
    # A block that recurs is traced once and then called (see `nn.fast.blocks`).
    traced: bool = False
    # XLA will compile the operations, so they take the forms that it has kernels for.
    compiled: bool = False
    # `adam_updates` keeps its moments in a few large variables (see `optim.packing`).
    packed: bool = False
    # Every weight will be restored, so no time goes into building its initial value.
    restored: bool = False


_PLAIN = Style()
_current = contextvars.ContextVar("style", default=_PLAIN)


def current_style() -> Style:
    return _current.get()


@contextmanager
def styled(style: Style | None = None, **changes: bool) -> Iterator[None]:
    """Build in `style`, or in the current one, with some fields changed."""
    token = _current.set(dataclasses.replace(style or current_style(), **changes))
    try:
        yield
    finally:
        _current.reset(token)
