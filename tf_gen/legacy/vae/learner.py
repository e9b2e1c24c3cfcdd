"""`Learner`: trains a model class, the original's or your own, to complete masked images."""

from __future__ import annotations

import functools
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Session, Tensor, Variable, tf
from tf_gen.data.formats.numpy_files import load_array
from tf_gen.data.image_set import ImageSet, shape_text
from tf_gen.data.mask_generators import MaskGenerator, get_generator
from tf_gen.data.reading import SAMPLE, open_dataset
from tf_gen.data.splits import TrainingData, for_training
from tf_gen.errors import CheckpointError, DataError, NotFoundError, SettingError, UserError
from tf_gen.legacy.vae import running
from tf_gen.legacy.vae.feeding import FedTowers, Pictures
from tf_gen.models.vae import original
from tf_gen.models.vae.data import adapted_sample, as_binary, open_named
from tf_gen.models.vae.original import epoch_line
from tf_gen.models.vae.training import DEBUG_BATCHES, LOGGED_BATCHES, get_trainable_variables
from tf_gen.nn.moving import apply_observations, recording
from tf_gen.optim.adam import adam_state, adam_updates
from tf_gen.optim.gradients import plain_gradients
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.towers import add_in_order
from tf_gen.report.progress import say
from tf_gen.session.restoring import restore_by_name

_NAMED = ("celeba", "church_outdoor", "binarized-mnist")


class Batches:
    """A re-iterable sequence of batches. A last partial batch is dropped."""

    def __init__(
        self, images: ImageSet, batch_size: int, limit: int | None = None, shuffle: bool = False
    ) -> None:
        """`limit` keeps only that many batches from the start. Shuffling uses NumPy's global generator."""
        if len(images) < batch_size:
            raise DataError(
                f"A split has {len(images)} images, which is less than one batch of {batch_size}."
            )
        self._images, self.batch_size, self._shuffle = images, batch_size, shuffle
        self._count = min(len(images), limit * batch_size) if limit else len(images)

    def __len__(self) -> int:
        return self._count // self.batch_size

    def __iter__(self) -> Iterator[np.ndarray]:
        order = np.random.permutation(self._count) if self._shuffle else np.arange(self._count)
        for indices in order[: len(self) * self.batch_size].reshape(len(self), -1):
            images = self._images[indices]
            yield images // 255 if images.shape[-1] == 1 else images


def open_splits(name: str, data_dir: str, size: int) -> TrainingData:
    """One of the original's data sets, `sample`, or a path. Grey images become binary."""
    dataset = open_named(name, Path(data_dir).expanduser(), size) if name in _NAMED else open_dataset(name)
    if name == SAMPLE:
        dataset = adapted_sample(dataset, size, 3 if size == 32 else 1)
    shape = dataset.split().shape
    if shape[:2] != (size, size):
        raise DataError(f"The images of {name} are {shape_text(shape[:2])}, but img_size is {size}.")
    return for_training(as_binary(dataset) if shape[2] == 1 else dataset, valid=0)


class Monitor:
    """Averages named tensors over batches, and logs a line for each epoch."""

    def __init__(
        self,
        dict: Mapping[str, Tensor],
        config_str: str = "",
        log_file_path: str | os.PathLike[str] = "logfile",
    ) -> None:
        """Unlike the original, it never empties an existing log."""
        self.dict, self.config_str, self.log_file_path = {**dict}, config_str, log_file_path
        self.current_epoch = 0
        self.past_epoch_stats: list[Mapping[str, float]] = []
        self._batches: list[Mapping[str, Any]] = []
        path = Path(log_file_path)
        if not (path.is_file() and f"{config_str}\n" in path.read_text(errors="replace")):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._append(config_str)

    def _append(self, line: str) -> None:
        with open(self.log_file_path, "a", encoding="utf-8") as file:
            file.write(line + "\n")

    def evaluate(self, sess: Session, feed_dict: Mapping[Tensor, object] | None = None) -> None:
        """Record one batch."""
        self._batches.append(sess.run(self.dict, feed_dict=feed_dict))

    def summarise_epoch(
        self, keys: Sequence[str] | None = None, time: float = 0.0, log: bool = True
    ) -> Mapping[str, float]:
        """Average the batches recorded since the last call, print the line, and return the means."""
        if not self._batches:
            raise UserError("The Monitor has no batch to summarise: call evaluate first.")
        means = {key: float(np.mean([batch[key] for batch in self._batches])) for key in self.dict}
        line = epoch_line(self.current_epoch, time, {key: means[key] for key in keys or means})
        say(line)
        if log:
            self._append(line)
        self.past_epoch_stats.append(means)
        self._batches, self.current_epoch = [], self.current_epoch + 1
        return means


Folder = str | os.PathLike[str]
REPEATED_EXAMPLE = 3


class Learner(FedTowers):
    """Trains towers of a model class on masked images.

    A model needs `build_graph`, `x` and `loss`. It is fed whichever of the other placeholders it has.
    A subclass may replace `train_epoch`, `eval_epoch` and `sample`.
    """

    # What training feeds; all else feeds 0.
    dropout_p = 0.5

    def __init__(self, nr_gpu: int, save_dir: Folder, img_size: int, exp_name: str = "default") -> None:
        super().__init__(nr_gpu)
        self.save_dir, self.img_size, self.exp_name = save_dir, img_size, exp_name
        self.data_set = "data"
        self.results = Path("results", exp_name)
        self.results.mkdir(parents=True, exist_ok=True)

    def load_data(
        self, dataset_name: Folder, batch_size: int, use_debug_mode: bool = False, data_dir: str = "./data"
    ) -> None:
        """Open one of the original's data sets, `sample` or a path. `batch_size` is that of all towers."""
        if batch_size < 1 or batch_size % self.nr_gpu:
            raise SettingError(f"A batch of {batch_size} cannot be shared evenly by {self.nr_gpu} towers.")
        data = open_splits(str(dataset_name), data_dir, self.img_size)
        self.data_set, self.batch_size = Path(dataset_name).stem, batch_size
        self.num_channels, limit = data.train.shape[2], DEBUG_BATCHES if use_debug_mode else None
        self.train_set: Iterable[np.ndarray] = Batches(data.train, batch_size, limit, shuffle=True)
        self.eval_set: Iterable[np.ndarray] = Batches(data.train, batch_size, limit or LOGGED_BATCHES)
        self.test_set: Iterable[np.ndarray] = Batches(data.test, batch_size)

    def construct_models(
        self,
        model_cls: Any,
        model_opt: Mapping[str, Any],
        learning_rate: float,
        trainable_params: Sequence[str] | None = None,
        eval_keys: Sequence[str] = ("total loss",),
    ) -> None:
        """Build a tower of `model_cls(counters={})` for each GPU, and one Adam step on their summed gradients.

        `trainable_params` are parts of names, as for `get_trainable_variables`; by default all is trained.
        """
        running.require_graph("construct_models")
        if unknown := [key for key in eval_keys if key not in original.EVAL_KEYS]:
            raise SettingError(f"eval_keys may hold {', '.join(original.EVAL_KEYS)}; not {unknown[0]!r}.")
        self.models, self.graph = [model_cls(counters={}) for _ in range(self.nr_gpu)], tf.get_default_graph()
        build, devices = tf.make_template("model", model_cls.build_graph), Devices.find().names
        places = [devices[index % len(devices)] for index in range(self.nr_gpu)]
        with recording() as observations:
            for model, place in zip(self.models, places):
                with tf.device(place):
                    build(model, **model_opt)
        attributes = {key: name for key, (_, name) in original.EVAL_KEYS.items() if key in eval_keys}
        for name in ("x", "loss", *attributes.values()):
            if not hasattr(self.models[0], name):
                raise SettingError(f"{model_cls.__name__}.build_graph sets no `{name}`, which is needed.")
        self.params = get_trainable_variables([""] if trainable_params is None else trainable_params)
        if not self.params:
            raise SettingError(f"No trainable variable matches trainable_params {trainable_params}.")
        gradients = []
        for model, place in zip(self.models, places):
            with tf.device(place):
                gradients.append(plain_gradients(model.loss, self.params))
        with tf.device(places[0]):
            total = add_in_order(gradients)
            with tf.control_dependencies([*total, *(x.value for x in observations)]):
                moved = apply_observations(observations)
            with tf.control_dependencies([moved, *tf.get_collection(tf.GraphKeys.UPDATE_OPS)]):
                self.train_step = adam_updates(self.params, total, learning_rate)
            self._optimizer = [x.variable for x in adam_state(self.train_step).values()]
            means = {
                key: tf.reduce_mean([getattr(x, name) for x in self.models])
                for key, name in attributes.items()
            }
        settings = {name: getattr(value, "__name__", value) for name, value in model_opt.items()}
        described = json.dumps({"model": model_cls.__name__, **settings}, default=lambda x: type(x).__name__)
        self.monitor = Monitor(means, described, Path(self.save_dir, "logfile"))

    @functools.cached_property
    def saver(self) -> tf.train.Saver:
        """Give a saver of all variables."""
        with self.graph.as_default():
            return tf.train.Saver()

    def _prefix(self, folder: Folder | None = None) -> Path:
        return Path(folder or self.save_dir, f"params_{self.data_set}.ckpt")

    def _existing(self, folder: Folder | None) -> Path:
        if not catalog.exists(prefix := self._prefix(folder)):
            raise NotFoundError(f"There is no checkpoint at {prefix}.")
        return prefix

    def save(self) -> None:
        running.save_all(self.sess, self._prefix())

    def _optimizer_fits(self, prefix: Path) -> bool:
        shapes = Checkpoint(prefix).shapes
        return all(shapes.get(x.op.name) == tuple(x.shape) for x in self._optimizer)

    def restore(self, saver: tf.train.Saver | None = None, dir: Folder | None = None) -> None:
        """Without a `saver`, restore the model's variables, and Adam's too if they are those of this phase."""
        prefix = self._existing(dir)
        if saver is not None:
            saver.restore(self.sess, str(prefix))
            return
        skipped = set() if self._optimizer_fits(prefix) else {x.ref() for x in self._optimizer}
        wanted = [x for x in running.all_variables(self.sess) if x.ref() not in skipped]
        restore_by_name(self.sess, Checkpoint(prefix), wanted)

    def preload(self, from_dir: Folder, var_list: Sequence[Variable | str]) -> None:
        """Restore some variables only. Strings are parts of the names of trainable ones."""
        with self.sess.graph.as_default():
            found = [x for x in var_list if not isinstance(x, str)]
            for part in (x for x in var_list if isinstance(x, str)):
                found += get_trainable_variables([part])
        restore_by_name(self.sess, Checkpoint(self._existing(from_dir)), found)

    def _masks(self, mgen: MaskGenerator, count: int) -> np.ndarray:
        masks = np.asarray(mgen.gen(count))
        if masks.shape[1:] != (self.img_size,) * 2:
            raise DataError(
                f"The masks have the wrong size: {masks.shape[1:]}, but img_size is {self.img_size}."
            )
        return masks

    def _feeds(self, mgen: MaskGenerator | None, which_set: str, **extra: Any) -> Iterator[dict[Tensor, Any]]:
        mgen = mgen or get_generator("full", self.img_size)
        for number, data in enumerate(self._set(which_set)):
            x = self.scaled(data)
            seen = np.concatenate([self._masks(mgen, len(x) // self.nr_gpu) for _ in self.models])
            if number == 0 and hasattr(self.models[0], "bits_per_dim") and self.given(seen).all():
                raise SettingError(f"The mask generator {mgen.name} hides nothing, so no pixel is scored.")
            yield self.feed(x=x, x_bar=x, masks=self.given(seen), input_masks=seen, **extra)

    def _set(self, which_set: str) -> Iterable[np.ndarray]:
        if not hasattr(self, f"{which_set}_set"):
            raise SettingError(f"There is no {which_set} set: load_data makes train, eval and test.")
        return getattr(self, f"{which_set}_set")

    def train_epoch(self, mgen: MaskGenerator | None, which_set: str = "train") -> None:
        for feed in self._feeds(mgen, which_set, is_training=True, dropout_p=self.dropout_p):
            self.sess.run(self.train_step, feed)

    def eval_epoch(self, mgen: MaskGenerator | None, which_set: str = "eval") -> None:
        for feed in self._feeds(mgen, which_set):
            self.monitor.evaluate(self.sess, feed)

    def _resume(self) -> int:
        """The next epoch, from Adam's count of steps."""
        if not self._optimizer_fits(self._existing(None)):
            raise CheckpointError(f"{self._prefix()} was trained with other trainable_params. Use preload.")
        self.restore()
        batches = self._set("train")
        steps_per_epoch = len(batches) if isinstance(batches, Sized) else sum(1 for _ in batches)
        return round(float(self.sess.run(self._optimizer[0])) - 1) // steps_per_epoch

    def train(
        self,
        train_mgen: MaskGenerator | None = None,
        sample_mgen: MaskGenerator | None = None,
        max_num_epoch: int = 100,
        save_interval: int | None = None,
        restore: bool = False,
    ) -> None:
        """Train epochs 0 to `max_num_epoch` inclusive. With `restore`, the count goes on from the checkpoint's."""
        began = time.monotonic()

        def finish(epoch: int) -> None:
            nonlocal began
            self.eval_epoch(train_mgen, "eval")
            self.monitor.current_epoch = epoch
            self.monitor.summarise_epoch(time=time.monotonic() - began, log=True)
            if save_interval and (epoch % save_interval == 0 or epoch == max_num_epoch):
                self.save()
                if sample_mgen is not None and self._can_sample():
                    pictures = self.sample(self._first("test", 25), sample_mgen)
                    self.write_grids(
                        lambda kind: f"train_{self.data_set}_{kind}_{epoch}.png", pictures, (5, 5)
                    )
            began = time.monotonic()

        epochs = range(self._resume() if restore else 0, max_num_epoch + 1)
        running.run_epochs(self.session, epochs, lambda: self.train_epoch(train_mgen, "train"), finish)

    def eval(
        self,
        which_set: str = "test",
        mgen: MaskGenerator | None = None,
        generate_samples: bool = False,
        restore: bool = True,
        layout: tuple[int, int] = (5, 5),
        same_inputs: bool = False,
        use_mask_at: Folder | None = None,
    ) -> Mapping[str, float]:
        """Print one summary and return it. By default, masks are random rectangles."""
        if restore:
            self.restore()
        mgen, began = mgen or get_generator("random rec", self.img_size), time.monotonic()
        self.eval_epoch(mgen, which_set)
        means = self.monitor.summarise_epoch(time=time.monotonic() - began, log=False)
        if generate_samples:
            pictures = self.sample(
                self._first(which_set, layout[0] * layout[1]), mgen, same_inputs, use_mask_at
            )
            self.write_grids(lambda kind: f"gen_{self.data_set}_{kind}_{which_set}.png", pictures, layout)
        return means

    def _first(self, which_set: str, count: int) -> np.ndarray:
        """The first whole batches that hold `count` images."""
        batches: list[np.ndarray] = []
        for batch in self._set(which_set):
            batches.append(batch)
            if sum(map(len, batches)) >= count:
                break
        return np.concatenate(batches)

    def write_grids(
        self, name_of: Callable[[str], str], pictures: Sequence[np.ndarray], layout: tuple[int, int]
    ) -> None:
        kinds = (self.pixels.as_uint8(images[: layout[0] * layout[1]]) for images in pictures)
        original.write_grids(lambda kind: self.results / name_of(kind), layout[1], *kinds)

    def _can_sample(self) -> bool:
        return hasattr(self.models[0], "x_hat") or type(self).sample is not Learner.sample

    def sample(
        self,
        data: np.ndarray,
        mgen: MaskGenerator,
        same_inputs: bool = False,
        use_mask_at: Folder | None = None,
    ) -> Pictures:
        """Complete any number of images. Masks come from `use_mask_at`, or are generated and saved."""
        x = self.scaled(data)
        if same_inputs:
            x = np.repeat(x[[min(REPEATED_EXAMPLE, len(x) - 1)]], len(x), axis=0)
        if use_mask_at is not None and Path(use_mask_at).is_file():
            stored = load_array(Path(use_mask_at), "masks")
            if stored.shape[1:] != x.shape[1:3]:
                raise DataError(f"{use_mask_at} holds masks of the wrong size: {stored.shape[1:]}.")
            masks = stored[np.arange(len(x)) % len(stored)]
        else:
            masks = self._masks(mgen, len(x))
            atomic.write_arrays(Path(use_mask_at or f"{mgen.name}_{self.data_set}.npz"), masks=masks)
        return self.pictures(x, masks, self.posterior("z", x, masks))


class FullyObservedLearner(Learner):
    """The Learner of a model without a latent code."""
