"""`GANLoss`, the losses on any pair of score tensors, and the original's TensorBoard summaries."""

from __future__ import annotations

import dataclasses
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError, did_you_mean
from tf_gen.models.mmd_gan import loss_types
from tf_gen.models.mmd_gan.kernels import GAUSSIAN
from tf_gen.models.mmd_gan.loss import GanLosses, Losses, LossSettings, squared_gradient_norms, trainable
from tf_gen.models.mmd_gan.loss_types import CLASSIC
from tf_gen.models.mmd_gan.network import Networks
from tf_gen.nn.randomness import Randomness

# x is generated, and y real.
_PAIRS = ("xx", "xy", "yy")


def _add(kind: str, tag: str, value: Tensor) -> None:
    with tf.name_scope(None):
        getattr(tf.summary, kind)(tag, value)


def summarise_losses(losses: Losses, loss_gen: Tensor) -> None:
    _add("scalar", "GANLoss/gen", loss_gen)
    _add("scalar", "GANLoss/dis", losses.dis)
    if losses.formula not in CLASSIC:
        for pair, distances, mean in zip(_PAIRS, losses.distances, losses.distances.means(GAUSSIAN)):
            _add("scalar", f"mmd_g/k{pair}", mean)
            _add("histogram", f"squared_dist/d{pair}", distances)


def summarise_step(gan_losses: GanLosses, networks: Networks) -> None:
    summarise_losses(gan_losses.terms, gan_losses.losses["gen"])
    for scope, sigma in {**networks.generator.norms, **networks.discriminator.norms}.items():
        _add("scalar", f"kernel_norm/{scope}", tf.reduce_mean(sigma))
    for name, value in (
        ("x", gan_losses.x),
        ("x_gen", gan_losses.x_gen),
        ("sx", gan_losses.s_x),
        ("sg", gan_losses.s_gen),
    ):
        _add("histogram", f"x/{name}", value)
    for name, scores, images in (
        ("x", gan_losses.s_x, gan_losses.x),
        ("gen", gan_losses.s_gen, gan_losses.x_gen),
    ):
        _add("histogram", f"x/g_{name}_norm", tf.sqrt(squared_gradient_norms(scores, images)))
    for network, gradients in gan_losses.gradients.items():
        for variable, gradient in zip(trainable(network), gradients):
            _add("histogram", f"{variable.op.name}_0", variable)
            _add("histogram", f"grad_{variable.op.name}_0", gradient)


def image_summary(gan_losses: GanLosses, networks: Networks, count: int) -> Tensor:
    """A summary of real and generated images. It is in no collection, since it is written only at the end."""
    generated = tf.clip_by_value(networks.generator(gan_losses.codes, gan_losses.y_gen), -1, 1)
    with tf.name_scope(None):
        images = {"Ir": gan_losses.x, "Ig": generated}
        return tf.summary.merge(
            [tf.summary.image(tag, x, count, collections=[]) for tag, x in images.items()]
        )


_SETTINGS = [field.name for field in dataclasses.fields(LossSettings)]


class GANLoss:
    def __init__(self, do_summary: bool = False) -> None:
        self.do_summary = do_summary

    def apply(
        self, score_gen: Tensor, score_data: Tensor, loss_type: str = "logistic", **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        """Give (loss_gen, loss_dis). The keywords are `batch_size`, `d` and the fields of `LossSettings`."""
        given, formula = {k: x for k, x in kwargs.items() if x is not None}, loss_types.formula_of(loss_type)
        needs = {
            "batch_size": formula not in loss_types.CLASSIC,
            "d": formula in loss_types.RANDOM_KERNEL,
            "dis_penalty": loss_types.needs_penalty(loss_type),
            "dis_scale": loss_types.needs_scale(loss_type),
        }
        if missing := [name for name, needed in needs.items() if needed and name not in given]:
            raise loss_types.LossKeywordError(f"The loss {loss_type} needs {' and '.join(missing)}.")
        if unknown := sorted(given.keys() - {*needs, *_SETTINGS}):
            raise SettingError(f"GANLoss has no keyword {unknown[0]}.{did_you_mean(unknown[0], _SETTINGS)}")
        settings = LossSettings(**{name: given[name] for name in _SETTINGS if name in given})
        loss_types.check_loss(loss_type, settings.rep_weights, given.get("batch_size"))
        g, r = (tf.convert_to_tensor(scores) for scores in (score_gen, score_data))
        if needs["d"]:
            g, r = (tf.ensure_shape(scores, [None, given["d"]]) for scores in (g, r))
        losses = Losses(loss_type, g, r, settings, Randomness.fresh())
        if self.do_summary:
            summarise_losses(losses, losses.gen)
        return losses.gen, losses.dis

    __call__ = apply
