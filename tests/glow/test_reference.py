"""The numbers that openai/glow and pix2pix-flow computed."""

import numpy as np
import pytest

import tf_gen
from tests.support import Case, as_taken, built_training
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.checkpoints.state import read_state
from tf_gen.compat import tf
from tf_gen.models.glow import loss
from tf_gen.models.glow.layers import squeeze
from tf_gen.models.glow.steps import chain
from tf_gen.nn.randomness import Randomness
from tf_gen.optim.gradients import plain_gradients

CASES = {
    name: Case(f"glow/{name}")
    for name in ("invconv_affine_learntop", "shuffle_additive_ycond_5bit", "lu_affine")
}
JOINT = Case("glow/joint_code_last")


def load(case, **settings):
    hidden = {name: case.flags[name] for name in ("n_bits_x", "weight_y", "image_size")}
    return tf_gen.load(case.folder / "ckpt", **hidden, **settings)


def assert_nearly_same_images(case, images, key, bin_width=1):
    difference = np.abs(images.astype(int) - case.expected[key])
    assert difference.max() <= bin_width and (difference > 0).mean() <= 0.005


@pytest.fixture(scope="module", params=CASES)
def loaded(request):
    with load(CASES[request.param]) as model:
        yield CASES[request.param], model


def test_scores_and_codes(loaded):
    case, model = loaded
    x, y = case.inputs["x"], case.inputs["y"]
    for name in ("n_levels", "depth", "width", "flow_permutation", "flow_coupling", "learntop", "ycond"):
        assert getattr(model.config, name) == case.flags[name]
    case.check(model.bits_per_dim(x, y, dequantize=False), "bits_per_dim")
    found = model.statistics(x, y, 0.0)
    for key, value in (("z", found["code"]), ("bits_y", found["bits_y"]), ("pred_loss", found["pred_loss"])):
        case.check(value, key, "float_arrays")
    case.check([found[name].mean() for name in loss.STATISTICS], "stats", "float_arrays")
    noisy = model.statistics(x, y, case.inputs["noise"] * model.config.n_bins)
    case.check(noisy["bits_x"], "bits_per_dim_noise", "bits_per_dim")
    for codes in (noisy["code"], model.encode(x, y)):
        np.testing.assert_array_equal(model.decode(codes, y), case.expected["round_trip"])


def test_decoding(loaded):
    case, model = loaded
    decoded, width = model.decode_floats(case.inputs["z_in"], case.inputs["y"]), 256 // model.config.n_bins
    case.check(decoded["values"], "decoded_float", "float_arrays")
    assert_nearly_same_images(case, decoded["images"], "decoded", width)
    assert_nearly_same_images(case, model.sample(4, case.inputs["y"], temperature=0), "sample_t0", width)


def test_the_first_step(loaded):
    case, model = loaded

    def build(images):
        levels, *_ = model.network.layers(images.shape[1:3], tf.zeros([1], tf.int32))
        z, log_det = chain(levels[0][:1], squeeze(loss.dequantise(model.config, images, 0.0)), 0)
        return {"z": z, "log_det": log_det}

    found = model.run(build, images=case.inputs["x"])
    case.check(found["z"], "step_0_0_z", "float_arrays")
    start = -case.inputs["x"][0].size * np.log(model.config.n_bins)
    case.check(start + found["log_det"], "step_0_0_objective", "float_arrays")


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_averaged_weights(case):
    with load(case, weights="ema") as model:
        found = model.bits_per_dim(case.inputs["x"], case.inputs["y"], dequantize=False)
    case.check(found, "bits_per_dim_ema", "bits_per_dim")


def training_of(case, family="glow", x=None, **settings):
    flags = {**case.flags, "lu_decomposed": case.description["derived"].get("lu_decomposed", False)}
    x = case.inputs["x"] if x is None else x
    # The anchor makes the local batch the case's own, and leaves beta2 as it is.
    anchor = int(np.sqrt(len(x) * x.shape[1] ** 2 / flags["n_batch_train"]))
    return built_training(family, {**flags, "anchor_size": anchor, "dal": 0, **settings}, x, case.inputs["y"])


@pytest.mark.parametrize("case", [*CASES.values(), JOINT], ids=[*CASES, "joint"])
def test_our_checkpoint_has_the_originals_keys(case):
    pairs = np.concatenate([case.inputs["x"], case.inputs["x_B"]], axis=-1) if case is JOINT else None
    with training_of(case, "glow_joint" if case is JOINT else "glow", pairs, gradient_checkpointing=0) as (
        training,
        session,
    ):
        arrays = training.checkpoint_arrays(session)
    assert {key: (value.shape, value.dtype.name) for key, value in arrays.items()} == case.variables()


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_gradients_and_two_training_steps(mode):
    case = CASES["invconv_affine_learntop"]
    x = case.inputs["x"]
    with training_of(case, gradient_checkpointing=mode) as (training, session):
        training.restore(session, open_checkpoint(case.folder / "ckpt"))
        noise = tf.get_default_graph().get_tensor_by_name("tower_0/StatelessRandomUniform:0")
        found = loss.statistics(
            training.flows[0], tf.constant(x), None, case.inputs["train_noise_1"] * 256, mode
        )
        wanted = [variable for variable in tf.trainable_variables() if variable.op.name in case.group("grad")]
        for variable, gradient in zip(
            wanted, session.execute(plain_gradients(tf.reduce_mean(found["loss"]), wanted))
        ):
            case.check(gradient, f"grad/{variable.op.name}", "float_arrays")
        for step in (1, 2):
            feed = {training.rate: case.flags["lr"], noise: case.inputs[f"train_noise_{step}"] * 256}
            bits = training.update.run(session, feed, as_taken(training, images=x))["bits_per_dim"]
            case.check([bits, bits, 0, 1], f"train_stats_{step}", "float_arrays")
        after = read_state(session.sess, training.state)
        for name in case.group("after"):
            case.check(after[name], f"after/{name}", "after")
        case.check(
            training.model(session).bits_per_dim(x, dequantize=False), "bits_per_dim_after", "bits_per_dim"
        )


def test_data_dependent_init(monkeypatch):
    case = CASES["invconv_affine_learntop"]
    with training_of(case, gradient_checkpointing=0) as (training, session):
        checkpoint = open_checkpoint(case.folder / "ckpt")
        training.restore(session, checkpoint)
        monkeypatch.setattr(Randomness, "uniform", lambda self, site, shape, *_: tf.zeros(shape))
        training.initialise_on(session, {"images": case.inputs["x"]})
        found = read_state(session.sess, training.state)
    for name, value in found.items():
        if name in case.group("ddi"):
            case.check(value, f"ddi/{name}", "float_arrays")
        else:
            np.testing.assert_array_equal(value, checkpoint[name])


def joint_means(**changes):
    names = ("joint_train", "code_loss_type", "code_loss_fn", "code_loss_scale", "mle_loss_scale")
    pairs = np.concatenate([JOINT.inputs["x"], JOINT.inputs["x_B"]], axis=-1)
    with load(JOINT, **{**{name: JOINT.flags[name] for name in names}, **changes}) as model:
        return {
            name: x.mean()
            for name, x in model.statistics(pairs, None, np.zeros(pairs.shape, np.float32)).items()
        }


def test_joint_scores_codes_and_translations():
    with load(JOINT) as model:
        for source, target, suffix in (("A", "B", ""), ("B", "A", "_B")):
            found = model.domain(source).statistics(JOINT.inputs[f"x{suffix}"], None, 0.0)
            JOINT.check(found["bits_x"], f"bits_per_dim{suffix}", "bits_per_dim")
            JOINT.check(found["code"], f"z_{source}", "float_arrays")
            assert_nearly_same_images(
                JOINT, model.decode(found["code"], model_name=f"model_{target}"), f"{source}2{target}"
            )
    means = joint_means()
    for domain in "AB":
        figures = [means[f"loss_{domain}"], means[f"bits_x_{domain}"], 0, 1, means["code_loss"]]
        JOINT.check(figures, f"stats_{domain}", "float_arrays")


@pytest.mark.parametrize(
    ("kind", "function", "key"),
    [("code_all", "l2", "code_all"), ("B_all", "l2", "B_all_l2"), ("B_all", "l1", "B_all_l1")],
)
def test_joint_code_losses(kind, function, key):
    JOINT.check(
        joint_means(code_loss_type=kind, code_loss_fn=function)["code_loss"],
        f"code_loss_{key}",
        "float_arrays",
    )
