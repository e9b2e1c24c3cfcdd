"""The mask generators, and masks by name or from a file."""

import numpy as np
import pytest
from PIL import Image

from tf_gen.data.masks import open_masks
from tf_gen.errors import UserError
from tf_gen.legacy import vae


def box(mask):
    rows, columns = np.nonzero(mask == 0)
    assert len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
    return rows.min(), columns.max() + 1, rows.max() + 1, columns.min()


@pytest.mark.parametrize(
    ("name", "size", "rectangle"),
    [
        ("full", 28, (0, 28, 28, 0)),
        ("center", 28, (7, 21, 21, 7)),
        ("center small", 32, (15, 17, 17, 15)),
        ("eye", 32, (9, 27, 21, 5)),
        ("eye", 64, (18, 54, 42, 10)),
        ("bottom half", 28, (16, 28, 28, 0)),
        ("bottom_half", 8, (4, 8, 8, 0)),
        ("mnist bottom 18", 28, (10, 28, 28, 0)),
    ],
)
def test_named_rectangles(name, size, rectangle):
    assert box(vae.get_generator(name, size).gen(1)[0]) == rectangle


def test_other_rectangles():
    np.random.seed(0)
    assert vae.MaskGenerator(4, 6).gen(2).all()
    assert box(vae.RectangleMaskGenerator(8, 12).gen(1)[0]) == (2, 9, 6, 3)
    assert (vae.MultiRectangleMaskGenerator(8, 8, [(0, 2, 2, 0), (4, 8, 8, 4)]).gen(1) == 0).sum() == 20
    same = vae.RandomRectangleMaskGenerator(32, 32, batch_same=True).gen(5)
    assert (same == same[0]).all()
    inner = vae.RandomRectangleMaskGenerator(32, 32, 0.25, 0.5, margin_ratio=0.125).gen(3000)
    assert box(inner.min(axis=0)) == (4, 27, 27, 4)


def test_pepper():
    assert 1 - open_masks("pepper80%", 20, (32, 32), 0).mean() == pytest.approx(0.8, abs=0.02)
    shares = 1 - open_masks("pepper", 100, (32, 32), 0).mean(axis=(1, 2))
    assert 0.05 < shares.min() < 0.2 and 0.8 < shares.max() < 0.95


def test_blobs_grow_a_pixel_a_round_or_come_from_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)
    blobs = vae.RandomBlobGenerator(99, 99, 1, 1, 1).gen(300) == 0
    assert blobs.sum(axis=(1, 2)).mean() == pytest.approx(1 + 8 / 2, abs=0.3)
    assert all(np.ptp(np.argwhere(blob), axis=0).max() <= 2 for blob in blobs)
    np.savez("random_blobs_masks_8.npz", masks=np.eye(8)[None])
    assert (vae.get_generator("random blobs", 8).gen(3) == np.eye(8)).all()


def test_a_mask_depends_on_the_seed_and_the_index_alone():
    many, few, other = (open_masks("random_blobs", n, (16, 20), seed) for n, seed in ((5, 1), (2, 1), (2, 2)))
    assert (many[:2] == few).all() and (few != other).any() and (many[0] != many[1]).any()


def test_a_drawn_mask_in_any_form(tmp_path):
    mask = np.ones((6, 8), bool)
    mask[1:3, 2:7] = False
    layer = np.zeros((6, 8, 4), np.uint8)
    layer[~mask, 3] = 255
    pictures = [mask, mask.astype(np.uint8), np.repeat(mask[..., None] * np.uint8(240), 3, axis=2), layer]
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    np.save(tmp_path / "a.npy", mask * 255)
    np.savez(tmp_path / "b.npz", masks=np.stack([mask] * 3)[..., None].astype(float))
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(open_masks(str(path), 2, (6, 8), 0), [mask, mask], err_msg=path.name)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("centre", "Did you mean center"),
        ("gone.png", "does not exist"),
        ("transparent", "hides nothing"),
        (np.zeros((4, 4)), "wrong size: it is 4x4, but the images are 8x8"),
        (np.ones((8, 8)), "hides nothing"),
        (np.full((8, 8), 0.5), "only 1 or 255"),
        (np.zeros((2, 8, 8)), "2 masks for 3 images"),
    ],
)
def test_bad_masks(source, message, tmp_path):
    if not isinstance(source, str):
        np.save(tmp_path / "mask.npy", source)
        source = str(tmp_path / "mask.npy")
    with pytest.raises(UserError, match=message):
        open_masks(source, 3, (8, 8), 0)
