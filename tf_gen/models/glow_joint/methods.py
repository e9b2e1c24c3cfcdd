"""Both flows for tensors. The plain names are A's, and those that end in _B are B's."""

from __future__ import annotations

from typing import Any, ClassVar

from tf_gen.models.glow import methods


class Methods(methods.Methods):
    NAMES: ClassVar[tuple[str, ...]] = tuple(
        x + ending for ending in ("", "_B") for x in methods.Methods.NAMES
    )

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.network, other = model.A.new_flow(), methods.Methods(model.B)
        for name in other.NAMES:
            setattr(self, f"{name}_B", getattr(other, name))
