"""Every interpolation can be a GIF."""

import numpy as np
import pytest
from PIL import Image, ImageSequence

import tf_gen

PAIR = ("-i", "sample:0", "-t", "sample:1")


def frames_of(path):
    with Image.open(path) as gif:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


def test_mmd_gans_codes_are_interpolated_between_its_samples(trained, command):
    folder = trained("mmd_gan").folder
    for output in ("walk.npy", "walk.gif"):
        command("tf_gen", "edit", folder, "--rows", 2, "-n", 4, "--seed", 7, "-o", output)
    rows, frames = np.load("walk.npy").reshape(2, 4, 28, 28, 1), frames_of("walk.gif")
    with tf_gen.load(folder) as model:
        np.testing.assert_allclose([rows[0, 0], rows[0, 3], rows[1, 3]], model.sample(3, seed=7), atol=1)
    for frame, step in zip(frames, (0, 1, 2, 3, 2, 1), strict=True):
        np.testing.assert_array_equal(frame[:, 29:, :1], rows[1, step])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "flags", "steps", "shape"),
    [
        ("glow", ("-i", "a.png", "-t", "b.png", "-n", 3), 3, (8, 8, 3)),
        ("genegan", ("-m", "interpolation", *PAIR, "-n", 2), 3, (16, 16, 3)),
        (
            "dnagan",
            ("-m", "interpolation2", "-i", "a.png", "--targets", "a.png", "b.png", "-s", 2, 3),
            3,
            (16, 33, 3),
        ),
        ("vae", ("--coordinates", 0, "--num_traversal_step", 3), 3, (28, 28, 3)),
    ],
)
def test_the_other_families_interpolations(family, flags, steps, shape, trained, command):
    for name, colour in (("a.png", "red"), ("b.png", "blue")):
        Image.new("RGB", (8, 8), colour).save(name)
    command("tf_gen", "edit", trained(family).folder, *flags, "-o", "walk.gif")
    with Image.open("walk.gif") as gif:  # equal frames are stored as one that lasts longer
        milliseconds = sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif))
    assert (milliseconds, frames_of("walk.gif")[0].shape) == (120 * (2 * steps - 2), shape)
