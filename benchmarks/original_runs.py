"""The originals' commands beside ours, and the blank data that both are given, at the papers' sizes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.reading import open_dataset
from tf_gen.data.transforms import fitted, with_channels
from tf_gen.data.writing import write_dnagan_records, write_examples, write_glow_records, write_pictures

COUNT = 512
ATTRIBUTES = ("Bangs", "Eyeglasses")


def _images(side: int) -> np.ndarray:
    return with_channels(fitted(open_dataset("sample").split("train")[:COUNT], (side, side)), 3)


def _cifar(folder: Path) -> None:
    """The originals insist on 10,000 images in each file."""
    rows = np.resize(_images(32).transpose(0, 3, 1, 2), (10000, 3072))
    (home := folder / "images/cifar-10-python/cifar-10-batches-py").mkdir(parents=True)
    content = pickle.dumps({"data": _Array(rows), "labels": [0] * len(rows)}, protocol=3)
    for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"):
        (home / name).write_bytes(content)
    np.save(folder / "images.npy", np.resize(_images(32), (50000, 32, 32, 3)))


@dataclass
class _Array:
    """Pickled as a call that every NumPy understands."""

    rows: np.ndarray

    def __reduce__(self) -> tuple[object, ...]:
        return np.ndarray, (self.rows.shape, "uint8", self.rows.tobytes())


def _glow_records(folder: Path) -> None:
    images = ImageSet.of(_images(32))
    write_glow_records(folder / "images", Dataset({"train": images, "test": images}, "arrays"), 1)


def _mmd_records(folder: Path) -> None:
    np.save(folder / "images.npy", images := _images(32))
    write_examples(folder / "MMD-GAN/Data/cifar_NCHW/cifar.tfrecords", ({"x": x.tobytes()} for x in images))


def _faces(folder: Path) -> None:
    home, numbers, pixels = folder / "datasets/celebA", np.arange(COUNT), _images(64)
    signs = {name: (numbers >> bit & 1) * 2 - 1 for bit, name in enumerate(ATTRIBUTES)}
    names = [f"{number + 1:06d}.jpg" for number in numbers]
    plain = ImageSet(pixels.__getitem__, COUNT, pixels.shape[1:], names=names)
    write_pictures(home / "align_5p", Dataset({"all": plain}, "arrays"), ".jpg")
    labelled = ImageSet(pixels.__getitem__, COUNT, pixels.shape[1:], attributes=signs, names=names)
    write_dnagan_records(home / "align_5p_tfrecords", Dataset({"all": labelled}, "arrays"))
    rows = (" ".join(map(str, row)) for row in zip(names, *signs.values()))
    (home / "list_attr_celeba.txt").write_text("\n".join([str(COUNT), " ".join(ATTRIBUTES), *rows, ""]))


@dataclass(frozen=True)
class Pair:
    # The original's folder, as `git clone` names it.
    checkout: str
    write_data: Callable[[Path], None]
    # The flags that both programs take; then each one's own.
    flags: str
    theirs: str
    ours: str
    script: str = "train.py"
    updates: int = 1
    # By file, the patterns to replace in a copy of the original, so that it runs on a CPU and TensorFlow 1.15.
    edits: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


_WITHOUT_THE_GUARD = (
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
        "--data images.npy",
    ),
    "pixelsnail": Pair(
        "pixelsnail-public",
        _cifar,
        "--nr_gpu 1 --batch_size 2 --init_batch_size 2 --save_dir run",
        "--data_dir images",
        "--data images.npy",
        edits={
            # A check that TensorFlow gained later never ends on this graph.
            "train.py": {"import tf_utils as tfu": f"import tf_utils as tfu; {_WITHOUT_THE_GUARD}"},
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
        "--preset cifar10 --data images.npy --run_dir run",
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
        edits={
            "dataset.py": {
                **_BATCH_OF_8,
                r"tf\.contrib\.data": "tf.data",
                r"parse_fn, num_threads": "parse_fn, num_parallel_calls",
            }
        },
    ),
}
