import json

import numpy as np
import pytest

import tf_gen
from tests.autoregressive import assert_cached_equals_whole, assert_causal, random_model
from tests.support import Case, arrays_of, built_training, small_images, write_small_data
from tf_gen.compat import tf
from tf_gen.models.pixelcnn.layers import Pass
from tf_gen.nn.attention import causal_attention
from tf_gen.nn.causal import WholeImage
from tf_gen.nn.layers import to_signed_unit

CASES = {name: Case(f"pixelcnn/pixelsnail_{name}") for name in ("h12", "ar_chs")}
VARIANTS = {
    "plain": {"channels": 3, "nr_blocks": 2},
    "pooled, grey, conditional": {"channels": 1, "classes": 3, "model": "h12_pool2_smallkey", "nr_blocks": 2},
    "per channel": {"channels": 3, "model": "h8_noup_smallkey_ar_chs", "nr_blocks": 1},
}


class Watching(WholeImage):
    def __init__(self):
        self.seen = []

    def attend(self, *arguments):
        self.seen.append((*arguments[:3], super().attend(*arguments)))
        return self.seen[-1][-1]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_reference(case):
    with tf_gen.load(case.folder / "ckpt", **case.unshown) as model:
        for name in ("model", "nr_resnet", "nr_filters", "nr_logistic_mix", "resnet_nonlinearity"):
            assert getattr(model.config, name) == case.flags[name]

        def build(images):
            ops, x = Watching(), to_signed_unit(images)
            outputs = model.network(x, Pass(ops))
            first = {
                f"{name}_first_0": value[:, :4] for name, value in zip(("query", "key", "value"), ops.seen[0])
            }
            return {
                **first,
                "attention_first_0": ops.seen[0][3],
                "attention_last_0": ops.seen[-1][3],
                "output_0": tf.stack(outputs, axis=1) if outputs[1:] else outputs[0],
            }

        for key, value in model.run(build, images=case.inputs["x"][:1]).items():
            case.check(value[0], key, "activations")
        case.check(model.bits_per_dim(case.inputs["x"]), "bits_per_dim")
        stored = arrays_of(case.folder / "ckpt")
        model.set_weights(stored)
        case.check(model.bits_per_dim(case.inputs["x"]), "bits_per_dim_raw", "bits_per_dim")


@pytest.mark.parametrize("name", ["ar_chs", pytest.param("h12", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_our_checkpoint_has_the_originals_keys(name):
    case = CASES[name]
    with built_training("pixelsnail", case.flags, case.inputs["x"]) as (training, _):
        assert {
            key: (part.shape, part.variable.dtype.name) for key, part in training.state.items()
        } == case.variables()


@pytest.fixture(scope="module", params=VARIANTS)
def model(request):
    with random_model("pixelsnail", image_shape=(5, 7), **VARIANTS[request.param]) as model:
        yield model


def test_no_output_depends_on_a_later_pixel(model):
    assert_causal(model)


def test_a_full_pass_gives_the_cached_samplers_parameters(model):
    assert_cached_equals_whole(model)


@pytest.mark.parametrize("pooling", [1, 2])
@pytest.mark.parametrize("size", [(4, 6), (5, 3)])
def test_attention_sees_exactly_the_complete_earlier_cells(pooling, size):
    """With equal scores and one-hot values, the result shows which pixels each pixel sees."""
    count = size[0] * size[1]
    with tf.Graph().as_default(), tf.Session() as session:
        zeros, identity = tf.zeros([1, *size, 16]), tf.reshape(tf.eye(count), [1, *size, count])
        seen = session.run(causal_attention(zeros, zeros, identity, pooling)).reshape(count, count) > 0
    cell = [(row // pooling, column // pooling) for row, column in np.ndindex(size)]
    last = [max(other for other in range(count) if cell[other] == cell[pixel]) for pixel in range(count)]
    np.testing.assert_array_equal(seen, np.arange(count)[:, None] > last)


@pytest.mark.slow
def test_the_graph_grows_linearly_with_depth():
    """The original's init grows faster, since each initialiser depends on all the earlier ones."""
    sizes = []
    for blocks in (1, 2, 3):
        settings = {"nr_blocks": blocks, "nr_resnet": 1, "nr_filters": 2, "batch_size": 1}
        with built_training("pixelsnail", settings, small_images(2, 4)[0]) as (training, session):
            training.initialise(session)
            sizes.append(
                sum(len(op.inputs) + len(op.control_inputs) for op in session.sess.graph.get_operations())
            )
    assert sizes[2] - sizes[1] == sizes[1] - sizes[0]


@pytest.mark.slow
def test_the_command_and_its_files(command, tmp_path):
    write_small_data("odd.npz", 8, 3, size=(5, 6))
    flags = ("--preset", "tiny", "--data", "odd.npz", "-d", "cifar", "-c", "-o", "run", "--save_memory")
    for steps in (2, 4):
        command("train_pixelsnail", *flags, "--max_steps", steps)
    (dated,) = (tmp_path / "run").glob("pixelsnail_cifar_20*")
    lines = (dated / "print.log").read_text().splitlines()
    assert json.loads(lines[0].partition(": ")[2])["nr_blocks"] == 1
    assert [line.split("\t")[0] for line in lines[2:]] == [
        "-" * 16,
        "epoch:",
        "time:",
        "lr:",
        "train_bpd:",
        "test_bpd:",
    ] * 2
    assert np.load(dated / "cifar_samples.npy").shape == (4, 5, 6, 3)
    answer = command(
        "tf_gen",
        "evaluate",
        dated / "1" / "params_cifar.ckpt",
        "--data",
        "odd.npz",
        "--weights",
        "ema",
        "--json",
    ).json()
    assert answer["family"] == "pixelsnail" and answer["bits_per_dim"] == pytest.approx(
        float(lines[-1].split()[1])
    )


def test_an_unspecified_model_is_refused_by_name(command):
    assert "h6_noup_hier2 is an undocumented experiment" in command.refuses(
        "train_pixelsnail", "--model", "h6_noup_hier2"
    )
