"""`SNGan` from records to scores, as the original's scripts use it."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest

import tf_gen
from tests.legacy_support import events_in
from tests.mmd_gan.small import ARCHITECTURE, CONDITIONAL
from tests.support import arrays_of, small_images
from tf_gen.errors import CheckpointError, DataError

X, Y = small_images(24)


@pytest.fixture(autouse=True)
def records(flags):
    tf_gen.my_np2tfrecord("toy", X.transpose(0, 3, 1, 2).reshape(24, -1), Y[:, None])


def train(gan, steps=6, keywords=(), **settings):
    agent = tf_gen.Agent("toy", "run", **settings)
    gan.training("toy", agent, 24, [5e-4, 2e-4], max_step=steps, batch_size=4, **dict(keywords))
    return agent


def quiet(architecture=ARCHITECTURE, **keywords):
    return tf_gen.SNGan(
        architecture, **{"loss_type": "rep", **keywords}, do_summary=False, do_summary_image=False
    )


def test_training_sampling_and_scoring(flags):
    gan = tf_gen.SNGan(CONDITIONAL, 3, "rmb_gp", rep_weights=[1.0, 0.0])
    with pytest.raises(FileNotFoundError, match="toy_ckpt"):
        gan.mdl_score("toy", "run", 8)
    agent = train(gan, keywords={"sample_same_class": True})
    tags = events_in(agent.summary_folder).Tags()
    assert {"GANLoss/gen", "GANLoss/dis", "mmd_g/kxy", "kernel_norm/dis/l1/kernel"} <= set(tags["scalars"])
    assert {"x/g_x_norm", "squared_dist/dyy", "grad_gen/l1/BN/scale_0"} <= set(tags["histograms"])
    assert {"Ir/image/0", "Ig/image/3"} <= set(tags["images"])

    images = gan.eval_sampling("toy", "run", (2, 2), 1, code_y=2, sample_same_class=True, do_embedding=True)
    assert images.shape == (4, 3, 8, 8)
    folder = Path(agent.summary_folder)
    for kind, rows in (("g", 2), ("r", 2), ("x_vs_xg", 4)):
        assert imageio.imread(folder / f"toy_{kind}_run_6_1.png").shape == (8 * rows, 16, 3)
    assert arrays_of(folder / "toy_x_vs_xg_run_6_1_embedding.ckpt")["x_vs_xg"].shape == (8, 2)
    with pytest.raises(AssertionError, match="code_x"):
        gan.eval_sampling("toy", "run", code_x=np.zeros((3, 4)))

    is_real, is_generated, between_halves, fid = gan.mdl_score("toy", "run", 8, num_batch=3)
    assert min(is_real, is_generated) >= 1
    assert between_halves < fid

    with tf_gen.load(agent.ckpt_folder) as model:  # the architecture was left beside the checkpoint
        assert model.sample(3).shape == (3, 8, 8, 3)


@pytest.mark.slow
def test_ms_ssim():
    train(quiet())
    tf_gen.my_np2tfrecord("toy", X[:1].transpose(0, 3, 1, 2).reshape(1, -1).repeat(24, axis=0))
    among_copies, among_samples = quiet().mdl_score("toy", "run", 4, num_batch=2, model="ms_ssim")
    assert among_copies == pytest.approx(1, abs=1e-5)
    assert 0 <= among_samples < 0.99


@pytest.mark.parametrize(
    ("schedule", "counts"),
    [((5, 1), [2, 6]), ((-3, 3), [4, 2]), (tf_gen.NetPicker(1, 2), [2, 4]), ("dynamic", [6, 6])],
)
def test_schedules(schedule, counts):
    arrays = arrays_of(train(quiet(), imbalanced_update=schedule).ckpt_folder)
    assert [-np.log2(arrays[key]) - 1 for key in ("beta1_power", "beta1_power_1")] == counts
    assert arrays["global_step"] == 6


def test_the_mixture_is_fitted_to_the_batch_that_the_step_trains_on():
    gan, same = quiet(), []
    fitter = tf_gen.default_mogs("map_lhs", 2, 2, "full", None, 1, False, None)

    class Watching(tf_gen.EncodingMoG):
        def update_by_batch(self, sess):
            super().update_by_batch(sess)
            held = gan.Dis(sess.graph.get_collection("local_variables")[0], is_training=False)["x"]
            same.append(np.array_equal(sess.run(held), self.last_batch))

    model = Watching(2, 2, gan, fitter, 10, 4, re_init_at_step=2, store_encodings=True)
    gan.register_mog(model, True)
    agent = train(gan, keywords={"mog_model": model}, query_step=4)
    assert same == [True] * 6
    np.testing.assert_allclose(arrays_of(agent.ckpt_folder)["mog_mu"], fitter.means_, rtol=1e-6)
    stored = np.load(f"{agent.summary_folder}/encodings_step_3.npz")
    assert {key: x.shape for key, x in stored.items()} == {
        "enc": (10, 2),
        "batch": (4, 2),
        "pi": (2,),
        "mu": (2, 2),
        "sig": (2, 2, 2),
    }


def test_a_wrong_layout_is_refused_although_every_shape_fits(flags):
    dense = {
        "input": [[3, 8, 8]],
        "code": [[2, "linear"]],
        "generator": [{"name": "l1", "out": 192, "op": "d", "out_reshape": [3, 8, 8]}],
        "discriminator": [{"name": "l1", "out": 2, "op": "d", "in_reshape": [192]}],
    }
    train(quiet(dense))
    flags.IMAGE_FORMAT, dense["input"], dense["generator"][0]["out_reshape"] = (
        "channels_last",
        [[8, 8, 3]],
        [8, 8, 3],
    )
    with pytest.raises(CheckpointError, match="made with channels_first"):
        quiet(dense).eval_sampling("toy", "run")


def test_mistakes_come_before_training(flags):
    with pytest.raises(NotImplementedError, match="repp"):
        train(quiet(loss_type="repp"))
    with pytest.raises(AttributeError, match="imbalanced_update"):
        train(quiet(), imbalanced_update=(2, 3))
    with pytest.raises(AttributeError, match="epoch"):
        train(quiet(), steps=5)
    with pytest.raises(ValueError, match="max_step"):
        train(quiet(), steps=None)
    tf_gen.my_np2tfrecord("toy", X.reshape(24, -1)[:, 1:])
    with pytest.raises(DataError, match="191 values, not 192"):
        train(quiet())
    assert not list(Path(flags.DEFAULT_OUT).rglob("*.index"))
