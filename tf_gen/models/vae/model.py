"""A trained model: scores, latent codes, samples, completions and traversals."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet, shape_text
from tf_gen.data.masks import Masks
from tf_gen.errors import DataError, SettingError
from tf_gen.inference import completion, methods, model, probe
from tf_gen.inference.arguments import (
    checked_images,
    checked_labels,
    checked_masks,
    checked_temperature,
    noise_per_image,
    sample_labels,
)
from tf_gen.inference.model import Evaluation
from tf_gen.inference.runner import Arrays, join_rows
from tf_gen.models.vae import commands, original, sampler
from tf_gen.models.vae.config import Config, EditOptions, EvaluateOptions
from tf_gen.models.vae.data import Data, open_masks
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.loss import given_pixels, kl_per_coordinate, latent_values, posterior_draw, regularise
from tf_gen.models.vae.network import NETWORKS, Network, network_for, whole_pass
from tf_gen.nn.causal import WholeImage
from tf_gen.nn.randomness import Randomness
from tf_gen.parallel.cluster import Cluster
from tf_gen.settings.options import filled

Posterior = Mapping[str, np.ndarray]
_POSTERIOR = ("z", "z_mu", "z_log_sigma_sq")


def kl_to_prior(posterior: Posterior) -> np.ndarray:
    mean, log_variance = (posterior[name].astype(np.float64) for name in ("z_mu", "z_log_sigma_sq"))
    return np.sum(mean**2 + np.expm1(log_variance) - log_variance, axis=1) / 2


def importance_weighted(
    posterior: Posterior,
    cost: Callable[[np.ndarray], np.ndarray],
    samples: int,
    indices: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The bound of Burda et al. (2016), in nats for each image. `cost` gives -ln p(x | z) for a batch of codes."""
    mean, log_variance = posterior["z_mu"], posterior["z_log_sigma_sq"]
    total = np.full(len(mean), -np.inf)
    for draw in range(samples):
        eps = noise_per_image(
            seed, f"weighted {draw}", indices, lambda random: random.standard_normal(mean.shape[1:])
        )
        z = mean + np.exp(log_variance / 2) * eps
        log_prior_over_posterior = np.sum(eps**2 - z**2 + log_variance, axis=1, dtype=np.float64) / 2
        total = np.logaddexp(total, log_prior_over_posterior - cost(z))
    return total - np.log(samples)


class Methods(methods.Methods[Config]):
    @functools.cached_property
    def network(self) -> Network:
        return network_for(self.config, self.model.NETWORK)

    @property
    def names(self) -> tuple[str, ...]:
        if not self.config.has_latents:
            return ("log_prob", "sample")
        names = ("encode", "decode", "sample")
        return (*names, "elbo") if NETWORKS[self.config.model].HAS_LIKELIHOOD else names

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (filled(self.config.z_dim),)

    @property
    def decodes_pixel_by_pixel(self) -> bool:
        return NETWORKS[self.config.model].AUTOREGRESSIVE

    def probe(self) -> list[Tensor]:
        config, network = self.config, self.network
        x = probe.pattern([1, *self.image_shape], network.pixels.LOW, 1)
        seen = tf.round(probe.pattern(x.shape[:3], 0, 1))
        posterior = network.encode(x, seen, x, Pass()) if config.has_latents else ()
        return [
            *posterior,
            whole_pass(network, x, x, seen, seen, posterior[0] if posterior else None, Pass()),
        ]

    def _scaled(self, x: Tensor) -> Tensor:
        low = self.network.pixels.LOW
        return low + x * ((1 - low) / 255)

    def _levels(self, x: Tensor) -> Tensor:
        low = self.network.pixels.LOW
        return (x - low) * (255 / (1 - low))

    def _masks(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The `masks` and `input_masks` with no pixel given. Phase pvae trusts z where the encoder saw the image."""
        nothing = tf.zeros_like(x[..., 0])
        return nothing, tf.ones_like(nothing) if self.config.scores_every_pixel else nothing

    def _posterior(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.encode(x, tf.ones_like(x[..., 0]), tf.zeros_like(x), Pass())

    def _log_prob(self, x: Tensor, z: Tensor | None) -> Tensor:
        return -tf.reduce_sum(self.whole_pass(x, *self._masks(x), z)["cost"], axis=[1, 2])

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

    # The methods below serve the NumPy ones. Their images are on the network's own scale.

    def posterior(self, x: Tensor, observed: Tensor, fill: Tensor) -> dict[str, Tensor]:
        return dict(zip(_POSTERIOR[1:], self.network.encode(x, observed, fill, Pass())))

    def whole_pass(
        self, x: Tensor, masks: Tensor, input_masks: Tensor, z: Tensor = None
    ) -> dict[str, Tensor]:
        """Each pixel's `parameters`, and its `cost` in nats or as a squared error."""
        parameters = whole_pass(self.network, x, x, masks, input_masks, z, Pass())
        return {"parameters": parameters, "cost": self.network.pixels.cost(x, parameters)}

    def latent_terms(self, key: Tensor, **group: Tensor) -> dict[str, Tensor]:
        """The regulariser's terms for one group of posteriors, which arrives as a single row."""
        config, (z, mean, log_variance) = self.config, (group[name][0] for name in _POSTERIOR)
        if z.shape[0] == 1 and "tc" in filled(config.reg_type):
            config = config.replace(reg_type="kld")
        found = regularise(config, z, mean, log_variance, Randomness(key[0]))
        return {name: value[None] for name, value in latent_values(found).items()}

    def _context_and_noise(
        self,
        known: Tensor,
        masks: Tensor,
        input_masks: Tensor,
        uniforms: Tensor,
        temperature: Tensor,
        z: Tensor = None,
    ) -> tuple[Tensor, Tensor]:
        context = self.network.context(known, masks, input_masks, z, Pass())
        return context, self.network.pixels.noise(uniforms) * temperature

    def draw_cached(
        self, known: Tensor, kept: Tensor, parameters: bool, **given: Tensor
    ) -> dict[str, Tensor]:
        return sampler.cached(self.network, known, kept, *self._context_and_noise(known, **given), parameters)

    def draw_at_once(self, known: Tensor, **given: Tensor) -> dict[str, Tensor]:
        context, noise = self._context_and_noise(known, **given)
        parameters = self.network.parameters(WholeImage(), known, context, Pass())
        return {"images": self.network.pixels.draw(parameters, noise)}


class Model(model.Model[Config]):
    """Images are uint8 NHWC, and masks [N,H,W] or [H,W] with 1 = observed. Noise is keyed by (seed, index)."""

    CONFIG = Config
    DATA = Data
    FORMAT = original.Format
    METHODS = Methods
    NETWORK: ClassVar[type[Network]] = Network
    methods: Methods

    @property
    def bit_depth(self) -> int:  # type: ignore[override]
        return 1 if self.config.binary else 8

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (filled(self.config.img_size),) * 2 + (filled(self.config.channels),)

    def _scaled(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        config = self.config
        if config.binary and np.isin(x, (0, 1)).all():
            x = np.asarray(x, np.uint8)
        images = checked_images(x, self.methods.channels, floats=True)
        checked_labels(y, len(images), None)
        size = images.shape[1:3]
        if size != (config.img_size,) * 2 if config.has_latents else size[0] % 4 or size[1] % 4:
            raise DataError(
                f"The images are {shape_text(size)}, but the model takes {config.img_size}x{config.img_size}. "
                f"On the command line, --resize {config.img_size} converts them."
            )
        return self.network.pixels.scaled(images)

    def _require_latents(self) -> None:
        if not self.config.has_latents:
            raise SettingError(f"A {self.config.model} model has no latent code to encode, decode or edit.")

    def posterior(self, x: np.ndarray, observed: np.ndarray, indices: np.ndarray, seed: int) -> Arrays:
        """Give `z_mu`, `z_log_sigma_sq` and a draw `z` for scaled images, or nothing if there are no latents."""
        if not self.config.has_latents:
            return {}
        fill = noise_per_image(seed, "fill", indices, lambda random: random.uniform(-1, 1, x.shape[1:]))
        found = self.run(self.methods.posterior, x=x, observed=observed.astype(np.float32), fill=fill)
        return {
            **found,
            "z": found["z_mu"] + np.exp(found["z_log_sigma_sq"] / 2) * self._normal(indices, seed),
        }

    def _normal(self, indices: np.ndarray, seed: int) -> np.ndarray:
        return noise_per_image(seed, "eps", indices, lambda random: random.standard_normal(self.config.z_dim))

    def _conditions(self, observed: np.ndarray, z: np.ndarray | None) -> dict[str, Any]:
        seen = observed.astype(np.float32)
        return {"masks": given_pixels(self.config, seen), "input_masks": seen, "z": z}

    def whole_pass(self, x: np.ndarray, observed: np.ndarray, z: np.ndarray | None) -> Arrays:
        """For scaled images, give each pixel's `parameters`, and its `cost` (nats, or the squared error)."""
        return self.run(self.methods.whole_pass, x=x, **self._conditions(observed, z))

    def _scores(
        self, x: np.ndarray, observed: np.ndarray, indices: np.ndarray, seed: int, samples: int | None = None
    ) -> Arrays:
        posterior, scored = (
            self.posterior(x, observed, indices, seed),
            given_pixels(self.config, observed) == 0,
        )

        def costs_given(z: np.ndarray | None) -> np.ndarray:
            return self.whole_pass(x, observed, z)["cost"] * scored

        def total_given(z: np.ndarray) -> np.ndarray:
            return costs_given(z).sum(axis=(1, 2), dtype=np.float64)

        costs = costs_given(posterior.get("z"))
        total = costs.sum(axis=(1, 2), dtype=np.float64)
        if not self.network.HAS_LIKELIHOOD:
            return {"mse": total, **posterior}
        nats_per_bit = x.shape[-1] * np.maximum(scored.sum(axis=(1, 2)), 1) * math.log(2)
        kl = kl_to_prior(posterior) if posterior else np.zeros(len(x))
        # Each scored pixel pays an equal part of the code's cost.
        shares = scored / np.maximum(scored.sum(axis=(1, 2), keepdims=True), 1)
        found = {"bits_per_dim": (total + kl) / nats_per_bit, "nll": total, **posterior}
        found["costs"] = costs + kl[:, None, None] * shares
        if posterior:
            found["elbo_bits_per_dim"] = found["bits_per_dim"]
            found["reconstruction_bits_per_dim"] = total / nats_per_bit
        if posterior and samples:
            weighted = importance_weighted(posterior, total_given, samples, indices, seed)
            found["iw_bits_per_dim"] = -weighted / nats_per_bit
        return found

    def score_meaning(self, mask: str | None = None, **options: Any) -> str:
        config = self.config
        pixels = (
            "every pixel"
            if config.scores_every_pixel
            else f"the pixels that {mask or config.mask_type} hides"
        )
        if config.has_latents:
            return f"an upper bound (the ELBO) for {pixels}"
        return model.EXACT if config.scores_every_pixel else f"the cost of {pixels}, given the others"

    def _default_masks(self, size: Sequence[int], mask: str | None = None) -> Masks:
        return open_masks(self.config, (size[0], size[1]), mask or self.network.TEST_MASK)

    def _likelihoods(self, x: ArrayLike, y: ArrayLike | None, masks: ArrayLike | None, seed: int) -> Arrays:
        if not self.network.HAS_LIKELIHOOD:
            raise SettingError("An mse_vae model has no likelihood; `evaluate` gives its squared error.")
        x = self._scaled(x, y)
        indices = np.arange(len(x))
        observed = (
            self._default_masks(x.shape[1:3]).at(indices, seed) if masks is None else checked_masks(masks, x)
        )
        return self.in_chunks(
            indices, lambda rows: self._scores(x[rows], observed[rows], rows, seed), "scoring"
        )

    def bits_per_dim(
        self, x: ArrayLike, y: ArrayLike | None = None, seed: int = 0, masks: ArrayLike | None = None
    ) -> np.ndarray:
        """Score each image's scored pixels: with a latent code, by the ELBO. The masks default to --mask_type's."""
        return self._likelihoods(x, y, masks, seed)["bits_per_dim"]

    def log_prob(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        per_pixel: bool = False,
        masks: ArrayLike | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        """Score as `bits_per_dim` does, in nats. `per_pixel` gives [N,H,W], with 0 where a pixel is not scored."""
        nats = -self._likelihoods(x, y, masks, seed)["costs"]
        return nats if per_pixel else nats.sum(axis=(1, 2))

    def score_images(
        self,
        images: ImageSet,
        seed: int = 0,
        cluster: Cluster | None = None,
        mask: str | None = None,
        samples: int | None = None,
    ) -> Evaluation:
        """With `samples`, it adds the importance-weighted bound from that many codes for each image."""
        samples = EvaluateOptions.checked("samples", samples)
        if samples and not (self.network.HAS_LIKELIHOOD and self.config.has_latents):
            raise SettingError(
                f"--samples needs a latent code and a likelihood, and {self.config.model} lacks one."
            )
        self._scaled(images[:1])
        masks = self._default_masks(images.shape[:2], mask)
        if mask:
            masks.check_count(len(images))

        def score(rows: np.ndarray) -> Arrays:
            scores = self._scores(self._scaled(images[rows]), masks.at(rows, seed), rows, seed, samples)
            return {name: values for name, values in scores.items() if name != "costs"}

        found = (cluster or Cluster()).map_shares(len(images), lambda x: self.in_chunks(x, score, "scoring"))
        per_image = {name: values for name, values in found.items() if name not in _POSTERIOR}
        summary: dict[str, Any] = {name: float(values.mean()) for name, values in per_image.items()}
        terms = self._latent_terms(found, seed) if self.config.has_latents else {}
        loss = summary["nll" if "nll" in summary else "mse"] + terms.get("reg", 0)
        non_finite = int(np.sum(~np.isfinite(next(iter(per_image.values())))))
        summary |= {"loss": loss, **terms, "count": len(images), "non_finite": non_finite}
        return Evaluation(summary, per_image)

    def _latent_terms(self, posterior: Arrays, seed: int) -> dict[str, float]:
        """The terms that compare images, on runs of about the training's batch, whatever `batch_size` is."""
        count, config = len(posterior["z"]), self.config
        means: dict[str, float] = {}
        for rows in np.array_split(np.arange(count), max(1, count // max(2, filled(config.batch_size)))):
            group = {name: posterior[name][None, rows] for name in _POSTERIOR}
            key = np.array([(seed % 2**31 << 32) + rows[0]], np.int64)
            for name, value in self.run(self.methods.latent_terms, key=key, **group).items():
                means[name] = means.get(name, 0.0) + float(value[0]) * len(rows) / count
        return means

    def complete(
        self,
        known: np.ndarray,
        observed: np.ndarray,
        z: np.ndarray | None,
        seed: int,
        temperature: float = 1.0,
        method: str = "cached",
        *,
        redraw_all: bool = False,
        same_noise: bool = False,
        parameters: bool = False,
        first: int = 0,
    ) -> Arrays:
        """Draw the hidden pixels of scaled images, unrounded: `images`, and if asked the `parameters` used.

        With `redraw_all` no pixel is kept, and `observed` only tells the networks what the encoder saw.
        """
        network, temperature = self.network, checked_temperature(temperature)

        def conditions(rows: np.ndarray) -> dict[str, Any]:
            shape = (*known.shape[1:3], network.pixels.uniforms)
            keys = np.zeros_like(rows) if same_noise else first + rows
            return {
                "uniforms": noise_per_image(
                    seed, "pixels", keys, lambda random: random.random(shape, np.float32)
                ),
                "temperature": np.full((len(rows), 1, 1, 1), temperature, np.float32),
                **self._conditions(observed[rows], None if z is None else z[rows].astype(np.float32)),
            }

        # Pixels that do not depend on one another need no pass each.
        method = method if network.AUTOREGRESSIVE or method != "naive" else "cached"
        kept = observed & (not redraw_all)
        return completion.complete(self, self.methods, known, kept, conditions, method, parameters)

    def inpaint(
        self,
        x: ArrayLike,
        masks: ArrayLike | None,
        seed: int = 0,
        y: ArrayLike | None = None,
        temperature: float = 1.0,
        method: str = "cached",
    ) -> np.ndarray:
        """Draw z once from the masked image's posterior, and then the hidden pixels."""
        known = self._scaled(x, y)
        observed = checked_masks(masks, known)
        z = self._encoded(known, observed, seed).get("z")
        return self.network.pixels.as_uint8(
            self.complete(known, observed, z, seed, temperature, method)["images"]
        )

    def _encoded(self, x: np.ndarray, observed: np.ndarray, seed: int) -> Arrays:
        chunks = np.array_split(np.arange(len(x)), -(-len(x) // 1024))
        return join_rows([self.posterior(x[rows], observed[rows], rows, seed) for rows in chunks])

    def encode(
        self, x: ArrayLike, y: ArrayLike | None = None, masks: ArrayLike | None = None, seed: int = 0
    ) -> np.ndarray:
        """The posterior's mean, [N, z_dim], of the whole images or of what `masks` shows."""
        self._require_latents()
        x = self._scaled(x, y)
        whole = masks is None or np.all(np.asarray(masks) == 1)
        return self._encoded(x, np.ones(x.shape[:3], bool) if whole else checked_masks(masks, x), seed)[
            "z_mu"
        ]

    def _generate(self, count: int, z: np.ndarray | None, *arguments: Any, **keywords: Any) -> np.ndarray:
        blank = np.broadcast_to(np.float32(0), (count, *self.image_shape))
        # Phase pvae has learnt to trust z where the encoder saw the image; ce draws only where it did not.
        observed = np.broadcast_to(self.config.scores_every_pixel, blank.shape[:3])
        images = self.complete(blank, observed, z, *arguments, redraw_all=True, **keywords)["images"]
        return self.network.pixels.as_uint8(images)

    def decode(
        self, z: ArrayLike, y: ArrayLike | None = None, seed: int = 0, temperature: float = 1.0
    ) -> np.ndarray:
        """Whole images drawn from codes [N, z_dim]. Temperature 0 takes each pixel's most likely value."""
        self._require_latents()
        codes = np.asarray(z, np.float32)
        if (
            codes.ndim != 2
            or codes.shape[1] != self.config.z_dim
            or not codes.size
            or not np.isfinite(codes).all()
        ):
            raise DataError(
                f"Codes must be finite, of shape [N,{self.config.z_dim}]; these are {codes.shape}."
            )
        checked_labels(y, len(codes), None)
        return self._generate(len(codes), codes, seed, temperature)

    def sample(
        self,
        n: int,
        y: ArrayLike | None = None,
        seed: int = 0,
        temperature: float = 1.0,
        method: str = "cached",
        first: int = 0,
    ) -> np.ndarray:
        """Draw from the prior. The temperature scales the noise of z and of the pixels."""
        sample_labels(y, n, None, first)
        z = (
            checked_temperature(temperature) * self._normal(first + np.arange(n), seed)
            if self.config.has_latents
            else None
        )
        return self._generate(n, z, seed, temperature, method, first=first)

    def sampling_plan(self, count: int, ranks: int = 1, **options: Any) -> tuple[int, int]:
        return completion.plan(self, count, self.image_shape[1], ranks, **options)

    def traverse(self, image: ArrayLike, mask: ArrayLike | None = None, **options: Any) -> np.ndarray:
        """[coordinates, steps, H, W, C]: one HWC image with each latent coordinate set to each value in turn.

        With a mask [H,W], z starts from the masked image's mean and only hidden pixels change; without,
        every pixel is redrawn. All cells share their noise. `options` are `coordinates`, `traversal_range`,
        `num_traversal_step`, `seed` and `temperature`.
        """
        edit, images = EditOptions.of(options), np.asarray(image)[None]
        codes = commands.traversal_codes(self.encode(images, masks=mask, seed=edit.seed)[0], edit)
        z = codes.reshape(-1, codes.shape[-1])
        if mask is None:
            drawn = self._generate(len(z), z, edit.seed, edit.temperature, same_noise=True)
        else:
            known = np.repeat(self._scaled(images), len(z), axis=0)
            found = self.complete(
                known, checked_masks(mask, known), z, edit.seed, edit.temperature, same_noise=True
            )
            drawn = self.network.pixels.as_uint8(found["images"])
        return drawn.reshape(*codes.shape[:2], *drawn.shape[1:])

    def edit(self, **options: Any) -> None:
        """`tf_gen edit`: write the traversal of one image."""
        self._require_latents()
        commands.write_traversal(self, EditOptions.of(options))
