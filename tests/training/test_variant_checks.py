"""The checks before a variant trains: our families pass them, and each kind of wrong variant fails them."""

import runpy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import tf_gen
from tests.support import FAMILY, ROOT, arrays_of, log_of, relative_distance, small_images
from tf_gen import extend
from tf_gen.errors import SettingError
from tf_gen.extend import tf
from tf_gen.inference.exports.writing import export
from tf_gen.nn.causal import Reach
from tf_gen.training.variant_checks import VariantError, check_variant

SOFTMAX, REALNVP = (ROOT / "examples" / f"{name}.py" for name in ("softmax_pixelcnn", "realnvp_coupling"))
Softmax, RealNvp = runpy.run_path(str(SOFTMAX))["Softmax"], runpy.run_path(str(REALNVP))["RealNvp"]
PIXELCNN, GLOW, VAE = (FAMILY[name] for name in ("pixelcnn", "glow", "vae"))
slow = pytest.mark.slow


@pytest.fixture
def check(trained_data):
    def check(name, settings=(), **parts):
        family = FAMILY[name].derive("mine", **parts)
        data, own = trained_data(name)
        typed = {"preset": "tiny", "data": data, **own, **dict(settings)}
        reader = family.model.DATA(family.config.of(family.config.explicit(typed)))
        data = reader.for_training()
        check_variant(family.training, reader.config_for(data), data)

    return check


@pytest.mark.parametrize("name", [x if x == "glow" else pytest.param(x, marks=slow) for x in FAMILY])
def test_our_families_pass(name, check):
    check(name)


@slow
@pytest.mark.parametrize("model", ["conv_vae", "bidirectional", "mse_vae", "binary_pixelcnn"])
def test_the_other_vaes_pass(model, check):
    sizes = {"data": "sample", "img_size": 8, "network_type": "large"} if model == "mse_vae" else {}
    check("vae", {"model": model, "reg_type": "kld", **sizes})


def with_features(change):
    """A PixelCNN++ of one layer, whose features are then changed."""

    class Network(PIXELCNN.network):
        def features(self, layers, image):
            return change(layers, image, layers.ops.down(layers.conv(image, 4, Reach.CENTRED)))

    return {"network": Network}


def mapped(function):
    return with_features(lambda layers, _, x: layers.ops.map(function, x))


def behind_a_closed_gate(layers, image, x):
    rounded = layers.ops.map(lambda t: tf.stop_gradient(tf.round(t)), image)
    return x + layers.weight("gate", [1], 0.0) * layers.dense(rounded, 4)


def to_the_right(layers, image, x):
    return x + layers.conv(image, 4, Reach.CENTRED, size=(1, 3))


def with_a_spare_weight(factor):
    return with_features(lambda layers, _, x: x + factor(layers.weight("spare", [4], 1.0)))


class WithoutBlocks(with_features(lambda _, __, x: x)["network"]):
    def block(self, layers, x, reach, side):
        return x


class Misspelt(with_features(lambda _, __, x: x)["network"]):
    def blocks(self, layers, x, reach, side):
        return x


class Unnormalised(Softmax):
    def level_log_prob(self, level, logits):
        return super().level_log_prob(level, logits) + 0.01


class DrawsTheLeastLikely(Softmax):
    def draw_level(self, logits, uniforms, temperature):
        return super().draw_level(-logits, uniforms, temperature)


class SeesItsOwnColour(Softmax):
    def output(self, layers, features, parts, noise):
        return super().output(layers, features, parts[::-1], noise)


ONE_LAYER = with_features(lambda _, __, x: x)
AUTOREGRESSIVE = {
    "its own pixel": (
        with_features(lambda layers, image, x: x + layers.dense(image, 4)),
        r"\(0, 0\) depends on itself",
    ),
    "a gate that starts closed": (with_features(behind_a_closed_gate), "depends on itself"),
    "a kernel that is not shifted": (
        with_features(to_the_right),
        r"\(0, 0\) depends on pixel \(0, 1\), which comes later",
    ),
    "instance norm": (mapped(lambda x: x - tf.reduce_mean(x, [1, 2], True)), "which comes later"),
    "batch norm": (mapped(lambda x: x - tf.reduce_mean(x, 0, True)), "other images of its batch"),
    "stateful noise": (mapped(lambda x: x + tf.random_normal(tf.shape(x))), "two passes"),
    "a plain operation": (with_features(lambda _, __, x: tf.tanh(x)), "cached sampler cannot run"),
    "a map over rows": (mapped(lambda x: tf.cumsum(x, 1)), "cached sampler differs from the full pass"),
    "a stopped gradient": (with_a_spare_weight(tf.stop_gradient), "spare_0 would never be trained"),
    "a zero gradient": (with_a_spare_weight(lambda x: 0 * x), "spare_0 .* gradient is zero"),
    "a block never used": ({"network": WithoutBlocks}, "WithoutBlocks.block would never be called"),
    "a misspelt method": ({"network": Misspelt}, "Did you mean block"),
    "too much mass": ({**ONE_LAYER, "head": Unnormalised}, "sum to 1.03"),
    "wrong draws": ({**ONE_LAYER, "head": DrawsTheLeastLikely}, "do not follow its probabilities"),
    "a later colour": ({**ONE_LAYER, "head": SeesItsOwnColour}, "colour 1 of .* depends on colour 2 of"),
}


@pytest.mark.parametrize("fault", AUTOREGRESSIVE)
def test_a_wrong_autoregressive_variant_fails(fault, check):
    parts, words = AUTOREGRESSIVE[fault]
    with pytest.raises(VariantError, match=words):
        check("pixelcnn", **parts)


class NoLogDet(RealNvp):
    def forward(self, x, parameters, gain):
        return super().forward(x, parameters, gain)[0], tf.zeros_like(x)


class BatchMean(RealNvp):
    def forward(self, x, parameters, gain):
        y, log_scale = super().forward(x, parameters, gain)
        return y, tf.zeros_like(x) + tf.reduce_mean(log_scale, 0)


class WrongOrder(RealNvp):
    def inverse(self, y, parameters, gain):
        return y * tf.exp(-gain * tf.tanh(parameters[1])) - parameters[0]


class ClipsOneWay(RealNvp):
    def forward(self, x, parameters, gain):
        return super().forward(x, [tf.clip_by_value(parameters[0], -2.5, 2.5), parameters[1]], gain)


class Doubling(NamedTuple):
    """A mixing of the channels that keeps its change of volume to itself."""

    layer: Any

    def log_det(self):
        return self.layer.log_det()

    def __call__(self, x):
        return 2 * self.layer(x)

    def inverse(self, y):
        return self.layer.inverse(y / 2)


class DoublingFlow(GLOW.network):
    def step(self, channels):
        step = super().step(channels)
        return step._replace(mixing=Doubling(step.mixing))


class ShrinkingFlow(GLOW.network):
    def encode(self, x, *arguments, **keywords):
        return super().encode(x / 2, *arguments, **keywords)

    def decode(self, *arguments):
        return 2 * super().decode(*arguments)


class CouplingAsAMethod(GLOW.network):
    def coupling(self, x, parameters):
        return x


FLOWS = {
    "no log-determinant": ({"coupling": NoLogDet}, "in step 0 of level 0, the log-determinant is given as"),
    "a wrong inverse": ({"coupling": WrongOrder}, "in step 0 of level 0, decoding does not invert"),
    "a mean over the batch": ({"coupling": BatchMean}, "other images of its batch"),
    "a clip on one side": ({"coupling": ClipsOneWay}, "in ClipsOneWay, .* decoding does not invert"),
    "a layer's volume": ({"network": DoublingFlow}, "in step 0 of level 0, the log-determinant"),
    "the input's volume": ({"network": ShrinkingFlow}, "Jacobian's is .* No single step"),
    "a method of no use": ({"network": CouplingAsAMethod}, "coupling would never be called"),
}


@pytest.mark.parametrize("fault", FLOWS)
def test_a_wrong_flow_fails(fault, check):
    parts, words = FLOWS[fault]
    with pytest.raises(VariantError, match=words):
        check("glow", {"depth": 1, "gradient_checkpointing": 0}, **parts)


@slow
def test_rounding_does_not_fail_a_deep_flow_with_an_unbounded_scale(check):
    class Exponential(extend.Coupling):
        def forward(self, x, parameters):
            return x * tf.exp(parameters[1]) + parameters[0], parameters[1]

        def inverse(self, y, parameters):
            return (y - parameters[0]) * tf.exp(-parameters[1])

    check("glow", {"depth": 32, "n_levels": 3, "width": 512, "flow_permutation": 2}, coupling=Exponential)


def test_a_step_that_replaces_the_whole_map_is_used_in_training(check):
    class Network(GLOW.network):
        def step(self, channels):
            step = super().step(channels)

            class Squashed(type(step)):
                def __call__(self, x):
                    y, log_det = super().__call__(x)
                    return tf.sinh(y), log_det + tf.reduce_sum(tf.log(tf.cosh(y)), axis=[1, 2, 3])

                def inverse(self, y):
                    return super().inverse(tf.asinh(y))

            return Squashed(*step)

    check("glow", {"depth": 1, "gradient_checkpointing": 2}, network=Network)


class SeesHiddenPixels(VAE.network):
    def context(self, x, *arguments):
        return super().context(x, *arguments) + x


class IgnoresTheMask(VAE.network):
    def encode(self, x, input_masks, *arguments):
        return super().encode(x, tf.ones_like(input_masks), *arguments)


class OutsideTheScopes(FAMILY["mmd_gan"].network):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        generator, gain = self.generator, extend.template("mine")(extend.weight, "gain", [1], 1.0)
        self.generator = lambda *inputs, **options: generator(*inputs, **options) * gain


class SpareKernel(FAMILY["genegan"].network):
    def encoder(self, images):
        extend.weight("spare/W", [1, 1, 3, 3], 1.0)
        return super().encoder(images)


@slow
@pytest.mark.parametrize(
    ("name", "settings", "network", "words"),
    [
        ("vae", {"model": "conv_vae"}, SeesHiddenPixels, "depends on itself"),
        ("vae", {"model": "conv_vae"}, IgnoresTheMask, "encoder sees pixels"),
        ("mmd_gan", {}, OutsideTheScopes, "no optimizer trains the variable mine/gain"),
        ("genegan", {}, SpareKernel, "spare/W would never be trained"),
    ],
)
def test_a_wrong_variant_of_another_family_fails(name, settings, network, words, check):
    with pytest.raises(VariantError, match=words):
        check(name, settings, network=network)


def test_a_part_that_the_family_cannot_use_is_refused(check):
    for name, parts, words in [
        ("glow", {"head": Softmax}, "has no head"),
        ("vae", {"coupling": RealNvp}, "has no coupling"),
        ("pixelcnn", {"head": RealNvp}, "subclass of extend.Head"),
        ("pixelcnn", {"head": extend.Head}, "lacks draw_level and level_log_prob and PARAMETERS"),
    ]:
        with pytest.raises(SettingError, match=words):
            FAMILY[name].derive("mine", **parts)
    with pytest.raises(SettingError, match="Softmax would never be called"):
        check("pixelcnn", {"energy_distance": True}, head=Softmax)


def test_the_command_refuses_a_wrong_variant_and_writes_nothing(command, trained_data):
    Path("mine.py").write_text(REALNVP.read_text().replace("+ shift, log_scale", "+ shift, -log_scale"))
    flags = ("--preset", "tiny", "--data", trained_data("glow")[0], "--n_levels", 1, "--depth", 1)
    assert "realnvp_glow fails a check" in command.refuses("tf_gen", "train", "mine.py", *flags)


@slow
def test_the_softmax_head_learns_and_samples(command, trained_data, without_samples):
    flags = ("--preset", "tiny", "--data", trained_data("pixelcnn")[0], "--run_dir", "run")
    command("tf_gen", "train", SOFTMAX, *flags)
    losses = [line["train_bits_per_dim"] for line in log_of("run")]
    assert losses[-1] < losses[0] - 1
    with tf_gen.load("run", family=SOFTMAX) as model:
        np.testing.assert_array_equal(model.sample(2), model.sample(2, method="naive"))


@slow
@pytest.mark.parametrize(
    ("form", "runtime"), [("saved_model", "tensorflow"), ("onnx", "tf2onnx"), ("stablehlo", "jax")]
)
def test_the_softmax_head_is_exported(form, runtime, tmp_path):
    """Each export is run, and refused if it differs from the model."""
    pytest.importorskip(runtime)
    family = PIXELCNN.derive("mine", **ONE_LAYER, head=Softmax)
    with family.model(family.config(channels=3, image_shape=(8, 8, 3)), {}) as model:
        random, shapes = np.random.default_rng(0), model.variable_shapes()
        model.set_weights({name: random.standard_normal(x, np.float32) for name, x in shapes.items()})
        assert export(model, tmp_path / form, form)
        greedy = model.sample(1, temperature=0)
        np.testing.assert_allclose(model.as_module().sample(1, temperature=0.0), greedy, atol=0.01)


@slow
def test_one_coupling_serves_every_memory_mode_and_the_inverse(command, trained_data, without_samples):
    flags = ("--preset", "tiny", "--data", trained_data("glow")[0], "--n_levels", 1, "--epochs_warmup", 0)
    for mode in range(3):
        line = (*flags, "--max_steps", 4, "--gradient_checkpointing", mode, "--run_dir", mode)
        command("tf_gen", "train", REALNVP, *line)
    weights = [
        [x for key, x in arrays_of(str(mode)).items() if key.startswith("model/")] for mode in range(3)
    ]
    assert max(relative_distance(own, weights[0]) for own in weights[1:]) < 1e-3
    with tf_gen.load("2", family=REALNVP) as model:
        assert (model.arrays["model/0/0/coupling/gain"] != 1).all()
        x = small_images(3)[0]
        np.testing.assert_array_equal(model.decode(model.encode(x)), x)
