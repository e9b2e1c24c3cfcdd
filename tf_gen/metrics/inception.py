"""The Inception-v3 network of 2015-12-05, from either of its frozen graphs, in a session of its own."""

from __future__ import annotations

import hashlib
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.data.cache import cache_folder
from tf_gen.data.downloads import Download
from tf_gen.data.files import reading
from tf_gen.errors import DataError, NotFoundError, SettingError
from tf_gen.metrics.network import FeatureNetwork, Outputs, open_session, run_towers
from tf_gen.metrics.protocols import DOWNLOAD, Protocol
from tf_gen.parallel.devices import Devices

log = logging.getLogger(__name__)

ORIGINAL = Download(
    "https://openaipublic.blob.core.windows.net/diffusion/jul-2021/ref_batches/classify_image_graph_def.pb",
    "009d6814d1bc560d4e7b236e170e9b2d5ca6f4b57bd8037f6db05776204415c6",
)
SIDE, FEATURES, CLASSES = 299, 2048, 1008
# TF-GAN's form has no published checksum. It holds the same weights as the original's 95.7 MB.
_PLAUSIBLE_BYTES = range(90_000_000, 100_000_000)
_BATCH = 50
_ORIGINAL_NODES, _TFGAN_NODES = {"ExpandDims", "pool_3", "softmax/logits/MatMul"}, {"Mul", "pool_3", "logits"}


def _flat(x: Tensor) -> Tensor:
    return tf.reshape(x, [tf.shape(x)[0], -1])


def _without_bias(logits: Tensor) -> Tensor | None:
    """The product behind the logits, if only a bias and reshapes lie between them."""
    while logits.op.type in ("Identity", "Reshape", "Squeeze", "BiasAdd", "Add", "AddV2"):
        logits = logits.op.inputs[0]
    return logits if logits.op.type in ("MatMul", "Conv2D") else None


class Inception(FeatureNetwork):
    resize = "TF1 bilinear"

    def __init__(
        self, path: str | os.PathLike[str], precision: str = "float32", devices: Devices | None = None
    ) -> None:
        if precision == "bfloat16":
            raise SettingError("Inception's frozen graph runs in float32 or tf32, not in bfloat16.")
        self.path, self.precision = Path(path).expanduser(), precision
        if not self.path.is_file():
            raise NotFoundError(f"The Inception graph {self.path} does not exist.")
        content = self.path.read_bytes()
        self.sha256 = hashlib.sha256(content).hexdigest()
        with reading(f"The Inception graph {self.path}", Exception):
            definition = tf.GraphDef.FromString(content)
        names = {node.name for node in definition.node}
        if not (names >= _ORIGINAL_NODES or names >= _TFGAN_NODES):
            raise DataError(
                f"{self.path} is not an Inception graph: it needs pool_3, with ExpandDims and "
                "softmax/logits/MatMul or with Mul and logits."
            )
        starts_at_mul = any(node.name == "Mul" and not node.input for node in definition.node)
        self.form = "original" if names >= _ORIGINAL_NODES and not starts_at_mul else "tfgan"
        devices = devices or Devices.find()
        with tf.Graph().as_default():
            self._towers = []
            for device in devices.names:
                with tf.device(device):
                    self._towers.append(self._build(definition))
            self._session = open_session(devices)
        self._batch, self.feature_size, self.class_count = self._probe()
        fits = (self.feature_size, self.class_count) == (FEATURES, CLASSES) and len(
            content
        ) in _PLAUSIBLE_BYTES
        self.is_inception = self.sha256 == ORIGINAL.sha256 or (self.form == "tfgan" and fits)
        self.name = "inception" if self.is_inception else "inception_other"
        if not self.is_inception:
            log.warning(
                "%s is not the Inception network of 2015: its scores are not IS, FID or KID.", self.path
            )

    @classmethod
    def find(
        cls, source: str | os.PathLike[str] | None, precision: str = "float32", devices: Devices | None = None
    ) -> Inception:
        """The graph at a path; or the original one, from the cache or a checked download."""
        if source not in (None, DOWNLOAD):
            return cls(source or "", precision, devices)
        path = ORIGINAL.fetch(cache_folder(), ", or name an Inception graph with --inception")
        return cls(path, precision, devices)

    def _build(self, definition: tf.GraphDef) -> tuple[Tensor, dict[str, Tensor]]:
        """One device's placeholder and outputs. A graph may show no `unbiased` logits."""
        for node in definition.node:  # recorded shapes would fix the batch at 1
            if "_output_shapes" in node.attr:
                del node.attr["_output_shapes"]
        images = tf.placeholder(tf.float32, [None, None, None, 3])
        if self.form == "original":  # it resizes, and takes (x - 128) / 128, by itself
            inputs, last = {"ExpandDims:0": images * 128 + 128}, "softmax/logits/MatMul:0"
        else:
            inputs, last = {"Mul:0": tf.image.resize_bilinear(images, [SIDE, SIDE])}, "logits:0"
        with reading(f"The Inception graph {self.path}", ValueError, tf.errors.OpError):
            pool, logits = tf.import_graph_def(definition, inputs, ["pool_3:0", last])
        features = _flat(pool)
        if self.form == "original":  # its own product follows a reshape to one row
            unbiased = own = tf.matmul(features, logits.op.inputs[1])
        else:
            product = _without_bias(logits)
            unbiased, own = None if product is None else _flat(product), _flat(logits)
        outputs = {"features": features, "own": own, "unbiased": unbiased}
        return images, {name: x for name, x in outputs.items() if x is not None}

    def _probe(self) -> tuple[int, int, int]:
        """How many images the graph takes at once, and the widths of its two outputs."""
        images, outputs = self._towers[0]
        for count in (2, 1):
            feed = {images: np.zeros((count, 8, 8, 3), np.float32)}
            try:
                features, logits = self._session.run([outputs["features"], outputs["own"]], feed)
            except tf.errors.OpError as error:
                reason = error.message.strip().partition("\n")[0]
                continue
            if len(features) == len(logits) == count:
                return _BATCH if count > 1 else 1, features.shape[1], logits.shape[1]
            reason = "its outputs have no row for each image"
        self.close()
        raise DataError(f"The Inception graph {self.path} does not run: {reason}.")

    def record(self, protocol: Protocol) -> dict[str, Any]:
        if not protocol.own_logits and "unbiased" not in self._towers[0][1]:
            raise DataError(f"{self.path} shows no logits without their bias. Use --protocol mmd_gan.")
        logits = "logits:0" if protocol.own_logits and self.form == "tfgan" else "without bias"
        return {**super().record(protocol), "network_form": self.form, "logits": logits}

    def __call__(self, images: np.ndarray, own_logits: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The logits and the features of float NHWC images in [-1, 1], of any size, grey or RGB."""
        images = np.broadcast_to(images, (*images.shape[:3], 3))
        try:
            found = run_towers(self._session, self._towers, images, self._batch, self.precision)
        except tf.errors.InvalidArgumentError as error:  # The real graph checks its own activations.
            reason = next((x for x in error.message.splitlines() if "Tensor had" in x), None)
            if reason is None:
                raise
            raise DataError(
                f"Inception computed values that are not finite ({reason.strip()}). If the images are finite, "
                "this GPU's set-up is at fault; CUDA_VISIBLE_DEVICES=-1 scores on the CPU."
            ) from error
        return found["own" if own_logits else "unbiased"], found["features"]

    def outputs(self, images: np.ndarray, protocol: Protocol) -> Outputs:
        scaled = images / np.float32(protocol.half_range) - 1 if images.dtype == np.uint8 else images
        return dict(zip(("logits", "features"), self(scaled, protocol.own_logits)))

    def close(self) -> None:
        self._session.close()
