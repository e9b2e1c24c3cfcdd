"""The checks of a VAE variant: no network may see a pixel that it is scored on, or that a mask hides."""

from __future__ import annotations

import numpy as np

from tf_gen.compat import tf
from tf_gen.models.vae import sampler
from tf_gen.models.vae.config import Config
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.loss import given_pixels
from tf_gen.models.vae.network import Network, network_for, whole_pass
from tf_gen.nn.style import Style, styled
from tf_gen.settings.options import filled
from tf_gen.training import variant_checks as checks
from tf_gen.training.variant_checks import VariantError


def check_network(changes: type[Network], config: Config) -> None:
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        _check(network_for(config, changes))


def _check(network: Network) -> None:
    config, pixels, random = network.config, network.pixels, np.random.default_rng(0)
    shape = (filled(config.img_size), filled(config.img_size), pixels.channels)
    images, others = map(pixels.scaled, checks.random_levels(shape, 2 if config.binary else 256))
    # The top left quarter is observed.
    seen = np.zeros(images.shape[:3], np.float32)
    seen[:, : shape[0] // 2, : shape[1] // 2] = 1
    input_masks, masks = tf.constant(seen), tf.constant(given_pixels(config, seen))
    x, z, posterior = tf.placeholder(tf.float32, images.shape), None, None
    if config.has_latents:
        z = tf.constant(random.standard_normal((len(images), filled(config.z_dim)), np.float32))
        posterior = tf.concat(network.encode(x, input_masks, tf.zeros_like(x), Pass()), axis=1)
    # The pixels that are given and not scored may be seen from anywhere, so they stay as they are.
    given = tf.where_v2(masks[..., None] > 0, images, x)
    parameters = whole_pass(network, given, given, masks, input_masks, z, Pass())
    with checks.perturbed_session() as session:
        if posterior is not None:
            encode = checks.fetcher(session, posterior, x, {})
            if not np.allclose(encode(images), encode(np.where(seen[..., None], images, others)), 0, 1e-6):
                raise VariantError("the encoder sees pixels that `input_masks` hides.")
        order = checks.raster_order(shape, [pixels.channels], [parameters.shape[-1]])
        checks.check_causal(
            checks.fetcher(session, parameters, x, {}), images, others, [pixels.channels], order
        )
        noise = pixels.noise(tf.constant(random.random((*seen.shape, pixels.uniforms), np.float32)))
        with checks.building_the_sampler(), styled(Style(products=True)):
            context = network.context(x, masks, input_masks, z, Pass())
            cached = session.run(sampler.cached(network, x, masks, context, noise, True), {x: images})
        checks.check_sampler(cached, session.run(parameters, {x: cached["images"]}))
