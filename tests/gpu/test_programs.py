"""What runs on a real GPU without being tested on one: XLA's programs and the doctor's check, here on the CPU."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.parallel.launch import MPIRUN
from tests.support import ROOT, finish, spawn, subprocess_environment
from tf_gen.compat import tf
from tf_gen.inference.exports.stablehlo import lower
from tf_gen.nn.weights import weight


def benchmark(name, *arguments):
    line = [sys.executable, ROOT / "benchmarks" / f"{name}.py", *map(str, arguments)]
    return subprocess.run(line, env=subprocess_environment(), capture_output=True, text=True)


def test_a_program_takes_its_inputs_and_then_each_weight_once():
    with tf.Graph().as_default():
        x, other = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [], "other")
        matrix, bias = weight("matrix", [3, 3], 1.0), weight("bias", [3], 1.0)
        y = x @ matrix @ matrix.read_value() + bias
        program = lower([x], [y], batch=5)
        with pytest.raises(ValueError, match="other"):
            lower([x], [y * other], batch=5)
    assert program.weights == ["bias", "matrix"]
    assert re.findall(r"%arg\d: tensor<(\w+)>", program.text)[:4] == ["5x3xf32", "3xf32", "3x3xf32"]


@pytest.mark.slow
def test_jax_reproduces_the_exported_programs(tmp_path):
    exported = benchmark("export_stablehlo", tmp_path, "--tiny")
    assert exported.returncode == 0, exported.stderr
    # One stored result is spoilt, which must be noticed.
    for suffix in ("mlir.gz", "json"):
        (tmp_path / f"spoilt.{suffix}").symlink_to(tmp_path / f"glow_tower.{suffix}")
    stored = dict(np.load(tmp_path / "glow_tower.npz"))
    np.savez(tmp_path / "spoilt.npz", **{**stored, "expected": 1.01 * stored["expected"]})
    done = benchmark("run_stablehlo", tmp_path, "--repeats", 1)
    verdicts = dict(re.findall(r"(?m)^(\w+): (\w+),", done.stdout))
    expected = {"glow_tower": "ok", "pixelcnn_sampler": "ok", "pixelcnn_tower": "ok", "spoilt": "FAILED"}
    assert (done.returncode, verdicts) == (1, expected), done.stderr


@pytest.mark.slow
def test_compiled_towers_draw_what_plain_ones_do(command):
    """These two have the normal draws, which XLA leaves to TensorFlow.

    Rounding alone moves the VAE by 2e-4 on some processors.
    """
    findings = command("tf_gen", "doctor", "--check", "mmd_gan", "vae", "--jit", "--json").json()
    for name in ("mmd_gan", "vae"):
        assert re.fullmatch(r"ok .* difference \de-0[4-9]", findings[name]["found"])


@pytest.mark.slow
def test_the_doctor_checks_across_ranks():
    status, output = finish(spawn("tf_gen", "doctor", "--check", "glow", "--json", launcher=MPIRUN))
    assert status == 0, output
    findings = json.loads(output[output.index('{"tf_gen"') :])
    assert "2 ranks (mpi4py)" in findings["check"]["found"]
    assert re.fullmatch(r"ok .* difference \de(-0[5-9]|\+00)", findings["glow"]["found"])
