"""The figures of docs/performance.md, each a ratio within one run. Nothing else should be running.

    python benchmarks/speed.py [NAME ...]

With no name it measures all but `bfloat16_sampler` and the other libraries, in about 45 minutes on 2 cores.
"""

from __future__ import annotations

import argparse
import sys

from inputs import scale, starting, waiting
from peers import normflows, probability, pytorch
from sampler import bfloat16_sampler, pixelsnail_sampler, sampler
from training import depth, glow, options, pixelcnn, ranks, save_memory

USUAL = (
    sampler,
    pixelcnn,
    glow,
    waiting,
    ranks,
    save_memory,
    scale,
    starting,
    pixelsnail_sampler,
    depth,
    options,
)
BY_NAME = {
    benchmark.__name__: benchmark for benchmark in (*USUAL, bfloat16_sampler, normflows, probability, pytorch)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BY_NAME))
    names = parser.parse_args().names
    if unknown := set(names) - BY_NAME.keys():
        parser.error(f"there is no benchmark {unknown.pop()}; the names are {', '.join(BY_NAME)}")
    sys.stdout.reconfigure(line_buffering=True)
    for benchmark in [BY_NAME[name] for name in names] or USUAL:
        benchmark()
