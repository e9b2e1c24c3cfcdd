"""Running out of memory, on the host or on a GPU, as a mistake that the user can mend."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tf_gen.errors import UserError
from tf_gen.settings.config import RunConfig


def _exhausted(error: Exception) -> str | None:
    if isinstance(error, MemoryError):
        return "The machine"
    # Only a command that has started TensorFlow can get its errors.
    compat = sys.modules.get("tf_gen.compat")
    if compat and isinstance(error, compat.tf.errors.ResourceExhaustedError):
        return "A GPU" if "GPU" in error.message else "The machine"
    return None


def _is_a_size(flag: str) -> bool:
    """A batch comes first in the advice, since lowering a size changes the model."""
    return "batch" not in flag


@contextmanager
def explaining_memory(kind: type[RunConfig] | None = None, flags: Collection[str] = ()) -> Iterator[None]:
    """A trainer gives its `kind` of settings, and any other command the `flags` that lower its use of memory."""
    try:
        yield
    except Exception as error:
        if (what := _exhausted(error)) is None:
            raise
        settings = kind.options() if kind else {}
        flags = flags or sorted((f"--{k}" for k, x in settings.items() if x.uses_memory), key=_is_a_size)
        advice = f" Lower {' or '.join(flags)}." if flags else ""
        if "nr_gpu" in settings:
            advice += " A smaller batch with a larger --nr_gpu keeps the global batch, even on one device."
        if "save_memory" in settings:
            advice += " --save_memory recomputes activations instead of keeping them."
        raise UserError(f"{what} ran out of memory.{advice}") from error
