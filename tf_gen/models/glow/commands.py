"""Arithmetic on flat codes: mixing two images, and moving one along an attribute's direction."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf_gen import atomic
from tf_gen.data.files import Extent
from tf_gen.data.formats.numpy_files import in_memory, open_arrays
from tf_gen.data.image_set import ImageSet
from tf_gen.data.reading import SAMPLE
from tf_gen.errors import DataError, SettingError, did_you_mean
from tf_gen.models.glow.config import EditOptions
from tf_gen.report.image_files import claim_images, save_images

if TYPE_CHECKING:
    from tf_gen.models.glow.model import Model

log = logging.getLogger(__name__)

# The original demo's factor on the difference of the mean codes.
DIRECTION_FACTOR = 1.6
# Its file has CelebA's 40 attributes; it reverses No_Beard and Young, and strengthens Narrow_Eyes.
_DEMO_FACTORS = {24: -1.0, 39: -1.0, 23: 1.2}
GRID_ROWS = 8
Edited = tuple[np.ndarray, np.ndarray]


def find_directions(model: Model, images: ImageSet, class_names: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Give 1.6 times the difference of the mean codes for each attribute, or else each class against the rest."""
    members = {name: values > 0 for name, values in images.attributes.items()}
    if not members and images.labels is not None:
        members = {
            class_names[c] if class_names else str(c): images.labels == c for c in np.unique(images.labels)
        }
    members = {name: flags for name, flags in members.items() if 0 < flags.sum() < len(flags)}
    if not members:
        raise DataError("Finding a direction needs images with and without an attribute, or of two classes.")
    shares = np.array([np.where(flags, 1 / flags.sum(), -1 / (~flags).sum()) for flags in members.values()])
    total = np.zeros((len(members), int(np.prod(images.shape))))

    def add(rows: np.ndarray) -> dict[str, np.ndarray]:
        total[:] += shares[:, rows] @ model.encode(images[rows], 0)
        return {}

    model.in_chunks(np.arange(len(images)), add, "encoding")
    return dict(zip(members, (DIRECTION_FACTOR * total).astype(np.float32)))


def read_directions(path: Path) -> dict[str, np.ndarray]:
    """An npz of named directions; or the original's z_manipulate.npy, whose rows are named by number."""
    arrays = open_arrays(str(path), Extent(path, 0, path.stat().st_size))
    if any(array is None or len(array.shape) != (1 if name else 2) for name, array in arrays.items()):
        raise DataError(f"{path} does not hold directions: one flat code for each attribute.")
    if "" not in arrays:
        return {name: in_memory(array) for name, array in arrays.items()}
    rows = in_memory(arrays[""])
    return {
        str(j): row * (_DEMO_FACTORS.get(j, 1.0) if len(rows) == 40 else 1.0) for j, row in enumerate(rows)
    }


class Editor:
    """The operations of the original's demo. Most return (decoded images, codes)."""

    def __init__(
        self, model: Model, directions: Mapping[str, np.ndarray] | None = None, label: int = 0
    ) -> None:
        self.model, self.directions, self.label = model, dict(directions or {}), label

    def encode(self, images: np.ndarray) -> np.ndarray:
        return self.model.encode(images[None] if np.ndim(images) == 3 else images, self.label)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.model.decode(codes, self.label)

    def _decoded(self, codes: np.ndarray) -> Edited:
        flat = np.reshape(codes, (-1, np.shape(codes)[-1])).astype(np.float32)
        return self.decode(flat), flat

    def direction(self, attribute: str | int, like: np.ndarray) -> np.ndarray:
        """Find a direction by name, or by its place among the directions."""
        names, name = list(self.directions), str(attribute)
        if name not in names and name.isdigit() and int(name) < len(names):
            name = names[int(name)]
        if name not in names:
            hint = did_you_mean(name, names) or f" There are: {', '.join(names)}."
            raise SettingError(f"There is no attribute {attribute}.{hint}")
        if len(self.directions[name]) != np.shape(like)[-1]:
            raise DataError(
                f"The directions have {len(self.directions[name])} values; the codes, {np.shape(like)[-1]}."
            )
        return self.directions[name]

    def manipulate(self, z: np.ndarray, typ: str | int, alpha: float) -> Edited:
        return self.manipulate_all(z, [typ], [alpha])

    def manipulate_all(self, z: np.ndarray, typs: Sequence[str | int], alphas: Sequence[float]) -> Edited:
        return self._decoded(z + sum(alpha * self.direction(typ, z) for typ, alpha in zip(typs, alphas)))

    def manipulate_range(self, z: np.ndarray, typ: str | int, points: int = 5, scale: float = 1) -> Edited:
        """Move each code in turn from -scale to +scale."""
        steps = np.linspace(-scale, scale, points)[:, None] * self.direction(typ, z)
        return self._decoded(np.atleast_2d(z)[:, None] + steps)

    def mix(self, z1: np.ndarray, z2: np.ndarray, alpha: float) -> Edited:
        return self._decoded(z1 + alpha * (z2 - z1))

    def mix_range(self, z1: np.ndarray, z2: np.ndarray, points: int = 5) -> Edited:
        start, end = np.atleast_2d(z1)[:, None], np.atleast_2d(z2)[:, None]
        return self._decoded(start + np.linspace(0, 1, points)[:, None] * (end - start))

    def random(self, bs: int = 1, eps_std: float = 0.7, seed: int = 0) -> Edited:
        return self._decoded(self.model.random_codes(np.arange(bs), seed, eps_std))

    def project(self, z: np.ndarray) -> np.ndarray:
        """How far along each direction each code lies."""
        directions = np.stack(list(self.directions.values()))
        return z @ directions.T / np.square(directions).sum(axis=1)


def _directions(model: Model, options: EditOptions) -> dict[str, np.ndarray]:
    kept = Path(options.directions) if options.directions else None
    if kept and kept.exists():
        return read_directions(kept)
    if options.data is None or (kept and kept.suffix != ".npz"):
        raise SettingError(
            "Give --directions an existing file, or --data to find them (and an npz to keep them)."
        )
    dataset = model.data.open(options.data, None if options.data == SAMPLE else model.data.like_the_model())
    found = find_directions(model, dataset.splits.get("train") or dataset.split(), dataset.class_names)
    if kept:
        atomic.write_arrays(kept, **found)
        log.info("Wrote %d directions to %s.", len(found), kept)
    return found


def edit(model: Model, options: EditOptions) -> np.ndarray:
    claim_images(options.output, model.outputs(options.overwrite, options.inputs()))
    editor, images = (
        Editor(model, label=model.label_number(options.label)),
        model.data.pictures(options.input, "--input", GRID_ROWS),
    )
    if options.mode == "interpolation":
        targets = model.data.pictures(options.target, "--target", GRID_ROWS)
        if targets.shape[1:] != images.shape[1:]:
            raise DataError("--input and --target must be images of one size.")
        codes = editor.encode(images)
        edited, _ = editor.mix_range(codes, np.resize(editor.encode(targets), codes.shape), options.points)
    else:
        if options.attribute is None:
            raise SettingError("--mode attribute needs --attribute.")
        editor.directions = _directions(model, options)
        edited, _ = editor.manipulate_range(
            editor.encode(images), options.attribute, options.points, options.scale
        )
    save_images(options.output, edited, columns=options.points)
    return edited
