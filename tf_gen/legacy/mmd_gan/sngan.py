"""`SNGan`: training, sampling and scoring, each in a graph of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.errors import NotFoundError, SettingError, did_you_mean
from tf_gen.flags import FLAGS
from tf_gen.inference.arguments import checked_labels
from tf_gen.legacy.mmd_gan import gan_loss
from tf_gen.legacy.session.agent import Agent, prepare_folder
from tf_gen.legacy.session.codes import MeshCode
from tf_gen.legacy.session.conventions import Names, all_names
from tf_gen.legacy.session.metric import GenerativeModelMetric
from tf_gen.legacy.session.optimizers import multi_opt_config
from tf_gen.legacy.session.pictures import embedding_image_wrapper, write_sprite_wrapper
from tf_gen.legacy.session.record_reader import Batch, ReadTFRecords
from tf_gen.models.mmd_gan import loss, original
from tf_gen.models.mmd_gan.architecture import Design, checked_dictionary
from tf_gen.models.mmd_gan.loss import PENALTY_WEIGHT, GanLosses, Objective, trainable
from tf_gen.models.mmd_gan.loss_types import check_loss
from tf_gen.models.mmd_gan.network import Network, Networks, from_layout, to_layout
from tf_gen.models.mmd_gan.original import check_checkpoint
from tf_gen.models.mmd_gan.schedules import BOTH, counting_networks
from tf_gen.nn.moving import Observation, observe, recording
from tf_gen.nn.randomness import Randomness
from tf_gen.session.my_session import global_step_config, rollback
from tf_gen.session.restoring import get_ckpt
from tf_gen.session.turns import NetPicker, Schedule


class Routine:
    """A network that takes and gives the original's dictionaries, in the layout of FLAGS.IMAGE_FORMAT."""

    def __init__(self, network: Network, channels_first: bool) -> None:
        self._network, self._first = network, channels_first

    def __call__(self, inputs: Tensor | Mapping[str, Tensor], is_training: bool = True) -> Batch:
        batch = dict(inputs) if isinstance(inputs, Mapping) else {"x": inputs}
        x = from_layout(tf.cast(batch["x"], tf.float32), self._first)
        return {**batch, "x": to_layout(self._network(x, batch.get("y"), is_training), self._first)}


class NetworkPair:
    architecture: Mapping[str, Any]
    num_class: int
    image_transpose: bool
    stop_snorm_grads: bool
    penalty_weight: float

    def init_net(self) -> None:
        """Set `Gen` and `Dis` for the current graph. Each makes its variables at its first call."""
        self.design = design = Design.of(
            self.architecture,
            FLAGS.IMAGE_FORMAT,
            FLAGS.SPECTRAL_NORM_MODE,
            FLAGS.WEIGHT_INITIALIZER,
            self.num_class,
        )
        self.networks = Networks(design, self.stop_snorm_grads)
        self.Gen = Routine(self.networks.generator, design.channels_first)
        self.Dis = Routine(self.networks.discriminator, design.channels_first)

    def get_data_batch(
        self,
        filename: Names,
        batch_size: int,
        sample_same_class: bool = False,
        sample_class: int | None = None,
        shuffle_data: bool = True,
        **reader_keywords: Any,
    ) -> Batch:
        """Real images as the discriminator takes them, with labels if the model has classes."""
        (height, width, channels), labelled = self.design.image_shape, bool(self.design.classes)
        size = math.prod(self.design.image_shape)
        reader = ReadTFRecords(filename, size, int(labelled), batch_size=batch_size, **reader_keywords)
        reader.shape2image(channels, *((width, height) if self.image_transpose else (height, width)))
        batch = reader.next_batch(sample_same_class and labelled, sample_class, shuffle_data)
        if self.image_transpose:
            batch["x"] = tf.transpose(
                batch["x"], [0, 1, 3, 2] if self.design.channels_first else [0, 2, 1, 3]
            )
        if labelled:
            message = f"The records have a label beyond num_class, {self.num_class}."
            with tf.control_dependencies(
                [tf.debugging.assert_less(batch["y"], self.num_class, message=message)]
            ):
                batch["y"] = tf.identity(batch["y"])
        return batch

    def _penalty(self, critic: loss.Scorer, x: Tensor, x_gen: Tensor, batch_size: int) -> Tensor:
        return loss.gradient_penalty(critic, x, x_gen, Randomness.fresh().uniform("shares", [batch_size]))

    def _scorer(self, y: Tensor | None) -> loss.Scorer:
        return lambda images: self.Dis({"x": images, "y": y}, is_training=False)["x"]

    def gradient_penalty(self, x: Tensor, x_gen: Tensor, batch_size: int, y: Tensor | None = None) -> Tensor:
        """The unweighted gradient penalty. A conditional discriminator needs the labels `y`."""
        return self._penalty(self._scorer(y), x, x_gen, batch_size)

    def mmd_gradient_penalty(
        self,
        x: Tensor,
        x_gen: Tensor,
        s_x: Tensor,
        s_gen: Tensor,
        batch_size: int,
        mode: str = "fixed_g",
        y: Tensor | None = None,
    ) -> Tensor:
        """The unweighted penalty on the witness function. Give `mode`: rep_gp, rmb_gp, fixed_g_gp or fixed_t_gp."""
        return self._penalty(loss.witness(self._scorer(y), s_x, s_gen, mode), x, x_gen, batch_size)

    def mmd_gradient_scale(self, x: Tensor, s_x: Tensor) -> Tensor:
        return loss.gradient_scale(x, s_x, self.penalty_weight)


_KEYWORDS = ("rep_weights", "mmd_g_scale", "stop_snorm_grads")


def _counting_networks(schedule: Schedule) -> tuple[str, ...]:
    if isinstance(schedule, NetPicker):
        return BOTH
    if schedule is None or isinstance(schedule, str):
        return ("dis",) if schedule is None else ("gen",)
    if isinstance(schedule, list | tuple) and (networks := counting_networks(schedule)):
        return networks
    raise AttributeError(
        f"imbalanced_update must be (1, k), (k, 1), (p, -p), a NetPicker or 'dynamic': {schedule}."
    )


def _file_order(filename: Names, instances: int, batch_size: int, whole_pass: bool) -> dict[str, Any]:
    if whole_pass:  # so many repeats leave no short batch
        return {"file_repeat": batch_size // math.gcd(instances, batch_size)}
    if len(all_names(filename)) == 1:
        raise AttributeError(
            "max_step is less than an epoch, so the end of the one file would never be read."
        )
    return {"shuffle_file": True}


class SNGan(NetworkPair):
    def __init__(
        self,
        architecture: Mapping[str, Any],
        num_class: int = 0,
        loss_type: str = "logistic",
        optimizer: str | Sequence[str] = "adam",
        do_summary: bool = True,
        do_summary_image: bool = True,
        num_summary_image: int = 8,
        image_transpose: bool = False,
        **kwargs: Any,
    ) -> None:
        """The further keywords are `rep_weights`, `mmd_g_scale` and `stop_snorm_grads`."""
        for name in sorted(kwargs.keys() - set(_KEYWORDS)):
            FLAGS.print(f"SNGan ignores the keyword {name}.{did_you_mean(name, _KEYWORDS)}", force_print=True)
        self.architecture, self.num_class, self.loss_type = architecture, num_class, loss_type
        self.optimizer, self.image_transpose = optimizer, image_transpose
        self.do_summary, self.do_summary_image = do_summary, do_summary_image
        self.num_summary_image = num_summary_image
        self.rep_weights = kwargs.get("rep_weights", [0.0, -1.0])
        self.mmd_g_scale = kwargs.get("mmd_g_scale")
        self.penalty_weight = PENALTY_WEIGHT if self.mmd_g_scale is None else self.mmd_g_scale
        self.stop_snorm_grads = kwargs.get("stop_snorm_grads", False)
        self.mog_model: Any = None
        self.train_with_mog = False

    def register_mog(
        self, mog_model: Any, train_with_mog: bool, update_loss_type: str | Literal[False] = False
    ) -> None:
        self.mog_model, self.train_with_mog = mog_model, train_with_mog
        if update_loss_type is not False:
            self.loss_type = update_loss_type

    def training(
        self,
        filename: Names,
        agent: Agent,
        num_instance: int,
        lr_list: Sequence[float],
        end_lr: float = 1e-7,
        max_step: int | None = None,
        batch_size: int = 64,
        sample_same_class: bool = False,
        num_threads: int = 7,
        gpu: str = "/gpu:0",
        mog_model: Any = None,
    ) -> None:
        """Train for `max_step` further steps through the agent. `lr_list` is (discriminator, generator)."""
        if max_step is None or len(lr_list) != 2:
            raise SettingError(
                "training needs max_step, and in lr_list the discriminator's and generator's rates."
            )
        check_loss(self.loss_type, self.rep_weights, batch_size, self.train_with_mog)
        counting, mog_model = _counting_networks(agent.imbalanced_update), mog_model or self.mog_model
        if self.train_with_mog and (agent.imbalanced_update is not None or agent.debug):
            raise SettingError("The mixture is fitted only with simultaneous updates, and not in debug mode.")
        self.filename, step_per_epoch = filename, num_instance // batch_size
        with tf.Graph().as_default():
            self.init_net()
            if agent.load_ckpt and get_ckpt(agent.ckpt_folder):
                self._check_checkpoint(agent.ckpt_folder, None)
            counter = global_step_config()
            per_class = num_instance // (self.design.classes or 1)
            order = _file_order(filename, per_class, batch_size, max_step >= step_per_epoch)
            batch = self.get_data_batch(
                filename, batch_size, sample_same_class, num_threads=num_threads, **order
            )
            mixture = mog_model and mog_model.define_variables(self.design.score_size)
            sample = mixture.sample if self.train_with_mog else None
            batch = self._held(batch) if self.train_with_mog else batch
            objective = Objective(
                self.loss_type, self.rep_weights, self.mmd_g_scale, sample_same_class, sample
            )
            x, y = (
                from_layout(batch["x"], self.design.channels_first),
                batch["y"][:, 0] if "y" in batch else None,
            )
            with tf.device(gpu), recording() as observations:
                gan_losses = GanLosses(self.networks, objective, x, y, Randomness.fresh())
            ops = self._updates(gan_losses, observations, lr_list, end_lr, counter, counting)
            if self.do_summary:
                gan_loss.summarise_step(gan_losses, self.networks)
            pictured = self.do_summary_image and self.design.image_shape[2] in (1, 3, 4)
            images = (
                gan_loss.image_summary(gan_losses, self.networks, self.num_summary_image)
                if pictured
                else None
            )
            losses = [gan_losses.losses["gen"], gan_losses.losses["dis"]]
            agent.train(
                ops,
                losses,
                counter,
                max_step,
                step_per_epoch,
                tf.summary.merge_all(),
                images,
                mog_model=mog_model,
            )
        if agent.do_save and agent.debug is not None:
            self._write_architecture(Path(agent.ckpt_folder))

    def _held(self, batch: Batch) -> Batch:
        """The batch that `hold_batch` last took, so that the mixture's fit and the step see the same one."""
        local = {"trainable": False, "collections": [tf.GraphKeys.LOCAL_VARIABLES], "use_resource": True}
        held = {
            key: tf.Variable(tf.zeros(x.shape, x.dtype), name=f"held_{key}", **local)
            for key, x in batch.items()
        }
        self.incoming_batch = batch
        self.hold_batch = tf.group(*(held[key].assign(x) for key, x in batch.items()))
        return {key: variable.read_value() for key, variable in held.items()}

    def _updates(
        self,
        gan_losses: GanLosses,
        observations: Sequence[Observation],
        lr_list: Sequence[float],
        end_lr: float,
        counter: Variable,
        counting: Sequence[str],
    ) -> list[Operation]:
        rates, optimizers = multi_opt_config(
            lr_list, end_lr=end_lr, optimizer=self.optimizer, global_step=counter
        )
        # Once these exist, every variable has been read; the backward passes keep the values that they saw.
        with tf.control_dependencies([*gan_losses.losses.values(), *rates]):
            for seen in observations:
                observe(seen.variable, seen.value, seen.decay)
            return [
                optimizer.apply_gradients(
                    zip(gan_losses.gradients[name], trainable(name)), counter if name in counting else None
                )
                for name, optimizer in zip(BOTH, optimizers)
            ]

    def _write_architecture(self, folder: Path) -> None:
        note = {
            name: getattr(self.design, name)
            for name in ("image_format", "spectral_norm_mode", "weight_initializer")
        }
        note |= {"n_class": self.num_class, "architecture": checked_dictionary(self.architecture)}
        atomic.write_text(folder / original.NOTE, atomic.to_json(note, 1) + "\n")

    def _check_checkpoint(self, folder: str, ckpt_file: str | None) -> None:
        if (state := get_ckpt(folder, ckpt_file)) is None:
            raise NotFoundError(f"There is no checkpoint in {folder}.")
        check_checkpoint(self.design, Checkpoint(Path(state.model_checkpoint_path)))

    def _samples(self, codes: Tensor, labels: Any = None) -> Batch:
        """Generate clipped images in inference mode. Labels are random unless given."""
        batch, count = {"x": codes}, codes.shape[0]
        if classes := self.design.classes:
            if labels is None:
                labels = tf.random_uniform([count, 1], 0, classes, tf.int32)
            batch["y"] = (
                labels
                if tf.is_tensor(labels)
                else tf.constant(checked_labels(labels, count, classes))[:, None]
            )
        batch = self.Gen(batch, is_training=False)
        return {**batch, "x": tf.clip_by_value(batch["x"], -1, 1)}

    def eval_sampling(
        self,
        filename: Names,
        sub_folder: str,
        mesh_num: Sequence[int] | None = None,
        mesh_mode: int | str = 0,
        if_invert: bool = False,
        code_x: np.ndarray | None = None,
        code_y: Any = None,
        real_sample: bool = False,
        sample_same_class: bool = False,
        get_dis_score: bool = True,
        do_sprite: bool = True,
        do_embedding: bool = False,
        ckpt_file: str | None = None,
        num_threads: int = 7,
    ) -> np.ndarray:
        """Write sprites, and return the clipped samples in the layout of FLAGS.IMAGE_FORMAT.

        Only an embedding shows the discriminator's scores, so `get_dis_score` changes nothing.
        """
        ckpt_folder, folder, _ = prepare_folder(filename, sub_folder, set_folder=False)
        rows, columns = (10, 10) if mesh_num is None else mesh_num
        with tf.Graph().as_default():
            self.init_net()
            self._check_checkpoint(ckpt_folder, ckpt_file)
            shape, batches = (rows * columns, self.design.code_size), {}
            if code_x is not None and np.shape(code_x) != shape:
                raise AssertionError(
                    f"code_x must have the shape {shape} of the mesh, not {np.shape(code_x)}."
                )
            if real_sample or do_embedding:
                one_class = sample_same_class and self.design.classes and isinstance(code_y, int | np.integer)
                batches["r"] = self.get_data_batch(
                    filename,
                    shape[0],
                    sample_same_class,
                    code_y if one_class else None,
                    num_threads=num_threads,
                )
                code_y = batches["r"].get("y") if code_y is None and sample_same_class else code_y
            codes = MeshCode(shape[1], (rows, columns)).get_batch(mesh_mode) if code_x is None else code_x
            batches["g"] = self._samples(tf.cast(codes, tf.float32), code_y)
            scores = [self.Dis(batch, is_training=False)["x"] for batch in batches.values() if do_embedding]
            (images, scores), step = rollback(
                [{k: x["x"] for k, x in batches.items()}, scores], ckpt_folder, ckpt_file
            )
        tag = f"{sub_folder}_{step}_{mesh_mode}"
        options: dict[str, Any] = {
            "file_folder": folder,
            "if_invert": if_invert,
            "image_format": self.design.image_format,
        }
        if do_sprite:
            for kind, grid in images.items():
                write_sprite_wrapper(grid, (rows, columns), filename, file_index=f"_{kind}_{tag}", **options)
        if do_embedding:
            embedding_image_wrapper(
                np.concatenate(scores),
                filename,
                "x_vs_xg",
                file_index=f"_x_vs_xg_{tag}",
                labels=np.repeat([1, 0], rows * columns),
                images=np.concatenate([images["r"], images["g"]]),
                mesh_num=(2 * rows, columns),
                **options,
            )
        return images["g"]

    def mdl_score(
        self,
        filename: Names,
        sub_folder: str,
        batch_size: int,
        num_batch: int = 10,
        model: str = "v1",
        ckpt_file: str | None = None,
        num_threads: int = 7,
        grey_scale: bool = False,
    ) -> Any:
        """Score the samples.

        `v1`: [IS(real), IS(samples), FID(real halves), FID]. `ms_ssim`: (within real, within samples).
        Grey images are repeated to three channels with or without `grey_scale`.
        """
        metric, ckpt_folder = (
            GenerativeModelMetric(model=model),
            prepare_folder(filename, sub_folder, False)[0],
        )
        with tf.Graph().as_default():
            self.init_net()
            self._check_checkpoint(ckpt_folder, ckpt_file)
            real = self.get_data_batch(filename, batch_size, num_threads=num_threads, shuffle_file=True)["x"]
            samples = self._samples(tf.random_normal([batch_size, self.design.code_size]))["x"]
            if model == "v1":
                return metric.inception_score_and_fid_v1(real, samples, num_batch, ckpt_folder, ckpt_file)
            half = batch_size // 2
            return tuple(
                metric.ms_ssim(x[:half], x[half : 2 * half], num_batch, ckpt_folder, ckpt_file)
                for x in (real, samples)
            )
