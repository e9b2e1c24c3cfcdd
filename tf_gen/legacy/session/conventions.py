"""How these functions read a file name and an image format."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tf_gen.errors import SettingError
from tf_gen.flags import FLAGS

Names = str | Sequence[str]
_PLANES_FIRST = {"channels_first": True, "NCHW": True, "channels_last": False, "NHWC": False}


def all_names(filename: Names) -> list[str]:
    names = [filename] if isinstance(filename, str | os.PathLike) else filename
    return [os.fspath(name) for name in names]


def first_name(filename: Names) -> str:
    """The name of an output, for which a list stands for its first element."""
    return all_names(filename)[0]


def is_channels_first(image_format: str | None = None) -> bool:
    image_format = image_format or FLAGS.IMAGE_FORMAT
    if image_format not in _PLANES_FIRST:
        raise SettingError(
            f"The image format must be one of {', '.join(_PLANES_FIRST)}, not {image_format!r}."
        )
    return _PLANES_FIRST[image_format]
