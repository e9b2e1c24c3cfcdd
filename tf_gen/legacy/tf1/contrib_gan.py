"""The Inception score and FID of `tf.contrib.gan.eval`, on a graph that the script brings."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.metrics.graph_formulas import (
    classifier_score_from_logits,
    frechet_classifier_distance_from_activations,
)

__all__ = [
    *("INCEPTION_DEFAULT_IMAGE_SIZE", "classifier_score", "classifier_score_from_logits"),
    *("frechet_classifier_distance", "frechet_classifier_distance_from_activations"),
    *("get_graph_def_from_disk", "preprocess_image", "run_image_classifier", "run_inception"),
]

INCEPTION_DEFAULT_IMAGE_SIZE = 299


def get_graph_def_from_disk(filename: str) -> Any:
    return tf.GraphDef.FromString(Path(filename).read_bytes())


def preprocess_image(images: Any, height: int = 299, width: int = 299, scope: Any = None) -> Tensor:
    images = tf.cast(images, tf.float32)
    if images.shape.ndims == 3:
        return preprocess_image(images[None], height, width)[0]
    return (tf.image.resize_bilinear(images, [height, width]) - 128) / 128


def run_image_classifier(
    tensor: Tensor, graph_def: Any, input_tensor: str, output_tensor: Any, scope: str = "RunClassifier"
) -> Any:
    is_single = isinstance(output_tensor, str)
    names = [output_tensor] if is_single else output_tensor
    outputs = tf.import_graph_def(graph_def, {input_tensor: tensor}, names, name=scope)
    return outputs[0] if is_single else outputs


def run_inception(
    images: Any,
    graph_def: Any = None,
    default_graph_def_fn: Any = None,
    image_size: int = INCEPTION_DEFAULT_IMAGE_SIZE,
    input_tensor: str = "Mul:0",
    output_tensor: Any = "logits:0",
) -> Any:
    if graph_def is None and default_graph_def_fn is None:
        raise SettingError("run_inception downloads no graph here: pass `graph_def`, or use `tf_gen score`.")
    images = tf.convert_to_tensor(images)
    images.shape.assert_is_compatible_with([None, image_size, image_size, None])
    graph_def = default_graph_def_fn() if graph_def is None else graph_def
    outputs = run_image_classifier(images, graph_def, input_tensor, output_tensor)
    return tf.nest.map_structure(lambda x: x if x.shape.ndims == 2 else tf.layers.flatten(x), outputs)


def _in_batches(classifier: Any, images: Tensor, count: int) -> Tensor:
    outputs = tf.map_fn(classifier, tf.stack(tf.split(images, count)), parallel_iterations=1, back_prop=False)
    return tf.concat(tf.unstack(outputs), 0)


def classifier_score(images: Tensor, classifier_fn: Any, num_batches: int = 1) -> Tensor:
    return classifier_score_from_logits(_in_batches(classifier_fn, images, num_batches))


def frechet_classifier_distance(
    real_images: Tensor, generated_images: Tensor, classifier_fn: Any, num_batches: int = 1
) -> Tensor:
    real, generated = (_in_batches(classifier_fn, x, num_batches) for x in (real_images, generated_images))
    return frechet_classifier_distance_from_activations(real, generated)
