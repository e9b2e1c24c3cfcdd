"""One short run of each family, trained when a test first asks for it, and shared by all tests and workers."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from filelock import FileLock

from tests.support import FAMILY, small_images
from tf_gen.cli import train

COUNT, HELD_OUT, SEED = 30, 3, 3
_FLOW = {"n_levels": 1, "n_batch_train": 1, "n_train": 2, "epochs_full_valid": 1, "epochs_warmup": 1}
_SWAP = {"image_shape": [16], "critic_burst": 3, "burst_every": 3, "save_every": 3}
# The size and the channels of each family's images, and its settings beside the tiny preset.
# They turn on the random parts, and make an epoch of two towers end before the fourth step.
_SETUP = {
    "pixelcnn": (8, 3, {"class_conditional": True}),
    "glow": (8, 3, {**_FLOW, "dal": 2, "flow_permutation": 1, "gradient_checkpointing": 2}),
    "glow_joint": (8, 3, {**_FLOW, "lr": 0.001}),
    "mmd_gan": (28, 1, {"batch_size": 6, "save_per_step": 3}),
    "genegan": (16, 3, {**_SWAP, "attribute": "1"}),
    "dnagan": (16, 3, {**_SWAP, "attributes": ["2", "0"]}),
    "vae": (28, 1, {}),
}


@dataclass(frozen=True)
class Trained:
    """Tests must leave `folder` as it is. Its data has no split."""

    folder: Path
    data: Path
    # The trainer's flags, without the folder.
    flags: tuple


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """The one folder that all workers of a test run see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def trained_data(shared_folder):
    """Gives a family's small data set, which has no split, and its settings."""

    def data_of(name):
        (size, channels, settings), path = _SETUP.get(name, (8, 3, {})), shared_folder / f"{name}.npz"
        with FileLock(f"{path}.lock"):
            if not path.exists():
                x, y = small_images(COUNT, size, channels)
                np.savez(path, **({"A": x, "B": 255 - x} if name == "glow_joint" else {"x": x, "y": y}))
        return path, settings

    return data_of


@pytest.fixture(scope="session")
def trained(shared_folder, trained_data):
    def run_of(name):
        (data, settings), folder = trained_data(name), shared_folder / f"trained {name}"
        flags = (f"{folder}.json", "--preset", "tiny", "--data", data, "--seed", SEED, "--max_steps", 2)
        with (
            FileLock(f"{folder}.lock"),
            mock.patch.object(FAMILY[name].training, "make_pictures", no_pictures),
        ):
            if not folder.exists():
                Path(flags[0]).write_text(json.dumps(settings))
                assert train.main([*map(str, flags), "--run_dir", str(folder)], FAMILY[name].trainer) == 0
        return Trained(folder, data, flags)

    return run_of


def no_pictures(training, run, step):
    return None


@pytest.fixture
def without_samples(monkeypatch):
    """Spares a test that is not about pictures the graph of a sampler."""
    for family in FAMILY.values():
        monkeypatch.setattr(family.training, "make_pictures", no_pictures)
