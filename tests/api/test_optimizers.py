"""Which optimizer a trainer goes through: `adam_updates`, or a variant's own with its schedule."""

import contextlib
import runpy

import numpy as np
import pytest

import tf_gen
from tests.support import FAMILY, ROOT, arrays_of, assert_same_arrays, built_training, small_images
from tf_gen import extend
from tf_gen.extend import tf
from tf_gen.optim.adam import adam_state

EXAMPLE = ROOT / "examples" / "adamw.py"
PARTS = runpy.run_path(str(EXAMPLE))


def feeding(operation):
    return [operation, *operation.control_inputs]


@pytest.mark.parametrize(
    "name", ["pixelcnn", "vae", *(pytest.param(x, marks=pytest.mark.slow) for x in ("pixelsnail", "dual"))]
)
def test_each_adam_trainer_goes_through_adam_updates(name):
    x, y = small_images(12, *((28, 1) if name == "vae" else (8, 3)))
    with built_training(name, FAMILY[name].config.explicit({"preset": "tiny"}), x, y) as (training, _):
        made = []
        for operation in feeding(training.update.train_op):
            with contextlib.suppress(KeyError):
                made.append(adam_state(operation))
        (moments,) = made
        assert all(training.state[key].variable is part.variable for key, part in moments.items())


def variant(name, **parts):
    base = extend.family(name)
    fields = {field: extend.option(x, fixed=False, help=field) for field, x in SETTINGS.items()}
    config = type(
        "Config", (base.config,), {**fields, "__annotations__": {k: type(x) for k, x in SETTINGS.items()}}
    )
    return base.derive(f"own_{name}", config=config, **parts)


SETTINGS = {"adamw_decay": 0.1, "clip_norm": 0.5, "warmup_steps": 2, "cosine_steps": 8}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pixelcnn", "dual", "glow_joint", "mmd_gan", "dnagan", "vae"])
def test_a_variants_optimizer_resumes_exactly(name, trained_data, command, without_samples):
    data, settings = trained_data(name)
    family = variant(name, optimizer=PARTS["AdamW"], schedule=PARTS["schedule"])
    for folder, steps in (("whole", 2), ("parts", 1), ("parts", 2)):
        tf_gen.train(family, data, folder, preset="tiny", max_steps=steps, **settings)
    whole, parts = (
        {k: x for k, x in arrays_of(run).items() if k != "tf_gen/state"} for run in ("whole", "parts")
    )
    assert_same_arrays(parts, whole)
    assert any(key.startswith("optimizer/") and key.endswith("/v") and x.any() for key, x in whole.items())
    tf_gen.load("whole", family=family).close()


class Plain(extend.Optimizer):
    """Every weight falls by the rate. TensorFlow's own optimizers create variables too, which must be saved."""

    def apply(self, gradients, rate):
        ones = [tf.ones_like(x) for x in gradients]
        return tf.train.MomentumOptimizer(rate, 0.0).apply_gradients(zip(ones, self.parameters))


def test_the_schedule_replaces_the_familys_own(command, without_samples):
    family = variant("glow", optimizer=Plain, schedule=lambda step, config: step + 1)
    flags = {"preset": "tiny", "n_levels": 1, "depth": 1, "lr": 0.001, "checkpoint_steps": 1, "max_steps": 3}
    tf_gen.train(family, small_images()[0], "run", **flags)
    second, third = arrays_of("run", 2), arrays_of("run", 3)
    key = next(key for key in third if key.startswith("model/") and key.endswith("/b"))
    np.testing.assert_allclose(second[key] - third[key], 0.003, atol=1e-6)
    assert (third[f"optimizer/{key}/Momentum"] == 1).all()


@pytest.mark.slow
def test_the_example_learns(command, data, without_samples):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    run = tf_gen.train(EXAMPLE, data, "run", preset="tiny", warmup_steps=2, learning_rate=0.01, max_steps=12)
    assert run.history[-1]["train_bits_per_dim"] < run.history[0]["train_bits_per_dim"] - 0.3
