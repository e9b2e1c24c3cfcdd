"""IS, FID and KID of two sets of images, streamed in bounded memory."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.data.cache import cache_folder
from tf_gen.data.extents import Extent
from tf_gen.data.formats.numpy_files import in_memory, open_arrays
from tf_gen.data.image_set import ImageSet
from tf_gen.data.order import generator
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import DataError, DivergenceError, NotFoundError, UserError
from tf_gen.metrics.formulas import ClassifierScore, Moments, frechet_distance, kernel_distances
from tf_gen.metrics.inception import Inception
from tf_gen.metrics.protocols import Protocol
from tf_gen.report.progress import progress_bar

log = logging.getLogger(__name__)

# Indices to images: uint8, or floats in [-1, 1].
Reader = Callable[[np.ndarray], np.ndarray]
CHUNK = 200
# KID draws its subsets from a random choice of at most this many rows, which bounds the memory.
KID_POOL = 10_000
_CACHE_FORMAT = 1
_FEWEST_IN_A_SPLIT = 50
_NAMES = {True: ("is", "fid", "kid"), False: ("classifier_score", "frechet_distance", "kernel_distance")}


@dataclass(frozen=True)
class Statistics:
    mu: np.ndarray
    sigma: np.ndarray
    # Both are unknown for statistics that were stored without their images.
    count: int | None = None
    pool: np.ndarray | None = None
    source: str = "images"


def arrays_in(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arrays of an npz or npy file, the large ones unread. Nothing for any other kind of data."""
    file = Path(path).expanduser()
    is_numpy = file.suffix.lower() in (".npz", ".npy") and file.is_file()
    return open_arrays(str(file), Extent.of(file)) if is_numpy else {}


def has_statistics(arrays: dict[str, Any]) -> bool:
    return arrays.get("mu") is not None and arrays.get("sigma") is not None


class Scorer:
    def __init__(self, network: Inception, protocol: Protocol, show_progress: bool = False) -> None:
        self._network, self._protocol, self._show_progress = network, protocol, show_progress
        self._logits = network.logits_name(protocol.own_logits)

    def _scaled(self, images: np.ndarray) -> np.ndarray:
        if images.dtype != np.uint8:
            if not np.isfinite(images).all():
                raise DivergenceError("The samples hold values that are not finite, so they have no score.")
            if not self._protocol.rounds_samples:
                return np.clip(images, -1, 1)
            images = from_signed_unit(images)
        return images / np.float32(self._protocol.half_range) - 1

    def _measure(self, read: Reader, count: int, what: str, seed: int = 0) -> tuple[Statistics, np.ndarray]:
        """The statistics of the features, and the classifier score of each split."""
        if count < 2:
            raise DataError(f"A score needs at least 2 {what} images, not {count}.")
        split_count = min(self._protocol.splits, count)
        # Consecutive splits of a shuffled order, since the images may come class by class.
        splits = generator(seed, "splits").permutation(count) * split_count // count
        pooled = generator(0, "pool").permutation(count) < KID_POOL
        moments, score, pool = Moments(), ClassifierScore(split_count), []
        with progress_bar(count, f"{what} images", "image", shown=self._show_progress) as bar:
            for rows in np.array_split(np.arange(count), -(-count // CHUNK)):
                logits, features = self._network(self._scaled(read(rows)), self._protocol.own_logits)
                moments.add(features)
                score.add(logits, splits[rows])
                pool.append(features[pooled[rows]])
                bar.update(len(rows))
        return Statistics(*moments.result(), count, np.concatenate(pool)), score.result()

    def _cached(self, images: ImageSet) -> Statistics:
        """Keyed by every pixel, so neither a moved file nor a changed one misleads it."""
        key = (
            _CACHE_FORMAT,
            KID_POOL,
            self._network.sha256,
            self._protocol.half_range,
            *map(int, images.shape),
        )
        digest = hashlib.sha256(repr(key).encode())
        for batch in images.batches(CHUNK):
            digest.update(batch.tobytes())
        path = cache_folder() / "statistics" / f"{digest.hexdigest()[:32]}.npz"
        try:
            if stored := arrays_in(path):
                mu, sigma, pool = (in_memory(stored[name]) for name in ("mu", "sigma", "pool"))
                return Statistics(mu, sigma, len(images), pool, "cache")
        except (DataError, KeyError):
            log.warning("%s is damaged, so its statistics are computed again.", path)
        found = self._measure(images.__getitem__, len(images), "real")[0]
        try:
            atomic.write_arrays(path, mu=found.mu, sigma=found.sigma, pool=np.asarray(found.pool))
        except UserError as error:
            log.warning("%s The statistics are not cached; see TF_GEN_CACHE.", error)
        return found

    def _stored(self, path: str | os.PathLike[str]) -> Statistics:
        if not Path(path).expanduser().is_file():
            raise NotFoundError(f"The reference {path} does not exist.")
        arrays, size = arrays_in(path), self._network.feature_size
        if not has_statistics(arrays):
            raise DataError(f"The reference {path} is not an npz with `mu` and `sigma`.")
        mu, sigma = in_memory(arrays["mu"]), in_memory(arrays["sigma"])
        if (mu.shape, sigma.shape) != ((size,), (size, size)):
            raise DataError(
                f"{path} has mu {list(mu.shape)} and sigma {list(sigma.shape)}, "
                f"but {self._network.path} gives {size} features."
            )
        if not all(x.dtype.kind == "f" and np.isfinite(x).all() for x in (mu, sigma)):
            raise DataError(f"{path}: `mu` and `sigma` must be finite floats.")
        log.info(
            "Using the mu and sigma stored in %s. They must come from the same network and protocol.", path
        )
        return Statistics(mu, sigma, source="stored")

    def real(self, images: ImageSet | None, reference: str | os.PathLike[str] | None = None) -> Statistics:
        """FID uses the `reference` file's statistics if there is one. KID needs the images."""
        stored = None if reference is None else self._stored(reference)
        own = None if images is None else self._cached(images)
        if stored and own:
            return dataclasses.replace(stored, count=own.count, pool=own.pool)
        if found := stored or own:
            return found
        raise DataError("A score needs real images, or their stored statistics.")

    def compare(self, real: Statistics, read: Reader, count: int, seed: int = 0) -> dict[str, Any]:
        """The scores, and under `protocol` all that they depend on."""
        network, protocol = self._network, self._protocol
        generated, splits = self._measure(read, count, "generated", seed)
        fewest = min(count, real.count if real.count and real.source != "stored" else count)
        if fewest <= network.feature_size:
            log.warning("With %d images the covariance is singular; papers mostly use 50,000.", fewest)
        classifier, frechet, kernel = _NAMES[network.is_inception]
        if (in_split := count // len(splits)) < _FEWEST_IN_A_SPLIT:
            log.warning(
                "`%s` is a mean over %d splits, and cannot exceed the number of images in one, here about %d.",
                classifier,
                len(splits),
                in_split,
            )
        scores: dict[str, Any] = {
            classifier: float(splits.mean()),
            f"{classifier}_std": float(splits.std()),
            frechet: frechet_distance((real.mu, real.sigma), (generated.mu, generated.sigma)),
        }
        if real.pool is not None and generated.pool is not None:
            estimates = kernel_distances(real.pool, generated.pool, generator(seed, "subsets"))
            scores |= {kernel: float(estimates.mean()), f"{kernel}_std": float(estimates.std())}
        scores["protocol"] = {
            "name": protocol.name,
            "is_inception": network.is_inception,
            "network_form": network.form,
            "network_sha256": network.sha256,
            "resize": "TF1 bilinear",
            "samples_rounded": protocol.rounds_samples or read(np.arange(1)).dtype == np.uint8,
            "logits": self._logits,
            "splits": len(splits),
            "real_statistics": real.source,
            "real_count": real.count,
            "generated_count": count,
            "seed": seed,
        }
        return scores
