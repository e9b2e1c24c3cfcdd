"""`MeshCode`: the codes for a grid of samples."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tf_gen.compat import Tensor, tf


class MeshCode:
    def __init__(self, code_length: int, mesh_num: Sequence[int] | None = None) -> None:
        self.D, self.mesh_num = code_length, (10, 10) if mesh_num is None else mesh_num

    def get_batch(self, mesh_mode: int | str, name: str | None = None) -> Tensor:
        """The codes as float32 [rows * columns, code length]."""
        for number, word in enumerate(("random", "sine", "feature")):
            if mesh_mode in (number, word):
                return getattr(self, f"by_{word}")(name=name)
        raise AttributeError(f"mesh_mode must be 0 (random), 1 (sine) or 2 (feature), not {mesh_mode!r}.")

    def by_random(self, name: str | None = None) -> Tensor:
        rows, columns = self.mesh_num
        return tf.identity(tf.random_normal([rows * columns, self.D]), name)

    def by_sine(self, z_support: np.ndarray | Tensor | None = None, name: str | None = None) -> Tensor:
        """Spherical interpolation of four codes. As in the original, it goes only to pi/4, column by column."""
        support = tf.random_normal([4, self.D]) if z_support is None else tf.cast(z_support, tf.float32)
        phi, psi = (np.ravel(x) for x in np.meshgrid(*(np.linspace(0, np.pi / 4, n) for n in self.mesh_num)))
        shares = np.stack([f(phi) * g(psi) for f in (np.cos, np.sin) for g in (np.cos, np.sin)], axis=1)
        return tf.matmul(shares.astype(np.float32), support[:4], name=name)

    def by_feature(self, grid: float = 2.0, name: str | None = None) -> Tensor:
        """Each row of the grid varies one coordinate, chosen at random."""
        rows, columns = self.mesh_num
        codes = np.kron(np.eye(rows, self.D), np.linspace(-grid, grid, columns)[:, None])
        return tf.identity(tf.transpose(tf.random_shuffle(codes.T.astype(np.float32))), name)

    def simple_grid(
        self, grid: Sequence[Sequence[float]] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points of a plane, and its two axes."""
        if self.D != 2:
            raise AttributeError(f"simple_grid needs codes of length 2, not {self.D}.")
        ranges = [(-1, 1)] * 2 if grid is None else grid
        x, y = (np.linspace(low, high, count) for (low, high), count in zip(ranges, self.mesh_num))
        return np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2), x, y
