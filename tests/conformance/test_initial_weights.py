"""Straight after initialisation, each variable has the mean and the spread that it has in the original.

benchmarks/initial_weights.py recorded those, pooled over eight initialisations on the same images.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support import FAMILY, ROOT, built_training
from tf_gen.cli.train import build_parser
from tf_gen.data.image_set import ImageSet

STANDARD_ERRORS = 5


def images_for(name, count, side):
    x, y = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8), np.arange(count) % 10
    x = x[..., :1] if name == "vae" else x
    if name == "glow_joint":
        x = np.concatenate([x, 255 - x], -1)
    signs = {"Bangs": y % 2 * 2 - 1, "Eyeglasses": y // 2 % 2 * 2 - 1}
    return ImageSet(x.__getitem__, count, x.shape[1:], labels=y, attributes=signs)


def faults(arrays, moments):
    """The variables that are too far from the original's, with both sides' mean and deviation."""
    found = {}
    for key, (mean, deviation) in moments.items():
        x = np.float64(arrays[key])
        # The spread is taken about the original's mean, so that it is unbiased for a variable of few values.
        spread = np.sqrt(np.mean((x - mean) ** 2))
        error = STANDARD_ERRORS * deviation / np.sqrt(x.size)
        rounding = 1e-4 * (abs(mean) + deviation) + 1e-6
        if abs(x.mean() - mean) > np.sqrt(2) * error + rounding or abs(spread - deviation) > error + rounding:
            found[key] = (x.mean(), x.std()), (mean, deviation)
    return found


@pytest.mark.parametrize("name", FAMILY)
@pytest.mark.slow
def test_every_variable_starts_as_in_the_original(name, tmp_path, monkeypatch):
    case = json.loads((ROOT / f"tests/reference/initial_weights/{name}.json").read_text())
    monkeypatch.chdir(tmp_path)
    Path("networks.json").write_text(json.dumps(case.get("networks.json")))
    kind = FAMILY[name].config
    typed = build_parser(FAMILY[name]).parse_all(case["flags"])
    settings = kind.explicit({k: x for k, x in typed.items() if k in kind.options()})
    with built_training(name, settings, images_for(name, case["count"], case["side"])) as (training, session):
        training.initialise(session)
        training.start_averages(session)
        arrays = training.checkpoint_arrays(session)
    assert arrays.keys() == case["moments"].keys()
    # Our Polyak averages start after the data-dependent initialisation, and most originals' before it.
    averaged = re.compile(r"^(?:optim_./(?=model))?(.*)/ExponentialMovingAverage$")
    moments = {key: case["moments"][averaged.sub(r"\1", key)] for key in arrays}
    assert faults(arrays, moments) == {}
    # The tolerance is narrow enough to show kernels that are a tenth too large.
    assert faults(
        {key: x * (1.1 if x.ndim > 1 and x.size > 999 else 1) for key, x in arrays.items()}, moments
    )
