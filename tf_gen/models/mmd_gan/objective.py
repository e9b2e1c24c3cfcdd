"""Both networks and both losses on one batch: what the trainer and `SNGan` each differentiate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tf_gen.compat import Tensor, Variable, tf
from tf_gen.models.mmd_gan import penalties
from tf_gen.models.mmd_gan.kernels import GAUSSIAN, Pairs
from tf_gen.models.mmd_gan.loss_types import needs_penalty, needs_scale
from tf_gen.models.mmd_gan.losses import Losses, LossSettings
from tf_gen.models.mmd_gan.network import Networks
from tf_gen.nn.randomness import Randomness
from tf_gen.optim.gradients import plain_gradients

PENALTY_WEIGHT, WASSERSTEIN_PENALTY_WEIGHT = 0.1, 10.0


@dataclass(frozen=True)
class Objective:
    loss_type: str
    rep_weights: Sequence[float] = (0.0, -1.0)
    mmd_g_scale: float | None = None
    # Generated images take the real batch's labels.
    same_class: bool = False
    # Gives samples of a mixture, which stand in for the real scores in the generator's loss.
    mixture: Callable[[Randomness, int], Tensor] | None = None
    # A variant's own losses: see `Training.varied`.
    varied: Callable[..., dict[str, Tensor]] = lambda losses, **made_from: {}

    @property
    def penalty_weight(self) -> float:
        default = WASSERSTEIN_PENALTY_WEIGHT if self.loss_type == "wasserstein" else PENALTY_WEIGHT
        return default if self.mmd_g_scale is None else self.mmd_g_scale


def trainable(network: str) -> list[Variable]:
    """`network` is dis or gen."""
    return tf.trainable_variables(f"{network}/")


class Contest:
    """`x` is a batch of real NHWC images in [-1, 1], and `y` their labels [N] if the model has classes."""

    def __init__(
        self, networks: Networks, objective: Objective, x: Tensor, y: Tensor | None, random: Randomness
    ) -> None:
        design, count = networks.design, x.shape[0]
        self.x, self.y_gen, labels = x, None, None
        self.codes = random.normal("codes", [count, design.code_size])
        if design.classes:
            self.y_gen = y if objective.same_class else random.integers("labels", [count], design.classes)
            labels = tf.concat([y, self.y_gen], 0)
        self.x_gen = networks.generator(self.codes, self.y_gen, training=True)
        scores = networks.discriminator(tf.concat([x, self.x_gen], 0), labels, training=True)
        self.s_x, self.s_gen = tf.split(scores, 2)

        def score(images: Tensor) -> Tensor:
            return networks.discriminator(images, y, training=False)

        kind, weight, penalty, scale = objective.loss_type, objective.penalty_weight, None, None
        if needs_penalty(kind):
            critic = score if kind == "wasserstein" else penalties.witness(score, self.s_x, self.s_gen, kind)
            penalty = weight * penalties.gradient_penalty(
                critic, x, self.x_gen, random.uniform("shares", [count])
            )
        if needs_scale(kind):
            scale = penalties.gradient_scale(x, self.s_x, weight)
        settings = LossSettings(penalty, scale, objective.rep_weights)
        self.terms = Losses(kind, self.s_gen, self.s_x, settings, random)
        self.losses = {"gen": self.terms.gen, "dis": self.terms.dis}
        if objective.mixture is not None:
            self.losses["gen"] = Pairs.distances(self.s_gen, objective.mixture(random, count)).mmd(GAUSSIAN)
        self.values = {f"loss_{name}": loss for name, loss in self.losses.items()}
        made_from = {"x": x, "x_gen": self.x_gen, "s_x": self.s_x, "s_gen": self.s_gen, "labels": y}
        self.values |= objective.varied(self.values, **made_from, network=networks, random=random)
        self.losses = {name: self.values[f"loss_{name}"] for name in self.losses}
        self.gradients = {name: plain_gradients(loss, trainable(name)) for name, loss in self.losses.items()}
