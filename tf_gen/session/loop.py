"""The one training loop: it runs a step and calls hooks. Everything else is a hook."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any


class Hook:
    """Hooks are called in the order given."""

    def begin(self, loop: Loop) -> None:
        pass

    def before_step(self, loop: Loop) -> None:
        pass

    def after_step(self, loop: Loop) -> None:
        pass

    def end(self, loop: Loop) -> None:
        """The loop has ended without an exception."""

    def close(self) -> None:
        """Called however the loop ended, if `begin` succeeded."""


class Loop:
    def __init__(self, take_step: Callable[[int], Any], hooks: Sequence[Hook], start: int, stop: int) -> None:
        """`take_step` gets the number of steps taken before it."""
        self._take_step, self._hooks = take_step, hooks
        self.start, self.stop = start, stop
        # The number of steps taken, and what the latest one returned.
        self.step = start
        self.result: Any = None
        # A hook sets this to end the loop after the current step.
        self.halted = False
        # The number of the signal that halted it, if one did.
        self.signal: int | None = None
        self._rewound = False

    @property
    def is_last(self) -> bool:
        return self.step >= self.stop

    def rewind(self, step: int) -> None:
        """Go on from an earlier step. The remaining hooks do not see the current one."""
        self.step, self._rewound = step, True

    def run(self) -> None:
        with ExitStack() as closing:
            for hook in self._hooks:
                hook.begin(self)
                closing.callback(hook.close)
            while not (self.is_last or self.halted):
                for hook in self._hooks:
                    hook.before_step(self)
                self.result = self._take_step(self.step)
                self.step, self._rewound = self.step + 1, False
                for hook in self._hooks:
                    if not self._rewound:
                        hook.after_step(self)
            for hook in self._hooks:
                hook.end(self)
