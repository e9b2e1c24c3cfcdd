"""GeneGAN's classes, on the default graph: `run(config, Dataset("Bangs"), Model(), gpu="0")`."""

from __future__ import annotations

from collections.abc import Sequence

from tf_gen.compat import Tensor
from tf_gen.errors import SettingError
from tf_gen.legacy.swapping import BaseConfig, BaseModel, Runner, endless
from tf_gen.models.gene_gan import config as commands
from tf_gen.models.gene_gan.data import Batches, open_examples, open_pairs
from tf_gen.models.gene_gan.loss import gene_gan_losses
from tf_gen.models.gene_gan.original import checkpoint_to_upgrade
from tf_gen.parallel.queues import queue_runner

__all__ = ["Config", "Dataset", "Model", "config", "run"]


class Config(BaseConfig):
    capacity = 64000


config = Config()


class Dataset:
    """The batches of GeneGAN. Each pass is a fresh permutation of all the images, so `capacity` is ignored.

    With `paired_dir`, which holds the same pictures without the attribute, `input` gives a third batch.
    """

    def __init__(
        self,
        feature: str,
        data_dir: str = config.data_dir,
        nhwc: Sequence[int] = config.nhwc,
        num_threads: int = config.num_threads,
        capacity: int = config.capacity,
        shuffle: bool = config.shuffle,
        *,
        paired_dir: str | None = None,
    ) -> None:
        self.feature, self.data_dir, self.capacity = feature, data_dir, capacity
        settings = commands.Config.of(
            {"attribute": feature, "nhwc": nhwc, "num_threads": num_threads, "shuffle": shuffle}
        )
        images = open_examples(settings, str(data_dir)).split("all")
        pairs = None if paired_dir is None else open_pairs(str(paired_dir), images, feature)
        self._batches = Batches(settings, images, pairs=pairs)
        self._keys = ("Ax_0", "Be_0") if pairs is None else ("Ax_0", "Be_0", "Ae_dst")

    def input(self) -> tuple[Tensor, ...]:
        """Float batches with and without the attribute, from a queue runner."""
        batches = queue_runner(endless(self._batches, self._keys), next(endless(self._batches, self._keys)))
        return tuple(batches[key] for key in self._keys)


class Model(BaseModel):
    """GeneGAN's graph.

    It has the placeholders Ax and Be (and with `paired`, Ae_dst), and these tensors:

    the codes A, x, B and e; the images Ax2, Be2, Bx and Ae; the scores real_Ax, fake_Bx, real_Be and fake_Ae.
    """

    def __init__(
        self,
        is_train: bool = True,
        nhwc: Sequence[int] = config.nhwc,
        max_iter: int = config.max_iter,
        weight_decay: float = config.weight_decay,
        second_ratio: float = config.second_ratio,
        *,
        paired: bool = False,
        width: int = commands.Config.width,
    ) -> None:
        fixed = {"max_iter": max_iter, "weight_decay": weight_decay, "second_ratio": second_ratio}
        settings = commands.Config.of({"nhwc": nhwc, "width": width, **fixed})
        self.Ax, self.Be = self._images(settings, "Ax"), self._images(settings, "Be")
        self.inputs = {"Ax_0": self.Ax, "Be_0": self.Be}
        if paired:
            self.Ae_dst = self.inputs["Ae_dst"] = self._images(settings, "Ae_dst")
        self._build(settings, is_train, gene_gan_losses, self.inputs, repeats=1)
        vars(self).update(self.losses.tensors[0])


def run(config: BaseConfig, dataset: Dataset, model: Model, gpu: str | None = None) -> None:
    """Train until `config.max_iter`, going on from the newest checkpoint in `config.model_dir`."""
    batches = dataset.input()
    if len(batches) != len(model.inputs):
        raise SettingError("Model(paired=True) and Dataset(paired_dir=...) go together.")
    settings = model.settings.replace(attribute=getattr(dataset, "feature", commands.Config.attribute))
    inputs = dict(zip(model.inputs.values(), batches))
    Runner(config, model, settings, inputs, one_draw=False).run(gpu, checkpoint_to_upgrade)
