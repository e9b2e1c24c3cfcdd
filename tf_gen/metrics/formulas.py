"""The statistics behind IS, FID and KID, in float64, on features from anywhere."""

from __future__ import annotations

from typing import Any

import numpy as np

KID_SUBSETS, KID_SUBSET_SIZE = 100, 1000


class Moments:
    """The mean and covariance of rows that arrive in batches."""

    def __init__(self) -> None:
        self.count = 0
        self._origin: Any = None
        self._sum: Any = 0.0
        self._products: Any = 0.0

    def add(self, rows: np.ndarray) -> Moments:
        if self._origin is None:  # sums about a point near the mean lose no digits
            self._origin = np.mean(rows, axis=0, dtype=np.float64)
        offsets = rows - self._origin
        self.count += len(rows)
        self._sum += offsets.sum(axis=0)
        self._products += offsets.T @ offsets
        return self

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        shift = self._sum / self.count
        return self._origin + shift, (self._products - self.count * np.outer(shift, shift)) / (self.count - 1)


def frechet_distance(x: tuple[Any, Any], y: tuple[Any, Any], floor: float = 0.0) -> float:
    """Between two (mean, covariance) pairs. Eigenvalues up to `floor` count as 0."""
    (mean_x, cov_x), (mean_y, cov_y) = ([np.asarray(part, np.float64) for part in pair] for pair in (x, y))

    def roots(values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.where(values > floor, values, 0))

    variances, axes = np.linalg.eigh(cov_x)
    root = axes * roots(variances)
    shared = roots(np.linalg.eigvalsh(root.T @ cov_y @ root)).sum()
    return float(np.sum((mean_x - mean_y) ** 2) + np.trace(cov_x) + np.trace(cov_y) - 2 * shared)


class ClassifierScore:
    """The Inception score's formula, in each of several splits, on logits that arrive in batches."""

    def __init__(self, splits: int = 1) -> None:
        self._counts, self._negative_entropies = np.zeros(splits), np.zeros(splits)
        self._probabilities: Any = 0.0

    def add(self, logits: np.ndarray, splits: np.ndarray | None = None) -> ClassifierScore:
        """`splits` says which split each row belongs to."""
        logs = np.asarray(logits, np.float64) - np.max(logits, axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
        members = np.eye(len(self._counts))[:, np.zeros(len(logs), int) if splits is None else splits]
        self._counts += members.sum(axis=1)
        self._negative_entropies += members @ (np.exp(logs) * logs).sum(axis=1)
        self._probabilities += members @ np.exp(logs)
        return self

    def result(self) -> np.ndarray:
        marginals = self._probabilities / self._counts[:, None]
        entropies = -(marginals * np.log(np.maximum(marginals, 1e-300))).sum(axis=1)
        return np.exp(self._negative_entropies / self._counts + entropies)


def unbiased_mmd(within_x: np.ndarray, within_y: np.ndarray, across: np.ndarray) -> float:
    """The squared MMD, from the three square matrices of kernel values."""
    pairs = len(across) * (len(across) - 1)
    return float(sum(k.sum() - np.trace(k) for k in (within_x, within_y)) / pairs - 2 * across.mean())


def kernel_distances(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """KID's estimate on each subset."""
    size = min(KID_SUBSET_SIZE, len(x), len(y))

    def estimate() -> float:
        a, b = (rows[random.choice(len(rows), size, replace=False)].astype(np.float64) for rows in (x, y))
        return unbiased_mmd(*((p @ q.T / x.shape[1] + 1) ** 3 for p, q in ((a, a), (b, b), (a, b))))

    # Subsets that hold everything are all the same.
    return np.array([estimate() for _ in range(KID_SUBSETS if max(len(x), len(y)) > size else 1)])
