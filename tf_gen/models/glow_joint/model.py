"""Two trained Glows: translation between their domains, and each one on its own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Tensor
from tf_gen.data.image_set import ImageSet
from tf_gen.errors import SettingError
from tf_gen.inference import model
from tf_gen.inference.arguments import checked_labels, noise_per_image
from tf_gen.inference.methods import Trained
from tf_gen.inference.runner import Arrays
from tf_gen.models.glow import commands
from tf_gen.models.glow import model as glow_model
from tf_gen.models.glow.config import FlowConfig
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow_joint import original
from tf_gen.models.glow_joint.config import DOMAINS, Config, EditOptions
from tf_gen.models.glow_joint.data import Data
from tf_gen.models.glow_joint.loss import GUARD, joint_statistics
from tf_gen.report.image_files import claim_images, is_grid, save_images


class _MethodsA(glow_model.Methods):
    SCOPE = "model_A"
    GUARD = GUARD


class _MethodsB(_MethodsA):
    SCOPE = "model_B"


class Methods(_MethodsA):
    """The methods of flow A, and those of flow B with `_B` after their names."""

    NAMES = tuple(name + ending for ending in ("", "_B") for name in _MethodsA.NAMES)

    def __init__(self, model: Trained[FlowConfig]) -> None:
        super().__init__(model)
        self.B = _MethodsB(model)
        self.log_prob_B, self.encode_B = self.B.log_prob, self.B.encode
        self.decode_B, self.sample_B = self.B.decode, self.B.sample

    def probe(self) -> list[Tensor]:
        return [*super().probe(), *self.B.probe()]

    def joint_statistics(self, pairs: Tensor, noise: Tensor, y: Tensor = None) -> dict[str, Tensor]:
        return joint_statistics([self.network, self.B.network], pairs, [y, y], noise)


class Model(model.Model[FlowConfig]):
    """Two Glow models, `A` and `B`. The methods here take the domain as `model_name`."""

    CONFIG = Config
    DATA = Data
    FORMAT = original.Format
    METHODS = Methods
    NETWORK: ClassVar[type[Flow]] = Flow
    config: Config
    methods: Methods

    def __init__(self, config: Config, arrays: Mapping[str, np.ndarray], *more: Any, **keywords: Any) -> None:
        super().__init__(config, arrays, *more, **keywords)

        def flow_model(methods: type[glow_model.Methods]) -> glow_model.Model:
            parts = {"DATA": Data, "METHODS": methods, "NETWORK": self.NETWORK}
            return type("Model", (glow_model.Model,), parts)(config, arrays, *more, **keywords)

        self.A, self.B = flow_model(_MethodsA), flow_model(_MethodsB)
        self.B.code_sizes = self.A.code_sizes  # One flow's codes are decoded by the other.
        self.bit_depth = config.n_bits_x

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
        """The model of domain `A` or `B`. The original says `model_A` and `model_B`."""
        if name.removeprefix("model_") not in DOMAINS:
            raise SettingError(f"The domain must be A or B, not {name!r}.")
        chosen = self.A if name.endswith("A") else self.B
        chosen.batch_size, chosen.show_progress = self.batch_size, self.show_progress
        return chosen

    def encode(self, x: ArrayLike, y: ArrayLike | None = None, model_name: str = "A") -> np.ndarray:
        return self.domain(model_name).encode(x, y)

    def decode(
        self,
        z: ArrayLike,
        y: ArrayLike | None = None,
        model_name: str = "A",
        size: tuple[int, ...] | None = None,
        rounded: bool = True,
    ) -> np.ndarray:
        return self.domain(model_name).decode(z, y, size, rounded)

    def bits_per_dim(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        seed: int = 0,
        dequantize: bool = True,
        model_name: str = "A",
    ) -> np.ndarray:
        return self.domain(model_name).bits_per_dim(x, y, seed, dequantize)

    def log_prob(
        self, x: ArrayLike, y: ArrayLike | None = None, model_name: str = "A", seed: int = 0
    ) -> np.ndarray:
        return self.domain(model_name).log_prob(x, y, seed)

    def log_prob_grad(self, x: ArrayLike, y: ArrayLike | None = None, model_name: str = "A") -> np.ndarray:
        return self.domain(model_name).log_prob_grad(x, y)

    def score_meaning(self, **options: Any) -> str:
        return f"the mean over both domains of {self.A.score_meaning()}"

    def sample(
        self,
        n: int,
        y: ArrayLike | None = None,
        seed: int = 0,
        temperature: float = 1.0,
        domain: str = "A",
        first: int = 0,
    ) -> np.ndarray:
        return self.domain(domain).sample(n, y, seed, temperature, first)

    def translate(self, x: ArrayLike, y: ArrayLike | None = None, source: str = "A") -> np.ndarray:
        """Encode with the flow of `source`, and decode with the other. uint8 NHWC."""
        encoder = self.domain(source)
        return self.domain("B" if encoder is self.A else "A").decode(
            encoder.encode(x, y), y, np.shape(x)[1:3]
        )

    def statistics(self, pairs: Any, y: ArrayLike | None, noise: np.ndarray) -> Arrays:
        """Score pairs that have A's channels and then B's. `noise` has their shape, and is in bins."""
        for half in np.split(np.asarray(pairs), 2, axis=-1):
            self.checked_images(half)
        labels = checked_labels(y if self.classes else None, len(pairs), self.classes)
        return self.run(self.methods.joint_statistics, pairs=np.asarray(pairs), noise=noise, y=labels)

    def score(self, images: ImageSet, indices: np.ndarray, seed: int) -> Arrays:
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
        if images.shape[-1] == 2 * self.methods.channels:  # the built-in pairs
            images = np.split(images, 2, axis=-1)[DOMAINS.index(options.source)]
        translated = self.translate(images, self.label_number(options.label), options.source)
        beside = np.stack([images, translated], axis=1).reshape(-1, *images.shape[1:])
        save_images(options.output, beside if grid else translated, 2 * min(len(images), 4) if grid else None)
        return translated
