"""The names that programs written against openai/pixel-cnn import. They work on any graph."""

from __future__ import annotations

import os
from collections.abc import Callable

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.data.reading import open_published
from tf_gen.errors import DataError
from tf_gen.models.pixelcnn.config import Config
from tf_gen.models.pixelcnn.layers import DataInit, Pass
from tf_gen.models.pixelcnn.network import Network
from tf_gen.nn import mixture
from tf_gen.nn.randomness import Randomness
from tf_gen.optim.adam import adam_updates

__all__ = [
    "DataLoader",
    "adam_updates",
    "discretized_mix_logistic_loss",
    "model_spec",
    "sample_from_discretized_mix_logistic",
]


def build_spec(
    network: Network,
    x: Tensor,
    h: Tensor,
    init: DataInit | None,
    ema: tf.train.ExponentialMovingAverage | None,
    dropout_p: float | Tensor,
) -> Tensor | list[Tensor]:
    """One pass on a user's graph: dropout is drawn afresh in each evaluation, and `ema` gives the weights."""
    network.config.check_size(*x.shape[1:3])
    read = (
        tf.convert_to_tensor if ema is None else lambda variable: tf.convert_to_tensor(ema.average(variable))
    )
    options = Pass(condition=h, random=Randomness.fresh(), dropout_p=dropout_p, init=init, read=read)
    outputs = network.energy_samples(x, options) if network.config.energy_distance else network(x, options)
    with tf.control_dependencies(init.assignments if init else []):
        outputs = [tf.identity(output) for output in outputs]
    return outputs if outputs[1:] else outputs[0]


def channels_of(x: Tensor) -> int:
    if len(x.shape) != 4 or x.shape[-1] not in (1, 3):
        raise DataError(f"Images must be [N,H,W,C] with 1 or 3 channels, not {x.shape}.")
    return x.shape[-1]


def model_spec(
    x: Tensor,
    h: Tensor | None = None,
    init: bool = False,
    ema: tf.train.ExponentialMovingAverage | None = None,
    dropout_p: float | Tensor = 0.5,
    nr_resnet: int = 5,
    nr_filters: int = 160,
    nr_logistic_mix: int = 10,
    resnet_nonlinearity: str = "concat_elu",
    energy_distance: bool = False,
) -> Tensor | list[Tensor]:
    """The mixture's parameters for images in [-1, 1], or with `energy_distance` a list of ten samples.

    Wrap it in `tf.make_template("model", ...)`. With `init`, evaluating the result sets every g and b.
    """
    x = tf.convert_to_tensor(x, tf.float32)
    config = Config(
        nr_resnet=nr_resnet,
        nr_filters=nr_filters,
        nr_logistic_mix=nr_logistic_mix,
        resnet_nonlinearity=resnet_nonlinearity,
        energy_distance=energy_distance,
        channels=channels_of(x),
    )
    return build_spec(Network(config, shared=False), x, h, DataInit() if init else None, ema, dropout_p)


def summed_nats(log_prob: Tensor, sum_all: bool) -> Tensor:
    return -tf.reduce_sum(log_prob, axis=None if sum_all else [1, 2])


def discretized_mix_logistic_loss(x: Tensor, l: Tensor, sum_all: bool = True) -> Tensor:  # noqa: E741
    """The negative log-likelihood in nats: summed over the batch, or one value per image."""
    return summed_nats(
        mixture.log_prob(tf.convert_to_tensor(x, tf.float32), tf.convert_to_tensor(l)), sum_all
    )


def sample_from_discretized_mix_logistic(l: Tensor, nr_mix: int, take_max: bool = False) -> Tensor:  # noqa: E741
    """A fresh draw of every pixel in each evaluation. `take_max` gives the likeliest component's mean."""
    parameters = tf.convert_to_tensor(l)
    channels = {mixture.parameter_count(nr_mix, c): c for c in (1, 3)}.get(parameters.shape[-1])
    if channels is None:
        raise ValueError(f"{parameters.shape[-1]} parameters a pixel do not fit nr_mix = {nr_mix}.")

    def noise(transform: Callable[[Tensor], Tensor], width: int) -> Tensor:
        shape = [tf.shape(parameters)[0], *parameters.shape[1:-1], width]
        margin = mixture.UNIFORM_MARGIN
        return tf.zeros(shape) if take_max else transform(tf.random_uniform(shape, margin, 1 - margin))

    return mixture.draw(
        parameters, noise(mixture.gumbel_noise, nr_mix), noise(mixture.logistic_noise, channels)
    )


class DataLoader:
    """Batches of CIFAR-10 (or of small ImageNet, with `data_set="small_imagenet"`) under `data_dir`.

    It drops the last partial batch, and rewinds itself at the end.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str],
        subset: str,
        batch_size: int,
        rng: np.random.RandomState | None = None,
        shuffle: bool = False,
        return_labels: bool = False,
        *,
        data_set: str = "cifar10",
    ) -> None:
        if subset not in ("train", "test"):
            raise DataError(f"subset must be train or test, not {subset!r}.")
        images = open_published(data_set, data_dir).split(subset if subset == "train" else None)
        if return_labels and images.labels is None:
            raise DataError(f"return_labels is set, but {data_set} has no labels.")
        self.data_dir, self.batch_size = data_dir, batch_size
        self.shuffle, self.return_labels = shuffle, return_labels
        self.rng = np.random.RandomState(1) if rng is None else rng
        self.data, self.labels = images[:], images.labels
        self.p = 0

    def get_observation_size(self) -> tuple[int, ...]:
        return self.data.shape[1:]

    def get_num_labels(self) -> int:
        return 0 if self.labels is None else int(self.labels.max()) + 1

    def reset(self) -> None:
        self.p = 0

    def __iter__(self) -> DataLoader:
        return self

    def __next__(self, n: int | None = None) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        n = self.batch_size if n is None else n
        if self.p == 0 and self.shuffle:
            order = self.rng.permutation(len(self.data))
            self.data, self.labels = self.data[order], None if self.labels is None else self.labels[order]
        if self.p + n > len(self.data):
            self.reset()
            raise StopIteration
        rows, self.p = slice(self.p, self.p + n), self.p + n
        return (
            (self.data[rows], self.labels[rows])
            if self.return_labels and self.labels is not None
            else self.data[rows]
        )

    next = __next__
