"""DINOv2's vision transformer (Oquab et al., 2023), from the weights that its authors publish on Hugging Face."""

from __future__ import annotations

import hashlib
import logging
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from tf_gen.compat import Tensor, tf
from tf_gen.data.downloads import refuse_if_offline
from tf_gen.data.files import reading
from tf_gen.data.transforms import to_picture
from tf_gen.errors import DataError, NotFoundError, did_you_mean
from tf_gen.metrics.network import FeatureNetwork, Outputs, open_session, run_towers
from tf_gen.metrics.protocols import DINOV2, NETWORKS, Protocol
from tf_gen.parallel.devices import Devices

log = logging.getLogger(__name__)

FILE_NAME = "model.safetensors"
# A CPU is fastest while a batch's activations stay in its cache.
_CPU_BATCH, _GPU_BATCH = 8, 32
SIDE, PATCH, HEAD_SIZE = 224, 14, 64
GRID = SIDE // PATCH
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def resized(images: np.ndarray) -> np.ndarray:
    """uint8 images, grey or RGB, as the network takes them: RGB, and 224x224 by Pillow's bicubic rule."""
    pictures = (to_picture(x).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for x in images)
    return np.stack([np.asarray(x.convert("RGB")) for x in pictures])


def _bicubic_matrix(size: int) -> np.ndarray:
    """The [GRID, size] weights of PyTorch's bicubic resize, whose kernel is not Pillow's or TensorFlow's."""
    # The authors add 0.1 to the scale factor's numerator, which moves every sampling point.
    points, a = (np.arange(GRID)[:, None] + 0.5) * size / (GRID + 0.1) - 0.5, -0.75
    taps = np.floor(points).astype(int) + np.arange(-1, 3)
    t = np.abs(taps - points)
    weights = np.where(t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4))
    return np.einsum("ok,oki->oi", weights, np.eye(size)[taps.clip(0, size - 1)])


def _gelu(x: Tensor) -> Tensor:
    """The exact GELU, in the form that TensorFlow fuses into the product before it."""
    return 0.5 * x * (1.0 + tf.math.erf(x * tf.constant(0.5**0.5, x.dtype)))


class Transformer:
    """The network as a function of tensors. Its products are of type `dtype`, and all else is float32."""

    def __init__(self, weights: Mapping[str, np.ndarray], dtype: tf.DType) -> None:
        self.weights, self.dtype = weights, dtype
        self.width = weights["embeddings.cls_token"].shape[-1]
        self.depth = sum(name.endswith("norm1.weight") for name in weights)
        # The variables' values. As constants they would not fit into a graph.
        self.initial_feed: dict[Tensor, np.ndarray] = {}

    def variable(self, value: np.ndarray) -> Tensor:
        placeholder = tf.placeholder(self.dtype, value.shape)
        self.initial_feed[placeholder] = value.astype(self.dtype.as_numpy_dtype, copy=False)
        return tf.Variable(placeholder, trainable=False)

    def dense(self, x: Tensor, name: str, scale: np.ndarray | float = 1.0) -> Tensor:
        """A linear layer on rows. A `scale` of its outputs goes into the weights, where it costs nothing."""
        bias = self.weights[f"{name}.bias"]
        kernel = self.weights[f"{name}.weight"].reshape(len(bias), -1).T
        kernel, bias = self.variable(kernel * scale), self.variable(bias * scale)
        return tf.nn.bias_add(tf.matmul(tf.cast(x, self.dtype), kernel), bias)

    def layer_norm(self, x: Tensor, name: str) -> Tensor:
        x -= tf.reduce_mean(x, axis=1, keepdims=True)
        x *= tf.rsqrt(tf.reduce_mean(tf.square(x), axis=1, keepdims=True) + 1e-6)
        return tf.nn.bias_add(x * self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def embeddings(self, images: Tensor) -> Tensor:
        """[N, 257, width]: the class token and the patches, each with its position."""
        pixels = (tf.cast(images, tf.float32) / 255 - MEAN) / DEVIATION
        patches = tf.transpose(tf.reshape(pixels, [-1, GRID, PATCH, GRID, PATCH, 3]), [0, 1, 3, 5, 2, 4])
        x = self.dense(tf.reshape(patches, [-1, 3 * PATCH**2]), "embeddings.patch_embeddings.projection")
        x = tf.reshape(tf.cast(x, tf.float32), [-1, GRID**2, self.width])
        positions = self.weights["embeddings.position_embeddings"][0]
        size = math.isqrt(len(positions) - 1)
        resize = _bicubic_matrix(size)
        first = positions[:1] + self.weights["embeddings.cls_token"][0]
        added = np.concatenate([first, np.kron(resize, resize) @ positions[1:]], dtype=np.float32)
        return tf.pad(x, [[0, 0], [1, 0], [0, 0]]) + added

    def block(self, x: Tensor, name: str, kept: int) -> Tensor:
        """Attention and an MLP, for the first `kept` tokens of x [N, tokens, width]."""
        tokens, heads = x.shape[1], self.width // HEAD_SIZE

        def first_tokens(rows: Tensor) -> Tensor:
            return tf.reshape(tf.reshape(rows, [-1, tokens, self.width])[:, :kept], [-1, self.width])

        def by_head(rows: Tensor, part: str, count: int, scale: float = 1.0) -> Tensor:
            rows = self.dense(rows, f"{name}.attention.attention.{part}", scale)
            return tf.transpose(tf.reshape(rows, [-1, count, heads, HEAD_SIZE]), [0, 2, 1, 3])

        h = tf.cast(self.layer_norm(tf.reshape(x, [-1, self.width]), f"{name}.norm1"), self.dtype)
        query = by_head(first_tokens(h), "query", kept, HEAD_SIZE**-0.5)
        key, value = by_head(h, "key", tokens), by_head(h, "value", tokens)
        h = tf.matmul(tf.nn.softmax(tf.matmul(query, key, transpose_b=True)), value)
        h = tf.reshape(tf.transpose(h, [0, 2, 1, 3]), [-1, self.width])
        h = self.dense(h, f"{name}.attention.output.dense", self.weights[f"{name}.layer_scale1.lambda1"])
        x = first_tokens(x) + tf.cast(h, tf.float32)
        h = _gelu(self.dense(self.layer_norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"))
        h = self.dense(h, f"{name}.mlp.fc2", self.weights[f"{name}.layer_scale2.lambda1"])
        return tf.reshape(x + tf.cast(h, tf.float32), [-1, kept, self.width])

    def features(self, images: Tensor) -> Tensor:
        """The class token of uint8 images [N, 224, 224, 3], after the last layer norm."""
        x = self.embeddings(images)
        for layer in range(self.depth):
            # Nothing reads the patches' outputs of the last block.
            x = self.block(x, f"encoder.layer.{layer}", 1 if layer == self.depth - 1 else x.shape[1])
        return self.layer_norm(x[:, 0], "layernorm")


def download(name: str) -> Path:
    """The file of a named network, from Hugging Face's cache or else from its hub."""
    import huggingface_hub

    release = DINOV2[name]
    found = huggingface_hub.try_to_load_from_cache(release.repository, FILE_NAME, revision=release.revision)
    if isinstance(found, str):
        return Path(found)
    advice = f"Give --network a folder that holds {release.repository}'s {FILE_NAME}."
    refuse_if_offline(Path(release.repository, FILE_NAME), advice)
    log.info("Downloading %s.", release.repository)
    try:
        return Path(huggingface_hub.hf_hub_download(release.repository, FILE_NAME, revision=release.revision))
    except Exception as error:  # Its versions use several HTTP libraries, whose errors share no base.
        cause = str(error).strip().partition("\n")[0]
        raise NotFoundError(f"The download of {release.repository} failed: {cause}\n{advice}") from error


class Dinov2(FeatureNetwork):
    """`source` is a name, or a folder or a file of weights in the layout of Hugging Face's `Dinov2Model`."""

    resize = "Pillow bicubic"

    def __init__(self, source: str, precision: str = "float32", devices: Devices | None = None) -> None:
        import safetensors.numpy

        path = download(source) if source in DINOV2 else Path(source).expanduser()
        path = path / FILE_NAME if path.is_dir() else path
        if not path.is_file():
            raise NotFoundError(
                f"--network must be {', '.join(NETWORKS)} or a folder with DINOv2's {FILE_NAME}, and {path} "
                f"does not exist.{did_you_mean(source, NETWORKS)}"
            )
        self.sha256, self.precision = hashlib.sha256(path.read_bytes()).hexdigest(), precision
        self.name = next((name for name, x in DINOV2.items() if x.sha256 == self.sha256), "dinov2_other")
        if source in DINOV2 and self.name != source:
            raise DataError(f"{path} has the wrong checksum. Delete {path.resolve()} to download it again.")
        with reading(f"The network {path}", Exception):
            weights = {
                k: x.astype(np.float32, copy=False) for k, x in safetensors.numpy.load_file(path).items()
            }
        devices = devices or Devices.find()
        self._batch = _GPU_BATCH if devices.gpus else _CPU_BATCH
        try:
            self._build(weights, devices)
        except (KeyError, ValueError) as error:
            raise DataError(f"{path} is not a plain DINOv2, without registers or SwiGLU: {error}.") from error

    def _build(self, weights: Mapping[str, np.ndarray], devices: Devices) -> None:
        if "embeddings.register_tokens" in weights:
            raise ValueError("it has register tokens")
        network = Transformer(weights, tf.bfloat16 if self.precision == "bfloat16" else tf.float32)
        self._towers = []
        with tf.Graph().as_default():
            for device in devices.names:
                with tf.device(device):
                    images = tf.placeholder(tf.uint8, [None, SIDE, SIDE, 3])
                    self._towers.append((images, {"features": network.features(images)}))
            self._session = open_session(devices)
            self._session.run(tf.global_variables_initializer(), network.initial_feed)

    def outputs(self, images: np.ndarray, protocol: Protocol) -> Outputs:
        return run_towers(self._session, self._towers, images, self._batch, self.precision, resized)

    def close(self) -> None:
        self._session.close()
