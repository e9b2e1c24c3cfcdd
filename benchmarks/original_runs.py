"""How to start each original beside our trainer: its data in its own format, and the edits that it needs on a CPU.

PYTHON, in the benchmarks that run the originals, is a Python 3.7 after
    pip install tensorflow==1.15.5 'protobuf<3.21' 'scipy<1.3' keras==2.2.4 pillow imageio matplotlib toposort \\
        cached_property tqdm
DIR holds clones of the originals, under the names that `git clone` gives. They are copied, and stay as they are.
"""

from __future__ import annotations

import argparse
import os
import pickle
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.writing import write_dnagan_records, write_examples, write_glow_records, write_pictures

HERE = Path(__file__).resolve().parent
# It is copied before TensorFlow 2 is imported, which sets variables that would change the originals' TensorFlow.
ENVIRONMENT = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "MPLBACKEND": "agg", "TF_GEN_OFFLINE": "1"}
ATTRIBUTES = ("Bangs", "Eyeglasses")
# x_train, y_train, x_test and y_test.
Arrays = Mapping[str, np.ndarray]
# By file, the patterns to replace.
Edits = Mapping[str, Mapping[str, str]]


def _cifar(folder: Path, arrays: Arrays) -> None:
    (home := folder / "images/cifar-10-python/cifar-10-batches-py").mkdir(parents=True)
    fifths = zip(*(np.array_split(arrays[key], 5) for key in ("x_train", "y_train")))
    batches = {f"data_batch_{number}": batch for number, batch in enumerate(fifths, 1)}
    for name, (x, y) in {**batches, "test_batch": (arrays["x_test"], arrays["y_test"])}.items():
        content = {"data": _Array(x.transpose(0, 3, 1, 2)), "labels": y.tolist()}
        (home / name).write_bytes(pickle.dumps(content, protocol=3))


@dataclass
class _Array:
    """Pickled as a call that every NumPy understands."""

    rows: np.ndarray

    def __reduce__(self) -> tuple[object, ...]:
        return np.ndarray, (self.rows.shape, "uint8", self.rows.tobytes())


def _glow_records(folder: Path, arrays: Arrays) -> None:
    splits = {name: ImageSet.of(arrays[f"x_{name}"]) for name in ("train", "test")}
    write_glow_records(folder / "images", Dataset(splits, "arrays"), 1)


def _mmd_records(folder: Path, arrays: Arrays) -> None:
    examples = ({"x": x.tobytes()} for x in arrays["x_train"])
    write_examples(folder / "MMD-GAN/Data/cifar_NCHW/cifar.tfrecords", examples)


def _faces(folder: Path, arrays: Arrays) -> None:
    home, pixels = folder / "datasets/celebA", arrays["x_train"]
    count, numbers = len(pixels), np.arange(len(pixels))
    signs = {name: (numbers >> bit & 1) * 2 - 1 for bit, name in enumerate(ATTRIBUTES)}
    names = [f"{number + 1:06d}.jpg" for number in numbers]
    plain = ImageSet(pixels.__getitem__, count, pixels.shape[1:], names=names)
    write_pictures(home / "align_5p", Dataset({"all": plain}, "arrays"), ".jpg")
    labelled = ImageSet(pixels.__getitem__, count, pixels.shape[1:], attributes=signs, names=names)
    write_dnagan_records(home / "align_5p_tfrecords", Dataset({"all": labelled}, "arrays"))
    rows = (" ".join(map(str, row)) for row in zip(names, *signs.values()))
    (home / "list_attr_celeba.txt").write_text("\n".join([str(count), " ".join(ATTRIBUTES), *rows, ""]))


@dataclass(frozen=True)
class Pair:
    # The original's folder, as `git clone` names it.
    checkout: str
    write_data: Callable[[Path, Arrays], None]
    # The flags that both programs take; then each one's own.
    flags: str
    theirs: str
    ours: str
    script: str = "train.py"
    updates: int = 1
    # What the original needs to run on a CPU and TensorFlow 1.15.
    edits: Edits = field(default_factory=dict)
    side: int = 32

    def edited(self, edits: Edits, **changes: object) -> Pair:
        merged = {file: {**self.edits.get(file, {}), **edits.get(file, {})} for file in {*self.edits, *edits}}
        return replace(self, edits=merged, **changes)

    def lay_out(self, folder: Path, arrays: Arrays, checkouts: Path | None = None) -> None:
        """Write the data into a new folder, and with `checkouts` an edited copy of the original too."""
        if checkouts:
            shutil.copytree(checkouts / self.checkout, folder, ignore=shutil.ignore_patterns(".git"))
            for file, edits in self.edits.items():
                for pattern, replacement in edits.items():
                    text, found = re.subn(pattern, replacement, (folder / file).read_text())
                    if not found:
                        raise SystemExit(f"{self.checkout}/{file} lacks {pattern!r}. Is it another commit?")
                    (folder / file).write_text(text)
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "images.npz", **arrays)
        self.write_data(folder, arrays)


def parser_for(description: str, pairs: Mapping[str, Pair]) -> argparse.ArgumentParser:
    """The flags of a benchmark that runs the originals. `parse` reads them."""
    parser = argparse.ArgumentParser(
        description=description, epilog=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(pairs))
    parser.add_argument("--python", required=True, help="a Python 3.7 with TensorFlow 1.15.5")
    parser.add_argument("--checkouts", required=True, type=Path, metavar="DIR")
    return parser


def parse(parser: argparse.ArgumentParser, pairs: Mapping[str, Pair]) -> argparse.Namespace:
    arguments = parser.parse_args()
    arguments.families = arguments.families or list(pairs)
    for family in arguments.families:
        if family not in pairs:
            parser.error(f"there is no family {family}; the names are {', '.join(pairs)}")
        if not (checkout := arguments.checkouts / pairs[family].checkout).is_dir():
            parser.error(f"{checkout} is missing")
    if not (python := shutil.which(arguments.python)):
        parser.error(f"there is no program {arguments.python}")
    arguments.python = os.path.abspath(python)
    return arguments


# The loaders insist on 10,000 images of 32x32 in each file.
ANY_COUNT = {r"\.reshape\(\(10000, ?3, ?32, ?32\)\)": ""}
WITHOUT_THE_GUARD = (
    "from tensorflow.python.ops import variables; "
    "variables._try_guard_against_uninitialized_dependencies = lambda name, value: value"
)
_BATCH_OF_8 = {r"nhwc = \[64,": "nhwc = [8,"}
_SWAPPING = "--batch_size 8 --critic_burst 1"
PAIRS = {
    "pixelcnn": Pair(
        "pixel-cnn",
        _cifar,
        "--nr_gpu 1 --batch_size 4 --init_batch_size 4 --save_dir run",
        "--data_dir images",
        "--data images.npz",
        edits={"data/cifar10_data.py": ANY_COUNT},
    ),
    "pixelsnail": Pair(
        "pixelsnail-public",
        _cifar,
        "--nr_gpu 1 --batch_size 2 --init_batch_size 2 --save_dir run",
        "--data_dir images",
        "--data images.npz",
        edits={
            # A check that TensorFlow gained later never ends on this graph.
            "train.py": {"import tf_utils as tfu": f"import tf_utils as tfu; {WITHOUT_THE_GUARD}"},
            "data/cifar10_data.py": ANY_COUNT,
            "tf_utils.py": {"in _NP_TO_TF}": "in _NP_TO_TF.items()}"},
        },
    ),
    "glow": Pair(
        "glow",
        _glow_records,
        "--problem imagenet-oord --image_size 32 --data_dir images --n_batch_train 16 --flow_coupling 1 "
        "--learntop --logdir run",
        "--gradient_checkpointing 1",
        "--gradient_checkpointing 2 --nr_gpu 1",
    ),
    "mmd_gan": Pair(
        "MMD-GAN",
        _mmd_records,
        "",
        "",
        "--preset cifar10 --data images.npz --run_dir run",
        script="my_test_cifar.py",
        edits={
            "GeneralTools/misc_fun.py": {"= 'channels_first'": "= 'channels_last'", "'NCHW'": "'NHWC'"},
            "GeneralTools/graph_func.py": {"from tensorflow.contrib import gan as tfgan": ""},
            "DeepLearning/my_sngan.py": {r"\[64\] \+ list\(self.arch.*?\[0\]\)": "[64, 32, 32, 3]"},
            "my_test_cifar.py": {r"\[512, 4, 4\]": "[4, 4, 512]"},
        },
    ),
    "genegan": Pair(
        "GeneGAN",
        _faces,
        "-a Bangs",
        "-g 0",
        _SWAPPING,
        updates=2,
        side=64,
        # A full queue stops its threads, which would otherwise slow the updates down.
        edits={"dataset.py": {**_BATCH_OF_8, "capacity = 64000": "capacity = 512"}},
    ),
    "dnagan": Pair(
        "DNA-GAN",
        _faces,
        "-a Bangs Eyeglasses",
        "-g 0",
        _SWAPPING,
        updates=2,
        side=64,
        edits={
            "dataset.py": {
                **_BATCH_OF_8,
                r"tf\.contrib\.data": "tf.data",
                r"parse_fn, num_threads": "parse_fn, num_parallel_calls",
            }
        },
    ),
}
