"""Two-sample statistics on raw pixels. They need no network, and are not comparable with FID or KID."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tf_gen.data.image_set import ImageSet
from tf_gen.data.order import generator
from tf_gen.metrics.formulas import unbiased_mmd

log = logging.getLogger(__name__)

BLOCK = 500


def _squared_distances(rows: np.ndarray) -> np.ndarray:
    products = rows @ rows.T
    return np.maximum(np.diag(products)[:, None] - 2 * products + np.diag(products), 0)


def pixel_statistics(
    real: ImageSet, samples: Callable[[np.ndarray], np.ndarray], seed: int
) -> dict[str, Any]:
    """Every real image takes part, in random blocks; `samples` gives a float image in [-1, 1] for each index.

    `pixel_mmd` is the unbiased squared MMD, with a Gaussian kernel whose width is the median distance
    between real images: 0 for equal distributions. `pixel_1nn` is the share of images whose nearest
    neighbour is of their own kind: 0.5 for equal distributions, and 1 for ones that are far apart.
    """
    if len(real) < 2:
        log.warning("pixel_mmd and pixel_1nn compare pairs of images, so on one image they are nan.")
    order, results, non_finite = generator(seed, "blocks").permutation(len(real)), [], 0
    for block in np.array_split(order, -(-len(real) // BLOCK)):
        size, indices = len(block), np.sort(block)
        rows = np.concatenate([real[indices] / 127.5 - 1, samples(indices)]).reshape(2 * size, -1)
        non_finite += int(np.sum(~np.isfinite(rows).all(axis=1)))
        if size < 2:
            continue
        distances, is_real = _squared_distances(rows), np.arange(2 * size) < size
        kernel = np.exp(-distances / (np.median(distances[np.triu_indices(size, 1)]) or 1))
        mmd = unbiased_mmd(kernel[:size, :size], kernel[size:, size:], kernel[:size, size:])
        np.fill_diagonal(distances, np.inf)
        results.append((mmd, np.mean(is_real[distances.argmin(axis=1)] == is_real)))
    mmd, accuracy = map(float, np.mean(results, axis=0)) if results and not non_finite else (math.nan,) * 2
    return {"pixel_mmd": mmd, "pixel_1nn": accuracy, "count": len(real), "non_finite": non_finite}
