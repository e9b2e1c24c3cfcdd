"""Sprites, embeddings, code grids and TFRecords."""

import warnings
from pathlib import Path
from types import SimpleNamespace

import imageio.v3 as imageio
import numpy as np
import pytest
from PIL import Image
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

import tf_gen
from tests.support import small_images
from tf_gen.compat import tf
from tf_gen.data.writing import write_examples
from tf_gen.errors import DataError

pytestmark = pytest.mark.usefixtures("graph")
X, Y = small_images(12, size=(8, 12))
PLANES = X.transpose(0, 3, 1, 2)


def batches(tensors, count):
    with tf_gen.MySession() as session:
        return session.run_m_times(tensors, max_iter=count, trace=True)


def records(flags, name):
    """The pixels and the labels."""
    path = f"{flags.DEFAULT_IN}/{name}.tfrecords"
    features = [tf.train.Example.FromString(x).features.feature for x in tf.io.tf_record_iterator(path)]
    pixels = np.array([np.frombuffer(x["x"].bytes_list.value[0], np.uint8) for x in features])
    return pixels, [label for x in features for label in x["y"].int64_list.value]


def test_sprites_of_constant_images_and_existing_files(flags):
    path = Path(flags.DEFAULT_OUT, "a_1.png")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tf_gen.write_sprite_wrapper(np.ones((2, 3, 4, 5)), None, ["a", "b"], None, "_1", True, "NCHW")
    grid = imageio.imread(path)
    assert grid.shape == (8, 10, 3)
    assert (grid[:4].min(), grid[4:].max()) == (255, 0)
    with pytest.warns(UserWarning, match="already exists"):
        tf_gen.write_sprite_wrapper(X, (3, 4), "a", file_index="_1")
    np.testing.assert_array_equal(imageio.imread(path), grid)
    with pytest.raises(FileNotFoundError):
        tf_gen.write_sprite(path.parent / "absent/a.png", X)
    with pytest.raises(ValueError, match="12 images"):
        tf_gen.write_sprite(path, X, (2, 2))


def test_tensorboards_projector_reads_an_embedding(tmp_path, graph):
    codes = np.arange(24, dtype=np.float32).reshape(12, 2)
    keywords = {"file_folder": tmp_path, "labels": Y[:, None], "images": PLANES, "image_format": "NCHW"}
    tf_gen.embedding_image_wrapper(codes, "a", "points", **keywords)
    assert not graph.get_operations()
    with pytest.warns(UserWarning, match="already exists"):
        tf_gen.embedding_image_wrapper(-codes, "a", "points", **keywords)
    runs = SimpleNamespace(list_runs=lambda *_, **__: [SimpleNamespace(run_name=".")])
    routes = ProjectorPlugin(SimpleNamespace(logdir=str(tmp_path), data_provider=runs)).get_plugin_apps()

    def get(route):
        return Client(routes[route]).get(f"{route}?run=.&name=points")

    assert get("/info").json["embeddings"][0]["sprite"]["singleImageDim"] == [12, 8]
    assert get("/tensor").data == codes.tobytes()
    assert get("/metadata").text.splitlines()[:2] == ["Name\tClass", f"000000\t{Y[0]}"]
    assert imageio.imread(get("/sprite_image").data).shape == (32, 48, 3)


def test_mesh_modes():
    mesh = tf_gen.MeshCode(4, (3, 5))
    tensors = [mesh.get_batch(mode, name=f"mode_{mode}") for mode in (0, "sine", 2)]
    assert [(x.op.name, x.shape, x.dtype) for x in tensors] == [
        (f"mode_{mode}", (15, 4), tf.float32) for mode in (0, "sine", 2)
    ]
    rows = batches(tensors[2], 1)[0].reshape(3, 5, 4)
    np.testing.assert_array_equal(rows.sum(axis=2), [[-2, -1, 0, 1, 2]] * 3)
    assert len(set(rows[:, -1].argmax(axis=1))) == 3
    for mistake in (lambda: mesh.get_batch(3), mesh.simple_grid):
        with pytest.raises(AttributeError):
            mistake()


def test_batches_of_one_class_twice_each():
    tf_gen.my_np2tfrecord("set", np.arange(23, dtype=np.int32)[:, None], np.arange(23)[:, None] % 3)

    def read(count, **keywords):
        reader = tf_gen.ReadTFRecords("set", 1, 1, tf.float32, batch_size=3)
        found = batches(reader.next_batch(**keywords), count)
        return (np.array([batch[key][:, 0] for batch in found]) for key in "xy")

    x, y = read(24, sample_same_class=True, repeat_for_mog=True)
    np.testing.assert_array_equal(x[::2], x[1::2])
    np.testing.assert_array_equal(x % 3, y[:, :1].repeat(3, axis=1))
    assert set(y[:, 0]) == {0, 1, 2}
    x, _ = read(5, sample_class=2)
    assert (x % 3 == 2).all()


def test_epochs_repeats_and_resizing(flags):
    flags.IMAGE_FORMAT = "channels_last"
    tf_gen.my_np2tfrecord("my_set", X.reshape(12, -1))
    reader = tf_gen.ReadTFRecords(["my_set"], 288, file_repeat=2)
    reader.shape2image(3, 8, 12, resize=(2, 2))
    reader.scheduler(batch_size=5, num_epoch=1, shuffle_data=False)
    batch = reader.next_batch()
    found = np.concatenate(batches(batch["x"], 4))
    np.testing.assert_allclose(found, np.concatenate([X, X])[:20, ::7, ::11] / 127.5 - 1, atol=1e-6)
    with pytest.raises(tf.errors.OutOfRangeError):
        batches(batch, 5)


def test_bad_records_are_named_before_any_is_read(flags):
    write_examples(Path(flags.DEFAULT_IN, "odd.tfrecords"), ({"x": bytes(n)} for n in (12, 12, 11, 12)))
    with pytest.raises(DataError, match=r"odd\.tfrecords: record 2 has 11 values, not 12"):
        tf_gen.ReadTFRecords("odd", 12)
    with pytest.raises(DataError, match="0 labels"):
        tf_gen.ReadTFRecords("odd", 12, 1)
    with pytest.raises(AssertionError, match=r"absent\.tfrecords"):
        tf_gen.ReadTFRecords("absent")
    tf_gen.my_np2tfrecord("few_NHWC", X.reshape(12, -1))
    reader = tf_gen.ReadTFRecords("few_NHWC")
    with pytest.warns(UserWarning, match="named NHWC"):
        reader.shape2image(3, 8, 12)
    with pytest.raises(DataError, match="12 records do not fill a batch of 64"):
        reader.next_batch()
    with pytest.raises(AttributeError, match="float64"):
        tf_gen.my_np2tfrecord("wide", np.zeros((2, 2)))
    with pytest.raises(ValueError, match="3 labels"):
        tf_gen.my_np2tfrecord("short", X.reshape(12, -1), Y[:3])


@pytest.mark.parametrize("label_first", [True, False])
def test_binary_files(label_first, flags):
    Path(flags.DEFAULT_DOWNLOAD).mkdir()
    rows = np.hstack(
        [Y[:, None].astype(np.uint8), PLANES[:, :1].reshape(12, -1)][:: 1 if label_first else -1]
    )
    for name, part in zip("ab", np.split(rows, 2)):
        part.tofile(f"{flags.DEFAULT_DOWNLOAD}/{name}.bin")
    keywords = {"resize": (4, 6), "crop": (1, 0, 4, 5), "image_transpose": True, "save_label": True}
    tf_gen.binary_image_to_tfrecords(["a", "b"], "new/set", 10, (1, 8, 12), 1, label_first, **keywords)
    pictures = [Image.fromarray(x.T).resize((4, 6), Image.Resampling.LANCZOS) for x in PLANES[:10, 0]]
    np.testing.assert_equal(
        records(flags, "new/set"), (np.array(pictures)[:, :5, 1:].reshape(10, -1), list(Y[:10]))
    )
    with pytest.raises(DataError, match=r"a\.bin"):
        tf_gen.binary_image_to_tfrecords("a", "set", 2, (1, 8, 11))


def test_folders_of_pictures(flags):
    for index, image in enumerate(X[:5]):
        path = Path(flags.DEFAULT_DOWNLOAD, "pets", "cat" if index < 3 else "dog", f"{index}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        imageio.imwrite(path, image)
    tf_gen.raw_image_to_tfrecords(
        "pets/cat", "cats", (4, 4), (3, 4), num_images_per_tfrecord=2, image_format="NHWC"
    )
    last = np.array(Image.fromarray(X[2]).resize((6, 4), Image.Resampling.LANCZOS))[:, 1:4]
    np.testing.assert_array_equal(records(flags, "cats_001")[0], last.reshape(1, -1))
    tf_gen.raw_image_labels_to_tfrecords("pets", "pets", save_image=True, image_file_extension="png")
    np.testing.assert_equal(records(flags, "pets_001"), (PLANES[3:5].reshape(2, -1), [1, 1]))
    assert Path(flags.DEFAULT_IN, "image_class_counts.txt").read_text() == "cat, 3\ndog, 2\n"
    np.testing.assert_array_equal(imageio.imread(f"{flags.DEFAULT_DOWNLOAD}/pets_copy/0000004.png"), X[4])
