"""Makes an overflow of NumPy 2's scalars an error. NumPy 1 widened them, so 300 ones of uint8 summed to 300."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable

WARNING = "overflow encountered in scalar"
# These were written for today's rules.
_OUTSIDE_LIBRARIES = r"(?!(numpy|scipy|matplotlib|pandas|sklearn|skimage|tensorflow)(\.|$))"


def amend() -> None:
    raise_on_overflow = functools.partial(
        warnings.filterwarnings, "error", WARNING, RuntimeWarning, _OUTSIDE_LIBRARIES
    )

    def keeping_ours_first(change_filters: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(change_filters)
        def change(*arguments: object, **keywords: object) -> None:
            change_filters(*arguments, **keywords)
            raise_on_overflow()

        return change

    # Many scripts begin by ignoring every warning.
    for name in ("filterwarnings", "simplefilter", "resetwarnings"):
        setattr(warnings, name, keeping_ours_first(getattr(warnings, name)))
    raise_on_overflow()
