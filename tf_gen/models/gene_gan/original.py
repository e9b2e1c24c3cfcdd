"""What is known of the original: its checkpoints' keys, its log and its pictures."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder, remove_checkpoints
from tf_gen.checkpoints.state import State, report_new, restore
from tf_gen.compat import Session, tf
from tf_gen.data.writing import plain_name
from tf_gen.errors import CheckpointError
from tf_gen.inference.checkpoint_format import CheckpointFormat
from tf_gen.models.gene_gan.config import Config, SwapConfig
from tf_gen.models.gene_gan.loss import PICTURES
from tf_gen.models.gene_gan.network import trainable_in
from tf_gen.optim.packing import by_name
from tf_gen.report.grids import png_bytes
from tf_gen.report.image_files import save_picture
from tf_gen.report.progress import say
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import event_writer
from tf_gen.settings.config import Assumed, Shapes, Unknown

log = logging.getLogger(__name__)

_OPTIONAL = {"/fct/W": "critic", "/moving_mean": "moving statistics", "/RMSProp": "RMSProp slots"}


def checkpoint_to_upgrade(folder: Path) -> Path | None:
    """The paired variant starts a model folder under train_log_saveBN from its like under train_log."""
    plain = Path(str(folder).replace("train_log_saveBN", "train_log"))
    return None if plain == folder else catalog.newest_in(plain)


def check_attributes(config: SwapConfig, checkpoint: Checkpoint) -> None:
    """An original's checkpoint does not record its attributes; ours does."""
    name = config.ATTRIBUTE_SETTING
    recorded = checkpoint.state.get("settings", {}).get(name)
    if recorded and config.checked(name, recorded) != getattr(config, name):
        trained = recorded if isinstance(recorded, str) else " ".join(recorded)
        raise CheckpointError(
            f"--{name} is {' '.join(config.attribute_names)}, but {checkpoint.prefix} was trained for "
            f"{trained}. Leave the setting out, or use another folder."
        )


def original_step(checkpoint: Checkpoint) -> int | None:
    """The steps behind an original's checkpoint. model_000500.ckpt follows iteration 500, which is the 501st."""
    iteration = catalog.step_in_name(checkpoint.prefix)
    return None if iteration is None else iteration + 1


def steps_taken(checkpoint: Checkpoint) -> int:
    return int(checkpoint.state.get("step") or original_step(checkpoint) or 0)


class Format(CheckpointFormat[SwapConfig]):
    SCOPES = (f"{Config.ENCODER}/", f"{Config.DECODER}/")
    TRAINING_SCOPES = tuple(f"{name}/" for name in Config.CRITICS)

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        config, first = self.config_kind, shapes.get(f"{self.config_kind.ENCODER}/conv1/W", ())
        if first[:3] != (4, 4, 3) or f"{config.DECODER}/deconv3/W" not in shapes:
            return None
        shown = {
            "width": first[3],
            "second_ratio": Assumed(config.second_ratio),
            config.ATTRIBUTE_SETTING: Unknown(needed_to_load=False),
        }
        if last := shapes.get(f"{config.CRITICS[0]}/fct/W"):
            shown["critic_cells"] = last[0] // (4 * first[3])
        return shown

    def original_step(self, checkpoint: Checkpoint) -> int | None:
        return original_step(checkpoint)

    def check_fit(self, config: SwapConfig, checkpoint: Checkpoint) -> None:
        check_attributes(config, checkpoint)
        if not any(key.startswith(self.SCOPES) and key.endswith("/moving_mean") for key in checkpoint.shapes):
            raise CheckpointError(
                f"{checkpoint.prefix} holds only trainable variables, and editing needs the moving statistics. "
                f"`train_{config.FAMILY} --init_from` it for some hundred steps rebuilds them."
            )


def restore_available(session: Session, state: State, checkpoint: Checkpoint, config: SwapConfig) -> None:
    """The generator's trainable variables must be there. Whatever else is missing keeps its value."""
    needed = by_name(trainable_in([config.ENCODER, config.DECODER]))
    missing = restore(
        session, state, checkpoint, optional=lambda key: key not in needed or config.is_base(checkpoint.state)
    )
    report_new([key for key in missing if key in needed], checkpoint)
    if lacking := [title for ending, title in _OPTIONAL.items() if any(x.endswith(ending) for x in missing)]:
        log.warning("Not in %s, and so started afresh: %s.", checkpoint.prefix, ", ".join(lacking))


def restore_trainable(session: Session, checkpoint: Checkpoint) -> None:
    """Start as the paired variant does. The moving statistics and the slots keep their initial values."""
    restore(session, by_name(tf.trainable_variables()), checkpoint)
    say("restored")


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
