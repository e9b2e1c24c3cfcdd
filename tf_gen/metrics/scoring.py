"""The features of two sets of images, and the scores that compare them."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen import outputs
from tf_gen.data.cache import cached
from tf_gen.data.extents import Extent
from tf_gen.data.formats.numpy_files import in_memory, open_arrays
from tf_gen.data.image_set import ImageSet
from tf_gen.data.order import generator
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import DataError, DivergenceError, NotFoundError
from tf_gen.metrics import neighbours
from tf_gen.metrics.formulas import ClassifierScore, Moments, frechet_distance, kernel_distances
from tf_gen.metrics.network import IDENTITY, FeatureNetwork, Outputs
from tf_gen.metrics.protocols import Protocol
from tf_gen.parallel.cluster import Cluster
from tf_gen.report.progress import phase

log = logging.getLogger(__name__)

# Indices to images: uint8, or floats in [-1, 1].
Reader = Callable[[np.ndarray], np.ndarray]
# The images that a rank takes at a time, and that one entry of the cache holds.
CHUNK = 256
# Precision, recall, density and coverage cost the square of this, so a larger set gives a random choice.
MOST_NEIGHBOUR_ROWS = 50_000
_MOST_BYTES_IN_MEMORY = 1 << 29
_FEWEST_IN_A_SPLIT = 50
_NAMES = {True: ("is", "fid", "kid"), False: ("classifier_score", "frechet_distance", "kernel_distance")}


def arrays_in(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arrays of an npz or npy file, the large ones unread. Nothing for any other kind of data."""
    file = Path(path).expanduser()
    is_numpy = file.suffix.lower() in (".npz", ".npy") and file.is_file()
    return open_arrays(str(file), Extent.of(file)) if is_numpy else {}


def _finite(arrays: Mapping[str, Any], key: str, title: str) -> np.ndarray:
    array = in_memory(arrays[key])
    if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise DataError(f"{title}: `{key}` must hold finite numbers.")
    return array


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    moments = Moments()
    for start in range(0, len(rows), neighbours.BLOCK):
        moments.add(rows[start : start + neighbours.BLOCK])
    return moments.result()


@dataclass(frozen=True)
class Features:
    """What is known of a set of images: the mean and covariance of its features, and perhaps each image's."""

    KEYS: ClassVar[tuple[str, ...]] = ("mu", "sigma", "features", "protocol")

    mu: np.ndarray
    sigma: np.ndarray
    rows: np.ndarray | None
    # What messages call the set.
    title: str
    # `images`, `cache` or `stored`.
    source: str
    # The network's record, and the images' size. Another program's file has none.
    record: Mapping[str, Any] = field(default_factory=dict)
    # The classifier score of each split, for samples that went through a classifier.
    splits: np.ndarray | None = None

    @property
    def count(self) -> int | None:
        return None if self.rows is None else len(self.rows)

    @classmethod
    def stored_in(cls, arrays: Mapping[str, Any], title: str) -> Features | None:
        """Read `features`, or else `mu` and `sigma`. None if the arrays have neither."""
        given = arrays.get("features")
        # Some data sets keep their pixels under this name.
        has_rows = given is not None and len(given.shape) == 2 and given.dtype.kind == "f"
        if not has_rows and not {"mu", "sigma"} <= arrays.keys():
            return None
        try:
            record = dict(json.loads(in_memory(arrays["protocol"]).item())) if "protocol" in arrays else {}
        except (ValueError, TypeError):
            raise DataError(f"{title}: `protocol` must be the record that tf_gen stores.") from None
        if has_rows:
            rows = _finite(arrays, "features", title).astype(np.float32, copy=False)
            if len(rows) < 2 or not rows.size:
                raise DataError(
                    f"{title}: `features` must be 2 or more rows, not of shape {list(rows.shape)}."
                )
            return cls(*_moments(rows), rows, title, "stored", record)
        mu, sigma = _finite(arrays, "mu", title), _finite(arrays, "sigma", title)
        if mu.ndim != 1 or sigma.shape != mu.shape * 2:
            raise DataError(
                f"{title} has mu {list(mu.shape)} and sigma {list(sigma.shape)}, not [D] and [D,D]."
            )
        return cls(mu, sigma, None, title, "stored", record)

    def save(self, path: Path) -> None:
        rows = {} if self.rows is None else {"features": self.rows}
        record = np.array(json.dumps(self.record))
        outputs.write_arrays(path, mu=self.mu, sigma=self.sigma, protocol=record, **rows)
        log.info("Wrote the statistics of %s to %s.", self.title, path)

    def check_alike(self, record: Mapping[str, Any], title: str) -> None:
        """Refuse features of another network, protocol or image size, as far as both records tell."""
        for key in (*IDENTITY, "image_size"):
            if key in self.record and key in record and self.record[key] != record[key]:
                raise DataError(
                    f"The {'protocol' if key == 'name' else key} is {self.record[key]} for {self.title}, but "
                    f"{record[key]} for {title}, so their features do not compare. --network, --inception, "
                    "--protocol, --network_precision and --resize must be those that they were stored with."
                )

    def check_width(self, width: int, title: str) -> None:
        if len(self.mu) != width:
            raise DataError(f"{self.title} has {len(self.mu)} features, but {title} gives {width} features.")


def _rows_for(count: int, width: int) -> np.ndarray:
    """An empty array of features. A large one lies in a temporary file."""
    if 4 * count * width <= _MOST_BYTES_IN_MEMORY:
        return np.empty((count, width), np.float32)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=(count, width))


class Scorer:
    """Puts sets of images through a network. The ranks of a cluster share the work, and all get the result."""

    def __init__(
        self,
        network: FeatureNetwork,
        protocol: Protocol,
        show_progress: bool = False,
        cluster: Cluster | None = None,
    ) -> None:
        self._network, self._protocol, self._show_progress = network, protocol, show_progress
        self._cluster, self._record = cluster or Cluster(), network.record(protocol)

    def _outputs(self, images: np.ndarray) -> Outputs:
        if images.shape[-1] not in (1, 3):
            raise DataError(f"A score needs grey or RGB images, not ones of {images.shape[-1]} channels.")
        if images.dtype != np.uint8:
            if not np.isfinite(images).all():
                raise DivergenceError("The samples hold values that are not finite, so they have no score.")
            images = from_signed_unit(images) if self._protocol.rounds_samples else np.clip(images, -1, 1)
        found = self._network.outputs(images, self._protocol)
        if not np.isfinite(found["features"]).all():
            raise DivergenceError(f"The features of {self._network.name} are not all finite.")
        return found

    def _cached_outputs(self, images: np.ndarray) -> Outputs:
        """The cache's key holds every pixel, so neither a moved file nor a changed one misleads it."""
        if self._network.sha256 is None:
            return self._outputs(images)
        key = ([self._record[x] for x in IDENTITY], images.shape, hashlib.sha256(images.tobytes()).digest())
        marks = {"from_cache": np.array(True)}

        def compute() -> Outputs:
            marks.clear()
            return {"features": self._outputs(images)["features"]}

        return cached("features", key, compute) | marks

    def _measure(self, read: Reader, count: int, what: str, seed: int = 0) -> Features:
        if count < 2:
            raise DataError(f"A score needs at least 2 {what} images, not {count}.")
        cluster, outputs_of = self._cluster, self._cached_outputs if what == "real" else self._outputs
        split_count = min(self._protocol.splits, count)
        # Consecutive splits of a shuffled order, since the images may come class by class.
        splits = generator(seed, "splits").permutation(count) * split_count // count
        # The chunks do not depend on the number of ranks, and so neither do the scores.
        chunks = np.split(np.arange(count), range(CHUNK, count, CHUNK))
        score, rows, source = ClassifierScore(split_count), np.empty(0), "cache"
        with phase(f"{what} images", count, shown=self._show_progress and cluster.is_chief) as bar:
            for start in range(0, len(chunks), cluster.size):
                shares = chunks[start : start + cluster.size]
                own = outputs_of(read(shares[cluster.rank])) if cluster.rank < len(shares) else {}
                for indices, found in zip(shares, cluster.collect(own)):
                    if not rows.size:
                        rows = _rows_for(count, found["features"].shape[1])
                    rows[indices] = found["features"]
                    if "from_cache" not in found:
                        source = "images"
                    if has_logits := "logits" in found:
                        score.add(found["logits"], splits[indices])
                    bar.update(len(indices))
        first = read(np.arange(1))
        record = {
            **self._record,
            "image_size": list(first.shape[1:3]),
            "samples_rounded": self._protocol.rounds_samples or first.dtype == np.uint8,
        }
        scores = score.result() if has_logits else None
        return Features(*_moments(rows), rows, f"the {what} images", source, record, scores)

    def check(self, stored: Features, shape: tuple[int, ...] | None) -> None:
        """Refuse stored features that this network would not give, for images of this shape if there are any."""
        size = {"image_size": list(shape[:2])} if shape else {}
        stored.check_alike({**self._record, **size}, "this command")
        if shape:
            width = self._outputs(np.full((1, *shape), 128, np.uint8))["features"].shape[1]
            stored.check_width(width, f"the network {self._network.name}")

    def real(self, images: ImageSet, reference: Features | str | os.PathLike[str] | None = None) -> Features:
        """The real images' features. The Fréchet distance takes a `reference`'s statistics in place of theirs."""
        stored = reference if isinstance(reference, Features | None) else read_reference(os.fspath(reference))
        if stored:
            self.check(stored, images.shape)
        own = self._measure(images.__getitem__, len(images), "real")
        if stored is None:
            return own
        log.info("The Fréchet distance takes the mu and sigma of %s.", stored.title)
        return dataclasses.replace(own, mu=stored.mu, sigma=stored.sigma, source="stored")

    def generated(self, read: Reader, count: int, seed: int = 0) -> Features:
        return self._measure(read, count, "generated", seed)


def read_reference(path: str) -> Features:
    if not Path(path).expanduser().is_file():
        raise NotFoundError(f"The reference {path} does not exist.")
    if stored := Features.stored_in(arrays_in(path), path):
        return stored
    raise DataError(f"The reference {path} is not an npz with `mu` and `sigma`.")


def _random_rows(rows: np.ndarray, seed: int) -> np.ndarray:
    if len(rows) <= MOST_NEIGHBOUR_ROWS:
        return rows
    return rows[np.sort(generator(seed, "pool").choice(len(rows), MOST_NEIGHBOUR_ROWS, replace=False))]


class Comparison:
    """The scores of generated images against real ones, as far as what is known of each allows."""

    def __init__(self, real: Features, generated: Features, seed: int = 0) -> None:
        real.check_alike(generated.record, generated.title)
        real.check_width(len(generated.mu), generated.title)
        self.real, self.generated, self.seed = real, generated, seed
        self._record = {"network": None, **real.record, **generated.record}
        self._names = _NAMES[bool(self._record.get("is_inception"))]

    @functools.cached_property
    def nearest_real(self) -> tuple[np.ndarray, np.ndarray]:
        """The distances and the indices of each sample's three nearest real images."""
        real, generated = self.real.rows, self.generated.rows
        assert real is not None and generated is not None
        return neighbours.nearest(generated, real, min(3, len(real)))

    def _too_small_for(self, with_neighbours: bool) -> list[str]:
        """Name the scores for which a set is too small, and say why."""
        classifier, frechet, _ = self._names
        counts = [x.count for x in (self.real, self.generated) if x.count]
        splits, reasons = self.generated.splits, {}
        if splits is not None and (in_split := counts[-1] // len(splits)) < _FEWEST_IN_A_SPLIT:
            reasons[classifier] = (
                f"it is a mean over {len(splits)} splits, and cannot exceed the number of images in one, "
                f"here about {in_split}"
            )
        if counts and min(counts) <= len(self.real.mu):
            reasons[frechet] = (
                f"the covariance of {len(self.real.mu):,} features is singular with {min(counts):,} images, "
                "and papers mostly use 50,000"
            )
        if with_neighbours and min(counts) <= neighbours.NEIGHBOURS:
            reasons["precision, recall, density, coverage"] = (
                f"they need {neighbours.NEIGHBOURS + 1} images on each side, and are left out"
            )
        for name, reason in reasons.items():
            log.warning("There are too few images for %s: %s.", name, reason)
        return [name for names in reasons for name in names.split(", ")]

    def scores(self, with_neighbours: bool = True) -> dict[str, Any]:
        """The scores, and under `protocol` all that they depend on. Those of neighbours are the slow ones."""
        real, generated, seed = self.real, self.generated, self.seed
        classifier, frechet, kernel = self._names
        for stored in (x for x in (real, generated) if not x.record):
            log.info("%s does not name its network and protocol. They must be the other set's.", stored.title)
        scores: dict[str, Any] = {}
        record = dict(self._record)
        if (splits := generated.splits) is not None:
            scores |= {classifier: float(splits.mean()), f"{classifier}_std": float(splits.std())}
            record["splits"] = len(splits)
        scores[frechet] = frechet_distance((real.mu, real.sigma), (generated.mu, generated.sigma))
        if real.rows is not None and generated.rows is not None:
            estimates = kernel_distances(real.rows, generated.rows, generator(seed, "subsets"))
            scores |= {kernel: float(estimates.mean()), f"{kernel}_std": float(estimates.std())}
            if with_neighbours:
                scores |= self._neighbour_scores(real.rows, generated.rows)
        scores["protocol"] = record | {
            "real_statistics": real.source,
            "real_count": real.count,
            "generated_count": generated.count,
            "too_small_for": self._too_small_for("authentic" in scores),
            "seed": seed,
        }
        return scores

    def _neighbour_scores(self, real: np.ndarray, generated: np.ndarray) -> dict[str, float]:
        scores = {}
        if min(len(real), len(generated)) > neighbours.NEIGHBOURS:
            scores = neighbours.manifold_scores(*(_random_rows(x, self.seed) for x in (real, generated)))
        distances, indices = self.nearest_real
        return {**scores, "authentic": neighbours.authentic_share(real, distances[:, 0], indices[:, 0])}
