"""The lines, summaries, pictures and checkpoint names that the originals write."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.folder import RunFolder, remove_checkpoints
from tf_gen.compat import tf
from tf_gen.data.writing import plain_name
from tf_gen.models.gene_gan.objective import PICTURES
from tf_gen.report.image_files import save_picture
from tf_gen.report.progress import say
from tf_gen.report.sheets import png_bytes
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import event_writer

FINAL_CHECKPOINT = "model.ckpt"
SUMMARY_IMAGES, SAMPLE_ROWS = 30, 5


def numbered_checkpoint(iteration: int) -> str:
    return f"model_{iteration:06d}.ckpt"


def prune_numbered(folder: Path, keep: int) -> None:
    """Delete old numbered checkpoints that we wrote. An original's stay."""
    numbered = sorted(
        (step, x) for x in catalog.prefixes_in(folder) if (step := catalog.step_in_name(x)) is not None
    )
    remove_checkpoints([prefix for _, prefix in numbered if RunFolder(folder).wrote(prefix)][: -keep or 0])


def to_pixels(images: np.ndarray) -> np.ndarray:
    """The originals stretched each picture to its own extremes, which changed its contrast."""
    return np.clip(np.rint(images), 0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Seen:
    """One forward pass with batch statistics."""

    scalars: Mapping[str, float]
    pictures: Sequence[Mapping[str, np.ndarray]]
    # DNA-GAN's, which go into the names of its pictures. GeneGAN's pictures carry none.
    attributes: Sequence[str]

    def summary(self) -> tf.Summary:
        values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in self.scalars.items()]
        for index, own in enumerate(self.pictures):
            for name, images in own.items():
                tag = f"{name}_{index}" if self.attributes else name
                for number, pixels in enumerate(to_pixels(images[:SUMMARY_IMAGES])):
                    height, width, colorspace = pixels.shape
                    image = tf.Summary.Image(
                        height=height,
                        width=width,
                        colorspace=colorspace,
                        encoded_image_string=png_bytes(pixels),
                    )
                    values.append(tf.Summary.Value(tag=f"{tag}/image/{number}", image=image))
        return tf.Summary(value=values)

    def rows(self) -> np.ndarray:
        """uint8 [attribute, example, H, 6 W, 3]."""
        return to_pixels(
            np.stack(
                [np.concatenate([own[x][:SAMPLE_ROWS] for x in PICTURES], axis=2) for own in self.pictures]
            )
        )

    def write_rows(self, folder: Path, iteration: int) -> None:
        endings = [f"_{plain_name(name)}" for name in self.attributes] or [""]
        for ending, rows in zip(endings, self.rows()):
            for number, row in enumerate(rows):
                save_picture(folder / f"iter_{iteration:06d}_{number}{ending}.jpg", row)


class Journal(Hook):
    """A line for each iteration, and the summaries. Both count iterations from 0, as the originals do."""

    def __init__(self, folder: Path, every: int, look: Callable[[int], Seen]) -> None:
        self._folder, self._every, self._look = folder, every, look
        self._step: int | None = None
        # `say` draws the progress bar again, which would fill a log file.
        self._print: Callable[[str], None] = say if sys.stderr.isatty() else print

    def begin(self, loop: Loop) -> None:
        is_new = not any(self._folder.glob("events.*"))
        self._writer = event_writer(self._folder, tf.get_default_graph() if is_new else None)

    def before_step(self, loop: Loop) -> None:
        if loop.step and loop.step != self._step:  # TensorBoard drops the events from this iteration on
            self._writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), loop.step)

    def after_step(self, loop: Loop) -> None:
        iteration, self._step = loop.step - 1, loop.step
        # The originals print each of these under the other's name.
        self._print(
            f"iter: {iteration:06d},   g_loss: {loop.result['loss_G']:.7g}    d_loss: {loop.result['loss_D']:.7g}"
        )
        if iteration % self._every == 0:
            self._writer.add_summary(self._look(iteration).summary(), iteration)
            self._writer.flush()

    def close(self) -> None:
        self._writer.close()
