import contextlib

import numpy as np
import pytest
from PIL import Image

from tests.support import small_images
from tf_gen.cli import train

# Quicker still than the preset.
QUICK = [
    "--preset",
    "tiny",
    "--image_shape",
    "16",
    "--critic_burst",
    "3",
    "--burst_every",
    "4",
    "--save_every",
    "4",
]


def write_photos(folder):
    """Twelve JPEGs of several sizes with arbitrary names, and a two-column table."""
    folder.mkdir()
    names = [f"IMG {index * 37 % 100} (copy).{'JPG' if index % 2 else 'jpeg'}" for index in range(12)]
    for index, (name, image) in enumerate(zip(names, small_images(12, 20)[0])):
        Image.fromarray(image).resize((20 + index, 30)).save(folder / name)
    rows = [f"{name},{index % 2}" for index, name in enumerate(names)]
    (folder / "labels.csv").write_text("\n".join(["file,Glasses", *rows]))
    return folder


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """For each family: its flags, and a run of 6 steps with 2 towers."""
    root = tmp_path_factory.mktemp("swaps")
    x, y = small_images(30, 16)
    np.savez(root / "classes.npz", x=x, y=y)
    chosen = {
        "genegan": ["--data", write_photos(root / "photos"), "-a", "Glasses"],
        "dnagan": ["--data", root / "classes.npz", "-a", "2", "0"],
    }
    flags = {family: [*QUICK, "--nr_gpu", "2", *map(str, own)] for family, own in chosen.items()}
    for family, own in flags.items():
        with open(root / f"{family}.out", "w") as printed, contextlib.redirect_stdout(printed):
            assert (
                train.main([*own, "--run_dir", str(root / family), "--max_steps", "6"], f"train_{family}")
                == 0
            )
    return {family: (own, root / family) for family, own in flags.items()}
