"""`tf.contrib.distributions`, which became TensorFlow Probability. `tf.distributions` kept the basic ones."""

from __future__ import annotations

import importlib.util

from tf_gen.compat import tf

# The two libraries' distributions do not mix, so all come from the same one.
if importlib.util.find_spec("tensorflow_probability"):
    import tensorflow_probability as tfp

    _NAMES = {name: getattr(tfp.distributions, name) for name in tfp.distributions.__all__}
    _NAMES |= {name: getattr(tfp.math, name) for name in ("fill_triangular", "softplus_inverse")}
    _NAMES |= {"bijectors": tfp.bijectors, "percentile": tfp.stats.percentile}
else:
    _NAMES = {name: getattr(tf.distributions, name) for name in dir(tf.distributions) if name[0] != "_"}

__all__ = list(_NAMES)


def __getattr__(name: str) -> object:
    if name not in _NAMES:
        raise AttributeError(name)
    return _NAMES[name]
