"""The base of the feature networks, and the one that wraps a user's function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from tf_gen.compat import Session, Tensor, exact_products, tf, use_precision
from tf_gen.errors import DataError
from tf_gen.metrics.protocols import Protocol
from tf_gen.parallel.devices import Devices

NetworkT = TypeVar("NetworkT", bound="FeatureNetwork")
Outputs = dict[str, np.ndarray]
# The entries of a record that must agree for two sets of features to be of one kind.
IDENTITY = ("network", "network_sha256", "name", "precision")


class FeatureNetwork:
    """A map from images to the features that scores are computed on."""

    name: str
    # Of the weights. Without it the features are not cached.
    sha256: str | None = None
    precision: str | None = None
    resize: str | None = None
    # Whether its scores may be called IS, FID and KID.
    is_inception = False

    def outputs(self, images: np.ndarray, protocol: Protocol) -> Outputs:
        """The `features` of NHWC images, and a classifier's `logits`. They are uint8 if the protocol rounds."""
        raise NotImplementedError

    def record(self, protocol: Protocol) -> dict[str, Any]:
        """All that decides an image's features."""
        return {
            "name": protocol.name,
            "network": self.name,
            "network_sha256": self.sha256,
            "is_inception": self.is_inception,
            "precision": self.precision,
            "resize": self.resize,
        }

    def close(self) -> None:
        pass

    def __enter__(self: NetworkT) -> NetworkT:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class FunctionNetwork(FeatureNetwork):
    """A user's function from uint8 NHWC images to an array with one row for each."""

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        self._function = function
        self.name = f"the function {getattr(function, '__name__', type(function).__name__)}"

    def outputs(self, images: np.ndarray, protocol: Protocol) -> Outputs:
        rows = np.asarray(self._function(images))
        if rows.shape[:1] != (len(images),) or rows.dtype.kind not in "fiub" or not rows.size:
            raise DataError(
                f"The network must give a row of numbers for each image, but for {len(images)} images "
                f"{self.name} gave {rows.dtype} of shape {list(rows.shape)}."
            )
        return {"features": rows.reshape(len(images), -1).astype(np.float32)}


def open_session(devices: Devices) -> Session:
    """A session for a network in the default graph."""
    config = devices.session_config()
    # It has threads of its own, since it may be called from an op of another session.
    config.use_per_session_threads = True
    # Only a graph that is placed whole has its biases and activations fused into the products.
    config.graph_options.place_pruned_graph = False
    return tf.Session(config=config)


def run_towers(
    session: Session,
    towers: Sequence[tuple[Tensor, Mapping[str, Tensor]]],
    images: np.ndarray,
    batch_size: int,
    precision: str | None,
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Outputs:
    """Deal batches out to the towers, each a device's placeholder and outputs. TF32 is on only if asked for."""

    def run(number: int) -> Outputs:
        placeholder, fetches = towers[number % len(towers)]
        batch = images[number * batch_size : (number + 1) * batch_size]
        return session.run(fetches, {placeholder: prepare(batch)})

    with exact_products(), ThreadPoolExecutor(len(towers)) as threads:
        use_precision(precision or "float32")
        results = list(threads.map(run, range(-(-len(images) // batch_size))))
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}
