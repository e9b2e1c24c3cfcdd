"""Chooses the methods and the files of an export. Nothing appears until all of it has been checked."""

from __future__ import annotations

import logging
import tempfile
from pathlib import Path
from typing import Any

from tf_gen import atomic
from tf_gen.errors import SettingError
from tf_gen.inference.exports import onnx, saved_model, stablehlo
from tf_gen.inference.model import Model
from tf_gen.outputs import Outputs

log = logging.getLogger(__name__)

# These formats hold one method in a file.
_ONE_BY_ONE: dict[str, tuple[Any, str]] = {"onnx": (onnx, ".onnx"), "stablehlo": (stablehlo, ".mlir")}


def _files(names: list[str], path: Path, suffix: str) -> dict[str, Path]:
    """The first method gets a `path` that names a file, and the others lie beside it. Any other is a folder."""
    if not path.suffix:
        return {name: path / f"{name}{suffix}" for name in names}
    return {name: path.with_suffix(f".{name}{path.suffix}") for name in names} | {names[0]: path}


def export(
    model: Model[Any], path: Path, form: str, method: str | None = None, claims: Outputs | None = None
) -> list[str]:
    """Return a description of each method that was written."""
    methods = model.tensor_methods()
    if method not in (None, *methods.names):
        raise SettingError(f"--method must be one of {', '.join(methods.names)}, not {method!r}.")
    names = [method] if method else list(methods.names)
    if form not in _ONE_BY_ONE:
        return saved_model.write(methods, names, path)
    writer, suffix = _ONE_BY_ONE[form]
    obstacles = {name: onnx.obstacle(methods, name) for name in names} if writer is onnx else {}
    reasons = {name: f"{name} cannot be exported: {why}." for name, why in obstacles.items() if why}
    if len(reasons) == len(names):
        raise SettingError(" ".join([*reasons.values(), "Use --format saved_model."]))
    for reason in reasons.values():
        log.warning("%s", reason)
    files = _files([name for name in names if name not in reasons], path, suffix)
    for file in files.values():
        for written in (file, Path(f"{file}.npz")):
            (claims or Outputs()).claim_new(written, is_folder=False)
    home = next(iter(files.values())).parent
    with atomic.writing(path):
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=atomic.PARTIAL_PREFIX, dir=home) as partial:
            lines = [
                f"{file}: {writer.write(methods, name, Path(partial, file.name))}"
                for name, file in files.items()
            ]
            for file in list(Path(partial).iterdir()):
                file.replace(home / file.name)
    return lines
