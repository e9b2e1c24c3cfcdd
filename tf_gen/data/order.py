"""The order of training examples: a pure function of (seed, stream, draw number)."""

from __future__ import annotations

import functools
import zlib

import numpy as np


def generator(seed: int, site: str, *numbers: int) -> np.random.Generator:
    """Stateless randomness on the host: the same arguments give the same generator."""
    # The count of numbers is part of the key, because NumPy ignores trailing zeros in a seed.
    return np.random.default_rng([seed, zlib.crc32(site.encode()), len(numbers), *map(int, numbers)])


class BatchOrder:
    """Each pass over `count` examples is a fresh permutation, without its last partial batch.

    Fewer examples than a global batch are repeated to fill it.
    """

    def __init__(self, count: int, batch_size: int, towers: int, seed: int, stream: str = "train") -> None:
        """`batch_size` is one tower's share of the global batch."""
        self._count, self._batch_size, self._seed, self._stream = count, batch_size, seed, stream
        self._global_size = batch_size * towers
        self.draws_per_pass = max(1, count // self._global_size)
        self._permutation = functools.lru_cache(2)(self._permute)

    def _permute(self, number: int) -> np.ndarray:
        random = generator(self._seed, self._stream, number)
        repeats = -(-self._global_size // self._count)
        return np.concatenate([random.permutation(self._count) for _ in range(repeats)])

    def indices(self, draw: int, tower: int = 0) -> np.ndarray:
        """One tower's slice of the global batch."""
        number, place = divmod(draw, self.draws_per_pass)
        start = place * self._global_size + tower * self._batch_size
        return self._permutation(number)[start : start + self._batch_size]
