"""The two ways to complete an image. Given the same noise, they draw the same pixels."""

from __future__ import annotations

from tf_gen.compat import Tensor, tf
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.network import Network
from tf_gen.nn.raster import Recorder, generate


def _keep(observed: Tensor, known: Tensor, drawn: Tensor) -> Tensor:
    return tf.where_v2(observed > 0, known, drawn)


def cached(
    network: Network, known: Tensor, observed: Tensor, context: Tensor, noise: Tensor, parameters: bool
) -> dict[str, Tensor]:
    """Draw what is not `observed` [N,H,W], computing each activation once. `parameters` adds those used."""
    pixels, observed = network.pixels, observed[..., None]
    if not network.AUTOREGRESSIVE:
        found = {"images": _keep(observed, known, pixels.draw(context, noise)), "parameters": context}
        return found if parameters else {"images": found["images"]}
    ops = Recorder(*known.shape[1:3])
    image = ops.drawn(pixels.channels)
    output = network.parameters(ops, image, context, Pass())
    drawn = ops.map(pixels.draw, output, ops.given(noise), channels=pixels.channels)
    ops.define(image, ops.map(_keep, ops.given(observed), ops.given(known), drawn, channels=pixels.channels))
    wanted = {"images": image, "parameters": output} if parameters else {"images": image}
    return dict(zip(wanted, generate(ops, list(wanted.values()), tf.shape(known)[0])))
