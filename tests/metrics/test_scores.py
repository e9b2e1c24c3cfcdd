"""The formulas, both forms of the Inception graph, and `tf_gen score`."""

import dataclasses
import functools
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.special

from tests.legacy_support import FEATURES, stand_in_weights, write_stand_in
from tests.support import small_images
from tf_gen.data.image_set import ImageSet
from tf_gen.metrics import formulas, inception, scoring
from tf_gen.metrics.inception import Inception
from tf_gen.metrics.pixels import pixel_statistics
from tf_gen.metrics.protocols import protocol_named

REAL, GENERATED = small_images(40)[0], small_images(30, seed=1)[0] // 2


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    return {form: write_stand_in(folder / f"{form}.pb", form) for form in ("original", "tfgan")}


@pytest.fixture
def score(command, graphs):
    np.save("real.npy", REAL)
    np.savez("generated.npz", GENERATED)

    def run(*flags, real="real.npy", generated="generated.npz", form="original"):
        return command(
            "tf_gen", "score", real, generated, "--inception", graphs[form], "--json", *flags
        ).json()

    return run


def features_of(path, images):
    with Inception(path) as network:
        return network(np.float32(images))[1].astype(np.float64)


def plain_frechet(x, y):
    cov_x, cov_y = np.cov(x, rowvar=False), np.cov(y, rowvar=False)
    shared = np.sqrt(np.linalg.eigvals(cov_x @ cov_y).astype(complex)).real.sum()
    return np.sum((x.mean(0) - y.mean(0)) ** 2) + np.trace(cov_x + cov_y) - 2 * shared


def plain_score(logits):
    p = scipy.special.softmax(logits, axis=1)
    return np.exp(scipy.special.rel_entr(p, p.mean(0)).sum(1).mean())


def test_the_known_frechet_distance():
    x, y = (np.repeat(rows, 50, axis=0) for rows in ([[2, 1], [1, 1]], [[9, 9], [2, 9]]))
    moments = [formulas.Moments().add(rows[:30]).add(rows[30:]).result() for rows in (x, y)]
    assert formulas.frechet_distance(*moments) == pytest.approx(89.091, abs=1e-3)


def test_the_classifier_score_of_each_split():
    logits, splits = np.random.default_rng(0).normal(0, 2, (30, 4)), np.arange(30) % 3
    score = formulas.ClassifierScore(3).add(logits[:7], splits[:7]).add(logits[7:], splits[7:])
    np.testing.assert_allclose(score.result(), [plain_score(logits[split::3]) for split in range(3)])


def test_the_kernel_distance_is_unbiased():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 5, 3))
    within = sum((a[i] @ a[j] / 3 + 1) ** 3 for a in (x, y) for i in range(5) for j in range(5) if i != j)
    expected = within / 20 - 2 * np.mean([(a @ b / 3 + 1) ** 3 for a in x for b in y])
    assert formulas.kernel_distances(x, y, random) == pytest.approx([expected])
    estimates = formulas.kernel_distances(random.normal(size=(60, 3)), random.normal(size=(5000, 3)), random)
    assert len(estimates) == 100
    assert estimates.min() < 0 < estimates.max()


def test_pixel_statistics_tell_equal_sets_from_different_ones():
    real, other = np.split(small_images(600)[0], 2)
    same, darker = (
        pixel_statistics(ImageSet.of(real), (x / 127.5 - 1).__getitem__, 0) for x in (other, other // 2)
    )
    assert abs(same["pixel_mmd"]) < 0.005 < 0.1 < darker["pixel_mmd"]
    assert abs(same["pixel_1nn"] - 0.5) < 0.06 < 0.9 < darker["pixel_1nn"]


def test_both_forms_give_the_same_features_in_any_batch(graphs, tmp_path):
    images, (_, weights, biases) = np.float32(REAL[:5] / 128 - 1), stand_in_weights()
    expected = features_of(graphs["tfgan"], images)
    for path in (*graphs.values(), write_stand_in(tmp_path / "one.pb", "original", fixed_early=True)):
        with Inception(path) as network:
            (own, features), (unbiased, _) = network(images), network(images, own_logits=False)
        np.testing.assert_allclose(features, expected, atol=1e-5)
        np.testing.assert_allclose(unbiased, expected @ weights, atol=1e-4)
        np.testing.assert_allclose(own - unbiased, [biases * (network.form == "tfgan")] * 5, atol=1e-4)


def test_scores_of_too_few_images_are_explained(graphs, caplog):
    images = ImageSet.of(REAL[:5])
    assert np.isnan(
        pixel_statistics(images.subset(np.arange(1)), (REAL / 127.5 - 1).__getitem__, 0)["pixel_mmd"]
    )
    with Inception(graphs["original"]) as network:
        scorer = scoring.Scorer(network, protocol_named("standard"))
        scores = scoring.Comparison(scorer.real(images), scorer.generated(GENERATED.__getitem__, 5)).scores()
    assert scores["classifier_score"] == pytest.approx(1)
    assert "on one image they are nan" in caplog.text and "images in one, here about 1." in caplog.text
    assert "precision" not in scores and "need 6 images" in caplog.text
    assert {"classifier_score", "frechet_distance", "recall"} < set(scores["protocol"]["too_small_for"])


def test_each_protocol_and_its_record(score, graphs, monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK", 16)
    for form, name, half_range, splits in (("original", "standard", 128, 10), ("tfgan", "mmd_gan", 127.5, 1)):
        result = score(form=form)
        x, y = (features_of(graphs[form], images / half_range - 1) for images in (REAL, GENERATED))
        assert result["frechet_distance"] == pytest.approx(plain_frechet(x, y), rel=1e-4)
        assert not result.keys() & {"fid", "is", "kid"}
        expected = {
            "name": name,
            "splits": splits,
            "real_count": 40,
            "generated_count": 30,
            "is_inception": False,
        }
        assert result["protocol"].items() >= expected.items()
    _, weights, biases = stand_in_weights()
    assert result["classifier_score"] == pytest.approx(plain_score(y @ weights + biases), rel=1e-5)


def test_only_the_mmd_gan_protocol_keeps_samples_unrounded(score, graphs):
    floats = np.float32((GENERATED + 0.4) / 127.5 - 1)
    np.save("floats.npy", floats)
    assert score(generated="floats.npy")["frechet_distance"] == score()["frechet_distance"]
    result = score("--protocol", "mmd_gan", generated="floats.npy")
    x, y = (features_of(graphs["original"], images) for images in (REAL / 127.5 - 1, floats))
    assert result["frechet_distance"] == pytest.approx(plain_frechet(x, y), rel=1e-4)
    assert not result["protocol"]["samples_rounded"]


def test_real_statistics_are_cached_by_content(score):
    first = score()
    shutil.copy("real.npy", "moved.npy")
    again = score(real="moved.npy")
    assert [x["protocol"]["real_statistics"] for x in (first, again)] == ["images", "cache"]
    assert all(again[key] == first[key] for key in ("frechet_distance", "kernel_distance"))
    (entry,) = inception.cache_folder().rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:100])
    assert score() == first
    changed = REAL.copy()
    changed[-1, 4, 4, 0] ^= 1
    np.save("real.npy", changed)
    assert score()["protocol"]["real_statistics"] == "images"


def test_stored_statistics_are_used_when_present(score, graphs):
    y = features_of(graphs["original"], GENERATED / 128 - 1)
    stored = {"mu": y.mean(0) + 1, "sigma": np.cov(y, rowvar=False)}
    np.savez("alone.npz", **stored)
    np.savez("both.npz", REAL, **stored)
    alone, both = score(real="alone.npz"), score(real="both.npz")
    assert alone["frechet_distance"] == both["frechet_distance"] == pytest.approx(FEATURES, rel=1e-5)
    assert "kernel_distance" not in alone
    assert both["kernel_distance"] == score()["kernel_distance"]


def test_mistakes_are_named(command, score, graphs):
    np.savez("wide.npz", mu=np.zeros(7), sigma=np.eye(7))
    np.save("small.npy", REAL[:, :4])
    np.save("one.npy", REAL[:1])
    Path("page.pb").write_text("<html>Not found</html>")
    Path("empty.pb").touch()
    good = ["--inception", graphs["tfgan"]]
    for arguments, words in [
        (["real.npy", "generated.npz", "--inception", "absent.pb"], "absent.pb does not exist"),
        (["real.npy", "generated.npz"], "classify_image_graph_def.pb does not exist"),
        (["real.npy", "generated.npz", "--inception", "page.pb"], "page.pb is truncated or damaged"),
        (["real.npy", "generated.npz", "--inception", "empty.pb"], "empty.pb is not an Inception graph"),
        (["wide.npz", "generated.npz", *good], "gives 6 features"),
        (["small.npy", "generated.npz", *good], "--resize"),
        (["real.npy", "one.npy", *good], "at least 2 generated"),
    ]:
        assert words in command.refuses("tf_gen", "score", *arguments)


def test_a_checked_download_earns_the_real_names(command, score, graphs, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=graphs["original"].parent)
    monkeypatch.setenv("TF_GEN_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        served = dataclasses.replace(
            inception.ORIGINAL, url=f"http://127.0.0.1:{server.server_port}/original.pb"
        )
        monkeypatch.setattr(inception, "ORIGINAL", served)
        assert "wrong checksum" in command.refuses("tf_gen", "score", "real.npy", "generated.npz")
        checksum = hashlib.sha256(graphs["original"].read_bytes()).hexdigest()
        monkeypatch.setattr(inception, "ORIGINAL", dataclasses.replace(served, sha256=checksum))
        result = command("tf_gen", "score", "real.npy", "generated.npz", "--json").json()
        server.shutdown()
    assert result.keys() >= {"is", "is_std", "fid", "kid"}
    assert result["protocol"]["network_sha256"] == checksum
