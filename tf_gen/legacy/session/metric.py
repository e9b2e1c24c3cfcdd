"""`GenerativeModelMetric`: MMD-GAN's own Inception score, FID and MS-SSIM of tensors in the default graph."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.errors import DataError
from tf_gen.flags import FLAGS
from tf_gen.legacy.session.conventions import is_channels_first
from tf_gen.metrics import graph_formulas
from tf_gen.metrics.formulas import ClassifierScore, Moments, frechet_distance
from tf_gen.metrics.inception import Inception
from tf_gen.session.my_session import MySession

_LARGEST_BATCH = 2500


def _as_result(value: Tensor, first_input: Any) -> Tensor:
    """As in the original, arrays give a float32 result."""
    return value if tf.is_tensor(first_input) else tf.cast(value, tf.float32)


class GenerativeModelMetric:
    def __init__(
        self,
        image_format: str | None = None,
        model: str = "v1",
        model_path: str | os.PathLike[str] | None = None,
    ) -> None:
        if model not in ("v1", "ms_ssim"):
            raise NotImplementedError(f"The model must be v1 or ms_ssim, not {model!r}.")
        self.image_format, self.model = image_format or FLAGS.IMAGE_FORMAT, model
        self.model_path = model_path or FLAGS.INCEPTION_V1

    @functools.cached_property
    def _network(self) -> Inception:
        return Inception(self.model_path)

    def _channels_last(self, images: Any) -> Tensor:
        images = tf.cast(images, tf.float32)
        return tf.transpose(images, [0, 2, 3, 1]) if is_channels_first(self.image_format) else images

    def inception_v1(self, images: Any) -> tuple[Tensor, Tensor]:
        """The logits and pool_3 of images in [-1, 1]. The network runs outside the graph, without gradients."""
        images = self._channels_last(images)
        count, channels = images.shape[0], images.shape[-1]
        if (count or 0) > _LARGEST_BATCH:
            raise MemoryError(f"A batch of {count} images is too large: the limit is {_LARGEST_BATCH}.")
        if channels not in (1, 3, None):
            raise DataError(f"As {self.image_format}, these images have {channels} channels, not 1 or 3.")
        logits, pool3 = tf.numpy_function(self._network.__call__, [images], [tf.float32] * 2)
        logits.set_shape([count, self._network.class_count])
        pool3.set_shape([count, self._network.feature_size])
        return logits, pool3

    @staticmethod
    def inception_score_from_logits(logits: Any) -> Tensor:
        """Compute the score over all rows at once, not in 10 splits."""
        return _as_result(graph_formulas.classifier_score_from_logits(logits), logits)

    @staticmethod
    def fid_from_pool3(x_pool3: Any, y_pool3: Any) -> Tensor:
        return _as_result(
            graph_formulas.frechet_classifier_distance_from_activations(x_pool3, y_pool3), x_pool3
        )

    @staticmethod
    def my_fid_from_pool3(x_pool3_np: Any, y_pool3_np: Any) -> float:
        """Compute the distance in NumPy. Either argument may be a (mean, covariance) pair."""

        def moments(x: Any) -> Any:
            is_pair = isinstance(x, list | tuple) and len(x) == 2 and np.ndim(x[1]) == 2
            return x if is_pair else Moments().add(np.asarray(x)).result()

        return frechet_distance(moments(x_pool3_np), moments(y_pool3_np), graph_formulas.TINY)

    @staticmethod
    def _collect(tensors: Any, num_batch: int, ckpt_folder: Any, ckpt_file: str | None) -> list[Any]:
        if ckpt_folder is None:
            raise AssertionError("Scoring needs a ckpt_folder.")
        with MySession(load_ckpt=True) as session:
            return session.run_m_times(tensors, ckpt_folder, ckpt_file, max_iter=num_batch, trace=True)

    def inception_score_and_fid_v1(
        self,
        x_batch: Any,
        y_batch: Any,
        num_batch: int = 10,
        ckpt_folder: Any = None,
        ckpt_file: str | None = None,
    ) -> list[float]:
        """[IS(x), IS(y), FID between the halves of x, FID(x, y)], for real x and generated y."""
        if self.model != "v1" or ckpt_folder is None:
            raise AssertionError("inception_score_and_fid_v1 needs the model v1 and a ckpt_folder.")
        outputs = [*self.inception_v1(x_batch), *self.inception_v1(y_batch)]
        batches = self._collect(outputs, num_batch, ckpt_folder, ckpt_file)
        x_logits, x_pool3, y_logits, y_pool3 = map(np.concatenate, zip(*batches))
        if (half := len(x_pool3) // 2) < 2:
            raise DataError(f"FID between the halves of the real images needs 4 or more, not {len(x_pool3)}.")
        pairs = (x_pool3[:half], x_pool3[half : 2 * half]), (x_pool3, y_pool3)
        return [
            *(float(ClassifierScore().add(logits).result()[0]) for logits in (x_logits, y_logits)),
            *(frechet_distance(Moments().add(x).result(), Moments().add(y).result()) for x, y in pairs),
        ]

    def ms_ssim(
        self,
        x_batch: Any,
        y_batch: Any,
        num_batch: int = 128,
        ckpt_folder: Any = None,
        ckpt_file: str | None = None,
        image_size: int = 256,
    ) -> float:
        # 128.5, not 127.5: the original's constant, kept so that its figures compare.
        x, y = (
            tf.image.resize_bilinear((self._channels_last(images) + 1) * 128.5, [image_size, image_size])
            for images in (x_batch, y_batch)
        )
        similarity = tf.image.ssim_multiscale(x, y, max_val=255)
        return float(np.mean(self._collect(similarity, num_batch, ckpt_folder, ckpt_file)))
