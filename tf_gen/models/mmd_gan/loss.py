"""The losses and gradient penalties, and both networks' objective on one batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tf_gen.compat import Tensor, Variable, tf
from tf_gen.models.mmd_gan import kernels
from tf_gen.models.mmd_gan.kernels import GAUSSIAN, Pairs, exponential
from tf_gen.models.mmd_gan.loss_types import UnknownLossError, formula_of, needs_penalty, needs_scale
from tf_gen.models.mmd_gan.network import Networks
from tf_gen.nn.moving import observe
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.weights import template, weight
from tf_gen.optim.gradients import plain_gradients

Scorer = Callable[[Tensor], Tensor]
_WITNESS_KERNELS = {
    "rep_gp": kernels.GAUSSIAN,
    "rmb_gp": kernels.GAUSSIAN,
    # The original divides by 2 sigma, not 2 sigma squared, and that defines the penalty.
    "fixed_g_gp": kernels.total(kernels.exponential(1 / (2 * sigma)) for sigma in kernels.SIGMAS),
    "fixed_t_gp": kernels.rational_quadratics((0.25, 0.5, 0.9, 2.0, 25.0), 2.0),
}
# A new discriminator's gradient can underflow to 0, where the root has no slope.
_TINY = 1e-20


def squared_gradient_norms(values: Tensor, x: Tensor) -> Tensor:
    """Give the squared norm of the gradient of the sum of `values`, for each example of x."""
    return tf.reduce_sum(tf.square(plain_gradients(values, [x])[0]), list(range(1, len(x.shape))))


def gradient_penalty(score: Scorer, x: Tensor, x_gen: Tensor, shares: Tensor) -> Tensor:
    """How far the gradient's norm is from 1, at points that take `shares` [N] from the real images."""
    shares = tf.reshape(shares, [-1] + [1] * (len(x.shape) - 1))
    between = shares * x + (1 - shares) * x_gen
    return tf.reduce_mean(tf.square(tf.sqrt(squared_gradient_norms(score(between), between) + _TINY) - 1))


def witness(score: Scorer, s_x: Tensor, s_gen: Tensor, mode: str) -> Scorer:
    """The MMD's witness function, whose `gradient_penalty` the kernel losses use."""
    if mode not in _WITNESS_KERNELS:
        raise UnknownLossError(
            f"The penalty's mode must be one of {', '.join(_WITNESS_KERNELS)}, not {mode!r}."
        )

    def at(images: Tensor) -> Tensor:
        scores, kernel = score(images), _WITNESS_KERNELS[mode]
        real, generated = (kernel(kernels.squared_distances(scores, s)) for s in (s_x, s_gen))
        return tf.reduce_mean(real, axis=1) - tf.reduce_mean(generated, axis=1)

    return at


def gradient_scale(x: Tensor, s_x: Tensor, weight: float) -> Tensor:
    rows = (squared_gradient_norms(score, x) for score in tf.unstack(s_x, axis=1))
    return 1 / (1 + weight * tf.reduce_mean(functools.reduce(tf.add, rows)))


# Of squared distances: beyond these the bounded kernels give no gradient.
LOWER, UPPER = 0.25, 4.0
Both = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class LossSettings:
    dis_penalty: Tensor | None = None
    dis_scale: Tensor | None = None
    rep_weights: Sequence[float] = (0.0, -1.0)
    sigma: Sequence[float] = kernels.SIGMAS
    alpha: Sequence[float] = (0.2, 0.5, 1.0, 2.0, 5.0)
    beta: float = 2.0
    # A range to draw from at each step, or one number.
    omega: Sequence[float] | float = (0.05, 0.85)
    ref_normal: float = 1.0
    mix_threshold: float | None = None


class Losses:
    """This sets `gen` and `dis`. Each formula is the method of its name, and returns those two."""

    def __init__(
        self, loss_type: str, g: Tensor, r: Tensor, settings: LossSettings, random: Randomness
    ) -> None:
        self._g, self._r, self._settings, self._random = g, r, settings, random
        self.formula = formula_of(loss_type)
        self.gen, self.dis = getattr(self, f"_{self.formula}")()

    @functools.cached_property
    def distances(self) -> Pairs:
        return Pairs.distances(self._g, self._r)

    def _penalised(self, loss: Tensor) -> Tensor:
        return loss if self._settings.dis_penalty is None else loss + self._settings.dis_penalty

    def _logistic(self) -> Both:
        softplus = tf.nn.softplus
        return tf.reduce_mean(softplus(-self._g)), tf.reduce_mean(softplus(self._g) + softplus(-self._r))

    def _hinge(self) -> Both:
        margins = tf.reduce_mean(tf.nn.relu(1 + self._g)) + tf.reduce_mean(tf.nn.relu(1 - self._r))
        return -tf.reduce_mean(self._g), margins

    def _opposed(self, loss: Tensor) -> Both:
        return loss, self._penalised(-loss)

    def _wasserstein(self) -> Both:
        return self._opposed(tf.reduce_mean(self._r) - tf.reduce_mean(self._g))

    def _mmd_g(self) -> Both:
        return self._opposed(self.distances.mmd(kernels.gaussians(self._settings.sigma)))

    def _mmd_t(self) -> Both:
        kernel = kernels.rational_quadratics(self._settings.alpha, self._settings.beta)
        return self._opposed(self.distances.mmd(kernel))

    def _mgb(self) -> Both:
        gg, gr, rr = self.distances
        bounded = Pairs(tf.maximum(gg, LOWER), tf.minimum(gr, UPPER), tf.maximum(rr, LOWER))
        return self.distances.mmd(GAUSSIAN), self._penalised(-bounded.mmd(GAUSSIAN))

    def _repulsive(self, distances: Pairs, shift_if_scaled: float) -> Both:
        (w0, w1), scale, means = (
            self._settings.rep_weights,
            self._settings.dis_scale,
            distances.means(GAUSSIAN),
        )
        loss = self._penalised(w0 * means.gr - means.gg - w1 * means.rr)
        return self.distances.mmd(GAUSSIAN), loss if scale is None else (loss - shift_if_scaled) * scale

    def _rep(self) -> Both:
        return self._repulsive(self.distances, 1.0)

    def _rmb(self) -> Both:
        gg, gr, rr = self.distances
        real = tf.maximum(rr, LOWER) if self._settings.rep_weights[1] > 0 else tf.minimum(rr, UPPER)
        # The original never bounds the cross term, and that defines the loss.
        return self._repulsive(Pairs(tf.maximum(gg, LOWER), gr, real), 0.0)

    @functools.cached_property
    def _omega(self) -> Tensor:
        omega = self._settings.omega
        if isinstance(omega, list | tuple | np.ndarray) and len(omega) == 2:
            return self._random.uniform("omega", [], *map(float, omega))
        return tf.reshape(tf.cast(omega, tf.float32), [])

    def _random_mmd(self, distances: Pairs) -> Tensor:
        return distances.mmd(exponential(kernels.bandwidth_for(distances.gr, self._omega)))

    def _to_normal(self, scores: Tensor, centre: float = 0.0) -> Tensor:
        return kernels.mmd_to_normal(scores, centre, self._settings.ref_normal, self._omega)

    def _rand_g(self) -> Both:
        mmd = self._random_mmd(self.distances)
        return mmd, self._to_normal(self._r) - mmd

    def _sym_rg(self) -> Both:
        mmd = self._random_mmd(self.distances)
        return mmd, (self._to_normal(self._r, 0.5) + self._to_normal(self._g, -0.5)) / 2 - mmd

    def _rgb(self) -> Both:
        gg, gr, rr = self.distances
        bandwidth = tf.clip_by_value(kernels.bandwidth_for(gr, self._omega), 0.125, 2.0)
        lower, upper, kernel = 0.125 / bandwidth, 2 / bandwidth, exponential(bandwidth)
        # The original swaps the weights of the real and the cross term, and that defines the loss.
        swapped = Pairs(gg=tf.maximum(gg, lower), gr=tf.maximum(rr, lower), rr=tf.minimum(gr, upper))
        return self.distances.mmd(kernel), -swapped.mmd(kernel)

    @staticmethod
    def _scalars(scope: str, *names: str) -> list[Variable]:
        return template(scope)(lambda: [weight(name, [], 0.0, trainable=False) for name in names])

    def _excess(self, average: Variable, loss: Tensor, default_threshold: float) -> Tensor:
        """How far the loss's running average, as it was before this step, lies above the threshold."""
        before, threshold = average.read_value(), self._settings.mix_threshold
        with tf.control_dependencies([before]):
            observe(average, loss, 0.99)
        return before - (default_threshold if threshold is None else threshold)

    def _mixed(self, statistic: Callable[[Pairs], Tensor], scope: str, name: str, threshold: float) -> Both:
        """The statistic; and the same with some rows exchanged, the more the larger it has been."""
        average, stored = self._scalars(f"{scope}/coin", name, "prob")
        plain, prob, count = statistic(self.distances), stored.read_value(), tf.shape(self._g)[0]
        observe(stored, tf.clip_by_value(prob + 0.01 * self._excess(average, plain, threshold), 0.0, 0.5), 0)
        coin = self._random.uniform("coin", [count]) > prob

        def rows(chosen: Tensor) -> Tensor:
            picks = tf.one_hot(tf.where(tf.concat([chosen, ~chosen], 0))[:, 0], 2 * count)
            return tf.matmul(picks, tf.concat([self._g, self._r], 0))

        return plain, statistic(Pairs.distances(rows(coin), rows(~coin)))

    def _mmd_g_mix(self) -> Both:
        kernel = kernels.gaussians(self._settings.sigma)
        plain, mixed = self._mixed(lambda pairs: pairs.mmd(kernel), "mmd_g_mix", "gen_average", 1.0)
        return plain, -mixed

    def _sgm(self) -> Both:
        plain, mixed = self._mixed(lambda pairs: pairs.mmd(GAUSSIAN), "mmd_g_mix", "gen_average", 0.2)
        return plain, -mixed

    def _rand_g_mix(self) -> Both:
        plain, mixed = self._mixed(self._random_mmd, "rand_g_mix", "gr_average", 0.2)
        return plain, self._to_normal(self._r) - mixed

    def _sym_rg_mix(self) -> Both:
        plain, mixed = self._mixed(self._random_mmd, "sym_rg_mix", "gr_average", 0.2)
        generated = self._to_normal(self._g)
        return plain + generated, self._to_normal(self._r) - mixed - generated

    def _instance_noise(self) -> Both:
        stored, average = self._scalars("ins_noise", "sigma", "mmd_mean")
        sigma = stored.read_value()
        g, r = (
            x + tf.log1p(sigma) * self._random.normal(site, tf.shape(x))
            for site, x in (("generated noise", self._g), ("real noise", self._r))
        )
        mmd = self._random_mmd(Pairs.distances(g, r))
        observe(stored, tf.clip_by_value(sigma + 0.001 * self._excess(average, mmd, 0.2), 0.0, 1.7183), 0)
        return mmd, self._to_normal(r) - mmd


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
    # A variant's own losses: see `Training.custom_losses`.
    custom_losses: Callable[..., dict[str, Tensor]] = lambda losses, **made_from: {}

    @property
    def penalty_weight(self) -> float:
        default = WASSERSTEIN_PENALTY_WEIGHT if self.loss_type == "wasserstein" else PENALTY_WEIGHT
        return default if self.mmd_g_scale is None else self.mmd_g_scale


def trainable(network: str) -> list[Variable]:
    """`network` is dis or gen."""
    return tf.trainable_variables(f"{network}/")


class GanLosses:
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
            critic = score if kind == "wasserstein" else witness(score, self.s_x, self.s_gen, kind)
            penalty = weight * gradient_penalty(critic, x, self.x_gen, random.uniform("shares", [count]))
        if needs_scale(kind):
            scale = gradient_scale(x, self.s_x, weight)
        settings = LossSettings(penalty, scale, objective.rep_weights)
        self.terms = Losses(kind, self.s_gen, self.s_x, settings, random)
        self.losses = {"gen": self.terms.gen, "dis": self.terms.dis}
        if objective.mixture is not None:
            self.losses["gen"] = Pairs.distances(self.s_gen, objective.mixture(random, count)).mmd(GAUSSIAN)
        self.values = {f"loss_{name}": loss for name, loss in self.losses.items()}
        made_from = {"x": x, "x_gen": self.x_gen, "s_x": self.s_x, "s_gen": self.s_gen, "labels": y}
        self.values |= objective.custom_losses(self.values, **made_from, network=networks, random=random)
        self.losses = {name: self.values[f"loss_{name}"] for name in self.losses}
        self.gradients = {name: plain_gradients(loss, trainable(name)) for name, loss in self.losses.items()}
