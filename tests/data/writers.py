"""The same images, written as people hold them. Each writer takes a folder and returns the path to open."""

import gzip
import io
import json
import pickle
import shutil
import struct
import tarfile
import zipfile

import h5py
import numpy as np
import scipy.io
from PIL import Image

from tests.support import small_images
from tf_gen.report.grids import png_bytes

X, Y = small_images(10, 32)
SPLITS = {"train": (X[:7], Y[:7]), "test": (X[7:], Y[7:])}


def planes(x):
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)


def cifar_python(folder, protocol=2):
    home = folder / "cifar-10-batches-py"
    home.mkdir(parents=True)
    for name, rows in (
        ("data_batch_1", slice(4)),
        ("data_batch_2", slice(4, 7)),
        ("test_batch", slice(7, 10)),
    ):
        (home / name).write_bytes(
            pickle.dumps({b"data": planes(X[rows]), b"labels": Y[rows].tolist()}, protocol)
        )
    (home / "batches.meta").write_bytes(pickle.dumps({"label_names": ["a", "b", "c"]}))
    return home


def cifar_binary(folder):
    home = folder / "cifar-10-batches-bin"
    home.mkdir(parents=True)
    for name, (x, y) in zip(("data_batch_1.bin", "test_batch.bin"), SPLITS.values()):
        (home / name).write_bytes(np.column_stack([y.astype(np.uint8), planes(x)]).tobytes())
    return home


def cifar_100_python(folder):
    for split, (x, y) in SPLITS.items():
        batch = {"data": planes(x), "fine_labels": y.tolist(), "coarse_labels": (y // 2).tolist()}
        (folder / split).write_bytes(pickle.dumps({**batch, "filenames": ["a.png"] * len(y)}, 2))
    names = {"fine_label_names": ["a", "b", "c"], "coarse_label_names": ["ab", "cd"]}
    (folder / "meta").write_bytes(pickle.dumps(names, 2))
    return folder


def cifar_100_binary(folder):
    for split, (x, y) in SPLITS.items():
        (folder / f"{split}.bin").write_bytes(
            np.column_stack([y // 2, y, planes(x)]).astype(np.uint8).tobytes()
        )
    (folder / "fine_label_names.txt").write_text("a\nb\nc\n")
    (folder / "coarse_label_names.txt").write_text("ab\ncd\n")
    return folder


def hdf5(folder):
    with h5py.File(folder / "data.h5", "w") as file:
        for split, (x, y) in SPLITS.items():
            file.create_dataset(f"{split}/images", data=x, compression="gzip")
            file[f"{split}/labels"] = y
        file["list_classes"] = ["a", "b", "c"]
    return folder / "data.h5"


def parquet(folder):
    """As Hugging Face publishes it."""
    import pyarrow.parquet

    described = {"info": {"features": {"label": {"names": ["a", "b", "c"], "_type": "ClassLabel"}}}}
    shards = {
        "train-00000-of-00002": slice(4),
        "train-00001-of-00002": slice(4, 7),
        "test-00000-of-00001": slice(7, 10),
    }
    (folder / "data").mkdir()
    for name, rows in shards.items():
        columns = {"img": [{"bytes": png_bytes(x), "path": None} for x in X[rows]], "label": Y[rows]}
        table = pyarrow.table(columns, metadata={"huggingface": json.dumps(described)})
        pyarrow.parquet.write_table(table, folder / "data" / f"{name}.parquet")
    return folder


def pixel_csv(folder):
    for split, (x, y) in SPLITS.items():
        header = ",".join(["label", *(f"pixel{index}" for index in range(x[0].size))])
        rows = np.column_stack([y, x.reshape(len(x), -1)])
        np.savetxt(folder / f"{split}.csv", rows, "%d", ",", header=header, comments="")
    (folder / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    return folder


def tree(folder, names):
    """A picture under each name, the first of X and then the next. Text is written as it is."""
    names = names if isinstance(names, dict) else dict.fromkeys(names.split())
    for index, (name, content) in enumerate(names.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(png_bytes(X[index % len(X)]) if content is None else content.encode())
    return folder


def imagenet_2017(folder):
    for name, (x, y) in zip(("train_data_batch_1", "val_data"), SPLITS.values()):
        np.savez(folder / name, data=planes(x), labels=y + 1, mean=planes(x).mean(0))
    return folder


def svhn(folder):
    for split, (x, y) in SPLITS.items():
        scipy.io.savemat(
            folder / f"{split}_32x32.mat", {"X": x.transpose(1, 2, 3, 0), "y": np.where(y, y, 10)[:, None]}
        )
    return folder


def npz(*keys, save=np.savez):
    def write(folder):
        save(folder / "data.npz", **dict(zip(keys, (*SPLITS["train"], *SPLITS["test"]))))
        return folder / "data.npz"

    return write


def npy_files(folder):
    for split, (x, y) in SPLITS.items():
        np.save(folder / f"{split}_images.npy", x)
        np.save(folder / f"{split}_labels.npy", np.eye(3)[y])
    return folder


def pictures(folder):
    """File order is class order, so this gives the images sorted by label."""
    home, suffixes = folder / "mes [photos] é", ("png", "PNG", "bmp", "TIFF", "webp")
    for split, (x, y) in SPLITS.items():
        for index, (image, label) in enumerate(zip(x, y)):
            (home / split / f"class {label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(
                home / split / f"class {label}" / f"{index} (1).{suffixes[index % 5]}", lossless=True
            )
    (home / ".cache").mkdir()
    for junk in (".cache/a.png", "train/._0.png", "train/Thumbs.db"):
        (home / junk).write_bytes(b"junk")
    return home


def archived(write, kind):
    def write_archive(folder):
        (folder / "inside").mkdir()
        write(folder / "inside")
        return shutil.make_archive(folder / "archive", kind, folder / "inside")

    return write_archive


def idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.astype(np.uint8).tobytes()
    )


def mnist(folder, zipped=True, channels=0):
    for prefix, (x, y) in zip(("train", "t10k"), SPLITS.values()):
        for name, array in ((f"images-idx{x[..., channels].ndim}", x[..., channels]), ("labels-idx1", y)):
            data = gzip.compress(idx(array)) if zipped else idx(array)
            (folder / f"{prefix}-{name}-ubyte{'.gz' * zipped}").write_bytes(data)
    return folder


def packed(suffix, members):
    """The bytes of a zip or a tar of these names and contents."""
    stream = io.BytesIO()
    if suffix == ".zip":
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=stream, mode="w:gz" if suffix == ".tar.gz" else "w") as archive:
            for name, data in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def imagenet_archives(folder):
    """As ImageNet comes: a tar of one tar for each class, beside a flat tar."""
    classes = {
        f"n{c}.tar": packed(".tar", {f"{i}.png": png_bytes(X[i]) for i in rows})
        for c, rows in enumerate(([0, 1, 2], [3, 4]))
    }
    (folder / "img_train.tar").write_bytes(packed(".tar", classes))
    (folder / "img_val.tar").write_bytes(packed(".tar", {f"{i}.png": png_bytes(X[i]) for i in range(5, 10)}))
    return folder


def zip_for_each_split(folder):
    for split, rows in (("train", range(7)), ("test", range(7, 10))):
        members = {f"{'a' if i < rows[2] else 'b'}/{i}.png": png_bytes(X[i]) for i in rows}
        (folder / f"pets_{split}.zip").write_bytes(packed(".zip", members))
    return folder


def emnist(folder):
    data = gzip.compress(idx(X[..., 0].transpose(0, 2, 1)))
    (folder / "emnist-letters-train-images-idx3-ubyte.gz").write_bytes(data)
    return folder


def array_for_each_image(folder):
    for index, image in enumerate(X):
        np.save(folder / f"slice_{index}.npy", image.transpose(2, 0, 1))
    return folder


def hdf5_for_each_array(folder):
    """As PatchCamelyon comes."""
    for split, (x, y) in SPLITS.items():
        for key, values in (("x", x), ("y", y.reshape(-1, 1, 1, 1))):
            with h5py.File(folder / f"patches_level_2_{split}_{key}.h5", "w") as file:
                file[key] = values
    return folder


def fuel(folder):
    fields = [("split", "S5"), ("source", "S8"), ("start", "i8"), ("stop", "i8"), ("available", "?")]
    rows = [
        (split, source, *span, True)
        for split, span in (("train", (0, 7)), ("test", (7, 10)))
        for source in ("features", "targets")
    ]
    with h5py.File(folder / "set.hdf5", "w") as file:
        file["features"], file["targets"] = X.transpose(0, 3, 1, 2), Y[:, None]
        file.attrs["split"] = np.array(rows, fields)
    return folder / "set.hdf5"


def classes_under_initials(folder):
    names = ("abbey", "alley", "barn", "bay", "bay")
    return tree(folder, " ".join(f"{names[i // 2][0]}/{names[i // 2]}/{i}.png" for i in range(10)))


def lists_of_splits(folder):
    """As Food-101 comes."""
    names = [f"{'pie' if i < 5 else 'soup'}/{i}" for i in range(10)]
    lists = {"meta/train.txt": "\n".join(names[:7]), "meta/test.txt": "\n".join(names[7:])}
    return tree(folder, {**{f"images/{name}.png": None for name in names}, **lists})


def cut_outs(folder):
    for index, image in enumerate(X):
        Image.fromarray(np.dstack([image, np.tri(32, dtype=np.uint8) * 255])).save(folder / f"{index}.png")
    return folder


def attribute_with_a_space(folder):
    table = "2\nBangs Wearing Hat\n1.png -1 1\n2.png 1 1\n"
    return tree(folder, {"1.png": None, "2.png": None, "list_attr.txt": table})
