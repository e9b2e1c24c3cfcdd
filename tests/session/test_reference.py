"""Sprites, code grids, rates, records and scores against the original's."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest

import tf_gen
from tests.support import Case
from tf_gen.compat import tf

CASE = Case("mmd_gan/run_api")
X, X2 = (CASE.inputs[name] / np.float32(127.5) - 1 for name in ("x", "x2"))


def close(actual, key):
    limits = {name: CASE.tolerance[name] for name in ("rtol", "atol")}
    np.testing.assert_allclose(actual, CASE.expected[key], err_msg=key, **limits)


def evaluated(tensors):
    with tf_gen.MySession() as session:
        return session.run(tensors)


@pytest.mark.parametrize(
    ("key", "arguments"),
    [
        ("sprite_3x4", (X, (3, 4))),
        ("sprite_auto_invert", (X[:7], None, True)),
        ("sprite_grey", (X[:6, ..., 0], [2, 3])),
    ],
)
def test_sprites(key, arguments, tmp_path):
    assert tf_gen.write_sprite(tmp_path / "grid.png", *arguments) is None
    assert np.abs(imageio.imread(tmp_path / "grid.png").astype(int) - CASE.expected[key]).max() <= 1


def test_code_grids(graph):
    close(evaluated(tf_gen.MeshCode(5, (3, 4)).by_sine(CASE.inputs["z_support"])), "mesh_sine")
    close(tf_gen.MeshCode(2, (3, 4)).simple_grid()[0], "mesh_grid")


def test_decayed_rate(graph):
    rate, _ = tf_gen.opt_config(1e-2, optimizer="sgd", global_step=tf.constant([0, 1, 1000, 100000]))
    np.testing.assert_allclose(evaluated(rate), CASE.expected["sgd_lr"], rtol=CASE.tolerance["rtol"])


def test_records(flags, graph):
    tf_gen.my_np2tfrecord(
        "photos_xy", CASE.inputs["x"].transpose(0, 3, 1, 2).reshape(12, -1), CASE.inputs["y"]
    )
    ours, theirs = (
        [
            tf.train.Example.FromString(x)
            for x in tf.io.tf_record_iterator(str(folder / "photos_xy.tfrecords"))
        ]
        for folder in (Path(flags.DEFAULT_IN), CASE.folder)
    )
    assert ours == theirs
    reader = tf_gen.ReadTFRecords("photos_xy", 420, 1, batch_size=5, skip_count=2, file_folder=CASE.folder)
    reader.shape2image(3, 10, 14)
    batch = reader.next_batch(shuffle_data=False)
    assert (batch["x"].shape, batch["y"].shape, batch["y"].dtype) == ((5, 3, 10, 14), (5, 1), tf.int32)
    with tf_gen.MySession() as session:
        batches = session.run_m_times(batch, max_iter=3, trace=True)
    for name in "xy":
        close([batch[name] for batch in batches], f"reader_{name}")


def test_scores(graph, tmp_path):
    metric, (x, x2) = tf_gen.GenerativeModelMetric(), (tf.constant(a.transpose(0, 3, 1, 2)) for a in (X, X2))
    (logits, pool3), (logits2, pool3_2) = evaluated([metric.inception_v1(x), metric.inception_v1(x2)])
    close(logits, "logits")
    close(pool3, "pool3")
    close(metric.inception_score_and_fid_v1(x, x2, num_batch=1, ckpt_folder=tmp_path), "scores")
    statics = [*map(metric.inception_score_from_logits, (logits, logits2))]
    statics += [metric.fid_from_pool3(pool3[:6], pool3[6:]), metric.fid_from_pool3(pool3, pool3_2)]
    assert {tensor.dtype for tensor in statics} == {tf.float32}
    close(evaluated(statics), "scores")
    moments = pool3.mean(axis=0), np.cov(pool3, rowvar=False)
    assert metric.my_fid_from_pool3(moments, pool3_2) == pytest.approx(CASE.expected["scores"][3], abs=1e-5)
