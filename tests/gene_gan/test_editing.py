"""`tf_gen edit` and the model's methods, on pictures as users hold them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tf_gen
from tests.support import arrays_of, log_of, small_images
from tf_gen.checkpoints.checkpoint import write_checkpoint
from tf_gen.errors import CheckpointError, DataError, SettingError

PICTURES = ["grey.png", "alpha.png", "wide.jpg", "palette.gif"]


@pytest.fixture
def pictures(tmp_path):
    for name, mode, image in zip(PICTURES, ("L", "RGBA", "RGB", "P"), small_images(4, 20)[0]):
        Image.fromarray(image).convert(mode).resize((7 * len(name), 21)).save(tmp_path / name)


@pytest.fixture(scope="module")
def model(runs):
    with tf_gen.load(runs["dnagan"][1]) as model:
        yield model


@pytest.mark.parametrize(
    ("family", "flags", "tiles"),
    [
        ("genegan", "-t alpha.png", {"out1.jpg": (1, 1), "out2.jpg": (1, 1)}),
        ("genegan", "-m interpolation -t wide.jpg -n 5 -a Glasses", {"interpolation.jpg": (6, 1)}),
        ("genegan", f"-m matrix --targets {' '.join(PICTURES)} -s 2 3", {"four_matrix.jpg": (5, 2)}),
        ("dnagan", "-a 2 0 --swap_list 0 1 -t sample:3 -o out/", {"out/swap.jpg": (4, 1)}),
        ("dnagan", "-m interpolation2 --targets alpha.png wide.jpg", {"interpolation2.jpg": (5, 3)}),
        ("dnagan", "-m gradients", {f"latent/{p}_{c:03d}.jpg": (1, 1) for p in (0, 1) for c in range(4)}),
    ],
)
def test_each_mode_writes_the_originals_files(runs, command, pictures, family, flags, tiles):
    command("tf_gen", "edit", "-i", "grey.png", *flags.split(), "--model_dir", runs[family][1] / "model")
    written = {
        str(path): Image.open(path).size for path in Path().rglob("*.jpg") if path.name not in PICTURES
    }
    assert written == {name: (16 * columns, 16 * rows) for name, (columns, rows) in tiles.items()}


@pytest.mark.parametrize(
    ("family", "line", "file"),
    [
        ("genegan", "-m swap -i grey.png -t wide.jpg", "out1.jpg"),
        (
            "dnagan",
            "-m matrix -a 2 0 --swap_list 0 -i grey.png --targets grey.png -target.jpg alpha.png wide.jpg -s 2 2",
            "four_matrix.jpg",
        ),
    ],
)
def test_the_originals_lines_find_their_default_model(runs, command, pictures, family, line, file):
    Path("target.jpg").symlink_to("wide.jpg")
    assert "train_log/model" in command.refuses("tf_gen", "edit", *line.split())
    Path("train_log").symlink_to(runs[family][1])
    command("tf_gen", "edit", *line.split())
    assert Path(file).exists()


@pytest.mark.parametrize(
    "line", ["-i a.png -t b.png RUN", "--step 3 RUN -i a.png", "--mode=swap RUN -i a.png", "--learntop RUN"]
)
def test_a_named_model_is_never_replaced_by_the_default(command, line):
    assert "at RUN" in command.refuses("tf_gen", "edit", *line.split())


def test_pictures_are_rounded_and_not_stretched(runs, command, pictures):
    folder = runs["genegan"][1]
    command("tf_gen", "edit", folder, "-i", "grey.png", "-t", "alpha.png", "-o", "both.png")
    with tf_gen.load(folder) as model:
        results = model.swap(*(np.asarray(Image.open(name)) for name in PICTURES[:2]))
    np.testing.assert_array_equal(Image.open("both.png"), np.rint(np.hstack([x[0] for x in results])))


@pytest.mark.parametrize(
    ("family", "flags", "message"),
    [
        ("genegan", "", "one --target"),
        ("genegan", "-t gone.png", "gone.png does not exist"),
        ("genegan", "-t wide.jpg --swap_list 1", "one attribute"),
        ("genegan", "-m interpolation2 --targets wide.jpg wide.jpg", "needs a DNA-GAN"),
        ("genegan", "-m matrix --targets wide.jpg", "4 --targets"),
        ("dnagan", "-m matrix -s 1 3", "--size must be at least 2"),
        ("dnagan", "-t wide.jpg --swap_list 2", "from 0 to 1"),
        ("dnagan", "-t wide.jpg -a 0 2", "trained for 2 0"),
    ],
)
def test_mistakes_are_named(runs, command, pictures, family, flags, message):
    assert message in command.refuses("tf_gen", "edit", runs[family][1], "-i", "grey.png", *flags.split())


def test_an_empty_model_folder_is_refused(command, pictures):
    Path("empty").mkdir()
    assert "no checkpoint in empty" in command.refuses(
        "tf_gen", "edit", "empty", "-i", "grey.png", "-t", "grey.png"
    )


def test_a_swap_depends_on_neither_the_batch_nor_the_form_of_its_images(model):
    x = small_images(4, 16, channels=1)[0]
    whole = model.swap(x[:3].repeat(3, -1), x[[3, 3, 3]].repeat(3, -1), [1])
    with_alpha = np.concatenate([x[3].repeat(3, -1), x[0]], -1)
    for results, rows in (
        (model.swap(x[:3], x[3], [1]), slice(3)),
        (model.swap(x[1, ..., 0], with_alpha, 1), [1]),
    ):
        np.testing.assert_allclose(results, [images[rows] for images in whole], atol=1e-3)
    with pytest.raises(DataError, match="2 targets for 3 images"):
        model.swap(x[:3], x[:2])
    with pytest.raises(DataError, match="scale 0 to 255"):
        model.swap(x / 127.5 - 1, x)
    with pytest.raises(SettingError, match="swap_list"):
        model.swap(x, x, [-1])


def test_interpolation2_honours_the_swap_list(model):
    x = small_images(3, 16)[0]
    corner = model.interpolation2(x[0], x[1:], (2, 2), (1, 0))[16:, 16:32]
    np.testing.assert_allclose(corner, model.swap(x[0], x[1], [1])[0][0], atol=1e-3)
    assert np.abs(corner - model.swap(x[0], x[1], [0])[0][0]).max() > 0.01


def test_gradients_are_those_of_each_channels_sum(model):
    random = np.random.default_rng(0)
    x, step = random.uniform(50, 200, (16, 16, 3)), random.uniform(0, 0.5, (16, 16, 3))
    sums = model.encode(np.stack([x + step, x - step])).sum(axis=(1, 2), dtype=np.float64)[
        :, model.config.piece(1)
    ]
    differences = (sums[0] - sums[1]) / 2
    slopes = (model.gradients(x, 1) * step).sum(axis=(1, 2, 3))
    np.testing.assert_allclose(slopes, differences, atol=0.05 * np.abs(differences).max())


def test_an_originals_checkpoint_shows_its_sizes(runs, tmp_path):
    write_checkpoint(tmp_path / "model.ckpt", arrays_of(runs["dnagan"][1]))
    x = small_images(1, 24)[0]
    with tf_gen.load(tmp_path) as model:
        assert (model.config.width, model.config.piece_count) == (4, 2)
        assert model.swap(x, x)[0].shape == (1, 16, 16, 3)
    with tf_gen.load(tmp_path, nhwc=[1, 24, 32, 3], attributes=["a", "b"]) as model:
        assert model.swap(x, x)[0].shape == (1, 24, 32, 3)
    with pytest.raises(CheckpointError, match="trained for 2 0"):
        tf_gen.load(runs["dnagan"][1], attributes=["0", "2"])


@pytest.mark.parametrize("family", ["genegan", "dnagan"])
def test_evaluate_and_inspect(runs, command, family):
    folder = runs[family][1]
    scores = command("tf_gen", "evaluate", folder, "--json").json()
    assert scores["count"] == log_of(folder)[-1]["test_count"] and scores["held_out"]
    assert scores["cycle_error"] == pytest.approx(log_of(folder)[-1]["test_cycle_error"], rel=1e-5)
    facts = command("tf_gen", "inspect", folder, "--json").json()
    assert (facts["family"], facts["step"], facts["settings"]["width"]) == (family, 6, 4)
