"""The networks, losses and training steps against the original's numbers."""

import json
import shutil
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest

import tf_gen
from tests.support import Case, arrays_of, as_taken, built_training
from tf_gen.checkpoints.checkpoint import Checkpoint, write_checkpoint
from tf_gen.compat import tf
from tf_gen.models.mmd_gan.network import from_layout, to_layout
from tf_gen.nn.randomness import Randomness


class NetworkCase(Case):
    def __init__(self, name):
        super().__init__(f"mmd_gan/{name}")
        self.prefix, self.size = self.folder / self.description["checkpoint"], self.flags["batch_size"]
        self.first = self.flags["IMAGE_FORMAT"] == "channels_first"
        self.settings = {
            "architecture": self.flags["architecture"],
            "image_format": self.flags["IMAGE_FORMAT"],
            "spectral_norm_mode": self.flags["SPECTRAL_NORM_MODE"],
            "n_class": self.flags["num_class"],
        }

    def rows(self, name, step=0):
        return self.inputs[name][step * self.size : (step + 1) * self.size] if name in self.inputs else None

    def in_layout(self, images):
        return images.transpose(0, 3, 1, 2) if self.first else images

    def gan(self, flags, **keywords):
        flags.IMAGE_FORMAT, flags.SPECTRAL_NORM_MODE = (
            self.flags["IMAGE_FORMAT"],
            self.flags["SPECTRAL_NORM_MODE"],
        )
        return tf_gen.SNGan(
            self.flags["architecture"], self.flags["num_class"], self.flags["loss_type"], **keywords
        )

    def check_after(self, arrays):
        before = arrays_of(self.prefix)
        for key, expected in self.group("after").items():
            # Its gradient is 0 in theory, so Adam magnifies rounding noise.
            if self.flags["loss_type"] == "rep" and key == "dis/l5_s/bias/bias":
                limit = 2 * self.flags["lr_list"][0] * self.flags["train_steps"]
                np.testing.assert_allclose(arrays[key], expected, atol=limit, rtol=0)
                continue
            close(self, arrays[key], f"after/{key}")
            np.testing.assert_allclose(
                arrays[key] - before[key], expected - before[key], 1e-4, 5e-6, err_msg=key
            )


def close(case, actual, key):
    limits = {name: case.tolerance[name] for name in ("rtol", "atol")}
    np.testing.assert_allclose(
        np.reshape(actual, case.expected[key].shape), case.expected[key], err_msg=key, **limits
    )


@pytest.fixture(scope="module", params=["rep_nchw", "cond_nhwc"])
def case(request):
    return NetworkCase(request.param)


def inject(monkeypatch, **sites):
    """Put the case's own draws at these sites. Each is a function that gives a tensor."""
    for original in (Randomness.normal, Randomness.uniform, Randomness.integers):

        def draw(self, site, *arguments, original=original):
            return sites[site]() if site in sites else original(self, site, *arguments)

        monkeypatch.setattr(Randomness, original.__name__, draw)


def inject_codes(monkeypatch, case):
    def of_this_step(name):
        (counter,) = tf.global_variables("global_step")
        return tf.gather(case.inputs[name].reshape(-1, case.size, case.inputs[name].shape[1]), counter - 6)

    inject(monkeypatch, codes=lambda: of_this_step("z"), labels=lambda: of_this_step("y_gen")[:, 0])


def test_layers_norms_and_penalties(case, flags, graph, monkeypatch):
    gan = case.gan(flags)
    gan.init_net()
    x = tf.constant(case.in_layout(case.rows("x") / np.float32(127.5) - 1))
    z, y, y_gen, found = tf.constant(case.rows("z")), case.rows("y"), case.rows("y_gen"), {}
    for network, start, labels in ((gan.networks.generator, z, y_gen), (gan.networks.discriminator, x, y)):
        for built, output in zip(network.layers, network.activations(from_layout(start, case.first), labels)):
            found[f"eval/{built.layer.scope}"] = to_layout(output, case.first)
    found |= {f"sigma/{scope}": sigma for scope, sigma in gan.networks.discriminator.norms.items()}
    assert not tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    for mode in ("eval", "train"):
        x_gen = found[f"{mode}/x_gen"] = gan.Gen({"x": z, "y": y_gen}, mode == "train")["x"]
        found[f"{mode}/s_x"] = gan.Dis({"x": x, "y": y}, mode == "train")["x"]
        found[f"{mode}/s_gen"] = gan.Dis({"x": x_gen, "y": y_gen}, mode == "train")["x"]
    untrained = {v.op.name for v in tf.global_variables()} - {v.op.name for v in tf.trainable_variables()}
    assert len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)) == len(untrained)
    if "u" in case.inputs:
        inject(monkeypatch, shares=lambda: tf.constant(case.inputs["u"].ravel()))
        x_gen, s_x, s_gen = (found[f"eval/{name}"] for name in ("x_gen", "s_x", "s_gen"))
        found["penalty/gradient_penalty"] = gan.gradient_penalty(x, x_gen, case.size)
        found["penalty/mmd_gradient_scale"] = gan.mmd_gradient_scale(x, s_x)
        for mode in ("fixed_g_gp", "fixed_t_gp", "rep_gp"):
            found[f"penalty/{mode}"] = gan.mmd_gradient_penalty(x, x_gen, s_x, s_gen, case.size, mode)
    weights = [name for name in case.variables() if name.startswith(("gen/", "dis/")) and "Adam" not in name]
    assert [variable.op.name for variable in tf.global_variables()] == weights
    assert found.keys() == {
        key for key in case.expected if key.startswith(("eval/", "train/", "sigma/", "penalty/"))
    }
    values, step = tf_gen.rollback(found, case.prefix.parent)
    assert step == 6
    for key, value in values.items():
        close(case, value, key)


def test_the_trainers_steps(case, monkeypatch):
    inject_codes(monkeypatch, case)
    rates = dict(zip(("lr_dis", "lr_gen"), case.flags["lr_list"]))
    settings = {**case.settings, **rates, "loss_type": case.flags["loss_type"], "batch_size": case.size}
    labels = case.inputs["y"][:, 0] if "y" in case.inputs else None
    with built_training("mmd_gan", settings, case.inputs["x"], labels) as (training, session):
        assert training.seed_from(session, Checkpoint(case.prefix)) == 6
        for step in range(case.flags["train_steps"]):
            taken = as_taken(
                training, images=case.rows("x", step), **({} if labels is None else {"labels": labels})
            )
            tower = training.built[0]
            if not step:
                gradients = session.execute(
                    tower.result.gradients, {tower.inputs[k]: x for k, x in taken[0].items()}
                )
                for network in gradients:
                    for variable, gradient in zip(tf.trainable_variables(network), gradients[network]):
                        close(case, gradient, f"grad/{variable.op.name}")
            for name, value in training.updates["dis", "gen"].run(session, taken=taken).items():
                close(case, value, f"step{step + 1}/{name}")
        arrays = training.checkpoint_arrays(session)
    assert {key: (x.shape, x.dtype.name) for key, x in arrays.items()} == case.variables()
    case.check_after(arrays)


def with_the_forks_slots(arrays):
    renamed = {
        k.replace("/Adam_0", "/Adam_dis").replace("/Adam_1", "/Adam_gen"): x for k, x in arrays.items()
    }
    assert renamed.keys() != arrays.keys()
    return renamed


@pytest.mark.parametrize("naming", [dict, with_the_forks_slots])
@pytest.mark.slow
def test_sngan_goes_on_from_either_naming(case, naming, flags, monkeypatch):
    inject_codes(monkeypatch, case)
    gan, name = case.gan(flags, do_summary=False, do_summary_image=False), case.flags["filename"]
    images = case.in_layout(case.inputs["x"])
    tf_gen.my_np2tfrecord(name, images.reshape(len(images), -1), case.inputs.get("y"))
    in_order = gan.get_data_batch
    monkeypatch.setattr(gan, "get_data_batch", lambda *a, **k: in_order(*a, shuffle_data=False, **k))
    agent = tf_gen.Agent(name, "s", load_ckpt=True)
    write_checkpoint(Path(f"{agent.save_path}-6"), naming(arrays_of(case.prefix)))
    steps = case.flags["train_steps"]
    gan.training(name, agent, len(images), case.flags["lr_list"], max_step=steps, batch_size=case.size)
    arrays = arrays_of(f"{agent.save_path}-{6 + steps}")
    assert {key: (x.shape, x.dtype.name) for key, x in arrays.items()} == case.variables()
    case.check_after(arrays)


def test_the_trainer_goes_on_from_either_naming(command):
    case, ends = NetworkCase("rep_nchw"), []
    np.save("images.npy", case.inputs["x"])
    Path("net.json").write_text(json.dumps(case.flags["architecture"]))
    for naming, slots in ((dict, "fork"), (with_the_forks_slots, "upstream")):
        write_checkpoint(Path(slots, "cifar.ckpt-6"), naming(arrays_of(case.prefix)))
        flags = ["--data", "images.npy", "--architecture", "net.json", "-bs", 4, "--max_steps", 8]
        command("train_mmd_gan", *flags, "--run_dir", slots, "--slot_names", slots)
        ends.append(arrays_of(slots))
    assert ends[0]["global_step"] == 8
    np.testing.assert_equal(ends[0], with_the_forks_slots(ends[1]))


def test_sprite_and_loaded_model(case, flags):
    name, labels = case.flags["filename"], case.rows("y_gen")
    ckpt_folder, summary_folder, _ = tf_gen.prepare_folder(name, "s")
    shutil.copytree(case.prefix.parent, ckpt_folder, dirs_exist_ok=True)
    images = case.gan(flags).eval_sampling(
        name, "s", (2, case.size // 2), code_x=case.rows("z"), code_y=labels
    )
    close(case, images, "eval/x_gen")
    written = imageio.imread(f"{summary_folder}/{name}_g_s_6_0.png")
    assert np.abs(written.astype(int) - case.expected["sprite"]).max() <= 1
    with tf_gen.load(case.prefix, architecture=case.flags["architecture"]) as model:
        assert (model.family, model.step) == ("mmd_gan", 6)
        close(case, case.in_layout(model.generate(case.rows("z"), labels)), "eval/x_gen")
        close(case, model.discriminate(case.rows("x"), case.rows("y")), "eval/s_x")


LOSSES = Case("mmd_gan/losses")


@pytest.mark.parametrize("entry", LOSSES.flags["entries"])
def test_losses_and_their_gradients(entry, graph, monkeypatch):
    inject(monkeypatch, coin=lambda: tf.constant(LOSSES.inputs["u"]))
    g, r = (tf.constant(LOSSES.inputs[name]) for name in ("score_gen", "score_data"))
    gen, dis = tf_gen.GANLoss()(g, r, batch_size=12, d=4, **LOSSES.flags["entries"][entry])
    found = {"loss_gen": gen, "loss_dis": dis, "dgen_dscore_gen": tf.gradients(gen, g)[0]}
    found["ddis_dscore_gen"], found["ddis_dscore_data"] = tf.gradients(dis, [g, r])
    state = {f"after/{variable.op.name}": variable for variable in tf.global_variables()}
    with tf_gen.MySession() as session:
        session.run(
            [variable.assign(0.3 if key.endswith("prob") else 0.5) for key, variable in state.items()]
        )
        values = {**session.run_m_times(found, max_iter=1), **session.run(state)}
    assert values.keys() == LOSSES.group(entry).keys()
    for key, value in values.items():
        close(LOSSES, value, f"{entry}/{key}")


RUN_API = Case("mmd_gan/run_api")


@pytest.mark.parametrize("key", ["mle", "map", "nowlan", "nowlan_map"])
def test_mixture_fits(key):
    do_map = key.endswith("map")
    mixture = tf_gen.NowlanMoG(3, 2, 0.9, do_map) if "nowlan" in key else tf_gen.NumpyMAPMoG(3, 2, do_map)
    mixture.weights_, mixture.means_, mixture.covariances_ = (
        RUN_API.inputs[x] for x in ("pi0", "mu0", "sigma0")
    )
    for batch in RUN_API.inputs["enc"]:
        mixture.fit(batch)
    for name, value in zip(("pi", "mu", "sigma"), (mixture.weights_, mixture.means_, mixture.covariances_)):
        close(RUN_API, value, f"mog_{key}/{name}")
