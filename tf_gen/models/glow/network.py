"""The multi-scale flow: floats of about -0.5..0.5 in, standardised codes and a log-density out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.models.glow.config import FlowConfig
from tf_gen.models.glow.couplings import Additive, Affine, Coupling
from tf_gen.models.glow.layers import Gaussian, ZeroConv, ZeroLinear, interleaved, squeeze, unsqueeze
from tf_gen.models.glow.steps import KEEP_ALL, Step, chain, initialising_chain
from tf_gen.nn.layers import as_condition
from tf_gen.settings.options import filled


@dataclass(frozen=True)
class Encoding:
    # Of the continuous input, in nats, per example.
    log_density: Tensor
    # [N, D]: each level's standardised latents, flattened, the top level last.
    code: Tensor
    # The classifier's, if there is one.
    logits: Tensor | None


class Flow:
    """Glow's flow, which shares its variables between calls, under `scope`."""

    # A variant's own coupling, in place of the one that --flow_coupling names.
    COUPLING: ClassVar[type[Coupling] | None] = None

    def __init__(self, config: FlowConfig, scope: str = "model", guard: float = 0.0) -> None:
        self.config, self.scope, self._guard = config, scope, guard
        stock = Affine if config.flow_coupling == 1 else Additive
        self._coupling = (self.COUPLING or stock)(config)
        self._template = tf.make_template(scope, self._layers)

    def step(self, channels: int) -> Step:
        """Create one step of the flow. A subclass may `_replace` any of its five layers."""
        return Step.create(self.config, channels, self._coupling)

    def _layers(self, labels: Tensor | None, top_size: tuple[int, int]) -> Any:
        """Every layer, in the original's order of creation, on which its optimizer's keys depend."""
        config, levels, splits = self.config, [], []
        for level in range(config.n_levels):
            channels, steps = 4 * filled(config.channels) * 2**level, []
            for number in range(config.depth):
                with tf.variable_scope(f"{level}/{number}"):
                    steps.append(self.step(channels))
            levels.append(steps)
            if level < config.n_levels - 1:
                with tf.variable_scope(f"pool{level}/conv"):
                    splits.append(ZeroConv.create(channels // 2, channels))
        prior = tf.zeros([1, *top_size, 2 * channels])
        if config.learntop:
            # The original convolves zeros, so only the bias, the scale and the edge channel act.
            with tf.variable_scope("prior/p"):
                prior = ZeroConv.create(2 * channels, 2 * channels).of_zeros(*top_size)
        if config.ycond:
            embedding = ZeroLinear("prior/y_emb", filled(config.classes), 2 * channels)
            prior += embedding(as_condition(labels, filled(config.classes)))[:, None, None]
        classifier = (
            ZeroLinear("classifier", channels, filled(config.classes)) if config.has_classifier else None
        )
        # Halves here, although the splits below take even and odd channels.
        return levels, splits, Gaussian(tf.split(prior, 2, axis=3), self._guard), classifier

    def layers(self, size: Sequence[int], labels: Tensor | None) -> Any:
        return self._template(labels, self.code_shapes(size)[-1][:2])

    def code_shapes(self, size: Sequence[int]) -> list[tuple[int, int, int]]:
        levels, channels = self.config.n_levels, filled(self.config.channels)
        # Half of each level's channels leave, and at the top all of them.
        widths = [2 ** (level + 1) * channels for level in range(levels - 1)] + [2 ** (levels + 1) * channels]
        return [(size[0] >> level + 1, size[1] >> level + 1, width) for level, width in enumerate(widths)]

    def encode(
        self,
        x: Tensor,
        labels: Tensor | None = None,
        mode: int = KEEP_ALL,
        init: list[Operation] | None = None,
    ) -> Encoding:
        """The forward pass. `mode` is --gradient_checkpointing. With `init`, it only adds assignments to that."""
        levels, splits, top, classifier = self.layers(x.shape[1:3], labels)
        z, total, latents = x, 0.0, []
        for steps, split in zip(levels, [*splits, None]):
            z = squeeze(z)
            z, log_det = chain(steps, z, mode) if init is None else (initialising_chain(steps, z, init), 0.0)
            if split is None:
                prior, leaving = top, z
            else:
                z, leaving = tf.split(z, 2, axis=3)
                prior = Gaussian(interleaved(split(z), 2), self._guard)
            total += log_det + prior.log_prob(leaving)
            latents.append(tf.reshape(prior.standardise(leaving), [-1, math.prod(leaving.shape[1:])]))
        logits = classifier(tf.reduce_mean(z, axis=[1, 2])) if classifier else None
        return Encoding(total, tf.concat(latents, axis=1), logits)

    def decode(self, code: Tensor, size: Sequence[int], labels: Tensor | None = None) -> Tensor:
        levels, splits, top, _ = self.layers(size, labels)
        shapes = self.code_shapes(size)
        pieces = tf.split(code, [math.prod(shape) for shape in shapes], axis=1)
        z = None
        for steps, split, piece, shape in reversed(list(zip(levels, [*splits, None], pieces, shapes))):
            eps = tf.reshape(piece, [-1, *shape])
            if split is None:
                z = top.restore(eps)
            else:
                z = tf.concat([z, Gaussian(interleaved(split(z), 2), self._guard).restore(eps)], axis=3)
            for step in reversed(steps):
                z = step.read().inverse(z)
            z = unsqueeze(z)
        return z
