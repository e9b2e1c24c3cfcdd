"""From an idea to a table: PixelCNN++ against a variant, over two seeds, on Fashion-MNIST.

    python examples/ablation.py [STEPS [TEST_IMAGES]]

Run it again with more steps, and the four runs go on from where they are.
"""

import sys

import tf_gen
from tf_gen import extend

PIXELCNN = extend.family("pixelcnn")


class Network(PIXELCNN.network):
    """The idea: each residual branch has a learnt scale, which starts small."""

    def block(self, layers, x, reach, side):
        branch = extend.gated_resnet(layers, x, reach, side) - x
        return x + layers.weight("scale", [x.shape[-1]], 0.1) * branch


VARIANT = PIXELCNN.derive("small_branches", network=Network)
SMALL = {"nr_gpu": 1, "nr_resnet": 1, "nr_filters": 16, "nr_logistic_mix": 3, "batch_size": 16}


def main(steps=500, test_images=1000):
    fashion = tf_gen.open_published("fashion_mnist")
    data = {"train": fashion.split("train")[:], "test": fashion.split("test")[:test_images]}
    runs = [
        tf_gen.train(family, data, f"runs/{family.name}_{seed}", seed=seed, max_steps=steps, **SMALL)
        for family in (PIXELCNN, VARIANT)
        for seed in (0, 1)
    ]
    table = tf_gen.compare(runs)
    print(table)
    return table


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
