"""DINOv2's images per second, beside its authors' code on PyTorch, and the cost of scoring two large sets.

    python -m venv .venv-torch && .venv-torch/bin/pip install torch safetensors pillow numpy
    git clone https://github.com/facebookresearch/dinov2
    python benchmarks/features.py --python .venv-torch/bin/python --checkout dinov2
    python benchmarks/features.py --large_sets 50000

Both networks stay loaded, each in a process of its own, and take turns on the same images in float32.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

Features = Callable[[np.ndarray], np.ndarray]
# From the names of Hugging Face's file to those of the authors' code.
RENAMED = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention.query": "attn.qkv",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def theirs(weights: str, checkout: str, batch_size: int) -> Features:
    import torch
    from PIL import Image
    from safetensors.torch import load_file

    stored, state = load_file(weights), {}
    for name, value in stored.items():
        if ".query." in name:
            value = torch.cat([stored[name.replace("query", part)] for part in ("query", "key", "value")])
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        if ".key." not in name and ".value." not in name:
            state[name] = value
    size = {384: "vits14", 1024: "vitl14"}[state["cls_token"].shape[-1]]
    sys.path.insert(0, checkout)
    from dinov2.hub import backbones

    network = getattr(backbones, f"dinov2_{size}")(pretrained=False).eval()
    network.load_state_dict(state)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])

    @torch.inference_mode()
    def features(images: np.ndarray) -> np.ndarray:
        resized = np.stack([Image.fromarray(x).resize((224, 224), Image.Resampling.BICUBIC) for x in images])
        pixels = ((torch.from_numpy(resized) / 255 - mean) / deviation).permute(0, 3, 1, 2)
        return torch.cat([network(batch) for batch in pixels.split(batch_size)]).numpy()

    return features


def ours(weights: str) -> Features:
    from tf_gen.cli.startup import start_tensorflow

    start_tensorflow()
    from tf_gen.metrics.dinov2 import Dinov2
    from tf_gen.metrics.protocols import PROTOCOLS

    network = Dinov2(weights)
    return lambda images: network.outputs(images, PROTOCOLS["standard"])["features"]


def serve(features: Features, count: int) -> None:
    """Take one turn for each line of input."""
    images = np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8)
    for _ in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        rows = features(images)
        seconds = {"wall": time.perf_counter() - wall, "CPU": time.process_time() - cpu}
        print(json.dumps({**seconds, "features": rows.tolist()}), flush=True)


def race(arguments: argparse.Namespace) -> None:
    from tf_gen.metrics.dinov2 import download

    line = [__file__, *sys.argv[1:], "--weights", str(download(arguments.network))]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), str(arguments.threads))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | threads}
    sides = {
        name: subprocess.Popen([python, *line, "--side", name], **pipes)
        for name, python in (("tf_gen", sys.executable), ("PyTorch", arguments.python))
    }

    def turn(process: subprocess.Popen[str]) -> dict[str, float]:
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    # The first turn warms up.
    rounds = [{name: turn(x) for name, x in sides.items()} for _ in range(arguments.rounds + 1)][1:]
    for process in sides.values():
        process.communicate()
    gap = np.abs(np.subtract(*(x["features"] for x in rounds[0].values()))).max()
    print(f"{arguments.network}, {arguments.threads} threads. The features differ by at most {gap:.1e}.")
    for clock in ("wall", "CPU"):
        rates = {name: arguments.count / statistics.median(x[name][clock] for x in rounds) for name in sides}
        ratios = [x["PyTorch"][clock] / x["tf_gen"][clock] for x in rounds]
        print(
            f"Images a second of {clock} time: {', '.join(f'{k} {x:.2f}' for k, x in rates.items())}; "
            f"{statistics.median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def large_sets(count: int, width: int) -> None:
    import tf_gen

    random = np.random.default_rng(0)
    score, began = tf_gen.score, time.process_time()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    score(*({"features": random.standard_normal((count, width), np.float32)} for _ in range(2)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{count:,} against {count:,}, {width} features: {time.process_time() - began:.0f} s of CPU time, and "
        f"{peak - before:.2f} GB beside the {before:.2f} GB of the imports"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--python", help="of an environment with PyTorch")
    parser.add_argument("--checkout", help="of facebookresearch/dinov2")
    parser.add_argument("--network", choices=("dinov2_small", "dinov2"), default="dinov2_small")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--count", type=int, default=16, help="images in a turn")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--torch_batch", type=int, default=8)
    parser.add_argument("--large_sets", type=int, metavar="N", help="score N random rows against N others")
    parser.add_argument("--width", type=int, default=1024, help="of those rows")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--weights", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.side == "tf_gen":
        serve(ours(given.weights), given.count)
    elif given.side:
        serve(theirs(given.weights, given.checkout, given.torch_batch), given.count)
    elif given.large_sets:
        large_sets(given.large_sets, given.width)
    elif given.python and given.checkout:
        race(given)
    else:
        parser.error("give --python and --checkout, or --large_sets")
