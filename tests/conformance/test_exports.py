"""Exports that run without tf_gen: in TensorFlow alone, in onnxruntime and in JAX."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tf_gen
from tests.conformance.test_module import images_for, main_method
from tests.support import FAMILY

pytestmark = pytest.mark.slow
WITHOUT_TF_GEN = """
import sys
sys.modules["tf_gen"] = None
import numpy as np, tensorflow as tf
for family in sys.argv[1:]:
    loaded, given = tf.saved_model.load(family), dict(np.load(family + " given.npz"))
    x, y = tf.constant(given.pop("x")), given
    with tf.GradientTape() as tape:
        tape.watch(x)
        nats = loaded.log_prob(x, **y)
    served = loaded.signatures["serving_default"](x=x, **y)["log_prob"]
    greedy = loaded.sample(3, 0, temperature=0.0, **y)
    np.savez(family + " found.npz", nats=nats, served=served, gradient=tape.gradient(nats, x), greedy=greedy)
"""
IN_JAX = """
import sys
sys.modules["tensorflow"] = None
import jax, numpy as np
from jax.extend.backend import get_backend
jax.config.update("jax_enable_x64", True)
arguments = jax.device_put([*np.load("given.npz").values(), *np.load(sys.argv[1] + ".npz").values()])
program = get_backend().compile_and_load(open(sys.argv[1]).read(), jax.devices()[:1])
np.save("found.npy", program.execute(arguments)[0])
"""


def run_alone(program, *arguments):
    ended = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_a_saved_model_scores_differentiates_and_samples_without_tf_gen(trained, command):
    expected = {}
    for family in ("glow", "pixelcnn"):
        told = command("tf_gen", "export", trained(family).folder, family, "--format", "saved_model").out
        assert "x: float32 [N, 8, 8, 3], images, NHWC, on the scale 0..255" in told
        with tf_gen.load(trained(family).folder) as model:
            x, y = np.float32(images_for(model)), {"y": np.int32([0, 1, 2])} if model.classes else {}
            np.savez(f"{family} given.npz", x=x, **y)
            expected[family] = (
                model.log_prob(x, **y),
                model.log_prob_grad(x, **y),
                model.sample(3, temperature=0, **y),
            )
    run_alone(WITHOUT_TF_GEN, *expected)
    for family, (nats, gradient, greedy) in expected.items():
        found = np.load(f"{family} found.npz")
        np.testing.assert_allclose([found["nats"], found["served"]], [nats, nats], rtol=1e-6)
        np.testing.assert_allclose(found["gradient"], gradient, rtol=1e-3, atol=1e-5)
        np.testing.assert_allclose(found["greedy"].clip(0, 255), greedy, atol=0.51)


@pytest.mark.parametrize("family", FAMILY)
def test_onnx(family, trained, command):
    result = command("tf_gen", "export", trained(family).folder, "out/model.onnx")
    with tf_gen.load(trained(family).folder) as model:
        (name, given, y, expected, _), names = main_method(model), model.tensor_methods().names
    feed = {"z" if name == "generate" else "x": given[:2], **{key: np.int32(x[:2]) for key, x in y.items()}}
    (found,) = onnxruntime.InferenceSession("out/model.onnx").run([name], feed)
    np.testing.assert_allclose(found, expected[:2], rtol=0, atol=1e-4 * np.abs(expected).max())
    for other in names[1:]:
        assert Path(f"out/model.{other}.onnx").exists() != (f"{other} cannot be exported: " in result.err)
    assert Path("out/model.decode.onnx").exists() == (family in ("glow", "glow_joint", "genegan", "dnagan"))


@pytest.mark.parametrize(
    ("family", "method"), [("glow", ()), ("pixelcnn", ()), ("mmd_gan", ("--method", "generate"))]
)
def test_stablehlo(family, method, trained, command):
    command("tf_gen", "export", trained(family).folder, "model.mlir", "--batch_size", 3, *method)
    with tf_gen.load(trained(family).folder) as model:
        _, given, y, expected, limit = main_method(model)
    np.savez("given.npz", given, *map(np.int32, y.values()))
    run_alone(IN_JAX, "model.mlir")
    np.testing.assert_allclose(np.load("found.npy"), expected, rtol=0, atol=limit)
    assert Path("model.sample.mlir").exists() == (not method)


def test_an_export_that_disagrees_or_cannot_be_made_leaves_nothing(trained, command, monkeypatch):
    line = ("tf_gen", "export", trained("glow").folder)
    assert "seed as an input" in command.refuses(*line, "x.onnx", "--method", "sample")
    assert "one of log_prob, encode" in command.refuses(*line, "x.onnx", "--method", "generate")
    assert "named like onnx" in command.refuses(*line, "x.onnx", "--format", "saved_model")
    running = onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: [1.001 * running(*given)[0]])
    assert "differs from the model's by 1.0e-03" in command.refuses(*line, "x.onnx")
