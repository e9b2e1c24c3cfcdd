"""The two-stream skeleton of PixelCNN++: U sees the rows above a pixel, UL also the pixels to its left."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from tf_gen.compat import Tensor, tf
from tf_gen.nn.causal import CausalOps, FeatureMap, Reach

KERNEL_SIZE = {Reach.CENTRED: (2, 3), Reach.LEFT: (2, 2)}


class StreamLayers(Protocol):
    """A family's own layers, with their weights. Each call creates the next layer."""

    ops: CausalOps

    def conv(
        self, x: FeatureMap, channels: int, reach: Reach, *, size: tuple[int, int], stride: int = 1
    ) -> FeatureMap: ...

    def upsample(self, x: FeatureMap, reach: Reach) -> FeatureMap: ...

    def gated(self, x: FeatureMap, reach: Reach, side: FeatureMap | None = None) -> FeatureMap: ...


@dataclass(frozen=True)
class Streams:
    """Every entry of both streams, in the order made. The last entry of `ul` feeds the head."""

    u: list[FeatureMap]
    ul: list[FeatureMap]


def join(ops: CausalOps, *maps: FeatureMap) -> FeatureMap:
    """Concatenate channels."""
    return ops.map(lambda *xs: tf.concat(xs, axis=-1), *maps, channels=sum(x.shape[-1] for x in maps))


def with_ones(ops: CausalOps, image: FeatureMap) -> FeatureMap:
    """A last channel of ones lets a convolution tell the image from its padding."""

    def append(x: Tensor) -> Tensor:
        # Padding with a value would fetch that value from the GPU, and wait for it.
        return tf.concat([x, tf.ones_like(x[..., :1])], axis=-1)

    return ops.map(append, image, channels=image.shape[-1] + 1)


def first_ul(layers: StreamLayers, padded: FeatureMap, filters: int) -> FeatureMap:
    above = layers.ops.down(layers.conv(padded, filters, Reach.CENTRED, size=(1, 3)))
    left = layers.ops.right(layers.conv(padded, filters, Reach.LEFT, size=(2, 1)))
    return above + left


def stem(layers: StreamLayers, image: FeatureMap, filters: int) -> Streams:
    padded = with_ones(layers.ops, image)
    u = layers.ops.down(layers.conv(padded, filters, Reach.CENTRED, size=(2, 3)))
    return Streams([u], [first_ul(layers, padded, filters)])


def add_pairs(layers: StreamLayers, streams: Streams, count: int) -> None:
    for _ in range(count):
        streams.u.append(layers.gated(streams.u[-1], Reach.CENTRED))
        streams.ul.append(layers.gated(streams.ul[-1], Reach.LEFT, side=streams.u[-1]))


def flat(layers: StreamLayers, image: FeatureMap, filters: int, repeats: int) -> Streams:
    """One resolution, and no skip connections."""
    streams = stem(layers, image, filters)
    add_pairs(layers, streams, repeats)
    return streams


def u_shaped(layers: StreamLayers, image: FeatureMap, filters: int, repeats: int) -> Streams:
    """Three resolutions on the way down, then back up, with a skip connection from every entry."""
    streams = stem(layers, image, filters)
    both = ((streams.u, Reach.CENTRED), (streams.ul, Reach.LEFT))
    for stage in range(3):
        for stream, reach in both if stage else ():
            stream.append(layers.conv(stream[-1], filters, reach, size=KERNEL_SIZE[reach], stride=2))
        add_pairs(layers, streams, repeats)
    skips = list(zip(streams.u[:-1], streams.ul[:-1]))
    for stage in range(3):
        for stream, reach in both if stage else ():
            stream.append(layers.upsample(stream[-1], reach))
        for _ in range(repeats + 1 if stage else repeats):
            skip_u, skip_ul = skips.pop()
            streams.u.append(layers.gated(streams.u[-1], Reach.CENTRED, side=skip_u))
            side = join(layers.ops, streams.u[-1], skip_ul)
            streams.ul.append(layers.gated(streams.ul[-1], Reach.LEFT, side=side))
    return streams
