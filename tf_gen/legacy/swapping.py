"""What the legacy classes of GeneGAN and DNA-GAN share: `Config`, the model's updates, and `run`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.checkpoints.state import save_if_finite
from tf_gen.compat import Operation, Tensor, Variable, no_deprecation_warnings, tf
from tf_gen.errors import SettingError
from tf_gen.models.gene_gan import original
from tf_gen.models.gene_gan.config import LOG_FOLDER, MODEL_FOLDER, PICTURE_FOLDER, SwapConfig
from tf_gen.models.gene_gan.data import Batches
from tf_gen.models.gene_gan.loss import RMSPROP_DECAY, BuildLosses, clip, in_sequence
from tf_gen.models.gene_gan.network import Networks, trainable_in
from tf_gen.models.gene_gan.original import (
    check_attributes,
    restore_available,
    restore_trainable,
    steps_taken,
)
from tf_gen.nn.moving import apply_observations, recording
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.packing import by_name
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import MySession
from tf_gen.settings.options import Role

Feed = dict[Tensor, Any]


class BaseConfig:
    """The originals' settings, which a caller changes or overrides. The folders are created when first read."""

    nhwc: Sequence[int] = [64, 64, 64, 3]
    max_iter = 100000
    weight_decay = 5e-5
    second_ratio = 0.25
    num_threads = 10
    shuffle = True
    data_dir = "datasets/celebA/"
    exp_dir = "train_log"

    def _folder(self, name: str) -> str:
        Path(self.exp_dir, name).mkdir(parents=True, exist_ok=True)
        return os.path.join(self.exp_dir, name)

    @property
    def model_dir(self) -> str:
        return self._folder(MODEL_FOLDER)

    @property
    def log_dir(self) -> str:
        return self._folder(LOG_FOLDER)

    @property
    def sample_img_dir(self) -> str:
        return self._folder(PICTURE_FOLDER)

    def g_lr(
        self, init_lr: float = 0.00005, decay_rate: float = 1, decay_step: int = 10000, epoch: int = 0
    ) -> float:
        return init_lr * decay_rate ** (epoch / decay_step)

    d_lr = g_lr


def endless(batches: Batches, keys: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    """The draws in order, as floats."""
    draws = (batches(draw, 0) for draw in itertools.count())
    return ({key: inputs[key].astype(np.float32) for key in keys} for inputs in draws)


class BaseModel:
    """The losses and updates. Run `clip_d` in a call of its own after `d_opt`, or the two race."""

    def _build(
        self,
        settings: SwapConfig,
        is_train: bool,
        build_losses: BuildLosses,
        inputs: Mapping[str, Tensor],
        repeats: int,
    ) -> None:
        """Build the graph. `repeats` is how often `d_opt` applies its one gradient."""
        self.settings, self.is_train, self.max_iter = settings, is_train, settings.max_iter
        self.weight_decay, self.second_ratio = settings.weight_decay, settings.second_ratio
        self.batch_size, (self.height, self.width), self.channel = settings.batch_size, settings.size, 3
        self.g_lr, self.d_lr = (
            tf.placeholder(tf.float32, name="g_lr"),
            tf.placeholder(tf.float32, name="d_lr"),
        )
        with recording() as observations:
            self.losses = losses = build_losses(Networks(settings, is_train), inputs)
        self.G_loss, self.D_loss = losses.G_loss, losses.D_loss
        self.loss_G, self.loss_D = losses.totals["loss_G"], losses.totals["loss_D"]
        self.loss_G_nodecay, self.loss_G_decay = (
            losses.totals["loss_G_nodecay"],
            losses.totals["loss_G_decay"],
        )
        self.g_var_list = trainable_in([settings.ENCODER, settings.DECODER])
        self.d_var_list = trainable_in(settings.CRITICS)
        moved = apply_observations(observations)

        def update(loss: Tensor, variables: list[Variable], rate: Tensor, times: int) -> Operation:
            # TensorFlow's own optimizer names its slots as the originals' checkpoints do, under any Saver.
            optimizer = tf.train.RMSPropOptimizer(rate, RMSPROP_DECAY)
            gradients = plain_gradients(loss, variables)
            with tf.control_dependencies([tf.group(moved, loss, *gradients)]), no_deprecation_warnings():
                return in_sequence([lambda: optimizer.apply_gradients(zip(gradients, variables))] * times)

        self.g_opt = update(self.loss_G, self.g_var_list, self.g_lr, 1)
        self.d_opt = update(self.loss_D, self.d_var_list, self.d_lr, repeats)
        self.clip_d = clip(self.d_var_list)

    @staticmethod
    def _images(settings: SwapConfig, name: str) -> Tensor:
        return tf.placeholder(tf.float32, [settings.batch_size, *settings.size, 3], name)


class Runner(Hook):
    """The originals' `run`: restore, train on the one loop, and write their files."""

    def __init__(
        self, config: BaseConfig, model: BaseModel, settings: SwapConfig, inputs: Feed, one_draw: bool
    ) -> None:
        """`inputs` maps each placeholder to the batch that feeds it. `one_draw` serves a whole iteration."""
        self._config, self._model, self._settings = config, model, settings
        self._inputs, self._one_draw = inputs, one_draw
        self._state = by_name(tf.global_variables())
        for placeholder, batch in inputs.items():
            if not placeholder.shape.is_compatible_with(batch.shape):
                raise SettingError(
                    f"The data set gives {batch.shape}, but the model takes {placeholder.shape} (see nhwc)."
                )

    def _new_feed(self) -> Feed:
        """Draw the batch in one call, so that images, labels and pairs stay together."""
        return dict(zip(self._inputs, self._session.execute(list(self._inputs.values()))))

    def _feed(self) -> Feed:
        return self._drawn if self._one_draw else self._new_feed()

    def _step(self, iteration: int) -> dict[str, float]:
        model, execute = self._model, self._session.execute
        self._drawn = self._new_feed() if self._one_draw else {}
        for _ in range(self._settings.critic_steps(iteration)):
            feed = {**self._feed(), model.d_lr: self._config.d_lr(epoch=iteration)}
            critic, _ = execute([model.loss_D, model.d_opt], feed)
            execute(model.clip_d)
        feed = {**self._feed(), model.g_lr: self._config.g_lr(epoch=iteration)}
        return {"loss_G": execute([model.loss_G, model.g_opt], feed)[0], "loss_D": critic}

    def _observe(self, iteration: int) -> original.Seen:
        losses, config = self._model.losses, self._config
        scalars, pictures = self._session.execute([losses.scalars, losses.pictures], self._feed())
        rates = {
            "g_learning_rate": config.g_lr(epoch=iteration),
            "d_learning_rate": config.d_lr(epoch=iteration),
        }
        return original.Seen(
            {**scalars, **rates}, pictures, self._settings.attribute_names if self._one_draw else ()
        )

    def _save(self, name: str, step: int) -> None:
        folder = Path(self._config.model_dir)
        # Beside an original's own model.ckpt, ours takes a number.
        if catalog.exists(folder / name) and not RunFolder(folder).wrote(folder / name):
            name = f"{name}-{step}"
        settings = self._settings.settings(Role.WEIGHTS, Role.RUN)
        own = {"family": self._settings.FAMILY, "step": step, "settings": settings}
        save_if_finite(self._session.sess, self._state, folder / name, own)
        original.prune_numbered(folder, self._settings.keep_checkpoints)

    def after_step(self, loop: Loop) -> None:
        if (iteration := loop.step - 1) % self._settings.save_every == 0:
            self._save(original.numbered_checkpoint(iteration), loop.step)
            self._observe(iteration).write_rows(Path(self._config.sample_img_dir), iteration)

    def end(self, loop: Loop) -> None:
        if loop.step > loop.start:
            self._save(original.FINAL_CHECKPOINT, loop.step)

    def _restore(self, fallback: Callable[[Path], Path | None]) -> int:
        folder = Path(self._config.model_dir)
        if own := catalog.newest_in(folder):
            checkpoint = Checkpoint(own)
            check_attributes(self._settings, checkpoint)
            restore_available(self._session.sess, self._state, checkpoint, self._settings)
            return steps_taken(checkpoint)
        if other := fallback(folder):
            restore_trainable(self._session.sess, Checkpoint(other))
        return 0

    def run(self, gpu: str | None, fallback: Callable[[Path], Path | None] = lambda folder: None) -> None:
        """`fallback` names the checkpoint whose trainable variables start a model folder that has none."""
        if gpu is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = str(gpu)
        with MySession() as self._session:
            start = self._restore(fallback)
            journal = original.Journal(
                Path(self._config.log_dir), self._settings.summary_every, self._observe
            )
            self._session.loop(self._step, [journal, self], start, self._config.max_iter)
