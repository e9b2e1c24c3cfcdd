"""Score 5,000 samples of each trained model on DINOv2, with real test images as the floor.

    python benchmarks/trained_scores.py [DATA]

The real set is the 2,000 built-in training images.
DATA, for the test images, is Fashion-MNIST in any form. By default it is downloaded to ./data.
The grid of neighbours goes to docs/images/.
"""

from __future__ import annotations

import sys
from pathlib import Path

import tf_gen
from tf_gen.data.reading import open_dataset

COUNT = 5000
MODELS = ("fashion_mmd_gan", "fashion_pixelcnn", "fashion_glow")
SCORES = ("frechet_distance", "kernel_distance", "precision", "recall", "density", "coverage", "authentic")
SHEET = Path(__file__).resolve().parent.parent / "docs" / "images" / "neighbours.png"

if __name__ == "__main__":
    fashion = open_dataset(sys.argv[1] if sys.argv[1:] else "fashion_mnist")
    test = fashion.split("test")[:COUNT]
    print(f"| Images | {' | '.join(f'`{score}`' for score in SCORES)} |\n|{'---|' * (len(SCORES) + 1)}")
    for name, generated in {**{f"`{model}`": model for model in MODELS}, "real test images": test}.items():
        options = {} if generated is test else {"samples": COUNT}
        if generated is MODELS[0]:
            options |= {"neighbours": str(SHEET), "overwrite": True}
        found = tf_gen.score("sample", generated, "dinov2_small", **options)
        print(f"| {name} | {' | '.join(f'{found[score]:.3g}' for score in SCORES)} |", flush=True)
