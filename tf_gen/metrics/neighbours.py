"""Scores of nearest neighbours among features. They work in blocks, so no whole matrix of distances exists.

Precision and recall are from Kynkäänniemi et al. (2019), density and coverage from Naeem et al. (2020), and
authenticity from Alaa et al. (2022).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

NEIGHBOURS = 5
BLOCK = 2048


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, count, BLOCK)]


def _squared_distances(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Each block of the matrix between the rows of x and of y, after its place."""
    # Products about a point near the mean lose fewer digits.
    origin = y[:BLOCK].mean(axis=0)
    for rows in _blocks(len(x)):
        a = x[rows] - origin
        for columns in _blocks(len(y)):
            b = y[columns] - origin
            distances = (-2 * a) @ b.T
            distances += np.einsum("ij,ij->i", a, a)[:, None]
            distances += np.einsum("ij,ij->i", b, b)
            yield rows, columns, distances


def nearest(x: np.ndarray, y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and the indices [len(x), count] of the rows of y that lie nearest to each row of x."""
    best, indices = np.full((len(x), count), np.inf, np.float32), np.zeros((len(x), count), int)
    for rows, columns, distances in _squared_distances(x, y):
        lines = np.arange(len(distances))
        candidates = [(best[rows], indices[rows])]
        # For so few neighbours, repeated minima are much faster than a partition.
        for _ in range(min(count, distances.shape[1])):
            places = distances.argmin(axis=1)
            candidates.append((distances[lines, places][:, None], columns.start + places[:, None]))
            distances[lines, places] = np.inf
        values, sources = map(np.hstack, zip(*candidates))
        order = np.argsort(values, axis=1, kind="stable")[:, :count]
        best[rows], indices[rows] = (np.take_along_axis(z, order, axis=1) for z in (values, sources))
    # Differences give a copy the distance 0, where the products leave a rounding error.
    for rows in _blocks(len(x)):
        best[rows] = np.stack([np.linalg.norm(x[rows] - y[z], axis=1) for z in indices[rows].T], axis=1)
    return best, indices


def manifold_scores(real: np.ndarray, generated: np.ndarray) -> dict[str, float]:
    """Precision, recall, density and coverage. Each image has a ball that reaches its fifth neighbour."""
    # A row's nearest is itself.
    real_radii, generated_radii = (nearest(x, x, NEIGHBOURS + 1)[0][:, -1] ** 2 for x in (real, generated))
    balls = np.zeros(len(generated), int)
    recalled, covered = np.zeros(len(real), bool), np.zeros(len(real), bool)
    for rows, columns, distances in _squared_distances(real, generated):
        np.maximum(distances, 0, out=distances)
        inside = distances < real_radii[rows, None]
        balls[columns] += np.count_nonzero(inside, axis=0)
        covered[rows] |= inside.any(axis=1)
        recalled[rows] |= (distances < generated_radii[columns]).any(axis=1)
    return {
        "precision": float(np.mean(balls > 0)),
        "recall": float(recalled.mean()),
        "density": float(balls.mean() / NEIGHBOURS),
        "coverage": float(covered.mean()),
    }


def authentic_share(real: np.ndarray, distances: np.ndarray, indices: np.ndarray) -> float:
    """The share of samples that lie farther from their nearest real image than that lies from its own nearest.

    `distances` and `indices` are those of each sample's nearest real image.
    """
    matched, places = np.unique(indices, return_inverse=True)
    gaps = [nearest(real[matched[rows]], real, 2)[0].max(axis=1) for rows in _blocks(len(matched))]
    return float(np.mean(distances > np.concatenate(gaps)[places]))
