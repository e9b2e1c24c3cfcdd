"""A trained Glow: scores, codes, samples and edits."""

from __future__ import annotations

import functools
import hashlib
import logging
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet, shape_text
from tf_gen.errors import DataError, DivergenceError, UnknownSizeError
from tf_gen.inference import methods, model, probe
from tf_gen.inference.arguments import (
    checked_conditions,
    checked_images,
    checked_temperature,
    noise_per_image,
    sample_conditions,
)
from tf_gen.models.glow import commands, loss, original
from tf_gen.models.glow.config import Config, EditOptions
from tf_gen.models.glow.data import Data
from tf_gen.models.glow.loss import BIN_CENTRE
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.steps import KEEP_INPUTS
from tf_gen.nn.randomness import Randomness
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.polyak import shadow_key
from tf_gen.settings.config import Shapes


class Methods(methods.AnySizeMethods):
    NAMES: ClassVar[tuple[str, ...]] = ("log_prob", "encode", "decode", "sample")

    @functools.cached_property
    def network(self) -> Any:
        return self.model.new_flow()

    @property
    def code_shape(self) -> tuple[int, ...]:
        return (math.prod(self.image_shape),)

    def _size_of(self, values: int) -> tuple[int, ...] | None:
        """A flat code does not show its image's size: it is the model's own, or else a square."""
        side = math.isqrt(values // self.config.channels)
        sizes = [size for size in ((self.config.image_shape or ())[:2], (side, side)) if size]
        return next((size for size in sizes if math.prod(size) * self.config.channels == values), None)

    def check_codes(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 1 or not (size := self._size_of(shape[0])):
            raise DataError(f"Codes of shape {shape} fit no known size. Load the model with image_shape.")
        self.config.check_size(*size)

    def log_prob(self, x: Tensor, y: Tensor = None) -> Tensor:
        return loss.log_prob(self.network, x, y)

    def encode(self, x: Tensor, y: Tensor = None) -> Tensor:
        if self._size_of(math.prod(x.shape[1:])) != (size := tuple(x.shape[1:3])):
            raise DataError(
                f"`decode` could not tell these codes' size. Load the model with image_shape={size}."
            )
        return self.network.encode(loss.to_flow(x), y).code

    def decode(self, z: Tensor, y: Tensor = None) -> Tensor:
        return loss.from_flow(self.network.decode(z, self._size_of(z.shape[1]), y))

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        return self.decode(temperature * methods.normal(Randomness(seed), "code", [n, *self.code_shape]), y)


log = logging.getLogger(__name__)

# A young affine flow overflows on a few of its own samples. Each such sample gets this many draws.
DRAWS = 4


def _digest(code: np.ndarray) -> bytes:
    return hashlib.blake2b(code.tobytes(), digest_size=8).digest()


def _overflowed(decoded: model.Arrays) -> np.ndarray:
    return np.logical_not(np.isfinite(decoded["values"]).all(axis=(1, 2, 3)))


def _overflow_error(broken: np.ndarray, remedy: str) -> DivergenceError:
    return DivergenceError(
        f"Decoding overflowed for {broken.sum()} of {len(broken)} codes: they are too far from what the model "
        f"has seen. Use {remedy}."
    )


def probe_outputs(flow: Flow, whole: bool) -> list[Tensor]:
    """A flow's outputs both ways. Only its variables are needed of a stock flow, which saves seconds."""
    size, labels = (2 * 2**flow.config.n_levels,) * 2, tf.zeros([1], tf.int32)
    if not whole:
        flow.layers(size, labels)
        return []
    encoding = flow.encode(probe.pattern([1, *size, flow.config.channels], -0.1, 0.1), labels)
    decoded = flow.decode(probe.pattern(encoding.code.shape, -0.1, 0.1), size, labels)
    return [encoding.code, encoding.log_density, decoded]


class Model(model.Model[Any]):
    CONFIG: ClassVar[Any] = Config
    DATA: ClassVar[Any] = Data
    METHODS: ClassVar[Any] = Methods
    NETWORK: ClassVar[type[Flow]] = Flow
    SCOPE: ClassVar[str] = "model"
    GUARD: ClassVar[float] = 0.0
    CLASS_AXES: ClassVar[Mapping[str, int | None]] = {
        "y_emb/W": 0,
        "y_emb/b": None,
        "y_emb/logs": None,
        "classifier/W": 1,
        "classifier/b": 1,
        "classifier/logs": 1,
    }
    TRAINING_SCOPES: ClassVar[tuple[str, ...]] = ("model/classifier/",)

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return original.settings_in(shapes, cls.SCOPE, prefix.parent / "train.txt")

    @classmethod
    def weight_keys(cls, keys: Collection[str], weights: str) -> dict[str, str]:
        if shadow_key("Variable") in keys:
            # The original's save_ema wrote the raw weights under the averages' names.
            return super().weight_keys(keys, "ema") if weights == "raw" else {}
        return super().weight_keys(keys, weights)

    @classmethod
    def original_step(cls, checkpoint: Checkpoint) -> int | None:
        counters = [
            key for key in ("Variable", shadow_key("Variable"), "optim_A/Variable") if key in checkpoint
        ]
        return round(float(checkpoint[counters[0]])) - 1 if counters else None

    @property
    def bit_depth(self) -> int:  # type: ignore[override]
        return self.config.n_bits_x

    def score_meaning(self, **options: Any) -> str:
        return "an upper bound, from one draw of the dequantisation noise"

    @functools.cached_property
    def flow(self) -> Flow:
        return self.new_flow()

    def new_flow(self) -> Flow:
        """The weights decide whether there is a classifier. --weight_y only weighs its loss."""
        has_classifier = f"{self.SCOPE}/classifier/W" in self.arrays
        weight_y = (self.config.weight_y or 1.0) if has_classifier else 0.0
        return self.NETWORK(self.config.replace(weight_y=weight_y), self.SCOPE, self.GUARD)

    def build_networks(self) -> list[Tensor]:
        return probe_outputs(self.flow, self.IS_A_USERS)

    @functools.cached_property
    def _encoded_sizes(self) -> dict[bytes, tuple[int, ...]]:
        """Map the digest of each code that `encode` has given to its image's size, which a code does not show."""
        return {}

    def _labels(self, y: Any, count: int) -> np.ndarray | None:
        """The original passes labels to unconditional models too, and they ignore them."""
        return checked_conditions(y if self.classes else None, count, self.classes)

    def _inputs(self, x: Any, y: Any, floats: bool = False) -> dict[str, Any]:
        images = checked_images(x, self.config.channels, floats)
        self.config.check_size(*images.shape[1:3])
        return {"images": images, "labels": self._labels(y, len(images))}

    def statistics(self, x: Any, y: Any, noise: np.ndarray | float) -> model.Arrays:
        """`loss`, `bits_x`, `bits_y`, `pred_loss` and `code` for each image. `noise` is in bins, from 0 to 1."""
        inputs = self._inputs(x, y)

        def build(images: Tensor, noise: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return loss.statistics(self.flow, images, labels, noise)

        spread = np.broadcast_to(np.asarray(noise, np.float32), inputs["images"].shape)
        return self.compute("statistics", build, {**inputs, "noise": spread})

    def noise(self, seed: int, indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return noise_per_image(
            seed, f"{self.SCOPE}/noise", indices, lambda random: random.random(shape, np.float32)
        )

    def bits_per_dim(self, x: Any, y: Any = None, seed: int = 0, dequantize: bool = True) -> np.ndarray:
        """One value per image: a bound, from one draw of the noise. Without `dequantize` the noise is zero."""
        images = checked_images(x, self.config.channels)
        noise = self.noise(seed, np.arange(len(images)), images.shape[1:]) if dequantize else 0.0
        return self.statistics(images, y, noise)["bits_x"]

    def log_prob(self, x: Any, y: Any = None, seed: int = 0) -> np.ndarray:
        """In nats: for whole levels the bound of `bits_per_dim`; for floats their density times a bin's volume."""
        inputs = self._inputs(x, y, floats=True)
        if inputs["images"].dtype == np.uint8:
            bits = self.bits_per_dim(x, y, seed).astype(np.float64)
            return -bits * math.prod(np.shape(x)[1:]) * math.log(2)

        def build(images: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return {"nats": loss.log_prob(self.flow, images, labels)}

        return self.compute("log_prob", build, inputs)["nats"].astype(np.float64)

    def log_prob_grad(self, x: Any, y: Any = None) -> np.ndarray:
        """The gradient of the log-density at float images on the scale 0..255, in nats per level."""

        def build(images: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            nats = loss.log_prob(self.flow, images, labels, KEEP_INPUTS)
            return {"gradient": plain_gradients(nats, [images])[0]}

        inputs = self._inputs(x, y, floats=True)
        inputs["images"] = inputs["images"].astype(np.float32)
        return self.compute("log_prob_grad", build, inputs)["gradient"]

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> model.Arrays:
        labels = images.conditions(indices)
        found = self.statistics(images[indices], labels, self.noise(seed, indices, images.shape))
        names = ["bits_y", "pred_loss"] if self.flow.config.has_classifier else []
        if names and self.config.weight_y:
            names.insert(0, "loss")
        return {"bits_per_dim": found["bits_x"], **{name: found[name] for name in names}}

    def encode(self, x: Any, y: Any = None) -> np.ndarray:
        """Flat codes [N,D]. Whole levels are taken at their bins' centres, so `decode` gives them back exactly."""

        def build(images: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return {"code": self.flow.encode(loss.to_flow(images), labels).code}

        inputs = self._inputs(x, y, floats=True)
        is_whole = inputs["images"].dtype == np.uint8
        codes = (self.statistics(x, y, BIN_CENTRE) if is_whole else self.compute("encode", build, inputs))[
            "code"
        ]
        self._encoded_sizes.update(dict.fromkeys(map(_digest, codes), np.shape(x)[1:3]))
        return codes

    def _size_of_codes(self, codes: np.ndarray) -> tuple[int, ...]:
        """A code from `encode` has its image's size. Any other must fit just one size that the model has met."""
        pixels, encoded = codes.shape[1] / self.config.channels, self._encoded_sizes
        sizes = {encoded.get(_digest(code), ()) for code in codes}
        if () in sizes:
            met = {*encoded.values(), (self.config.image_shape or ())[:2]}
            sizes = {size for size in met if size and math.prod(size) == pixels}
        side = math.isqrt(int(pixels))
        if len(sizes) > 1 or not (sizes or side * side == pixels):
            could_be = " or ".join(sorted(map(shape_text, sizes))) or "no known size"
            raise DataError(
                f"Codes of {codes.shape[1]} values fit images of {could_be}. "
                "Give decode size=(height, width), or load the model with image_shape."
            )
        return sizes.pop() if sizes else (side, side)

    def decode_floats(self, z: Any, y: Any = None, size: tuple[int, ...] | None = None) -> model.Arrays:
        """`values`, on the flow's own scale of about -0.5..0.5, and the uint8 `images`."""
        codes = np.atleast_2d(np.asarray(z, np.float32))
        if codes.ndim != 2:
            raise DataError(f"Codes must be flat, [N,D], not of shape {codes.shape}.")
        shape = tuple(size or self._size_of_codes(codes))
        self.config.check_size(*shape)
        if math.prod(shape) * self.config.channels != codes.shape[1]:
            raise DataError(f"Codes of {codes.shape[1]} values do not fit images of {shape_text(shape)}.")

        def build(codes: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            values = self.flow.decode(codes, shape, labels)
            return {"values": values, "images": loss.quantise(self.config, values)}

        return self.compute(f"decode {shape}", build, {"codes": codes, "labels": self._labels(y, len(codes))})

    def decode(
        self, z: Any, y: Any = None, size: tuple[int, ...] | None = None, rounded: bool = True
    ) -> np.ndarray:
        """uint8 NHWC, or unless `rounded` floats on the same scale. An overflow is an error, not a blank picture."""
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
        return (*self.sample_size, self.config.channels)

    def random_codes(self, indices: np.ndarray, seed: int, temperature: float, draw: int = 0) -> np.ndarray:
        size, site = math.prod(self.sample_size) * self.config.channels, f"{self.SCOPE}/code {draw}"
        normal = noise_per_image(seed, site, indices, lambda random: random.standard_normal(size))
        return checked_temperature(temperature) * normal

    def sample(
        self, n: int, y: Any = None, seed: int = 0, temperature: float = 1.0, first: int = 0
    ) -> np.ndarray:
        """uint8 NHWC. The temperature is the deviation of the latents at every level."""
        labels = sample_conditions(y if self.classes else None, n, self.config, first)

        def drawn(rows: np.ndarray, draw: int) -> model.Arrays:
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
