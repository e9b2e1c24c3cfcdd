"""The two ways to draw or complete an image. Given the same noise, they draw the same pixels."""

from __future__ import annotations

from tf_gen.compat import Tensor, tf
from tf_gen.models.pixelcnn.layers import Pass
from tf_gen.models.pixelcnn.network import Network
from tf_gen.nn.raster import Recorder, generate
from tf_gen.nn.streams import join


def _keep_observed(observed: Tensor, known: Tensor, drawn: Tensor) -> Tensor:
    return tf.where_v2(observed > 0, known, drawn)


def cached(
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
