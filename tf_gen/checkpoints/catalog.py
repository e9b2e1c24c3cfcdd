"""Finding checkpoints on disk, ours or an original's, by their files alone."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tf_gen.errors import CheckpointError, NotFoundError, did_you_mean

OWN_FOLDER = "checkpoints"
STATE_FILE = "checkpoint"
# The run folders that come with the package.
TRAINED = Path(__file__).parent.parent / "trained"
_OWN_NAME = re.compile(r"step-(\d{8,})")
_PART = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
# cifar.ckpt-6284, params_3uidx480.ckpt, model_000500.ckpt, 20/params_cifar.ckpt
_STEP_IN_NAME = re.compile(r"-(\d+)$|(?:uidx|_)(\d+)\.ckpt$|^(\d+)/")
# The last bytes of TensorFlow's table format, which a single-file (V1) checkpoint has.
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")


def own_prefix(folder: Path, step: int) -> Path:
    return folder / OWN_FOLDER / f"step-{step:08d}"


def run_folder(prefix: Path) -> Path:
    """The folder that a checkpoint belongs to."""
    return prefix.parent.parent if prefix.parent.name == OWN_FOLDER else prefix.parent


def files_by_prefix(folder: Path) -> dict[Path, list[Path]]:
    """The files of each checkpoint in a folder. The index comes last: a checkpoint exists once it does."""
    found: dict[Path, list[Path]] = {}
    for path in sorted(folder.iterdir(), key=lambda path: (path.suffix == ".index", path.name)):
        found.setdefault(folder / _PART.sub("", path.name), []).append(path)
    return found


def files_of(prefix: Path) -> list[Path]:
    return [path for path in files_by_prefix(prefix.parent).get(prefix, ()) if path.is_file()]


def step_in_name(prefix: Path) -> int | None:
    found = _STEP_IN_NAME.search(prefix.name) or _STEP_IN_NAME.match(f"{prefix.parent.name}/")
    return int(next(filter(None, found.groups()))) if found else None


def is_single_file(path: Path) -> bool:
    if _PART.search(path.name) or not path.is_file() or path.stat().st_size < len(_TABLE_MAGIC):
        return False
    with open(path, "rb") as file:
        file.seek(-len(_TABLE_MAGIC), os.SEEK_END)
        return file.read() == _TABLE_MAGIC


def exists(prefix: Path) -> bool:
    return Path(f"{prefix}.index").is_file() or prefix.is_file()


def is_checkpoint(prefix: Path) -> bool:
    """Whether a checkpoint has this prefix. Unlike `exists`, it is false for a file of another kind."""
    return Path(f"{prefix}.index").is_file() or is_single_file(prefix)


def prefixes_in(folder: Path, depth: int = 0) -> list[Path]:
    """The checkpoints directly in a folder; if there are none, those up to `depth` folders down."""
    entries = sorted(x for x in folder.iterdir() if not x.name.startswith(".")) if folder.is_dir() else []
    found = {x.with_suffix("") for x in entries if x.suffix == ".index"}
    found |= {x for x in entries if "ckpt" in x.name and is_single_file(x)}
    if not found and depth:
        return [prefix for entry in entries if entry.is_dir() for prefix in prefixes_in(entry, depth - 1)]
    return sorted(found)


def own_checkpoints(folder: Path) -> dict[int, Path]:
    """A run folder's checkpoints by step, oldest first."""
    named = ((_OWN_NAME.fullmatch(prefix.name), prefix) for prefix in prefixes_in(folder / OWN_FOLDER))
    return dict(sorted((int(match[1]), prefix) for match, prefix in named if match))


def named_newest(folder: Path) -> Path | None:
    """What TensorFlow's state file points to. Only the name counts, since folders get moved."""
    state = folder / STATE_FILE
    text = state.read_text(errors="replace") if state.is_file() else ""
    found = re.search(r'^model_checkpoint_path:\s*"(.*)"', text, re.MULTILINE)
    prefix = folder / re.split(r"[/\\]", found[1])[-1] if found else None
    return prefix if prefix and exists(prefix) else None


def trained_names() -> list[str]:
    return sorted(x.parent.name for x in TRAINED.glob("*/run.json"))


def model_path(model: str | os.PathLike[str]) -> Path:
    """Find the place that a MODEL names. A path wins over a trained model of the same name."""
    path = Path(model).expanduser()
    is_ours = os.fspath(model) in trained_names() and not (os.path.lexists(path) or exists(path))
    return TRAINED / path if is_ours else path


def is_model(source: str | os.PathLike[str]) -> bool:
    """Whether an argument that may name either data or a model names a model."""
    path = model_path(source)
    if path.is_dir():
        return bool(prefixes_in(path, depth=2))
    return bool(path.name) and is_checkpoint(path.with_name(_PART.sub("", path.name)))


def candidates(path: Path) -> list[Path]:
    """The checkpoints that a run folder, a folder, a prefix or one of its files means, newest first."""
    if not path.is_dir():
        prefix = path.with_name(_PART.sub("", path.name))
        if not exists(prefix):
            hint = did_you_mean(str(path), trained_names()) if path.parent == Path() else ""
            raise NotFoundError(f"There is no checkpoint at {path}.{hint}")
        return [prefix]
    found = list(own_checkpoints(path).values()) or prefixes_in(path, depth=2)
    if not found:
        raise NotFoundError(f"There is no checkpoint in {path}.")
    # A folder named by an epoch belongs to the run above it.
    homes = {x.parent.parent if x.parent.name.isdigit() else x.parent for x in found}
    newest = named_newest(found[0].parent) if len({x.parent for x in found}) == 1 else None
    unnumbered = [x for x in found if step_in_name(x) is None]
    if len(homes) > 1 or (len(unnumbered) > 1 and newest is None):
        listed = ", ".join(str(x.relative_to(path)) for x in (found if len(homes) > 1 else unnumbered)[:3])
        raise CheckpointError(f"{path} holds several models ({listed}). Name the one that you mean.")
    if all(_OWN_NAME.fullmatch(x.name) for x in found):
        newest = None  # the files are the truth: a kill can leave the state file one save behind
    return sorted(found, key=lambda x: (x == newest, x in unnumbered, step_in_name(x) or 0), reverse=True)


def newest_in(folder: Path) -> Path | None:
    """The newest checkpoint directly in a folder, if there is one."""
    return candidates(folder)[0] if prefixes_in(folder) else None
