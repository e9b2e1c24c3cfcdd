"""What a checkpoint's variables, and the original's log beside it, show about its flow."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from tf_gen.models.glow.config import INVCONV, REVERSE, SHUFFLE
from tf_gen.settings.config import Shapes, Unknown


def _logged_flags(path: Path) -> dict[str, Any]:
    """The first line of the original's log. Older versions wrote other keys, so few are ever read."""
    try:
        with open(path, "rb") as file:
            return dict(json.loads(file.readline()))
    except (OSError, ValueError, TypeError):
        return {}


def settings_in(shapes: Shapes, scope: str, flags_log: Path) -> dict[str, Any] | None:
    """`scope` holds the first flow's variables, and `flags_log` starts with the original's flags."""
    pattern = re.compile(rf"(?:optim_A/)?{scope}/(.*?)(?:/ExponentialMovingAverage)?")
    weights = {found[1]: shape for key, shape in shapes.items() if (found := pattern.fullmatch(key))}
    if "0/0/f1/l_last/W" not in weights:
        return None
    steps = [name.split("/")[:2] for name in weights if name.endswith("/f1/l_1/W")]
    squeezed, logged = weights["0/0/actnorm_center/b"][-1], _logged_flags(flags_log)
    lu = "0/0/invconv/L" in weights
    mixing = (
        INVCONV
        if lu or "0/0/invconv/W" in weights
        else SHUFFLE
        if "0/0/shuffle/indices" in weights
        else REVERSE
    )
    shown = {
        "channels": squeezed // 4,
        "n_levels": len({level for level, _ in steps}),
        "depth": len({step for _, step in steps}),
        "width": weights["0/0/f1/l_2/W"][-1],
        "flow_permutation": mixing,
        "lu_decomposed": lu,
        "flow_coupling": int(weights["0/0/f1/l_last/W"][-1] == squeezed),
        "learntop": "prior/p/W" in weights,
        "ycond": "prior/y_emb/W" in weights,
        "classes": weights.get("prior/y_emb/W", (None,))[0],
        "n_bits_x": logged.get("n_bits_x", Unknown()),
    }
    if "classifier/W" in weights:
        shown["weight_y"] = logged.get("weight_y", Unknown(needed_to_load=False))
    if isinstance(size := logged.get("image_size"), int) and size > 0:
        shown["image_shape"] = (size, size, squeezed // 4)
    return shown
