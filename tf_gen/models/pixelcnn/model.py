"""A trained PixelCNN++: scores, samples and completions."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.compat import Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import SettingError
from tf_gen.inference import completion, methods, model, probe
from tf_gen.inference.arguments import (
    checked_conditions,
    checked_images,
    checked_masks,
    checked_temperature,
    noise_per_image,
    sample_conditions,
)
from tf_gen.models.pixelcnn import original
from tf_gen.models.pixelcnn.config import Config
from tf_gen.models.pixelcnn.data import Data
from tf_gen.models.pixelcnn.heads import EnergyHead
from tf_gen.models.pixelcnn.layers import Pass
from tf_gen.models.pixelcnn.network import Network
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.raster import Recorder, generate
from tf_gen.nn.streams import join
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.optimizer import unnamed_key
from tf_gen.settings.config import Shapes


def _keep_observed(observed: Tensor, known: Tensor, drawn: Tensor) -> Tensor:
    return tf.where_v2(observed > 0, known, drawn)


def draw_cached(
    network: Network, known: Tensor, observed: Tensor, noise: Tensor, labels: Tensor | None, parameters: bool
) -> dict[str, Tensor]:
    """The whole loop, in the graph. `observed` is [N,H,W,1]; `parameters` adds the network's output."""
    ops = Recorder(*known.shape[1:3])
    noise_map, mask = ops.given(noise), ops.given(observed)
    parts = [ops.drawn(channels) for channels in network.head.parts]
    outputs = network.outputs(parts, Pass(ops, network.condition(labels)), noise_map)
    drawn = network.head.draw(ops, outputs, noise_map)
    for part, given, value in zip(parts, tf.split(known, network.head.parts, axis=-1), drawn):
        ops.define(part, ops.map(_keep_observed, mask, ops.given(given), value, channels=part.shape[-1]))
    wanted = {"images": join(ops, *parts)}
    if parameters:
        wanted["parameters"] = join(ops, *outputs)
    return dict(zip(wanted, generate(ops, list(wanted.values()), tf.shape(known)[0])))


def whole_pass(network: Network, images: Tensor, noise: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
    """What each pixel would be drawn as, given the earlier pixels of `images`."""
    how = Pass(condition=network.condition(labels))
    outputs = network(images, how, noise)
    drawn = network.head.draw(how.ops, outputs, noise)
    return {"images": tf.concat(drawn, axis=-1), "parameters": tf.concat(outputs, axis=-1)}


class Methods(methods.AnySizeMethods):
    NAMES: ClassVar[tuple[str, ...]] = ("log_prob", "sample")

    @property
    def names(self) -> tuple[str, ...]:
        """A model trained with --energy_distance has no likelihood."""
        return self.NAMES[1:] if getattr(self.config, "energy_distance", False) else self.NAMES

    def log_prob(self, x: Tensor, y: Tensor = None) -> Tensor:
        how = Pass(condition=self.network.condition(y))
        return tf.reduce_sum(self.network.log_prob(to_signed_unit(x), how), axis=[1, 2])

    def sample(self, n: Tensor, seed: Tensor = 0, y: Tensor = None, temperature: Tensor = 1.0) -> Tensor:
        pixels = [n, *self.image_shape[:2]]
        noise = temperature * self.network.head.noise_in_graph(Randomness(seed), pixels)
        blank = tf.zeros([n, *self.image_shape])
        return (draw_cached(self.network, blank, blank[..., :1], noise, y, False)["images"] + 1) * 127.5


# The originals' data sets all have this size, and their checkpoints do not record it.
ORIGINAL_SIZE = (32, 32)


def adam_counter_index(checkpoint: Checkpoint) -> int | None:
    """The number of Adam's t among the unnamed variables: a conditional model's label vectors come first."""
    index = 0
    while checkpoint.shapes.get(unnamed_key(index), ()) != ():
        index += 1
    return index if unnamed_key(index) in checkpoint else None


class Model(model.Model[Any]):
    CONFIG: ClassVar[Any] = Config
    DATA: ClassVar[Any] = Data
    CLASS_AXES: ClassVar[Mapping[str, int | None]] = {"/hw": 0}
    METHODS: ClassVar[Any] = Methods
    DEFAULT_WEIGHTS: ClassVar[str] = "ema"
    NETWORK: ClassVar[type[Network]] = Network

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return original.settings_in(shapes, prefix)

    @classmethod
    def original_step(cls, checkpoint: Checkpoint) -> int | None:
        index = adam_counter_index(checkpoint)
        return None if index is None else round(float(checkpoint[unnamed_key(index)])) - 1

    @classmethod
    def initial_share(cls, checkpoint: Checkpoint) -> float:
        state = checkpoint.state
        if "memory" not in state or model.INITIAL_SHARE in state["memory"]:
            return super().initial_share(checkpoint)
        # Format 1 did not count it.
        recorded = RunFolder.around(checkpoint.prefix).read_record().get("settings", {})
        return float(recorded.get("polyak_decay", cls.CONFIG.polyak_decay) ** state["step"])

    @functools.cached_property
    def network(self) -> Network:
        return self.NETWORK(self.config)

    def build_networks(self) -> list[Tensor]:
        x = probe.pattern([1, probe.SIDE, probe.SIDE, self.config.channels], -1, 1)
        labels = tf.zeros([1], tf.int32) if self.classes else None
        how = Pass(condition=self.network.condition(labels), random=Randomness(0))
        if self.network.is_energy:
            return self.network.energy_samples(x, how)[:1]
        outputs = self.network(x, how)
        return [*outputs, self.network.head.log_prob(x, outputs)]

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (*(self.config.image_shape or ORIGINAL_SIZE)[:2], self.config.channels)

    def _inputs(self, x: Any, y: Any, floats: bool = False) -> dict[str, Any]:
        images = checked_images(x, self.config.channels, floats)
        self.config.check_size(*images.shape[1:3])
        return {"images": images, "labels": checked_conditions(y, len(images), self.config.classes)}

    def _log_prob(self, images: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
        if self.network.is_energy:
            raise SettingError(
                "A model trained with --energy_distance has no likelihood; `evaluate` scores it."
            )
        how = Pass(condition=self.network.condition(labels))
        return {"nats": self.network.log_prob(to_signed_unit(images), how)}

    def log_prob(self, x: Any, y: Any = None, per_pixel: bool = False) -> np.ndarray:
        """Give each image's log-likelihood in nats, or [N,H,W] with `per_pixel`. The images may be floats."""
        nats = self.compute("log_prob", self._log_prob, self._inputs(x, y, floats=True))["nats"]
        return nats if per_pixel else nats.sum(axis=(1, 2), dtype=np.float64)

    def bits_per_dim(self, x: Any, y: Any = None, seed: int = 0) -> np.ndarray:
        """One value per uint8 image. The likelihood is exact, so the seed has no effect."""
        return -self.log_prob(checked_images(x, self.config.channels), y) / (
            math.prod(np.shape(x)[1:]) * math.log(2)
        )

    def log_prob_grad(self, x: Any, y: Any = None) -> np.ndarray:
        """The gradient of `log_prob` at float images on the scale 0..255, in nats per level."""

        def build(images: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return {"gradient": plain_gradients(self._log_prob(images, labels)["nats"], [images])[0]}

        inputs = self._inputs(x, y, floats=True)
        inputs["images"] = inputs["images"].astype(np.float32)
        return self.compute("log_prob_grad", build, inputs)["gradient"]

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        x, y = images[indices], images.conditions(indices) if self.classes else None
        if not self.network.is_energy:
            return {"bits_per_dim": self.bits_per_dim(x, y)}

        def build(images: Tensor, noise: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            by_copy = tf.reshape(tf.transpose(noise, [1, 0, 2, 3, 4]), [-1, *noise.shape[2:]])
            how = Pass(condition=self.network.condition(labels))
            return {"distance": self.network.loss(to_signed_unit(images), how, by_copy)}

        shape = (EnergyHead.COPIES, *images.shape[:2], EnergyHead.NOISE_CHANNELS)
        noise = noise_per_image(seed, "energy", indices, lambda random: random.uniform(-1, 1, shape))
        distance = self.compute("energy", build, {**self._inputs(x, y), "noise": noise})["distance"]
        # Over the same constant as bits/dim, which is the figure that the original prints.
        return {"energy_distance": distance / (math.prod(images.shape) * math.log(2))}

    def whole_pass(self, images: np.ndarray, noise: np.ndarray, labels: np.ndarray | None) -> model.Arrays:
        """For float images in [-1, 1], give the network's output (`parameters`), and each pixel drawn from it."""

        def build(images: Tensor, noise: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return whole_pass(self.network, images, noise, labels)

        return self.compute("whole_pass", build, {"images": images, "noise": noise, "labels": labels})

    def complete(
        self,
        known: np.ndarray,
        observed: np.ndarray,
        labels: np.ndarray | None,
        seed: int,
        temperature: float = 1.0,
        method: str = "cached",
        parameters: bool = False,
        first: int = 0,
    ) -> model.Arrays:
        """Draw the pixels of float images in [-1, 1] that are not `observed`, without rounding them.

        Gives `images`; with `parameters` also the `noise` used and, if cached, the network's output.
        """
        temperature = 0.0 if self.config.take_max else checked_temperature(temperature)
        head, size = self.network.head, known.shape[1:3]

        def conditions(rows: np.ndarray) -> dict[str, Any]:
            noise = noise_per_image(
                seed, "sample", first + rows, lambda random: head.noise(random, size, temperature)
            )
            return {"noise": noise, "labels": None if labels is None else labels[rows]}

        def cached(known: Tensor, kept: Tensor, noise: Tensor, labels: Tensor = None) -> dict[str, Tensor]:
            return draw_cached(self.network, known, kept[..., None], noise, labels, parameters)

        def naive(known: Tensor, kept: Tensor, noise: Tensor, labels: Tensor = None) -> dict[str, Tensor]:
            return whole_pass(self.network, known, noise, labels)

        builders, name = {"cached": cached, "naive": naive}, f"complete {parameters}"
        found = completion.complete(
            self, known, observed, conditions, builders, method, name, len(head.parts)
        )
        return {**found, "noise": conditions(np.arange(len(known)))["noise"]} if parameters else found

    def sample_floats(
        self,
        n: int,
        y: Any = None,
        seed: int = 0,
        temperature: float = 1.0,
        method: str = "cached",
        first: int = 0,
    ) -> np.ndarray:
        """Draw samples as the original saves them: float32 in [-1, 1], not rounded."""
        labels = sample_conditions(y, n, self.config, first)
        self.config.check_size(*self.image_shape[:2])
        blank = np.broadcast_to(np.float32(0), (n, *self.image_shape))
        return self.complete(blank, blank[..., 0], labels, seed, temperature, method, first=first)["images"]

    def sampling_plan(self, count: int, ranks: int = 1, **options: Any) -> tuple[int, int]:
        return completion.plan(self, count, self.image_shape[1], ranks, **options)

    def sample(
        self,
        n: int,
        y: Any = None,
        seed: int = 0,
        temperature: float = 1.0,
        method: str = "cached",
        first: int = 0,
    ) -> np.ndarray:
        """uint8 NHWC. Temperature scales the noise of both the component and the value; 0 is greedy."""
        return from_signed_unit(self.sample_floats(n, y, seed, temperature, method, first))

    def inpaint(
        self,
        x: Any,
        masks: Any,
        seed: int = 0,
        y: Any = None,
        temperature: float = 1.0,
        method: str = "cached",
    ) -> np.ndarray:
        """Draw each pixel whose mask is 0, given the pixels before it in raster order. uint8 NHWC."""
        inputs = self._inputs(x, y)
        known, observed = inputs["images"] / np.float32(127.5) - 1, checked_masks(masks, inputs["images"])
        return from_signed_unit(
            self.complete(known, observed, inputs["labels"], seed, temperature, method)["images"]
        )
