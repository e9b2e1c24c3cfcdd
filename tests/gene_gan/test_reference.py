"""Both reference cases: through the library faces, through the commands' training, and through `tf_gen.load`."""

import zlib

import numpy as np
import pytest

import tf_gen
from tests.support import Case, as_taken, built_training
from tf_gen.checkpoints.checkpoint import write_checkpoint
from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import tf
from tf_gen.data.alignment import alignment_matrix
from tf_gen.data.image_set import ImageSet
from tf_gen.legacy import dnagan, genegan
from tf_gen.models.gene_gan import loss as gene_gan_loss
from tf_gen.optim.packing import by_name

IMAGES, NUMBERS, MOVING = (
    {"rtol": 0, "atol": 0.02},
    {"rtol": 1e-3, "atol": 1e-4},
    {"rtol": 1e-3, "atol": 2e-3},
)


def value_of(name, shape):
    last = name.rpartition("/")[2]
    if last.startswith("RMSProp"):
        return np.full(shape, last == "RMSProp", np.float32)
    n = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    rules = {"W": lambda: 0.02 * n, "gamma": lambda: 1 + 0.1 * n, "moving_variance": lambda: np.exp(0.2 * n)}
    return rules.get(last, lambda: 0.1 * n)().astype(np.float32)


class SwapCase(Case):
    def __init__(self, name):
        super().__init__(f"gene_gan/{name}")
        self.is_dna, x = name != "genegan", self.inputs["x"]
        self.arrays = {name: value_of(name, shape) for name, (shape, _) in self.variables().items()}
        self.batches = {"Ax_0": x[0:2], "Be_0": x[2:4]}
        y = (
            self.inputs["y"].astype(np.float32)
            if self.is_dna
            else np.array([[1], [1], [-1], [-1]], np.float32)
        )
        if self.is_dna:
            self.batches |= {"Ax_1": x[4:6], "Be_1": x[6:8]}
        self.batches |= {f"label_{key}": y[2 * i : 2 * i + 2] for i, key in enumerate(self.batches)}
        self.images = ImageSet(
            x.__getitem__, len(y), x.shape[1:], None, dict(zip(("Bangs", "Eyeglasses"), y.T))
        )

    def model(self, is_train):
        sizes = {"is_train": is_train, "nhwc": self.flags["nhwc"]}
        return dnagan.Model(self.flags["attributes"], **sizes) if self.is_dna else genegan.Model(**sizes)

    def near(self, actual, key, limits):
        expected = self.expected[key]
        assert np.shape(actual) == expected.shape, key
        np.testing.assert_allclose(actual, expected, err_msg=key, **limits)

    def check_step(self, group, arrays):
        """Of the slots' values, 90% must lie within the tolerance, and all within ten times it."""
        slots = []
        for name, expected in self.group(group).items():
            flat = arrays[name].ravel()
            stored = flat[:: max(1, flat.size // 32)][:32]
            if "RMSProp" in name:
                slots.append(
                    np.abs(stored - expected) / (NUMBERS["atol"] + NUMBERS["rtol"] * np.abs(expected))
                )
            else:
                self.near(stored, f"{group}/{name}", MOVING if "moving" in name else NUMBERS)
        distances = np.concatenate(slots)
        assert distances.max() <= 10
        assert np.mean(distances <= 1) >= 0.9


@pytest.fixture(scope="module", params=["genegan", "dnagan_2attr"])
def case(request):
    return SwapCase(request.param)


def check_forward(case, group, model, session, feed):
    def tensor(key):
        if key == "code_Ax":
            return model.code_Axs[0] if case.is_dna else tf.concat([model.A, model.x], 3)
        named = {f"G_loss/{k}": x for k, x in model.G_loss.items()} | {
            f"D_loss/{k}": x for k, x in model.D_loss.items()
        }
        return {**named, **model.G_loss, **model.D_loss, **vars(model)}[key]

    for key, value in session.run({key: tensor(key) for key in case.group(group)}, feed).items():
        value = np.asarray(value)
        is_image = value.ndim >= 4 and key != "code_Ax"
        case.near(
            value[..., ::3, ::3, :] if value.ndim >= 4 else value,
            f"{group}/{key}",
            IMAGES if is_image else NUMBERS,
        )


@pytest.mark.parametrize("is_train", [True, False])
@pytest.mark.slow
def test_the_library_model(case, is_train):
    with tf.Graph().as_default(), tf.Session() as session:
        model = case.model(is_train)
        state = by_name(tf.global_variables())
        assert {key: x.shape for key, x in state.items()} == {k: v[0] for k, v in case.variables().items()}
        assert sum(x.shape.num_elements() for x in tf.trainable_variables()) == (
            15779333 if case.is_dna else 22599685
        )
        write_state(session, state, case.arrays)
        feed = {x: case.batches[key] for key, x in model.inputs.items()} | {
            model.g_lr: 0.01,
            model.d_lr: 0.01,
        }
        check_forward(case, "train" if is_train else "eval", model, session, feed)
        if is_train:
            for group, update in (("d_step", model.d_opt), ("g_step", model.g_opt)):
                session.run(update, feed)
                case.check_step(group, read_state(session, state))
                write_state(session, state, case.arrays)
            session.run(model.clip_d)
            check_forward(case, "clipped", model, session, feed)


def test_the_trainers_updates(case, monkeypatch):
    # The case's critic step comes before the clip, which would hide most of it.
    monkeypatch.setattr(gene_gan_loss, "CLIP", np.inf)
    named = (
        {"attributes": case.flags["attributes"], "own_labels": False}
        if case.is_dna
        else {"attribute": "Bangs"}
    )
    family = "dnagan" if case.is_dna else "genegan"
    with built_training(family, {**named, "nhwc": case.flags["nhwc"]}, case.images) as (training, session):
        assert {key: x.shape for key, x in training.state.items()} == {
            k: v[0] for k, v in case.variables().items()
        }
        for group, update in (("d_step", training.critic_update), ("g_step", training.generator_update)):
            write_state(session.sess, training.state, case.arrays)
            values = update.run(session, {training.rate: 0.01}, as_taken(training, **case.batches))
            loss = f"loss_{group[0].upper()}"
            case.near(values[loss], f"train/{loss}", NUMBERS)
            case.check_step(group, read_state(session.sess, training.state))


def test_every_test_mode(case, tmp_path):
    # Neither the critics nor the slots are needed.
    weights = {key: x for key, x in case.arrays.items() if not key.startswith("D") and "RMSProp" not in key}
    write_checkpoint(tmp_path / "model_000500.ckpt", weights)
    x, chosen = case.inputs["x"], [int(case.is_dna)]
    with tf_gen.load(tmp_path) as model:
        assert (model.family, model.step) == ("dnagan" if case.is_dna else "genegan", 501)
        pictures = dict(
            zip(model.SWAP_FILES, model.swap_pictures(x[0], x[1], [0, 1] if case.is_dna else [0]))
        )
        pictures["interpolation.jpg"] = model.interpolation(x[0], x[1], 2, chosen)
        pictures["four_matrix.jpg"] = model.matrix(x[0], x[1:5], (3, 2), chosen)
        if case.is_dna:
            pictures["interpolation2.jpg"] = model.interpolation2(x[0], x[1:3], (3, 2))
    assert pictures.keys() == case.group("test").keys()
    for name, picture in pictures.items():
        case.near(picture[::3, ::3], f"test/{name}", IMAGES)


def test_the_alignment_matrices():
    case = Case("gene_gan/genegan")
    matrices = [alignment_matrix(row) for row in case.inputs["landmarks"]]
    np.testing.assert_allclose(matrices, case.expected["align_matrix"], rtol=0, atol=1e-9)
