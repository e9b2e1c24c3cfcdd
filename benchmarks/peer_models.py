"""What a user would install instead, at the papers' CIFAR-10 sizes. Each runs in an environment of its own."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType


def _best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times[1:])


def normflows_glow() -> dict[str, float]:
    """3 levels of 32 affine steps, 512 wide, batch 16, Adamax."""
    import normflows as nf
    import torch

    shapes = [(48, 4, 4), (12, 8, 8), (6, 16, 16)]
    levels = [
        [*(nf.flows.GlowBlock(channels, 512) for _ in range(32)), nf.flows.Squeeze()]
        for channels in (48, 24, 12)
    ]
    priors = [nf.distributions.DiagGaussian(shape) for shape in shapes]
    model = nf.MultiscaleFlow(priors, levels, [nf.flows.Merge(), nf.flows.Merge()], class_cond=False)
    optimizer, images = torch.optim.Adamax(model.parameters(), 1e-5), torch.rand(16, 3, 32, 32)

    def step() -> None:
        optimizer.zero_grad()
        model.forward_kld(images).backward()
        optimizer.step()

    return {"step": _best_seconds(step), "parameters": sum(x.numel() for x in model.parameters())}


def pytorch_pixelcnn(checkout: str) -> dict[str, float]:
    """pclucas14/pixel-cnn-pp with 5 blocks at each size, 160 filters and 10 components, batch 4, Adam."""
    began = time.perf_counter()
    import torch

    # The port insists on a GPU, and has one `print` of Python 2.
    torch.Tensor.cuda = lambda tensor: tensor
    utils = sys.modules["utils"] = ModuleType("utils")
    exec(Path(checkout, "utils.py").read_text().replace("print e", "print(e)"), vars(utils))
    sys.path.insert(0, checkout)
    from model import PixelCNN

    model, images = PixelCNN(5, 160, 10), torch.rand(4, 3, 32, 32) * 2 - 1
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)

    def step() -> None:
        optimizer.zero_grad()
        utils.discretized_mix_logistic_loss(images, model(images)).backward()
        optimizer.step()

    step()
    return {
        "first": time.perf_counter() - began,
        "step": _best_seconds(step),
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def probability_pixelcnn() -> dict[str, float]:
    """5 blocks at each of 3 sizes, 160 filters, 10 components, batch 4, Adam."""
    import tensorflow as tf
    import tensorflow_probability as tfp
    import tf_keras

    model = tfp.distributions.PixelCNN((32, 32, 3), num_resnet=5, num_filters=160, num_logistic_mix=10)
    images = tf.floor(tf.random.uniform([16, 32, 32, 3], 0, 256))
    model.log_prob(images[:4], training=True)
    optimizer, weights = tf_keras.optimizers.legacy.Adam(1e-4), model.trainable_variables

    @tf.function
    def step() -> None:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(model.log_prob(images[:4], training=True))
        optimizer.apply_gradients(x for x in zip(tape.gradient(loss, weights), weights) if x[0] is not None)

    # Its sampler runs this once for each pixel.
    forward = tf.function(lambda: model.network(images / 127.5 - 1, training=False))
    parameters = sum(x.shape.num_elements() for x in weights)
    return {
        "step": _best_seconds(step),
        "forward": _best_seconds(forward, 1),
        "parameters": parameters,
    }
