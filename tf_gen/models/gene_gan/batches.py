"""One tower's inputs: for each attribute, a batch that has it and a batch that lacks it."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tf_gen.data.image_set import SMALL_BYTES, ImageSet
from tf_gen.data.order import BatchOrder
from tf_gen.errors import DataError
from tf_gen.models.gene_gan.config import SwapConfig


class Batches:
    """Called with (draw number, global tower), it gives `Ax_<i>`, `Be_<i>`, their `label_`s, and `Ae_dst`."""

    def __init__(
        self,
        config: SwapConfig,
        images: ImageSet,
        towers: int = 1,
        pairs: ImageSet | None = None,
        mismatched_labels: bool = False,
    ) -> None:
        """`pairs` has one picture for each image with the first attribute."""
        self._config, self._images, self._towers, self._pairs = config, images, towers, pairs
        self._mismatched = mismatched_labels
        self._labels = np.stack([images.attributes[x] for x in config.attribute_names], 1).astype(np.float32)
        self._streams: dict[str, tuple[np.ndarray, BatchOrder]] = {}
        for index, name in enumerate(config.attribute_names):
            for side, sign, kind in (("Ax", 1, "positive"), ("Be", -1, "negative")):
                members, stream = np.flatnonzero(self._labels[:, index] == sign), f"{side}_{index}"
                if not len(members):
                    raise DataError(
                        f"{name} has no {kind} row among the {len(images)} training images. "
                        "Training needs images with the attribute and images without it."
                    )
                order = BatchOrder(len(members), config.batch_size, towers, config.seed, stream)
                self._streams[stream] = members, order

    def _places(self, stream: str, draw: int, tower: int) -> np.ndarray:
        (members, order), size = self._streams[stream], self._config.batch_size
        if self._config.shuffle:
            return order.indices(draw, tower)
        return ((draw * self._towers + tower) * size + np.arange(size)) % len(members)

    def _read(self, images: ImageSet, indices: np.ndarray) -> np.ndarray:
        threads = min(self._config.num_threads, len(indices))
        if len(self._images) * np.prod(images.shape) <= SMALL_BYTES:  # they are in memory
            return images[indices]
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(images.read, np.array_split(indices, threads))))

    def __call__(self, draw: int, tower: int) -> dict[str, np.ndarray]:
        # The original DNA-GAN reads each stream twice: one batch for its images, and the next for its labels.
        image_draw, label_draw = (2 * draw, 2 * draw + 1) if self._mismatched else (draw, draw)
        inputs = {}
        for stream, (members, _) in self._streams.items():
            inputs[stream] = self._read(self._images, members[self._places(stream, image_draw, tower)])
            inputs[f"label_{stream}"] = self._labels[members[self._places(stream, label_draw, tower)]]
        if self._pairs is not None:
            inputs["Ae_dst"] = self._read(self._pairs, self._places("Ax_0", image_draw, tower))
        return inputs
