"""The part of a Learner that feeds its towers, and completes images with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.legacy.vae import running
from tf_gen.models.vae.pixels import Binary, Logistics, Pixels
from tf_gen.nn.raster import pass_for_each_pixel

# The images, what the model saw of them, and the completions: floats on the model's scale.
Pictures = tuple[np.ndarray, np.ndarray, np.ndarray]


class FedTowers(running.SessionUser):
    def __init__(self, nr_gpu: int) -> None:
        if nr_gpu < 1:
            raise SettingError(f"nr_gpu counts towers, with or without GPUs, so it cannot be {nr_gpu}.")
        self.nr_gpu = nr_gpu
        self.models: list[Any] = []

    @property
    def pixels(self) -> Pixels:
        """The distribution of a pixel. One channel is binary, unless the model sets `binary` to false."""
        model = self.models[0]
        return Binary(1) if getattr(model, "binary", model.x.shape[-1] == 1) else Logistics(3, 1, 1)

    def scaled(self, data: np.ndarray) -> np.ndarray:
        """A batch on the model's scale. Floats within [-1, 1] are taken to be on it already."""
        data = np.asarray(data)
        data = data[..., None] if data.ndim == 3 else data
        ready = data.dtype.kind == "f" and np.abs(data).max() <= 1
        return data.astype(np.float32) if ready else self.pixels.scaled(data)

    def given(self, masks: np.ndarray) -> np.ndarray:
        """What `masks` is fed, when `input_masks` is fed the generated ones."""
        return masks

    def feed(self, **values: Any) -> dict[Tensor, Any]:
        """Feed each tower's placeholder of that name, if it has one: a share of an array, or a scalar."""
        feed = {}
        for name, value in {"is_training": False, "dropout_p": 0.0, **values}.items():
            shares = np.split(value, self.nr_gpu) if np.ndim(value) else [value] * self.nr_gpu
            targets = (getattr(model, name, None) for model in self.models)
            feed.update({target: share for target, share in zip(targets, shares) if tf.is_tensor(target)})
        return feed

    def pictures(self, x: np.ndarray, masks: np.ndarray, z: np.ndarray | None) -> Pictures:
        masked = np.where(masks[..., None] > 0, x, np.float32(self.pixels.HOLE))
        return x, masked, self.complete(x, masks, masks, z)

    def _in_batches(self, work: Callable[..., np.ndarray], *arrays: np.ndarray | None) -> np.ndarray:
        """The towers' batch is fixed, so the last one is filled up with repeats."""
        count, size = len(np.asarray(arrays[0])), (self.models[0].x.shape[0] or 1) * self.nr_gpu
        chunks = (np.arange(start, start + size) % count for start in range(0, count, size))
        return np.concatenate([work(*(None if x is None else x[rows] for x in arrays)) for rows in chunks])[
            :count
        ]

    def _fetch(self, tensors: Iterable[Tensor], feed: Mapping[Tensor, Any]) -> np.ndarray:
        return np.concatenate(self.sess.run(list(tensors), feed))

    def posterior(self, name: str, x: np.ndarray, masks: np.ndarray) -> np.ndarray | None:
        """`z` or `z_mu` of the masked images; None for a model without `z_ph`."""

        def work(x: np.ndarray, masks: np.ndarray) -> np.ndarray:
            feed = self.feed(x=x * masks[..., None], masks=self.given(masks), input_masks=masks)
            return self._fetch((getattr(model, name) for model in self.models), feed)

        return self._in_batches(work, x, masks) if hasattr(self.models[0], "z_ph") else None

    def complete(self, x: np.ndarray, seen: np.ndarray, kept: np.ndarray, z: np.ndarray | None) -> np.ndarray:
        """Draw all but the `kept` pixels. `seen` is what the encoder saw."""

        def work(x: np.ndarray, seen: np.ndarray, kept: np.ndarray, z: np.ndarray | None) -> np.ndarray:
            known = x * kept[..., None]
            values = {"x": known, "x_bar": known, "masks": self.given(kept), "input_masks": seen}
            values |= {} if z is None else {"z_ph": z, "use_z_ph": True}
            if hasattr(self.models[0], "completion"):
                targets, results = zip(*(model.completion for model in self.models))
                return self._fetch(
                    results, self.feed(**values) | dict(zip(targets, np.split(kept, self.nr_gpu)))
                )

            def redraw(x_bar: np.ndarray) -> np.ndarray:
                return self._fetch((x.x_hat for x in self.models), self.feed(**values | {"x_bar": x_bar}))

            if hasattr(self.models[0], "x_bar"):
                return pass_for_each_pixel(redraw, known, kept)
            return np.where(kept[..., None] > 0, known, redraw(known))

        return self._in_batches(work, x, seen.astype(np.float32), kept.astype(np.float32), z)
