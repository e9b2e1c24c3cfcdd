"""Write the first 366 training and 86 test images of each class of CIFAR-10, which the short runs use.

    python benchmarks/cifar10_subset.py subset.npz [DATA]

DATA is CIFAR-10 in any form. By default it is downloaded to ./data.
"""

from __future__ import annotations

import sys

import numpy as np

from tf_gen.data.reading import open_dataset

PER_CLASS = {"train": 366, "test": 86}


def subset(data: str) -> dict[str, np.ndarray]:
    dataset, arrays = open_dataset(data), {}
    for name, count in PER_CLASS.items():
        images = dataset.split(name)
        rows = np.sort(
            np.concatenate([np.flatnonzero(images.labels == label)[:count] for label in range(10)])
        )
        arrays |= {f"x_{name}": images[rows], f"y_{name}": images.labels[rows].astype(np.uint8)}
    return arrays


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    with open(sys.argv[1], "xb") as file:
        np.savez(file, **subset(sys.argv[2] if sys.argv[2:] else "cifar10"))
