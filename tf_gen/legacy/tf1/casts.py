"""Casts from floats to narrow integers, which wrap around as they did on a CPU.

Today's kernels saturate in the elements that fill a vector register, and wrap in the rest.
"""

from __future__ import annotations

import functools

from tensorflow.python.ops import gen_math_ops

from tf_gen.compat import Tensor, tf

# The old kernels converted to these types, and kept the low bits.
_BY_WAY_OF = {**dict.fromkeys((tf.int8, tf.uint8, tf.int16, tf.uint16), tf.int32), tf.uint32: tf.int64}


def amend() -> None:
    cast = gen_math_ops.cast

    @functools.wraps(cast)
    def wrapping_cast(x: Tensor, DstT: tf.DType, Truncate: bool = False, name: str | None = None) -> Tensor:
        wide = _BY_WAY_OF.get(tf.as_dtype(DstT))
        if wide is not None and (x := tf.convert_to_tensor(x)).dtype.is_floating:
            x = cast(x, wide, name="widened")
        return cast(x, DstT, Truncate, name)

    gen_math_ops.cast = wrapping_cast
