"""Does a swap move the attribute, and nothing else?

Paints a bar (for DNA-GAN also a tint) on half of any 32x32 images, trains the `demo` preset on them, and swaps
between held-out images, where the right answer is known. Flags that it does not know go to the trainer.

    python benchmarks/attribute_swap.py genegan --data sample --work runs/swap
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import tf_gen  # noqa: E402
from tf_gen.cli.startup import start_tensorflow  # noqa: E402
from tf_gen.data.reading import open_dataset  # noqa: E402
from tf_gen.data.transforms import padded, with_channels  # noqa: E402
from tf_gen.data.writing import write_pictures  # noqa: E402
from tf_gen.models.gene_gan.data import PAINTS, painted  # noqa: E402
from tf_gen.report.grids import tile, write_picture  # noqa: E402

SHOWN = 10


def measure(model, clean, names, index):
    """Each image takes the attribute from its neighbour. Any other attribute is on half of them."""
    bare, others = clean[:], set(names) - {names[index]}
    with_others = painted(clean, others)
    clean = with_others[:]
    paint = PAINTS[names[index]]
    donors = np.roll(clean, 1, axis=0)
    gained, lost = model.swap(clean, paint(donors), [index])

    def place_of(paint):
        return paint(np.zeros_like(clean[:1]))[0].any(axis=-1)

    region = place_of(paint)

    def error(a, b, where):
        return np.abs(a - b)[:, where].mean(axis=(1, 2))

    def shows(images, plain, paint=paint):
        """Where the paint goes, is the picture nearer to the painted truth than to the plain one?"""
        return error(images, paint(plain), place_of(paint)) < error(images, plain, place_of(paint))

    codes = model.encode(clean)
    codes[..., model.config.piece(index)] = 0
    unswapped, has_it, lacks_it = model.decode(codes), shows(gained, clean), ~shows(lost, donors)
    figures = {
        "added": has_it.mean(),
        "removed": lacks_it.mean(),
        "both": (has_it & lacks_it).mean(),
        "shown_without_a_swap": shows(unswapped, clean).mean(),
        # Mean absolute differences outside the paint, in levels of 255.
        "elsewhere_after_adding": error(gained, clean, ~region).mean(),
        "elsewhere_after_removing": error(lost, donors, ~region).mean(),
        "elsewhere_without_a_swap": error(unswapped, clean, ~region).mean(),
        "elsewhere_due_to_the_swap": error(gained, unswapped, ~region).mean(),
        "elsewhere_between_two_images": error(donors.astype(np.float32), clean, ~region).mean(),
    }
    for name in others:
        # Only a neighbour that differs in the other attribute can bring it along, or take it away.
        had = with_others.attributes[name] > 0
        after_adding = shows(gained, bare, PAINTS[name]) == had
        after_removing = shows(lost, np.roll(bare, 1, axis=0), PAINTS[name]) == np.roll(had, 1)
        figures[f"{name}_kept"] = (after_adding & after_removing)[had != np.roll(had, 1)].mean()
    rows = np.concatenate([x[:SHOWN] for x in (clean, paint(donors), gained, lost)])
    return {name: round(float(x), 3) for name, x in figures.items()}, np.rint(rows).astype(np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("family", choices=("genegan", "dnagan"))
    parser.add_argument("--data", default="sample", help="with a train and a test split")
    parser.add_argument(
        "--work", type=Path, required=True, help="for the painted images, the run and swaps.png"
    )
    arguments, flags = parser.parse_known_args()
    names, work = list(PAINTS)[: 1 if arguments.family == "genegan" else 2], arguments.work
    dataset = open_dataset(arguments.data).mapped(
        lambda x: x.mapped(lambda b: with_channels(padded(b, (32, 32)), 3))
    )
    if not (work / "images").exists():
        write_pictures(work / "images", dataset.mapped(lambda images: painted(images, names)))
    trainer = [sys.executable, ROOT / "bin" / f"train_{arguments.family}", "--preset", "demo"]
    places = ["--data", work / "images", "--run_dir", work / "run"]
    subprocess.run([*trainer, *places, "-a", *names, *flags], check=True, stdout=subprocess.DEVNULL)
    start_tensorflow()
    with tf_gen.load(work / "run") as model:
        results = [measure(model, dataset.split("test"), names, index) for index in range(len(names))]
    grid = tile(np.concatenate([rows for _, rows in results]), SHOWN, gap=1)
    write_picture(work / "swaps.png", grid.repeat(2, axis=0).repeat(2, axis=1))
    figures = {name: result[0] for name, result in zip(names, results)}
    print(json.dumps({"step": model.step, "held_out": len(dataset.split("test")), **figures}, indent=2))


if __name__ == "__main__":
    main()
