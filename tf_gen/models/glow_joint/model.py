"""Two trained Glows: translation between their domains, and each one on its own."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Tensor
from tf_gen.data.image_set import ImageSet
from tf_gen.errors import SettingError
from tf_gen.inference import model
from tf_gen.inference.arguments import checked_images, checked_labels, noise_per_image
from tf_gen.models.glow import commands, original
from tf_gen.models.glow import model as glow_model
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow_joint.config import DOMAINS, Config, EditOptions
from tf_gen.models.glow_joint.data import Data
from tf_gen.models.glow_joint.loss import GUARD, joint_statistics
from tf_gen.report.image_files import claim_images, is_grid, save_images
from tf_gen.settings.config import Shapes


class Methods(glow_model.Methods):
    NAMES: ClassVar[tuple[str, ...]] = tuple(
        x + ending for ending in ("", "_B") for x in glow_model.Methods.NAMES
    )

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.network, other = model.A.new_flow(), glow_model.Methods(model.B)
        for name in other.NAMES:
            setattr(self, f"{name}_B", getattr(other, name))


class _FlowA(glow_model.Model):
    DATA: ClassVar[Any] = Data
    SCOPE: ClassVar[str] = "model_A"
    GUARD: ClassVar[float] = GUARD


class _FlowB(_FlowA):
    SCOPE: ClassVar[str] = "model_B"


class Model(model.Model[Any]):
    """`A` and `B` are whole Glow models. The methods here take the domain as `model_name`."""

    CONFIG: ClassVar[Any] = Config
    DATA: ClassVar[Any] = Data
    METHODS: ClassVar[Any] = Methods
    NETWORK: ClassVar[type[Flow]] = Flow
    CLASS_AXES: ClassVar[Mapping[str, int | None]] = glow_model.Model.CLASS_AXES
    SCOPES: ClassVar[tuple[str, ...]] = ("model_A/", "model_B/")

    def __init__(self, config: Any, arrays: Mapping[str, np.ndarray], *more: Any, **keywords: Any) -> None:
        super().__init__(config, arrays, *more, **keywords)
        kinds = (type(kind.__name__, (kind,), {"NETWORK": self.NETWORK}) for kind in (_FlowA, _FlowB))
        self.A, self.B = (kind(config, arrays, *more, **keywords) for kind in kinds)
        self.B._encoded_sizes = self.A._encoded_sizes  # one flow's codes are decoded by the other
        self.bit_depth = config.n_bits_x

    @classmethod
    def settings_in(cls, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return original.settings_in(shapes, "model_A", prefix.parent / "train_A.txt")

    @classmethod
    def weight_keys(cls, keys: Collection[str], weights: str) -> dict[str, str]:
        """The shadows lie under the scope of their optimizer."""
        stored = {key.removeprefix("optim_A/").removeprefix("optim_B/"): key for key in keys}
        return {name: stored[key] for name, key in super().weight_keys(stored, weights).items()}

    @classmethod
    def original_step(cls, checkpoint: Checkpoint) -> int | None:
        return glow_model.Model.original_step(checkpoint)

    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().set_weights(arrays)
        for part in (self.A, self.B):
            part.set_weights(arrays)

    def close(self) -> None:
        super().close()
        for part in (self.A, self.B):
            part.close()

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.A.image_shape

    def domain(self, name: str) -> glow_model.Model:
        """`A` or `B`; the original says `model_A` and `model_B`."""
        if name.removeprefix("model_") not in DOMAINS:
            raise SettingError(f"The domain must be A or B, not {name!r}.")
        chosen = getattr(self, name.removeprefix("model_"))
        chosen.batch_size, chosen.show_progress = self.batch_size, self.show_progress
        return chosen

    def encode(self, x: Any, y: Any = None, model_name: str = "A") -> np.ndarray:
        return self.domain(model_name).encode(x, y)

    def decode(
        self,
        z: Any,
        y: Any = None,
        model_name: str = "A",
        size: tuple[int, ...] | None = None,
        rounded: bool = True,
    ) -> np.ndarray:
        return self.domain(model_name).decode(z, y, size, rounded)

    def bits_per_dim(
        self, x: Any, y: Any = None, seed: int = 0, dequantize: bool = True, model_name: str = "A"
    ) -> np.ndarray:
        return self.domain(model_name).bits_per_dim(x, y, seed, dequantize)

    def log_prob(self, x: Any, y: Any = None, model_name: str = "A", seed: int = 0) -> np.ndarray:
        return self.domain(model_name).log_prob(x, y, seed)

    def log_prob_grad(self, x: Any, y: Any = None, model_name: str = "A") -> np.ndarray:
        return self.domain(model_name).log_prob_grad(x, y)

    def score_meaning(self, **options: Any) -> str:
        return f"the mean over both domains of {self.A.score_meaning()}"

    def sample(
        self,
        n: int,
        y: Any = None,
        seed: int = 0,
        temperature: float = 1.0,
        domain: str = "A",
        first: int = 0,
    ) -> np.ndarray:
        return self.domain(domain).sample(n, y, seed, temperature, first)

    def translate(self, x: Any, y: Any = None, source: str = "A") -> np.ndarray:
        """Encode with the flow of `source`, and decode with the other. uint8 NHWC."""
        encoder = self.domain(source)
        return self.domain("B" if encoder is self.A else "A").decode(
            encoder.encode(x, y), y, np.shape(x)[1:3]
        )

    @functools.cached_property
    def _flows(self) -> list[Flow]:
        return [self.NETWORK(self.config, f"model_{domain}", GUARD) for domain in DOMAINS]

    def build_networks(self) -> list[Tensor]:
        return [x for flow in self._flows for x in glow_model.probe_outputs(flow, self.IS_A_USERS)]

    def statistics(self, pairs: Any, y: Any, noise: np.ndarray) -> model.Arrays:
        """Score pairs that have A's channels and then B's. `noise` has their shape, and is in bins."""
        for half in np.split(np.asarray(pairs), 2, axis=-1):
            self.config.check_size(*checked_images(half, self.config.channels).shape[1:3])

        def build(pairs: Tensor, noise: Tensor, labels: Tensor | None = None) -> dict[str, Tensor]:
            return joint_statistics(self._flows, pairs, [labels, labels], noise)

        labels = checked_labels(y if self.classes else None, len(pairs), self.classes)
        return self.compute("statistics", build, {"pairs": pairs, "noise": noise, "labels": labels})

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> model.Arrays:
        """`bits_per_dim` is the mean of the two domains."""
        noise = noise_per_image(
            seed, "noise", indices, lambda random: random.random(images.shape, np.float32)
        )
        found = self.statistics(
            images[indices], None if images.labels is None else images.labels[indices], noise
        )
        del found["total"]
        return {"bits_per_dim": (found["bits_x_A"] + found["bits_x_B"]) / 2, **found}

    def edit(self, **keywords: Any) -> np.ndarray:
        """What `tf_gen edit` does; the keywords are its flags. Returns the translations."""
        options = EditOptions.of(keywords)
        grid = is_grid(claim_images(options.output, self.outputs(options.overwrite, options.inputs())))
        images = self.data.pictures(options.input, "--input", commands.GRID_ROWS if grid else None)
        if images.shape[-1] == 2 * self.config.channels:  # the built-in pairs
            images = np.split(images, 2, axis=-1)[DOMAINS.index(options.source)]
        translated = self.translate(images, self.label_number(options.label), options.source)
        beside = np.stack([images, translated], axis=1).reshape(-1, *images.shape[1:])
        save_images(options.output, beside if grid else translated, 2 * min(len(images), 4) if grid else None)
        return translated
