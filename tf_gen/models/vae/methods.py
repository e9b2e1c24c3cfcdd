"""The five models for tensors. The encoder sees whole images, and every pixel is scored or drawn."""

from __future__ import annotations

import functools
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.inference import methods
from tf_gen.models.vae import sampler
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.network import NETWORKS, network_for, whole_pass
from tf_gen.models.vae.objective import posterior_draw
from tf_gen.models.vae.regularisers import kl_per_coordinate
from tf_gen.nn.randomness import Randomness


class Methods(methods.Methods):
    @functools.cached_property
    def network(self) -> Any:
        return network_for(self.config, self.model.NETWORK)

    @property
    def names(self) -> tuple[str, ...]:
        if not self.config.has_latents:
            return ("log_prob", "sample")
        return ("encode", "decode", "sample", *(() if self.config.model == "mse_vae" else ("elbo",)))

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (self.config.z_dim,)

    @property
    def decodes_pixel_by_pixel(self) -> bool:
        return NETWORKS[self.config.model].AUTOREGRESSIVE

    def _scaled(self, x: Tensor) -> Tensor:
        low = self.network.pixels.LOW
        return low + x * ((1 - low) / 255)

    def _levels(self, x: Tensor) -> Tensor:
        low = self.network.pixels.LOW
        return (x - low) * (255 / (1 - low))

    def _masks(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """No pixel is given. Phase pvae has learnt to trust z where the encoder saw the image."""
        nothing = tf.zeros_like(x[..., 0])
        return nothing, nothing + self.config.scores_every_pixel

    def _posterior(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.encode(x, tf.ones_like(x[..., 0]), tf.zeros_like(x), Pass())

    def _log_prob(self, x: Tensor, z: Tensor | None) -> Tensor:
        parameters = whole_pass(self.network, x, x, *self._masks(x), z, Pass())
        return -tf.reduce_sum(self.network.pixels.cost(x, parameters), axis=[1, 2])

    def log_prob(self, x: Tensor) -> Tensor:
        return self._log_prob(self._scaled(x), None)

    def elbo(self, x: Tensor, seed: Tensor = 0) -> Tensor:
        mean, log_variance = self._posterior(self._scaled(x))
        eps = methods.normal(Randomness(seed), "eps", [tf.shape(x)[0], self.config.z_dim])
        fit = self._log_prob(self._scaled(x), posterior_draw(mean, log_variance, eps))
        return fit - tf.reduce_sum(kl_per_coordinate(mean, log_variance), axis=1)

    def encode(self, x: Tensor) -> Tensor:
        return self._posterior(self._scaled(x))[0]

    def _drawn(self, z: Tensor | None, noise: Tensor, expected: bool = False) -> Tensor:
        blank = tf.zeros([tf.shape(noise)[0], *self.image_shape])
        context = self.network.context(blank, *self._masks(blank), z, Pass())
        if expected and self.config.binary and not self.network.AUTOREGRESSIVE:
            return 255 * tf.sigmoid(context)
        return self._levels(
            sampler.cached(self.network, blank, blank[..., 0], context, noise, False)["images"]
        )

    def decode(self, z: Tensor) -> Tensor:
        """Give each pixel's most likely value; for independent binary pixels, their probability of being white."""
        noise = tf.zeros([tf.shape(z)[0], *self.image_shape[:2], self.network.pixels.uniforms])
        return self._drawn(z, noise, expected=True)

    def sample(self, n: Tensor, seed: Tensor = 0, temperature: Tensor = 1.0) -> Tensor:
        random, pixels = Randomness(seed), self.network.pixels
        z = (
            temperature * methods.normal(random, "z", [n, self.config.z_dim])
            if self.config.has_latents
            else None
        )
        uniforms = random.uniform("pixels", [n, *self.image_shape[:2], pixels.uniforms])
        return self._drawn(z, temperature * pixels.noise(uniforms))
