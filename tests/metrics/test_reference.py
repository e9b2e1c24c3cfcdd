"""DINOv2's features and the scores on them, against what the authors' own code computed."""

import json
from pathlib import Path

import numpy as np
import pytest

import tf_gen
from tf_gen.metrics import neighbours
from tf_gen.metrics.dinov2 import Dinov2
from tf_gen.metrics.protocols import DINOV2, PROTOCOLS
from tf_gen.parallel.devices import Devices

FOLDER = Path(__file__).parent.parent / "reference/metrics/dinov2"
CASE = json.loads((FOLDER / "case.json").read_text())
INPUTS, EXPECTED = dict(np.load(FOLDER / "inputs.npz")), dict(np.load(FOLDER / "expected.npz"))


def check_scores(result):
    for name in ("frechet_distance", "kernel_distance"):
        assert result[name] == pytest.approx(CASE["scores"][name], rel=1e-3)
    for name in ("precision", "recall", "density", "coverage", "authentic"):
        assert result[name] == pytest.approx(CASE["scores"][name], abs=0.03)


def features(network, images):
    return network.outputs(images, PROTOCOLS["standard"])["features"]


def test_the_pinned_weights_are_those_of_the_case():
    for name, size in (("dinov2", "large"), ("dinov2_small", "small")):
        assert vars(DINOV2[name]).items() <= CASE["weights"][size].items()


def test_features_on_two_devices_from_a_folder(small_weights):
    with Dinov2(str(small_weights.parent), devices=Devices.logical_cpus(2)) as network:
        assert network.name == "dinov2_small"
        for name in ("grey", "colour", "wide", "real"):
            found = features(network, INPUTS[name][:9])
            np.testing.assert_allclose(found, EXPECTED[f"small/{name}"][:9], atol=2e-3, rtol=0)


@pytest.mark.parametrize("block", [2048, 37])
def test_scores_of_the_authors_features(block, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", block)
    result = tf_gen.score(*({"features": EXPECTED[f"small/{name}"]} for name in ("real", "generated")))
    check_scores(result)
    assert result["protocol"]["too_small_for"] == ["frechet_distance"]


@pytest.mark.slow
@pytest.mark.usefixtures("small_weights")
def test_scores_of_the_images(command):
    for name in ("real", "generated"):
        np.save(name, INPUTS[name])
    line = "score real.npy generated.npy --network dinov2_small --save_generated out.npz --json"
    result = command("tf_gen", *line.split()).json()
    check_scores(result)
    np.testing.assert_allclose(np.load("out.npz")["features"], EXPECTED["small/generated"], atol=2e-3, rtol=0)
    assert result["protocol"].items() >= {"network": "dinov2_small", "precision": "float32"}.items()
