"""A trained model's likelihood of hidden test pixels, against a histogram for each pixel position."""

import argparse

import numpy as np

import tf_gen
from tf_gen.cli.startup import start_tensorflow
from tf_gen.data.masks import open_masks


def histogram_bits(train, x, levels):
    """The bits of each value of x under its position's counts in `train`, each raised by a half."""
    places = np.arange(x[0].size).reshape(x.shape[1:])
    counts = np.full(places.size * levels, 0.5)
    for batch in train.batches(1000):
        counts += np.bincount(
            (places * levels + batch // (255 // (levels - 1))).ravel(), minlength=counts.size
        )
    return -np.log2(counts[places * levels + x // (255 // (levels - 1))] / (len(train) + levels / 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder")
    parser.add_argument("--count", type=int, default=1000, help="test images")
    arguments = parser.parse_args()
    start_tensorflow()
    with tf_gen.load(arguments.model) as model:
        dataset = model.data.open(model.config.data)
        x = dataset.split()[: arguments.count]
        baseline = histogram_bits(dataset.split("train"), x, 2**model.bit_depth).mean(axis=-1)
        for name in ("random_rec", "center", "bottom_half"):
            observed = open_masks(name, len(x), x.shape[1:3], seed=0)
            own = -model.log_prob(x, masks=observed, per_pixel=True) / (np.log(2) * x.shape[-1])
            ours, theirs = (
                (np.sum(b * ~observed, (1, 2)) / np.sum(~observed, (1, 2))).mean() for b in (own, baseline)
            )
            print(
                f"{name}: {ours:.3f} bits per hidden dimension, the histogram {theirs:.3f}: {ours / theirs:.2f} of it"
            )
