"""Headers that let Horovod 0.28.1 compile against a TensorFlow that is newer than it. The compiler finds them first."""

from __future__ import annotations

from pathlib import Path

# Only Horovod's XLA file includes these, which have moved or no longer compile. All its code stands under
# `#if HAVE_GPU`, and serves an all-reduce inside a compiled function. Ours are outside.
_XLA_HEADERS = (
    "tf2xla/xla_op_kernel.h",
    "tf2xla/xla_op_registry.h",
    "xla/client/xla_builder.h",
    "xla/shape.h",
    "xla/xla_data.pb.h",
    "xla/service/custom_call_target_registry.h",
    "xla/service/hlo.pb.h",
)
_WITHOUT_XLA_OPERATIONS = "#undef HAVE_GPU\n"

# Horovod declares AsGpuStreamValue, then includes this header, and expects TensorFlow's library to export the
# function. Since 2.16 a stream gives its CUDA handle itself.
_STREAM_HEADER = "xla/stream_executor/stream.h"
_STREAM = """\
#if TENSORFLOW_VERSION < 2016000000
#include_next "tensorflow/compiler/xla/stream_executor/stream.h"
#else
#include <xla/stream_executor/stream.h>

namespace stream_executor::gpu {
inline GpuStreamHandle AsGpuStreamValue(Stream* stream) {
  return static_cast<GpuStreamHandle>(stream->platform_specific_handle().stream);
}
}
#endif
"""


def write_headers(folder: Path) -> None:
    for name, text in {
        **dict.fromkeys(_XLA_HEADERS, _WITHOUT_XLA_OPERATIONS),
        _STREAM_HEADER: _STREAM,
    }.items():
        path = folder / "tensorflow/compiler" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
