"""`tf_gen.score` on functions, stored features and models, the scores of neighbours, and DINOv2's files."""

import json
import shutil
import tracemalloc
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import safetensors.numpy
from scipy.spatial.distance import cdist

import tf_gen
from tests.legacy_support import STAND_IN
from tests.parallel.launch import MPIRUN
from tests.support import finish, small_images, spawn
from tf_gen import extend
from tf_gen.compat import tf
from tf_gen.data.cache import cache_folder
from tf_gen.errors import DataError, NotFoundError, UserError
from tf_gen.inference import sample_job
from tf_gen.metrics import dinov2, neighbours, scoring
from tf_gen.metrics.inception import Inception
from tf_gen.parallel.devices import Devices
from tf_gen.report.leaderboard import Entry, Leaderboard

REAL, GENERATED = small_images(40)[0], small_images(30, seed=1)[0] // 2
SCORES = ("frechet_distance", "kernel_distance", "precision", "recall", "density", "coverage", "authentic")


def pixels(images):
    return images[:, ::4, ::4] / 255


def scores_of(result):
    return [result[name] for name in SCORES]


@pytest.fixture
def files(command):
    np.save("real.npy", REAL)
    np.save("generated.npy", GENERATED)
    return "real.npy", "generated.npy"


@pytest.fixture(scope="module")
def tiny_network(tmp_path_factory):
    """A DINOv2 of one block and one head, with random weights."""
    linear = {f"attention.attention.{part}": (64, 64) for part in ("query", "key", "value")}
    linear |= {"attention.output.dense": (64, 64), "mlp.fc1": (8, 64), "mlp.fc2": (64, 8)}
    layers = {f"encoder.layer.0.{k}": x for k, x in {**linear, "norm1": (64,), "norm2": (64,)}.items()}
    layers |= {"embeddings.patch_embeddings.projection": (64, 3, 14, 14), "layernorm": (64,)}
    shapes = {f"{k}.weight": x for k, x in layers.items()} | {f"{k}.bias": x[:1] for k, x in layers.items()}
    shapes |= {f"encoder.layer.0.layer_scale{n}.lambda1": (64,) for n in (1, 2)}
    shapes |= {"embeddings.cls_token": (1, 1, 64), "embeddings.position_embeddings": (1, 26, 64)}
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("network")
    weights = {name: np.float32(random.normal(0, 0.5, shape)) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / dinov2.FILE_NAME)
    return folder


def test_neighbour_scores_in_blocks_are_those_of_the_whole_matrices(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 16)
    random = np.random.default_rng(0)
    # Far from the origin, float32 products alone would lose the distances.
    x, y = (np.float32(random.normal(1000, scale, (count, 5))) for count, scale in ((67, 1), (50, 1.5)))
    result = tf_gen.score({"features": x}, {"features": y})
    across, (within_x, within_y) = cdist(x, y), (np.sort(cdist(z, z)) for z in (x, y))
    inside = across < within_x[:, 5:6]
    expected = {
        "precision": inside.any(axis=0).mean(),
        "recall": (across < within_y[:, 5]).any(axis=1).mean(),
        "density": inside.sum(axis=0).mean() / 5,
        "coverage": inside.any(axis=1).mean(),
        "authentic": np.mean(across.min(axis=0) > within_x[across.argmin(axis=0), 1]),
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert tf_gen.score({"features": x.repeat(2, axis=0)}, {"features": x})["authentic"] == 0


def test_memory_does_not_grow_with_the_square_of_the_count(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 256)
    x, y = np.random.default_rng(0).normal(size=(2, 3000, 4)).astype(np.float32)
    tracemalloc.start()
    neighbours.manifold_scores(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) * len(y) // 4


def test_a_function_and_stored_features_give_the_same_scores(files, monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK", 16)
    monkeypatch.setattr(scoring, "_MOST_BYTES_IN_MEMORY", 0)
    result = tf_gen.score(*files, pixels, save_real="x.npz", save_generated="y.npz")
    rows = pixels(REAL).reshape(40, -1)
    np.testing.assert_allclose(np.load("x.npz")["mu"], rows.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(np.load("x.npz")["sigma"], np.cov(rows, rowvar=False), atol=1e-6)
    for sides in (("x.npz", "y.npz"), ("x.npz", files[1], pixels), (files[0], "y.npz", pixels)):
        again = tf_gen.score(*sides)
        assert scores_of(again) == scores_of(result)
        assert again["protocol"]["network"] == "the function pixels"
    statistics = tf_gen.score("x.npz", {name: np.load("y.npz")[name] for name in ("mu", "sigma")})
    assert statistics["frechet_distance"] == result["frechet_distance"]
    assert "precision" not in statistics
    assert not list(cache_folder().rglob("*.npz"))


def test_the_cache_tells_networks_and_precisions_apart(files, tiny_network):
    results = [tf_gen.score(*files, tiny_network, network_precision=x) for x in ("float32", "bfloat16") * 2]
    assert [x["protocol"]["real_statistics"] for x in results] == ["images", "images", "cache", "cache"]
    exact, rough = (x["frechet_distance"] for x in results[:2])
    assert rough != exact == pytest.approx(rough, rel=0.1)
    assert scores_of(results[2]) == scores_of(results[0])
    assert results[0]["protocol"]["network"] == "dinov2_other"
    assert tf_gen.score(*files, inception=STAND_IN)["protocol"]["real_statistics"] == "images"


def test_tf32_is_off_unless_asked_for(monkeypatch):
    seen, run, is_on = [], tf.Session.run, tf.config.experimental.tensor_float_32_execution_enabled
    before = is_on()
    with Inception(STAND_IN) as exact, Inception(STAND_IN, "tf32") as fast:
        monkeypatch.setattr(tf.Session, "run", lambda *x: seen.append(is_on()) or run(*x))
        for caller_has_it, network in ((True, exact), (False, fast)):
            tf.config.experimental.enable_tensor_float_32_execution(caller_has_it)
            network(np.zeros((1, 8, 8, 3), np.float32))
            assert is_on() == caller_has_it
    tf.config.experimental.enable_tensor_float_32_execution(before)
    assert seen == [False, True]


def test_inception_on_two_devices_and_its_own_check_of_numbers(tmp_path):
    images = np.float32(small_images(60)[0] / 128 - 1)
    with Inception(STAND_IN) as one, Inception(STAND_IN, devices=Devices.logical_cpus(2)) as two:
        np.testing.assert_array_equal(one(images)[1], two(images)[1])
    with tf.Graph().as_default() as graph:
        x = tf.check_numerics(tf.placeholder(tf.float32, [None, 299, 299, 3], "Mul"), "conv")
        tf.matmul(tf.reduce_mean(x, [1, 2], name="pool_3"), tf.ones([3, 4]), name="logits")
    (tmp_path / "checked.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with Inception(tmp_path / "checked.pb") as network, pytest.raises(DataError, match="not finite"):
        network(images[:1] * np.nan)


def test_mistakes_are_named(files, tiny_network):
    tf_gen.score(*files, tiny_network, save_real="x.npz")
    np.save("small.npy", GENERATED[:, :4])
    np.savez("split.npz", x_train=REAL, x_test=GENERATED)
    Path("mine.png").write_text("mine")
    Path("cut.safetensors").write_bytes((tiny_network / dinov2.FILE_NAME).read_bytes()[:-9])
    safetensors.numpy.save_file({"weight": np.zeros(1)}, "other.safetensors")
    for arguments, options, words in [
        (("x.npz", files[1]), {"inception": STAND_IN}, "network is dinov2_other for x.npz"),
        (("x.npz", files[1], tiny_network), {"network_precision": "tf32"}, "precision is float32"),
        (("x.npz", "small.npy", tiny_network), {}, "image_size"),
        (("x.npz", {"features": np.ones((9, 3))}), {}, "gives 3 features"),
        (("x.npz", {"features": np.full((9, 64), np.nan)}), {}, "finite"),
        (("x.npz", files[1], tiny_network), {"neighbours": "n.png"}, "needs the images"),
        ((files[0], "split.npz", pixels), {}, "--generated_split"),
        ((*files, "dinov2small"), {}, "Did you mean dinov2_small"),
        ((*files, "cut.safetensors"), {}, "damaged"),
        ((*files, "other.safetensors"), {}, "not a plain DINOv2"),
        ((*files, tiny_network), {"protocol": "mmd_gan"}, "only with --network inception"),
        (files, {"inception": STAND_IN, "network_precision": "bfloat16"}, "not in bfloat16"),
        ((*files, lambda images: np.zeros(3)), {}, "a row of numbers for each image"),
        ((*files, pixels), {"samples": 9}, "for a model"),
        ((*files, pixels), {"neighbors": "n.png"}, "Did you mean neighbours"),
        ((*files, pixels), {"neighbours": "mine.png"}, "--overwrite"),
        (("split.npz", files[1], pixels), {"save_real": "split.npz", "overwrite": True}, "never replaced"),
    ]:
        with pytest.raises(UserError, match=words):
            tf_gen.score(*arguments, **options)


def test_offline_nothing_is_downloaded(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(NotFoundError, match=r"TF_GEN_OFFLINE.*--network a folder"):
        dinov2.download("dinov2")


def test_a_model_is_scored_by_its_samples_and_an_interrupted_job_resumes(command, monkeypatch):
    with tf_gen.load("fashion_mmd_gan") as model:
        np.save("samples.npy", model.sample(40, seed=3))
    expected = tf_gen.score("sample", "samples.npy", pixels, split="test", seed=3)
    draw, firsts = sample_job.Request.draw, []

    def interrupted_once(request, first, count):
        firsts.append(first)
        if firsts == [0, 16]:
            raise KeyboardInterrupt
        return draw(request, first, count)

    monkeypatch.setattr(sample_job.Request, "draw", interrupted_once)
    options = {"split": "test", "seed": 3, "samples": 40, "batch_size": 1}
    with pytest.raises(KeyboardInterrupt):
        tf_gen.score("sample", "fashion_mmd_gan", pixels, **options)
    result = tf_gen.score("sample", "fashion_mmd_gan", pixels, **options)
    assert firsts == [0, 16, 16, 32]
    assert scores_of(result) == pytest.approx(scores_of(expected), rel=1e-3)
    assert (result["model"]["family"], result["model"]["step"]) == ("mmd_gan", 3000)
    assert not list((cache_folder() / "samples").iterdir())
    assert "is no model" in command.refuses("tf_gen", "score", "sample", "samples.npy", "--step", "best")


@pytest.mark.parametrize(
    "family", ["glow", *(pytest.param(x, marks=pytest.mark.slow) for x in ("pixelcnn", "vae"))]
)
def test_every_kind_of_sampler_is_scored_against_its_training_images(family, trained):
    run = trained(family)
    (row,) = tf_gen.compare([run.folder], network=pixels, samples=6).rows
    protocol = row["evaluations"][0]["sample_scores"]["protocol"]
    assert (protocol["real_split"], protocol["generated_count"]) == ("train", 6)
    assert protocol["real_count"] > row["evaluations"][0]["count"]
    assert row["frechet_distance"] > 0


def test_a_family_s_own_sampling_options_and_one_that_cannot_sample(trained):
    folder = trained("glow_joint").folder
    first, second = (tf_gen.score(REAL, folder, pixels, samples=6, domain=x) for x in "AB")
    assert first["frechet_distance"] != second["frechet_distance"]
    assert second["model"]["options"] == {"domain": "B"}
    with pytest.raises(UserError, match="cannot sample"):
        tf_gen.compare([trained("genegan").folder], network=pixels)


def test_the_three_commands_give_one_figure(command, tiny_network):
    np.savez("data.npz", x_train=small_images(12, 28, 1)[0], x_test=small_images(4, 28, 1, seed=1)[0])
    flags = ("--network", tiny_network, "--samples", 8, "--json")
    scored = command("tf_gen", "score", "data.npz", "fashion_mmd_gan", *flags).json()
    evaluated = command("tf_gen", "evaluate", "fashion_mmd_gan", "--data", "data.npz", *flags).json()
    assert (evaluated["split"], evaluated["precision"]) == ("test", "float32")
    assert scores_of(evaluated["sample_scores"]) == scores_of(scored)
    with tf_gen.load("fashion_mmd_gan") as model:
        in_python = model.evaluate("data.npz", network=tiny_network, samples=8)
    assert in_python["sample_scores"] == evaluated["sample_scores"]
    table = command("tf_gen", "compare", "fashion_mmd_gan", "--data", "data.npz", *flags).json()
    assert table["ranked_by"] == "frechet_distance"
    assert scores_of(table["rows"][0]) == scores_of(scored)


def test_only_samples_of_one_network_and_protocol_are_ranked_or_merged():
    def entry(seed, family="glow", meaning="a bound", precision="float32", **protocol):
        usual = {"network": "dinov2", "generated_count": 9, "real_count": 9, "too_small_for": []}
        scores = {"bits_per_dim": 3.0 + seed, "frechet_distance": 9.0 - seed, "precision": seed / 9}
        record = {
            **dict.fromkeys(("weights", "parameters", "chosen_on", "conditional", "unused_variables")),
            "family": family,
            "trained_on": 0,
            "count": 9,
            "image_shape": [8, 8, 3],
            "bit_depth": 8,
            "bits_per_dim_is": meaning,
            "precision": precision,
            "sample_scores": {**scores, "protocol": usual | protocol},
        }
        return Entry(str(seed), record, scores, {}, seed, 1, None, None)

    board = Leaderboard(
        [
            *(entry(0), entry(1, real_statistics="cache"), entry(2, "pixelcnn", "exact")),
            *(entry(3, network="inception"), entry(4, generated_count=5), entry(5, precision="bfloat16")),
        ]
    )
    ranks = {row.name: row.rank for row in board.rows}
    assert ranks == {"0, 1": 2, "2": 1, "3": None, "4": None, "5": None}
    assert "samples' network is inception, not dinov2" in " ".join(board.notes)
    assert "bits_per_dim do not compare" in " ".join(board.notes)


class Memoriser(extend.Definition):
    """It learns one image for each class, and samples that with a little noise."""

    def network(self, labels):
        table = tf.get_variable("table", [3, 28, 28, 1], initializer=tf.zeros_initializer())
        return 255 * tf.tensordot(tf.one_hot(labels, 3), table, 1)

    def loss(self, inputs, random):
        return tf.reduce_mean(tf.square(self.network(inputs["labels"]) - inputs["images"]), [1, 2, 3])

    def sample(self, inputs, random):
        images = self.network(inputs["labels"])
        return images + random.normal("noise", tf.shape(images))


@pytest.mark.usefixtures("small_weights")
@pytest.mark.slow
def test_a_model_that_has_memorised_its_images_is_caught(command):
    real, unseen = np.split(small_images(13, 28, 1)[0], [10])
    few = real[[2, 7, 5]], np.arange(3)
    settings = {"class_conditional": True, "batch_size": 3, "learning_rate": 0.1, "max_steps": 100}
    family = extend.new_family("memoriser", Memoriser, extend.Config)
    run = tf_gen.train(family, data={"train": few, "test": few}, run_dir="run", **settings)
    result = tf_gen.score(real, run, "dinov2_small", samples=3, neighbours="near.png")
    assert result["authentic"] == 0
    assert {x["generated"]: x["real"][0] for x in result["neighbours"]} == {0: 2, 1: 7, 2: 5}
    # The grid starts with the closest sample, and beside it the image that this copies.
    cells = imageio.imread("near.png")[40:124:3, :, 0]
    copied = real[result["neighbours"][0]["real"][0], ..., 0]
    np.testing.assert_array_equal(cells[:, 87:171:3], copied)
    assert 0 < np.abs(cells[:, :84:3].astype(int) - copied).mean() < 3
    assert tf_gen.score(real, unseen, "dinov2_small")["authentic"] > 0


@pytest.mark.slow
def test_two_ranks_give_the_scores_of_one(command, tiny_network):
    np.save("real.npy", small_images(scoring.CHUNK + 9, 28, 1)[0])
    line = ("score", "real.npy", "fashion_mmd_gan", "--network", tiny_network, "--samples", 20, "--json")
    status, output = finish(spawn("tf_gen", *line, launcher=MPIRUN))
    assert status == 0, output
    (shared,) = (json.loads(x) for x in output.splitlines() if x.startswith("{"))
    shutil.rmtree(cache_folder())
    assert scores_of(shared) == pytest.approx(scores_of(command("tf_gen", *line).json()), rel=1e-4)
