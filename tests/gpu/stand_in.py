"""Builds a stand-in for NVIDIA's driver and libraries, on which the real TensorFlow finds GPUs.

    python tests/gpu/stand_in.py DIR
    LD_LIBRARY_PATH=DIR STAND_IN_GPUS=2 train_glow --preset tiny --nr_gpu 2

Devices, allocators, placement and the launching of kernels are TensorFlow's own. Nothing is computed, and
every value that comes back from a GPU is 0. It needs gcc, and TensorFlow's wheel for the functions' names.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).with_name("stand_in.c")
DRIVER = "libcuda.so.1"
# These are links to the driver, which holds the functions of them all.
LIBRARIES = (
    *("libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12", "libcudnn.so.9", "libcufft.so.11"),
    *("libcurand.so.10", "libcusolver.so.11", "libcusparse.so.12", "libnvrtc.so.12", "libnvJitLink.so.12"),
    "libnvidia-ml.so.1",
)


def names_that_tensorflow_loads():
    tables = Path(importlib.util.find_spec("tensorflow").origin).parent / "include/xla/tsl/cuda"
    return {name for table in tables.glob("*.inc") for name in re.findall(r'"(\w+)"', table.read_text())}


def build(folder):
    folder.mkdir(parents=True, exist_ok=True)
    source = SOURCE.read_text()
    others = sorted(names_that_tensorflow_loads() - set(re.findall(r"\w+", source)))
    source += "static int succeed(void) { return 0; }\n"
    source += "".join(f'int {name}(void) __attribute__((alias("succeed")));\n' for name in others)
    # Without -Bsymbolic, calls within the library would go to TensorFlow's own stubs of the same names.
    line = ["gcc", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-xc", "-", "-o", folder / DRIVER]
    subprocess.run(line, input=source, text=True, check=True)
    for name in LIBRARIES:
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(DRIVER)
    return folder


if __name__ == "__main__":
    build(Path(sys.argv[1]))
