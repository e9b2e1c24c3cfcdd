"""Families of a user's own: the two examples, a variant of each of ours, and the mistakes that authors make."""

import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import tf_gen
from tests.support import FAMILY, ROOT, arrays_of, log_of
from tf_gen import extend
from tf_gen.checkpoints.checkpoint import open_checkpoint, write_checkpoint
from tf_gen.cli.train import run_trainer
from tf_gen.extend import tf

SCALED, DENOISER = (ROOT / "examples" / f"{name}.py" for name in ("scaled_pixelcnn", "denoiser"))


@pytest.mark.parametrize(
    ("example", "most"),
    [("scaled_pixelcnn", 40), ("softmax_pixelcnn", 40), ("realnvp_coupling", 40), ("denoiser", 60)],
)
def test_an_example_is_short_and_uses_public_names_only(example, most):
    lines = (ROOT / "examples" / f"{example}.py").read_text().splitlines()
    imports = {line for line in lines if line.startswith(("import tf_gen", "from tf_gen"))}
    assert len(lines) < most and imports <= {"from tf_gen import extend", "from tf_gen.extend import tf"}


@pytest.mark.slow
def test_a_variant_starts_from_its_base_and_is_never_taken_for_it(trained, command, without_samples):
    base, line = trained("pixelcnn"), ("--json",)
    started = command("tf_gen", "train", SCALED, *base.flags, "--init_from", base.folder, "--max_steps", 0)
    assert "start afresh: model/scale_0, " in started.err
    run = Path("runs/scaled_pixelcnn")
    scored = command("tf_gen", "evaluate", run, "--family", SCALED, *line).json()
    expected = log_of(base.folder)[-1]["test_bits_per_dim"]
    assert (scored["family"], scored["bits_per_dim"]) == (
        "scaled_pixelcnn",
        pytest.approx(expected, abs=1e-5),
    )
    for model in (run, run / "params_sample.ckpt"):
        assert "--family" in command.refuses("tf_gen", "evaluate", model, *line)
    assert "but of scaled_pixelcnn" in command.refuses("tf_gen", "sample", run, "--family", "pixelcnn")
    assert "but of pixelcnn" in command.refuses("tf_gen", "sample", base.folder, "--family", SCALED)
    assert "holds a run of scaled_pixelcnn" in command.refuses("train_pixelcnn", *base.flags, "-o", run)


@pytest.mark.slow
def test_a_variant_gets_the_cached_sampler(trained, command, without_samples):
    command("tf_gen", "train", SCALED, *trained("pixelcnn").flags, "--first_scale", 0.3, "--run_dir", "run")
    with tf_gen.load("run", family=SCALED) as model:
        assert 0.2 < model.arrays["model/scale_0"].mean() < 0.4
        np.testing.assert_allclose(model.sample(2), model.sample(2, method="naive"), atol=1)


@pytest.mark.slow
def test_a_new_model_learns_and_gets_the_subcommands(trained_data, command):
    flags = ("--preset", "tiny", "--data", trained_data("denoiser")[0], "--width", 4, "--learning_rate", 0.01)
    shutil.copy(DENOISER, "mine.py")
    command("tf_gen", "train", "mine.py", *flags)
    scores = [line["test_loss"] for line in log_of("runs/denoiser") if "test_loss" in line]
    assert scores[-1] < scores[0] and Path("runs/denoiser/samples/step-00000030.png").exists()
    mine = ("--family", "mine.py")
    answer = command("tf_gen", "evaluate", "runs/denoiser", *mine, "--batch_size", 2, "--json").json()
    assert answer["loss"] == pytest.approx(scores[-1])
    command("tf_gen", "export", "runs/denoiser", "small", *mine)
    assert command("tf_gen", "inspect", "small", *mine, "--json").json()["settings"]["width"] == 4
    assert "--width is 5" in command.refuses("tf_gen", "sample", "small", *mine, "--width", 5)


@pytest.mark.slow
def test_a_variant_is_known_by_its_outputs_and_not_by_its_text(trained, command, without_samples):
    text, flags = SCALED.read_text(), (*trained("pixelcnn").flags, "--run_dir", "run")
    command("tf_gen", "train", SCALED, *flags)
    command("tf_gen", "export", "run", "small", "--family", SCALED)
    Path("commented.py").write_text(f"# A remark.\n{text}")
    command("tf_gen", "export", "small", "again", "--family", "commented.py")
    assert text.count("* branch") == 1
    Path("edited.py").write_text(text.replace("* branch", "* branch * 1.01"))
    for line in (["evaluate", "run"], ["export", "run", "copy"], ["sample", "small"]):
        assert "code of scaled_pixelcnn has changed" in command.refuses(
            "tf_gen", *line, "--family", "edited.py"
        )
    assert "has changed" in command.refuses("tf_gen", "train", "edited.py", *flags, "--max_steps", 3)


def test_a_variant_of_format_1_is_known_by_its_text(trained_data, command):
    Path("mine.py").write_text(DENOISER.read_text())
    command(
        "tf_gen", "train", "mine.py", "--data", trained_data("denoiser")[0], "--width", 2, "--max_steps", 0
    )
    state = open_checkpoint("runs/denoiser").state
    state = {key: state[key] for key in ("family", "step", "settings", "data")}
    write_checkpoint(
        Path("old/model.ckpt"),
        arrays_of("runs/denoiser"),
        {**state, "format": 1, "source": extend.family("mine.py").config.SOURCE},
    )
    tf_gen.load("old", family="mine.py").close()
    Path("edited.py").write_text(f"# A remark.\n{DENOISER.read_text()}")
    assert "--same_code" in command.refuses("tf_gen", "export", "old", "copy", "--family", "edited.py")
    command("tf_gen", "export", "old", "copy", "--family", "edited.py", "--same_code")


def test_an_installed_package_offers_its_family(trained_data, command, tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "lab-1.dist-info").mkdir(parents=True)
    (site / "lab-1.dist-info" / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (site / "lab-1.dist-info" / "entry_points.txt").write_text("[tf_gen.families]\ndenoiser = lab:FAMILY\n")
    shutil.copy(DENOISER, site / "lab.py")
    monkeypatch.syspath_prepend(site)
    command(
        "tf_gen", "train", "denoiser", "--data", trained_data("denoiser")[0], "--width", 2, "--max_steps", 0
    )
    assert (
        command("tf_gen", "inspect", "runs/denoiser", "--width", 2, "--json").json()["family"] == "denoiser"
    )
    del sys.modules["lab"]


def test_a_checkpoint_cannot_choose_code_to_run(command, trained):
    Path("trap.py").write_text("open('ran', 'w')")
    state = {**open_checkpoint(trained("glow").folder).state, "family": "trap.py"}
    write_checkpoint(Path("given/model.ckpt"), arrays_of(trained("glow").folder), state)
    assert "--family" in command.refuses("tf_gen", "inspect", "given")


def gain(scope):
    return extend.template(scope)(extend.weight, "gain", [1], 1.0)


def varied_network(name):
    """Each gives the family's first network one more weight."""
    base = FAMILY[name].network

    class Autoregressive(base):
        def block(self, layers, x, reach, side):
            return super().block(layers, x, reach, side) * layers.weight("gain", [1], 1.0)

    class Flow(base):
        def step(self, channels):
            step = super().step(channels)
            return step._replace(second=Gained(step.second, extend.weight("gain", [1], 1.0)))

    class GanLosses(base):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            generator = self.generator
            self.generator = lambda *inputs, **how: generator(*inputs, **how) * gain("gen/mine")

    class Swap(base):
        def encoder(self, images):
            return super().encoder(images) * extend.weight("gain", [1], 1.0)

    class Vae(base):
        def context(self, *arguments):
            return super().context(*arguments) * self.shared("mine", lambda: extend.weight("gain", [1], 1.0))

    kinds = {
        "glow": Flow,
        "glow_joint": Flow,
        "mmd_gan": GanLosses,
        "genegan": Swap,
        "dnagan": Swap,
        "vae": Vae,
    }
    return kinds.get(name, Autoregressive)


class Gained(NamedTuple):
    layer: Any
    gain: Any

    def __call__(self, x):
        return self.layer(x) * self.gain


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILY)
def test_every_familys_network_loss_and_flags_can_be_changed(name, trained, command, without_samples):
    base, stock = trained(name), extend.family(name)
    descended = {"dual": "cost_L2I", "mmd_gan": "loss_gen", "genegan": "loss_G", "dnagan": "loss_G"}.get(
        name, "loss"
    )

    class Config(stock.config):
        pull: float = extend.option(0.0, help="towards a large gain")

    def loss(terms):
        gains = tf.add_n(
            [tf.reduce_sum(x) for x in tf.trainable_variables() if x.op.name.split("/")[-1][:4] == "gain"]
        )
        return {descended: getattr(terms, descended) - terms.config.pull * gains, "gains": gains}

    mine = stock.derive("mine", network=varied_network(name), loss=loss, config=Config)
    flags = (*base.flags, "--init_from", base.folder, "--pull", 1e6, "--max_steps", 3)
    assert run_trainer(mine, [str(flag) for flag in flags]) == 0
    logged = [line["train_gains"] for line in log_of("runs/mine")]
    assert logged[0] == round(logged[0]) and logged[2] > logged[0]
    with tf_gen.load("runs/mine", family=mine, weights="raw") as model:
        gains = [x for key, x in model.arrays.items() if key.split("/")[-1].startswith("gain")]
        assert model.config.pull == 1e6 and gains and all(x > 1 for x in gains) and not model.unused_variables
    assert "--family" in command.refuses("tf_gen", "evaluate", "runs/mine")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("FAMILY =", "OTHER =", "FAMILY in mine.py must be"),
        ('"denoiser"', '"glow"', "already a family called glow"),
        ('"denoiser"', '"my/model"', "letters, digits and _"),
        ("(extend.Definition)", "", "subclass of extend.Definition"),
        (", axis=[1, 2, 3])", ")", "one value for each image"),
        ("/ 127.5 - 1", '/ extend.weight("stray", [], 127.5)', "creates the variable stray"),
    ],
)
def test_an_authors_mistakes_are_named(before, after, words, command, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("mine.py").write_text(DENOISER.read_text().replace(before, after))
    assert words in command.refuses("tf_gen", "train", "mine.py", "--preset", "tiny")


def test_train_takes_our_families_by_name(command):
    line = ("--preset", "tiny", "--dry_run")
    assert command("tf_gen", "train", "glow", *line).out == command("train_glow", *line).out
    assert "Did you mean pixelcnn?" in command.refuses("tf_gen", "train", "pixlcnn")
    assert "gone.py does not exist" in command.refuses("tf_gen", "train", "gone.py")


@pytest.mark.slow
def test_the_suite_catches_randomness_that_a_resume_cannot_repeat(trained_data, tmp_path):
    stateful = DENOISER.read_text().replace(
        'random.normal("noise", clean.shape)', "tf.random_normal(clean.shape)"
    )
    (tmp_path / "mine.py").write_text(stateful)
    suite = tf_gen.conformance.Suite(
        tmp_path / "mine.py", tmp_path, data=trained_data("denoiser")[0], width=2
    )
    with pytest.raises(AssertionError, match="A resumed run has other variables"):
        suite.kill_and_resume()
