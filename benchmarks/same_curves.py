"""Train each original and tf_gen with the same flags on the same images, over four seeds, and score both alike.

    python benchmarks/same_curves.py --python PYTHON --checkouts DIR --work FOLDER [FAMILY ...]

tf_gen scores both sides' checkpoints, on the test images of a subset of CIFAR-10. Each run takes one core.
The work folder keeps finished runs, so the same command goes on after an interruption. It gets `same_curves.png`.
"""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from cifar10_subset import subset
from matplotlib.figure import Figure
from measure import apart
from original_runs import ENVIRONMENT, HERE, PAIRS, Arrays, Pair, parse, parser_for

import tf_gen
from tf_gen.data.transforms import fitted

SEEDS = (1, 2, 3, 4)
SIDES = ("original", "tf_gen")
ONE_CORE = dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"), "1")
# More than DINOv2's 384 features, so that the covariance has full rank.
SAMPLES = 400


@dataclass(frozen=True)
class Experiment:
    title: str
    # `{seed}` in its flags stands for the seed.
    pair: Pair
    # They are multiples of the first.
    steps: tuple[int, ...]
    # For each curve, the settings of `tf_gen.load`. The figure shows the first.
    curves: Mapping[str, Mapping[str, object]] = field(default_factory=lambda: {"bits/dim": {}})


def narrow_mmd_gan() -> dict[str, object]:
    """The paper's networks for CIFAR-10, an eighth as wide, with the channels last."""
    normed = {"act": "lrelu", "w_nm": "s", "act_k": 64**0.125}
    halving = {"kernel": 4, "strides": 2}
    up = [{"out": out, "op": "tc", "act": "relu", "act_nm": "bn", **halving} for out in (32, 16, 8)]
    down = [
        {"out": out, **normed, **(halving if i % 2 else {})} for i, out in enumerate((8, 16, 16, 32, 32, 64))
    ]
    networks = {
        "generator": [{"out": 1024, "op": "d", "out_reshape": [4, 4, 64]}, *up, {"out": 3, "act": "tanh"}],
        "discriminator": [
            *down,
            {"out": 64, **normed, "out_reshape": [1024]},
            {"out": 16, "op": "d", **normed, "act": "linear"},
        ],
    }
    named = {k: [{"name": f"l{i}", **x} for i, x in enumerate(layers, 1)] for k, layers in networks.items()}
    return {"input": [[32, 32, 3]], "code": [[128, "linear"]], **named}


def _records_and_networks(folder: Path, arrays: Arrays) -> None:
    PAIRS["mmd_gan"].write_data(folder, arrays)
    (folder / "networks.json").write_text(json.dumps(narrow_mmd_gan()))


FROM_THE_NPZ = "[(d['x_' + s], d['y_' + s]) for d in [np.load('images.npz')] for s in ('train', 'test')]"
_AUTOREGRESSIVE = "--nr_gpu 1 --nr_resnet 1 --polyak_decay 0.9 --save_dir run --seed {seed}"
_BOTH_WEIGHTS = {
    "bits/dim, averaged weights": {"weights": "ema"},
    "bits/dim, raw weights": {"weights": "raw"},
}
_SNAIL = {"model": "h8_noup_smallkey"}
# The originals' samplers would take longer than their training, and change no weight.
EXPERIMENTS = {
    "pixelcnn": Experiment(
        "PixelCNN++",
        PAIRS["pixelcnn"].edited(
            {"train.py": {"if epoch % args.save_interval == 0": "if False"}},
            flags=f"{_AUTOREGRESSIVE} --nr_filters 32 --batch_size 16",
        ),
        (50, 100, 150, 200, 250),
        _BOTH_WEIGHTS,
    ),
    "pixelsnail": Experiment(
        "PixelSNAIL",
        PAIRS["pixelsnail"].edited(
            {"train.py": {r"\n    sample_from_model\(sess\)": ""}},
            flags=f"{_AUTOREGRESSIVE} --nr_filters 16 --batch_size 8 --model {_SNAIL['model']}",
            side=16,
        ),
        (100, 200, 300),
        {name: {**_SNAIL, **settings} for name, settings in _BOTH_WEIGHTS.items()},
    ),
    "glow": Experiment(
        "Glow",
        PAIRS["glow"].edited(
            {
                "data_loaders/get_mnist_cifar.py": {r"cifar10\.load_data\(\)": FROM_THE_NPZ},
                "train.py": {r"visualise\(epoch\)": "pass"},
            },
            flags="--width 32 --depth 4 --flow_coupling 1 --learntop --n_batch_train 16 --n_train 1600 --lr 0.003 "
            "--epochs_warmup 1 --gradient_checkpointing 0 --image_size 32 --logdir run --seed {seed}",
            theirs="",
            ours="--data images.npz --nr_gpu 1",
        ),
        (100, 200, 300, 400),
        {"bits/dim": {"n_bits_x": 8}},
    ),
    # This original takes no flags, and no seed.
    "mmd_gan": Experiment(
        "MMD-GAN",
        PAIRS["mmd_gan"].edited(
            {
                "my_test_cifar.py": {
                    r"(?s)architecture = \{.*?\n\n": "import json; architecture = json.load(open('networks.json'))\n"
                    "architecture['input'] = [(3, 32, 32)]\n",
                    "num_instance = 50000": "num_instance = 3660",
                }
            },
            write_data=_records_and_networks,
            ours="--preset cifar10 --data images.npz --run_dir run --architecture networks.json "
            "--image_format channels_last --seed {seed}",
        ),
        (200, 400),
        {"Fréchet distance": {"architecture": "networks.json", "image_format": "channels_last"}},
    ),
}
EXPERIMENTS["glow-ordered"] = replace(
    EXPERIMENTS["glow"],
    title="Glow, without its race",
    # The original then finishes all gradients before it changes a weight, as tf_gen does.
    pair=EXPERIMENTS["glow"].pair.edited(
        {"optim.py": {"gs = cost_or_grads": "gs = tf.tuple(cost_or_grads)"}}
    ),
)


def scores_here(name: str, folder: str, checkpoints: str) -> dict[str, list[float]]:
    """Each curve of one run."""
    os.chdir(folder)
    experiment, found = EXPERIMENTS[name], {}
    for curve, settings in experiment.curves.items():
        for step in experiment.steps:
            with tf_gen.load(f"{checkpoints}/step-{step:08d}", **settings) as model:
                if name == "mmd_gan":
                    scores = tf_gen.score("images.npz", model, "dinov2_small", split="test", samples=SAMPLES)
                    score = scores["frechet_distance"]
                else:
                    score = model.bits_per_dim(np.load("images.npz")["x_test"]).mean()
            found.setdefault(curve, []).append(float(score))
    return found


def run(name: str, side: str, seed: int, *, arrays: Arrays, python: str, checkouts: Path, work: Path) -> None:
    folder, experiment = work / f"{name}-{side}-{seed}", EXPERIMENTS[name]
    pair, steps, is_ours = experiment.pair, experiment.steps, side == "tf_gen"
    checkpoints = "run/checkpoints" if is_ours else "checkpoints"
    if not (folder / "trained").exists():
        shutil.rmtree(folder, ignore_errors=True)
        sized = {key: fitted(x, (pair.side,) * 2) if x.ndim == 4 else x for key, x in arrays.items()}
        pair.lay_out(folder, sized, None if is_ours else checkouts)
        if is_ours:
            program = [sys.executable, HERE.parent / "bin" / f"train_{name.partition('-')[0]}"]
            flags = f"{pair.ours} --max_steps {steps[-1]} --checkpoint_steps {steps[0]} --keep_checkpoints 0"
        else:
            program, flags = (
                [python, HERE / "recorded.py", ",".join(map(str, steps)), pair.script],
                pair.theirs,
            )
        with open(folder / "output.txt", "w") as output:
            line = [*program, *f"{pair.flags} {flags}".format(seed=seed).split()]
            subprocess.run(
                line, cwd=folder, env=ENVIRONMENT | ONE_CORE, stdout=output, stderr=output, check=True
            )
        (folder / "trained").touch()
    if not (folder / "scores.json").exists():
        (folder / "scores.json").write_text(json.dumps(apart(scores_here, name, str(folder), checkpoints)))


def curves(work: Path, name: str, curve: str) -> list[np.ndarray]:
    """For each side, the scores by seed and step."""
    files = ([work / f"{name}-{side}-{seed}" / "scores.json" for seed in SEEDS] for side in SIDES)
    return [np.array([json.loads(file.read_text())[curve] for file in seeds]) for seeds in files]


def print_table(work: Path, names: list[str]) -> None:
    print(
        "| Model | Score | Step | The original | tf_gen | Difference in standard errors |\n|---|---|---|---|---|---|"
    )
    for name in names:
        experiment = EXPERIMENTS[name]
        for curve in experiment.curves:
            for step, *sides in zip(experiment.steps, *(x.T for x in curves(work, name, curve))):
                means, errors = np.mean(sides, 1), np.std(sides, 1, ddof=1) / np.sqrt(len(SEEDS))
                digits = 3 if curve.startswith("bits") else 0
                cells = " | ".join(
                    f"{mean:.{digits}f} ± {error:.{digits}f}" for mean, error in zip(means, errors)
                )
                gap = (means[1] - means[0]) / np.hypot(*errors)
                print(f"| {experiment.title} | {curve} | {step} | {cells} | {gap:+.1f} |")


def plot(work: Path, names: list[str]) -> None:
    figure = Figure(figsize=(2.8 * len(names), 2.8), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0]):
        experiment = EXPERIMENTS[name]
        curve = next(iter(experiment.curves))
        for side, scores, style in zip(SIDES, curves(work, name, curve), ("o-", "s--")):
            axes.plot(experiment.steps, scores.mean(0), style, markersize=4, label=side)
            axes.fill_between(experiment.steps, scores.min(0), scores.max(0), alpha=0.25)
        axes.set(
            title=experiment.title, xlabel="step", ylabel=curve.partition(",")[0], xticks=experiment.steps
        )
    figure.axes[0].legend()
    figure.savefig(work / "same_curves.png", dpi=100)


if __name__ == "__main__":
    pairs = {name: experiment.pair for name, experiment in EXPERIMENTS.items()}
    parser = parser_for(__doc__, pairs)
    parser.add_argument("--work", required=True, type=Path, metavar="FOLDER")
    parser.add_argument("--data", default="cifar10", help="CIFAR-10 in any form (default: downloaded)")
    parser.add_argument(
        "--jobs", type=int, default=os.cpu_count(), help="runs at a time (default: one a core)"
    )
    given = parse(parser, pairs)
    os.environ.update(ONE_CORE)
    work = given.work.resolve()
    one = functools.partial(
        run, arrays=subset(given.data), python=given.python, checkouts=given.checkouts, work=work
    )
    with ThreadPoolExecutor(given.jobs) as pool:
        jobs = [
            pool.submit(one, name, side, seed) for seed in SEEDS for name in given.families for side in SIDES
        ]
    for job in jobs:
        job.result()
    print_table(work, given.families)
    plot(work, given.families)
