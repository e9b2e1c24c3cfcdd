"""A trained Glow: scores, codes, samples and edits."""

from __future__ import annotations

import functools
import hashlib
import logging
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet, shape_text
from tf_gen.errors import DataError, DivergenceError, UnknownSizeError
from tf_gen.inference import methods, model, probe
from tf_gen.inference.arguments import (
    checked_conditions,
    checked_temperature,
    noise_per_image,
    sample_conditions,
)
from tf_gen.inference.runner import Arrays
from tf_gen.models.glow import commands, loss, original
from tf_gen.models.glow.config import Config, EditOptions, FlowConfig
from tf_gen.models.glow.data import Data
from tf_gen.models.glow.loss import BIN_CENTRE
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.steps import KEEP_INPUTS
from tf_gen.nn.randomness import Randomness
from tf_gen.optim.gradients import plain_gradients
from tf_gen.settings.options import filled

log = logging.getLogger(__name__)

# A young affine flow overflows on a few of its own samples. Each such sample gets this many draws.
DRAWS = 4


def _digest(code: np.ndarray) -> bytes:
    return hashlib.blake2b(code.tobytes(), digest_size=8).digest()


def _overflowed(decoded: Arrays) -> np.ndarray:
    return np.logical_not(np.isfinite(decoded["values"]).all(axis=(1, 2, 3)))


def _overflow_error(broken: np.ndarray, remedy: str) -> DivergenceError:
    return DivergenceError(
        f"Decoding overflowed for {broken.sum()} of {len(broken)} codes: they are too far from what the model "
        f"has seen. Use {remedy}."
    )


class Methods(methods.Methods[FlowConfig]):
    NAMES: ClassVar[tuple[str, ...]] = ("log_prob", "encode", "decode", "sample")
    # The flow's variable scope, and what it adds to its Gaussians' denominators.
    SCOPE: ClassVar[str] = "model"
    GUARD: ClassVar[float] = 0.0

    @functools.cached_property
    def network(self) -> Flow:
        # The weights decide whether there is a classifier. --weight_y only weighs its loss.
        has_classifier = f"{self.SCOPE}/classifier/W" in self.model.arrays
        weight_y = (self.config.weight_y or 1.0) if has_classifier else 0.0
        return self.model.NETWORK(self.config.replace(weight_y=weight_y), self.SCOPE, self.GUARD)

    def probe(self) -> list[Tensor]:
        flow, size, labels = self.network, (2 * 2**self.config.n_levels,) * 2, tf.zeros([1], tf.int32)
        if not self.model.IS_A_USERS:  # Only the variables of a stock flow are needed, which saves seconds.
            flow.layers(size, labels)
            return []
        encoding = flow.encode(probe.pattern([1, *size, self.channels], -0.1, 0.1), labels)
        decoded = flow.decode(probe.pattern(encoding.code.shape, -0.1, 0.1), size, labels)
        return [encoding.code, encoding.log_density, decoded]

    def check_images(self, shape: tuple[int, ...]) -> None:
        self.check_channels(shape)
        self.config.check_size(*shape[:2])

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (math.prod(self.image_shape),)

    def _size_of(self, values: int) -> tuple[int, ...] | None:
        """The size of the image behind a flat code: the model's own, or else a square."""
        side = math.isqrt(values // self.channels)
        sizes = [size for size in ((self.config.image_shape or ())[:2], (side, side)) if size]
        return next((size for size in sizes if math.prod(size) * self.channels == values), None)

    def check_codes(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 1 or not (size := self._size_of(shape[0])):
            raise DataError(f"Codes of shape {shape} fit no known size. Load the model with image_shape.")
        self.config.check_size(*size)

    def log_prob(self, x: Tensor, y: Tensor = None) -> Tensor:
        return loss.log_prob(self.network, x, y)

    def log_prob_grad(self, x: Tensor, y: Tensor = None) -> Tensor:
        return plain_gradients(loss.log_prob(self.network, x, y, KEEP_INPUTS), [x])[0]

    def statistics(self, x: Tensor, noise: Tensor, y: Tensor = None) -> dict[str, Tensor]:
        """The losses and the code of uint8 images, with the given dequantisation noise."""
        return loss.statistics(self.network, x, y, noise)

    def codes(self, x: Tensor, y: Tensor = None) -> Tensor:
        """The codes of float images of any size."""
        return self.network.encode(loss.to_flow(x), y).code

    def decoded(self, z: Tensor, size: tuple[int, ...], y: Tensor = None) -> dict[str, Tensor]:
        """The flow's own `values` for codes, and those as uint8 `images`."""
        values = self.network.decode(z, size, y)
        return {"values": values, "images": loss.quantise(self.config, values)}

    def encode(self, x: Tensor, y: Tensor = None) -> Tensor:
        if self._size_of(math.prod(x.shape[1:])) != (size := tuple(x.shape[1:3])):
            raise DataError(
                f"`decode` could not tell these codes' size. Load the model with image_shape={size}."
            )
        return self.codes(x, y)

    def decode(self, z: Tensor, y: Tensor = None) -> Tensor:
        return loss.from_flow(self.network.decode(z, filled(self._size_of(z.shape[1])), y))

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        return self.decode(temperature * methods.normal(Randomness(seed), "code", [n, *self.code_shape]), y)


class CodeSizes:
    """The image sizes that a model has encoded. A flat code does not show its own."""

    def __init__(self, config: FlowConfig) -> None:
        self._channels = filled(config.channels)
        self._sizes = {config.image_shape[:2]} if config.image_shape else set()
        # The size and the digests of the latest batch, so that `decode(encode(x))` is never ambiguous.
        self._latest: tuple[tuple[int, ...], set[bytes]] = (), set()

    def note(self, codes: np.ndarray, size: tuple[int, ...]) -> None:
        self._sizes.add(size)
        self._latest = size, set(map(_digest, codes))

    def size_of(self, codes: np.ndarray) -> tuple[int, ...]:
        """The size of the images behind the codes: the latest batch's, the one known size that fits, or a square."""
        size, digests = self._latest
        if digests and digests.issuperset(map(_digest, codes)):
            return size
        pixels = codes.shape[1] / self._channels
        sizes, side = {x for x in self._sizes if math.prod(x) == pixels}, math.isqrt(int(pixels))
        if len(sizes) > 1 or not (sizes or side * side == pixels):
            could_be = " or ".join(sorted(map(shape_text, sizes))) or "no known size"
            raise DataError(
                f"Codes of {codes.shape[1]} values fit images of {could_be}. "
                "Give decode size=(height, width), or load the model with image_shape."
            )
        return sizes.pop() if sizes else (side, side)


class Model(model.Model[FlowConfig]):
    CONFIG = Config
    DATA: ClassVar[type[Data]] = Data
    FORMAT = original.Format
    METHODS: ClassVar[type[Methods]] = Methods
    NETWORK: ClassVar[type[Flow]] = Flow
    methods: Methods

    @property
    def bit_depth(self) -> int:  # type: ignore[override]
        return self.config.n_bits_x

    def score_meaning(self, **options: Any) -> str:
        return "an upper bound, from one draw of the dequantisation noise"

    @functools.cached_property
    def code_sizes(self) -> CodeSizes:
        return CodeSizes(self.config)

    def _labels(self, y: ArrayLike | None, count: int) -> np.ndarray | None:
        # The original passes labels to unconditional models too, and they ignore them.
        return checked_conditions(y if self.classes else None, count, self.classes)

    def statistics(self, x: ArrayLike, y: ArrayLike | None, noise: np.ndarray | float) -> Arrays:
        """`loss`, `bits_x`, `bits_y`, `pred_loss` and `code` for each image. `noise` is in bins, from 0 to 1."""
        images = self.checked_images(x)
        spread = np.broadcast_to(np.asarray(noise, np.float32), images.shape)
        return self.run(self.methods.statistics, x=images, noise=spread, y=self._labels(y, len(images)))

    def noise(self, seed: int, indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return noise_per_image(
            seed, f"{self.methods.SCOPE}/noise", indices, lambda random: random.random(shape, np.float32)
        )

    def bits_per_dim(
        self, x: ArrayLike, y: ArrayLike | None = None, seed: int = 0, dequantize: bool = True
    ) -> np.ndarray:
        """Each image's bound on its bits/dim, from one draw of noise. Without `dequantize` the noise is zero."""
        images = self.checked_images(x)
        noise = self.noise(seed, np.arange(len(images)), images.shape[1:]) if dequantize else 0.0
        return self.statistics(images, y, noise)["bits_x"]

    def log_prob(self, x: ArrayLike, y: ArrayLike | None = None, seed: int = 0) -> np.ndarray:
        """Each image's log-probability in nats.

        For whole levels it is the bound of `bits_per_dim`, and for floats their density times a bin's volume.
        """
        images = self.checked_images(x, floats=True)
        if images.dtype == np.uint8:
            return -self.bits_per_dim(images, y, seed).astype(np.float64) * images[0].size * math.log(2)
        return self.run(self.methods.log_prob, x=images, y=self._labels(y, len(images))).astype(np.float64)

    def log_prob_grad(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """The gradient of the log-density at float images on the scale 0..255, in nats per level."""
        images = self.checked_images(x, floats=True).astype(np.float32)
        return self.run(self.methods.log_prob_grad, x=images, y=self._labels(y, len(images)))

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> Arrays:
        labels = images.conditions(indices)
        found = self.statistics(images[indices], labels, self.noise(seed, indices, images.shape))
        names = ["bits_y", "pred_loss"] if self.network.config.has_classifier else []
        if names and self.config.weight_y:
            names.insert(0, "loss")
        return {"bits_per_dim": found["bits_x"], **{name: found[name] for name in names}}

    def encode(self, x: ArrayLike, y: ArrayLike | None = None) -> np.ndarray:
        """Flat codes [N,D]. Whole levels are taken at their bins' centres, so `decode` gives them back exactly."""
        images = self.checked_images(x, floats=True)
        if images.dtype == np.uint8:
            codes = self.statistics(images, y, BIN_CENTRE)["code"]
        else:
            codes = self.run(self.methods.codes, x=images, y=self._labels(y, len(images)))
        self.code_sizes.note(codes, images.shape[1:3])
        return codes

    def decode_floats(
        self, z: ArrayLike, y: ArrayLike | None = None, size: tuple[int, ...] | None = None
    ) -> Arrays:
        """Decode into `values` on the flow's own scale of about -0.5..0.5, and into uint8 `images`."""
        codes = np.atleast_2d(np.asarray(z, np.float32))
        if codes.ndim != 2:
            raise DataError(f"Codes must be flat, [N,D], not of shape {codes.shape}.")
        shape = tuple(size or self.code_sizes.size_of(codes))
        self.config.check_size(*shape)
        if math.prod(shape) * self.methods.channels != codes.shape[1]:
            raise DataError(f"Codes of {codes.shape[1]} values do not fit images of {shape_text(shape)}.")
        return self.run(self.methods.decoded, z=codes, size=shape, y=self._labels(y, len(codes)))

    def decode(
        self,
        z: ArrayLike,
        y: ArrayLike | None = None,
        size: tuple[int, ...] | None = None,
        rounded: bool = True,
    ) -> np.ndarray:
        """The uint8 images of codes, or unless `rounded` floats on the same scale. An overflow is an error."""
        decoded = self.decode_floats(z, y, size)
        if (broken := _overflowed(decoded)).any():
            raise _overflow_error(broken, "smaller codes")
        return decoded["images"] if rounded else loss.from_flow(decoded["values"])

    @functools.cached_property
    def sample_size(self) -> tuple[int, ...]:
        if self.config.image_size > 0:
            size: tuple[int, ...] = (self.config.image_size,) * 2
        elif self.config.image_shape:
            size = self.config.image_shape[:2]
        else:
            raise UnknownSizeError("The checkpoint does not show the size of its images. Give --image_size.")
        self.config.check_size(*size)
        return size

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (*self.sample_size, filled(self.config.channels))

    def random_codes(self, indices: np.ndarray, seed: int, temperature: float, draw: int = 0) -> np.ndarray:
        size, site = math.prod(self.sample_size) * self.methods.channels, f"{self.methods.SCOPE}/code {draw}"
        normal = noise_per_image(seed, site, indices, lambda random: random.standard_normal(size))
        return checked_temperature(temperature) * normal

    def sample(
        self, n: int, y: ArrayLike | None = None, seed: int = 0, temperature: float = 1.0, first: int = 0
    ) -> np.ndarray:
        """Draw uint8 images. The temperature is the deviation of the latents at every level."""
        labels = sample_conditions(y if self.classes else None, n, self.config, first)

        def drawn(rows: np.ndarray, draw: int) -> Arrays:
            codes = self.random_codes(first + rows, seed, temperature, draw)
            decoded = self.decode_floats(codes, None if labels is None else labels[rows], self.sample_size)
            return {"images": decoded["images"], "broken": _overflowed(decoded)}

        images, broken = self.in_chunks(np.arange(n), lambda rows: drawn(rows, 0), "sampling").values()
        at_first = broken.sum()
        for draw in range(1, DRAWS):
            if len(rows := np.flatnonzero(broken)):
                images[rows], broken[rows] = drawn(rows, draw).values()
        if broken.any():
            raise _overflow_error(broken, "a lower temperature")
        if at_first:
            log.warning(
                "%d of %d samples overflowed at temperature %s, and were drawn again.",
                at_first,
                n,
                temperature,
            )
        return images

    def edit(self, **options: Any) -> np.ndarray:
        """What `tf_gen edit` does; the keywords are its flags. Returns the images that it writes."""
        return commands.edit(self, EditOptions.of(options))
