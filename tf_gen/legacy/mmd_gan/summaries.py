"""The original's TensorBoard summaries, under its tags."""

from __future__ import annotations

from tf_gen.compat import Tensor, tf
from tf_gen.models.mmd_gan.kernels import GAUSSIAN
from tf_gen.models.mmd_gan.loss import GanLosses, Losses, squared_gradient_norms, trainable
from tf_gen.models.mmd_gan.loss_types import CLASSIC
from tf_gen.models.mmd_gan.network import Networks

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


def summarise_contest(contest: GanLosses, networks: Networks) -> None:
    summarise_losses(contest.terms, contest.losses["gen"])
    for scope, sigma in {**networks.generator.norms, **networks.discriminator.norms}.items():
        _add("scalar", f"kernel_norm/{scope}", tf.reduce_mean(sigma))
    for name, value in (
        ("x", contest.x),
        ("x_gen", contest.x_gen),
        ("sx", contest.s_x),
        ("sg", contest.s_gen),
    ):
        _add("histogram", f"x/{name}", value)
    for name, scores, images in (("x", contest.s_x, contest.x), ("gen", contest.s_gen, contest.x_gen)):
        _add("histogram", f"x/g_{name}_norm", tf.sqrt(squared_gradient_norms(scores, images)))
    for network, gradients in contest.gradients.items():
        for variable, gradient in zip(trainable(network), gradients):
            _add("histogram", f"{variable.op.name}_0", variable)
            _add("histogram", f"grad_{variable.op.name}_0", gradient)


def image_summary(contest: GanLosses, networks: Networks, count: int) -> Tensor:
    """Outside the collection, since it is written only at the end."""
    generated = tf.clip_by_value(networks.generator(contest.codes, contest.y_gen), -1, 1)
    with tf.name_scope(None):
        images = {"Ir": contest.x, "Ig": generated}
        return tf.summary.merge(
            [tf.summary.image(tag, x, count, collections=[]) for tag, x in images.items()]
        )
