"""Mistakes that a user can mend. Commands print them in a line or two and exit with status 2."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable


class UserError(Exception):
    """A mistake that the user can fix. The message names the cause, and the flag or file at fault."""


class SettingError(UserError, ValueError):
    """A flag or argument has a value that cannot work."""


class UnknownSizeError(SettingError):
    """Nothing says at what size a model should draw."""


class DataError(UserError, ValueError):
    """A data file is damaged, ambiguous, or does not fit the model."""


class DamagedPicturesError(DataError):
    """Some pictures cannot be decoded. Finding all the others is slow, so it waits for `with_all`."""

    def __init__(
        self,
        message: str,
        paths: Iterable[str] = (),
        find_all: Callable[[], DamagedPicturesError] | None = None,
    ) -> None:
        super().__init__(message)
        self.paths, self._find_all = tuple(paths), find_all

    def with_all(self) -> DamagedPicturesError:
        if self._find_all:
            found = self._find_all()
            self.args, self.paths, self._find_all = found.args, found.paths, None
        return self

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Another rank gets the whole list, since it cannot be sent the open files."""
        error = self.with_all()
        return type(self), (str(error), error.paths)


class CheckpointError(UserError, ValueError):
    """A checkpoint is damaged, or contradicts the settings."""


class DamagedCheckpointError(CheckpointError):
    """Its files cannot be read; an older checkpoint may still serve."""


class NotFoundError(UserError, FileNotFoundError):
    """A file, folder or checkpoint is not there."""


class DivergenceError(UserError, ArithmeticError):
    """Training or decoding gave values that are not finite."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to the error about a misspelt name, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
