"""Record each original's variables straight after its initialisation, for tests/conformance/test_initial_weights.py.

    python benchmarks/initial_weights.py --python PYTHON --checkouts DIR [FAMILY ...]

For each family it prints the path of a new JSON file, which belongs in tests/reference/initial_weights/.
"""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from original_runs import (
    ANY_COUNT,
    ENVIRONMENT,
    HERE,
    PAIRS,
    WITHOUT_THE_GUARD,
    Arrays,
    Pair,
    parse,
    parser_for,
)
from same_curves import EXPERIMENTS, FROM_THE_NPZ, narrow_mmd_gan

# A data-dependent initialisation sees all of them, so their order does not matter.
COUNT = 32
_FLOW = (
    f"--width 32 --depth 2 --flow_coupling 1 --learntop --dal 0 --n_batch_train 16 --n_batch_init {COUNT} "
    "--n_train 1600 --gradient_checkpointing 0"
)
_AUTOREGRESSIVE = f"--nr_gpu 1 --nr_resnet 1 --nr_filters 32 --batch_size 2 --init_batch_size {COUNT}"
_VAE = {
    "img_size": 28,
    "z_dim": 8,
    "nr_resnet": 1,
    "nr_filters": 16,
    "batch_size": 4,
    "network_type": "binary",
}


def images(side: int) -> Arrays:
    """Uniform noise. On correlated pixels, one random rotation in Glow would shift a whole later layer."""
    x, y = np.random.default_rng(0).integers(0, 256, (COUNT, side, side, 3), np.uint8), np.arange(COUNT) % 10
    return {"x_train": x, "y_train": y, "x_test": x, "y_test": y}


def _with_scores(folder: Path, arrays: Arrays) -> None:
    PAIRS["pixelcnn"].write_data(folder, arrays)
    (folder / "cifar10_data").mkdir()
    np.savez(folder / "cifar10_data/cifar10-LMscore.train.npz", np.ones(COUNT))


def _binarised(folder: Path, arrays: Arrays) -> None:
    for split in ("train", "valid", "test"):
        np.savez(folder / f"binarized-mnist-{split}.npz", X=arrays["x_train"][..., 0] // 128)
    settings = json.loads((folder / "configs/controlled_pixel_vae_mnist.json").read_text())
    (folder / "small.json").write_text(json.dumps({**settings, **_VAE, "save_dir": "run"}))


# `flags` and `ours` are recorded, and the test starts our trainer with them.
SETUPS = {
    "pixelcnn": PAIRS["pixelcnn"].edited(
        {}, flags=f"{_AUTOREGRESSIVE} --class_conditional", theirs="--data_dir images --save_dir run", ours=""
    ),
    "pixelsnail": PAIRS["pixelsnail"].edited(
        # The ranks' average would put the first draw back after every repeat.
        {"train.py": {r"sess\.run\(assign_ops\)": "pass"}},
        flags=f"{_AUTOREGRESSIVE} --model h8_noup_smallkey",
        theirs="--data_dir images --save_dir run",
        ours="",
        side=8,
    ),
    "dual": Pair(
        "DualLearning/DSL_ImgProcess",
        _with_scores,
        _AUTOREGRESSIVE,
        "--data_dir images --save_dir run",
        "--resnet_units 2 --lm_constant 1",
        script="monitor.py",
        edits={
            "monitor.py": {"xrange": "range", "import json": f"import json; {WITHOUT_THE_GUARD}"},
            "worker_I2L.py": {"num_residual_units=18": "num_residual_units=2"},
            "data/cifar10_data.py": ANY_COUNT,
            "data2/cifar10_data.py": ANY_COUNT,
        },
    ),
    "glow": EXPERIMENTS["glow"].pair.edited(
        {}, flags=f"{_FLOW} --ycond --weight_y 0.01", theirs="--logdir run", ours="--nr_gpu 1"
    ),
    "glow_joint": Pair(
        "pix2pix-flow",
        lambda folder, arrays: None,
        f"{_FLOW} --joint_train",
        "--problem mnist --logdir run",
        "--nr_gpu 1",
        edits={
            "data_loaders/get_mnist_cifar_joint.py": {
                r"mnist\.load_data\(\)": FROM_THE_NPZ,
                r"np\.lib\.pad\((\w+),.*": r"\1",
                r"np\.tile\(np\.reshape\((\w+),.*": r"\1",
            }
        },
    ),
    "mmd_gan": EXPERIMENTS["mmd_gan"].pair.edited(
        {}, ours="--architecture networks.json --image_format channels_last --batch_size 4"
    ),
    "genegan": PAIRS["genegan"].edited({}, ours="--batch_size 8"),
    "dnagan": PAIRS["dnagan"].edited({}, ours="--batch_size 8"),
    "vae": Pair(
        "probabilistic-semantic-image-inpainting",
        _binarised,
        "",
        "small.json --gpus 0",
        " ".join(f"--{name} {x}" for name, x in _VAE.items()) + " --nr_gpu 1",
        script="run_controlled_conv_pixel_vae.py",
        edits={"learners/learner.py": {'"/data/.*/mnist"': '"."'}},
        side=28,
    ),
}


def record(name: str, python: str, checkouts: Path) -> Path:
    pair, path = SETUPS[name], Path(tempfile.mkdtemp(), f"{name}.json")
    with tempfile.TemporaryDirectory() as scratch:
        pair.lay_out(folder := Path(scratch, "original"), images(pair.side), checkouts)
        line = [python, HERE / "recorded.py", "initial", pair.script, *f"{pair.flags} {pair.theirs}".split()]
        subprocess.run(line, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
        moments = json.loads((folder / "initial.json").read_text())
    setting = {"flags": f"{pair.flags} {pair.ours}".split(), "count": COUNT, "side": pair.side}
    if name == "mmd_gan":
        setting["networks.json"] = narrow_mmd_gan()
    path.write_text(json.dumps({**setting, "moments": moments}).replace("], ", "],\n") + "\n")
    return path


if __name__ == "__main__":
    given = parse(parser_for(__doc__, SETUPS), SETUPS)
    for family in given.families:
        print(record(family, given.python, given.checkouts), flush=True)
