"""DNA-GAN's classes, on the default graph: `run(config, Dataset(names), Model(names), gpu="0")`."""

from __future__ import annotations

from collections.abc import Sequence

from tf_gen.compat import Tensor, no_deprecation_warnings, tf
from tf_gen.errors import SettingError
from tf_gen.legacy.swapping import BaseConfig, BaseModel, Runner, endless
from tf_gen.models.dna_gan import config as commands
from tf_gen.models.dna_gan.training import Training
from tf_gen.models.gene_gan.data import Batches, open_examples
from tf_gen.models.gene_gan.loss import dna_gan_losses
from tf_gen.parallel.queues import PREFETCH

__all__ = ["Config", "Dataset", "Model", "config", "run"]


class Config(BaseConfig):
    max_iter = 200000
    buffer_size = 640


config = Config()


def _streams(count: int) -> list[str]:
    return [f"{side}_{index}" for index in range(count) for side in ("Ax", "Be")]


class Dataset:
    """The batches of DNA-GAN. Each pass is a fresh permutation of all the images, so `buffer_size` is ignored."""

    def __init__(
        self,
        feature_list: Sequence[str],
        data_dir: str = config.data_dir,
        nhwc: Sequence[int] = config.nhwc,
        num_threads: int = config.num_threads,
        shuffle: bool = config.shuffle,
        buffer_size: int = config.buffer_size,
        *,
        mismatched_labels: bool = False,
    ) -> None:
        self.feature_list, self.data_dir, self.buffer_size = feature_list, data_dir, buffer_size
        # Reading does not depend on the ratio, so any in which the attributes fit will do.
        fitting = {"second_ratio": 1 / (len(feature_list) + 1)}
        settings = commands.Config.of(
            {
                "attributes": feature_list,
                "nhwc": nhwc,
                "num_threads": num_threads,
                "shuffle": shuffle,
                **fitting,
            }
        )
        self._streams = _streams(settings.piece_count)
        images = open_examples(settings, str(data_dir)).split("all")
        self._batches = Batches(settings, images, mismatched_labels=mismatched_labels)

    def input(self) -> tuple[list[Tensor], list[Tensor]]:
        """Image batches and label batches: attribute 0 positive, attribute 0 negative, attribute 1 positive, ...

        They need no queue runner. Fetch the images and their labels in one call.
        """
        keys = [*self._streams, *(f"label_{stream}" for stream in self._streams)]
        like = {
            key: tf.TensorSpec(x.shape, tf.float32) for key, x in next(endless(self._batches, keys)).items()
        }
        with no_deprecation_warnings():
            draws = tf.data.Dataset.from_generator(
                lambda: endless(self._batches, keys), output_signature=like
            )
            batches = tf.data.make_one_shot_iterator(draws.prefetch(PREFETCH)).get_next()
        return [batches[x] for x in self._streams], [batches[f"label_{x}"] for x in self._streams]


class Model(BaseModel):
    """DNA-GAN's graph.

    It has lists with one entry for each attribute: the placeholders Axs, Bes, label_Axs and label_Bes;

    the images Axs2, Bes2, Bxs and Aes; the scores real_Axs, fake_Bxs, real_Bes and fake_Aes.
    """

    def __init__(
        self,
        feature_list: Sequence[str],
        is_train: bool = True,
        nhwc: Sequence[int] = config.nhwc,
        max_iter: int = config.max_iter,
        weight_decay: float = config.weight_decay,
        second_ratio: float = config.second_ratio,
        *,
        width: int = commands.Config.width,
    ) -> None:
        fixed = {"max_iter": max_iter, "weight_decay": weight_decay, "second_ratio": second_ratio}
        settings = commands.Config.of({"attributes": feature_list, "nhwc": nhwc, "width": width, **fixed})
        self.feature_list, count = list(settings.attributes), len(settings.attributes)
        if not count:
            raise SettingError("feature_list must name at least one attribute.")
        self.inputs = {stream: self._images(settings, stream) for stream in _streams(count)}
        for name in [f"label_{stream}" for stream in self.inputs]:
            self.inputs[name] = tf.placeholder(tf.float32, [settings.batch_size, count], name)
        self.label_Axs, self.label_Bes = (
            [self.inputs[f"label_{x}_{i}"] for i in range(count)] for x in ("Ax", "Be")
        )
        self._build(settings, is_train, dna_gan_losses, self.inputs, Training.CRITIC_REPEATS)
        for name in self.losses.tensors[0]:
            plural = name.replace("2", "s2") if name.endswith("2") else f"{name}s"
            setattr(self, plural, [tensors[name] for tensors in self.losses.tensors])


def run(config: BaseConfig, dataset: Dataset, model: Model, gpu: str | None = None) -> None:
    """Train until `config.max_iter`, going on from the newest checkpoint in `config.model_dir`."""
    if list(getattr(dataset, "feature_list", model.feature_list)) != model.feature_list:
        raise SettingError("The data set and the model must have the same feature_list.")
    images, labels = dataset.input()
    inputs = dict(zip(model.inputs.values(), [*images, *labels], strict=True))
    Runner(config, model, model.settings, inputs, one_draw=True).run(gpu)
