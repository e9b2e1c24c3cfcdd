"""The checks of an autoregressive variant: causality, the cached sampler, and the head's distribution."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.data.transforms import from_signed_unit
from tf_gen.models.pixelcnn.config import AutoregressiveConfig
from tf_gen.models.pixelcnn.layers import Pass, layers_of
from tf_gen.models.pixelcnn.model import draw_cached
from tf_gen.models.pixelcnn.network import Network
from tf_gen.nn.causal import WholeImage
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.style import Style, styled
from tf_gen.settings.options import filled
from tf_gen.training import variant_checks as checks
from tf_gen.training.base import TRACED_FROM
from tf_gen.training.variant_checks import CAUSAL_BATCH, VariantError

LARGEST_SIDE = 32
# The head is run on batches of single pixels, as many as this many multiplications allow.
_PIXELS, _HEAD_BUDGET, _FEWEST_BATCHES, _MOST_BATCHES = 4096, 2e10, 4, 16


def check_network(kind: type[Network], config: AutoregressiveConfig) -> None:
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        _check_passes(kind(config))
    if not config.energy_distance:
        with tf.Graph().as_default():
            tf.set_random_seed(0)
            _check_head(kind(config))


def _signed(levels: np.ndarray) -> np.ndarray:
    return (levels.astype(np.float32) - 127.5) / 127.5


def _check_passes(network: Network) -> None:
    """Check training's pass, and the cached sampler against it."""
    config, head = network.config, network.head
    height, width = (min(side, LARGEST_SIDE) for side in filled(config.image_shape)[:2])
    images, others = map(_signed, checks.random_levels((height, width, head.channels)))
    random = np.random.default_rng(0)
    noise = np.stack([head.noise(random, (height, width), 1.0) for _ in images]).astype(np.float32)
    labels = np.arange(CAUSAL_BATCH, dtype=np.int32) % config.classes if config.classes else None
    x, dropout_p = tf.placeholder(tf.float32, images.shape), tf.placeholder(tf.float32, [])
    pass_options = Pass(condition=network.condition(labels), random=Randomness(0), dropout_p=dropout_p)
    with styled(Style(traced=config.block_repeats >= TRACED_FROM)):
        outputs = network(x, pass_options, tf.constant(noise))
    parameters = tf.concat(outputs, axis=-1)
    order = checks.raster_order((height, width), head.parts, [output.shape[-1] for output in outputs])
    scored = parameters
    if not config.energy_distance:
        # A pixel's log-probability depends on all of its parts, so it counts as coming just after the last.
        scored = tf.concat([parameters, head.log_prob(x, outputs)[..., None]], axis=-1)
        order = np.concatenate([order, order[..., -1:] + 1], axis=-1)
    with checks.perturbed_session() as session:
        run = checks.fetcher(session, scored, x, {dropout_p: config.dropout_p})
        checks.check_causal(run, images, others, head.parts, order)
        if not config.energy_distance and type(network).log_prob is not Network.log_prob:
            own = session.run(network.log_prob(x, pass_options), {x: images, dropout_p: config.dropout_p})
            if not np.allclose(own, run(images)[..., -1], rtol=1e-4, atol=1e-4):
                raise VariantError("the network's log_prob is not its head's, from which samples are drawn.")
        with checks.building_the_sampler(), styled(Style(products=True)):
            blank, y = tf.zeros(images.shape), None if labels is None else tf.constant(labels)
            cached = session.run(draw_cached(network, blank, blank[..., 0], tf.constant(noise), y, True))
        checks.check_sampler(cached, session.run(parameters, {x: cached["images"], dropout_p: 0.0}))


def _check_head(network: Network) -> None:
    """For one pixel's features, the probabilities must sum to one, and the draws must follow them."""
    head, random = network.head, np.random.default_rng(0)
    features = tf.tile(
        random.standard_normal((1, 1, 1, network.config.nr_filters), np.float32), [_PIXELS, 1, 1, 1]
    )
    x = tf.placeholder(tf.float32, [_PIXELS, 1, 1, head.channels])
    noise = head.at_temperature(head.noise_in_graph(Randomness(0), [_PIXELS, 1, 1]), tf.constant(1.0))
    with layers_of(Pass(), network.config.resnet_nonlinearity, network.block) as layers:
        outputs = head.output(layers, features, tf.split(x, head.parts, axis=-1), None)
    log_prob = head.log_prob(x, outputs)
    drawn = tf.concat(head.draw(WholeImage(), outputs, noise), axis=-1)
    parameters = sum(math.prod(variable.shape) for variable in tf.trainable_variables())
    batches = int(np.clip(_HEAD_BUDGET / (_PIXELS * max(parameters, 1)), _FEWEST_BATCHES, _MOST_BATCHES))
    with checks.perturbed_session() as session:

        def probabilities(levels: np.ndarray) -> np.ndarray:
            batches = np.split(_signed(levels)[:, None, None], len(levels) // _PIXELS)
            logs = [session.run(log_prob, {x: batch}) for batch in batches]
            return np.exp(np.ravel(logs).astype(np.float64))

        def draws(feed: dict[Tensor, np.ndarray]) -> np.ndarray:
            pixels = np.zeros(x.shape, np.float32)
            for _ in head.parts:
                pixels = session.run(drawn, {x: pixels, **feed})
            return from_signed_unit(np.nan_to_num(pixels[:, 0, 0]))

        marginals, error = _marginals(probabilities, head.channels, batches * _PIXELS, random)
        if not abs((total := marginals[0].sum()) - 1) <= 1e-3 + 5 * error:
            raise VariantError(
                f"the probabilities of {type(head).__name__} sum to {total:.4g} over a pixel's values, not to 1."
            )
        on_the_host = [{noise: head.noise(random, (_PIXELS, 1), 1.0)[:, None]} for _ in range(3)]
        _check_draws(
            type(head).__name__, np.concatenate([draws(feed) for feed in ({}, *on_the_host)]), marginals
        )


def _marginals(
    probabilities: Callable[[np.ndarray], np.ndarray], channels: int, count: int, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Each colour's probability of each level, as [C,256], and the standard error of their sum.

    One colour is summed exactly. Three have 16 million values, so they are summed by importance sampling,
    with the first round's marginals as the second round's proposal.
    """
    if channels == 1:
        return probabilities(np.arange(_PIXELS)[:, None] % 256)[None, :256], 0.0
    # The first and the last level usually hold the tails of a distribution.
    broad = np.r_[0.1, np.full(254, 0.8 / 254), 0.1]
    proposals = np.stack([broad] * channels)
    for _ in range(2):
        levels = np.stack([random.choice(256, count, p=proposal) for proposal in proposals], axis=-1)
        weights = probabilities(levels) / proposals[np.arange(channels), levels].prod(axis=-1)
        marginals = np.stack([np.bincount(colour, weights, 256) for colour in levels.T]) / count
        if not 0 < weights.mean() < np.inf:
            return marginals, 0.0
        proposals = 0.9 * marginals / weights.mean() + 0.1 * broad
    return marginals, weights.std() / math.sqrt(count)


def _check_draws(head: str, levels: np.ndarray, marginals: np.ndarray) -> None:
    for colour, (drawn, expected) in enumerate(zip(levels.T, marginals)):
        difference = np.bincount(drawn, minlength=256) / len(drawn) - expected / expected.sum()
        # Chance alone leaves about 0.06 of the first distance, and 0.01 of the second.
        total_variation, kolmogorov = np.abs(difference).sum() / 2, np.abs(difference.cumsum()).max()
        if total_variation > 0.15 or kolmogorov > 0.05:
            raise VariantError(
                f"the draws of {head} do not follow its probabilities: for colour {colour}, "
                f"{total_variation:.0%} of them fall on other levels."
            )
