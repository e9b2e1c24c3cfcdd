"""A mixture of Gaussians in the graph: its checkpointed parameters, and samples of it."""

from __future__ import annotations

import numpy as np

from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import Session, Tensor, tf
from tf_gen.models.mmd_gan.mixture_fits import Parameters, unit_covariances
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.weights import normal, weight
from tf_gen.optim.packing import by_name


class Mixture:
    def __init__(self, components: int, size: int, cov_type: str) -> None:
        units = unit_covariances(cov_type, components, size).astype(np.float32)
        self.pi = weight("mog_pi", [components], 1 / components, trainable=False)
        self.mu = weight("mog_mu", [components, size], normal(1.0), trainable=False)
        self.sigma = weight("mog_sigma", units.shape, lambda *_: units, trainable=False)
        self._state = by_name([self.pi, self.mu, self.sigma])

    def set(self, session: Session, parameters: Parameters) -> None:
        write_state(session, self._state, dict(zip(self._state, parameters)))

    def as_arrays(self, session: Session) -> dict[str, np.ndarray]:
        """Under the keys of the original's files of encodings."""
        return dict(zip(("pi", "mu", "sig"), read_state(session, self._state).values()))

    def sample(self, random: Randomness, count: int) -> Tensor:
        passed = random.uniform("component", [count, 1]) > tf.cumsum(self.pi)[:-1]
        chosen = tf.reduce_sum(tf.cast(passed, tf.int32), axis=1)
        noise = random.normal("mixture noise", [count, self.mu.shape[1]])
        if len(self.sigma.shape) == 3:
            # Unlike a Cholesky factor, this root exists for the singular covariances of a new discriminator.
            variances, axes = tf.linalg.eigh(self.sigma)
            roots = tf.gather(axes * tf.sqrt(tf.maximum(variances, 0.0))[:, None], chosen)
            offsets = tf.linalg.matvec(roots, noise)
        else:
            offsets = noise * tf.reshape(tf.gather(tf.sqrt(self.sigma), chosen), [count, -1])
        return tf.stop_gradient(tf.gather(self.mu.read_value(), chosen) + offsets)
