"""The names that programs written against neocxi/pixelsnail-public import. They work on any graph."""

from __future__ import annotations

from collections.abc import Callable

from tf_gen.compat import Tensor, tf
from tf_gen.legacy.pixelcnn import build_spec, channels_of, summed_nats
from tf_gen.models.pixelcnn.layers import DataInit
from tf_gen.models.pixelsnail.config import Config
from tf_gen.models.pixelsnail.network import Network
from tf_gen.models.pixelsnail.training import Training
from tf_gen.nn import mixture
from tf_gen.parallel.queues import PyfuncRunner

__all__ = [
    "PyfuncRunner",
    "discretized_mix_logistic_loss_per_chn",
    "h8_noup_smallkey_ar_chs_spec",
    "h8_noup_smallkey_spec",
    "h12_noup_smallkey_spec",
    "h12_pool2_smallkey_spec",
    "pxpp_spec",
]


def _spec(model: str) -> Callable[..., Tensor]:
    def spec(
        x: Tensor,
        h: Tensor = None,
        init: bool = False,
        ema: tf.train.ExponentialMovingAverage | None = None,
        dropout_p: float | Tensor = 0.5,
        **sizes: object,
    ) -> Tensor:
        """Build the network as PixelCNN++'s `model_spec` does. The sizes are keywords, with the trainer's defaults."""
        x = tf.convert_to_tensor(x, tf.float32)
        network = Network(Config.of({"model": model, "channels": channels_of(x), **sizes}), shared=False)
        return build_spec(
            network, x, h, DataInit(Training.INIT_CONV_EPSILON) if init else None, ema, dropout_p
        )

    return spec


h12_noup_smallkey_spec = _spec("h12_noup_smallkey")
h12_pool2_smallkey_spec = _spec("h12_pool2_smallkey")
h8_noup_smallkey_spec = _spec("h8_noup_smallkey")
h8_noup_smallkey_ar_chs_spec = _spec("h8_noup_smallkey_ar_chs")
pxpp_spec = _spec("pxpp")


def discretized_mix_logistic_loss_per_chn(
    x: Tensor, lr: Tensor, lg: Tensor, lb: Tensor, sum_all: bool = True
) -> Tensor:
    """The negative log-likelihood under the per-channel head, in nats."""
    x, *parameters = (tf.convert_to_tensor(value, tf.float32) for value in (x, lr, lg, lb))
    return summed_nats(mixture.log_prob_per_channel(x, parameters), sum_all)
