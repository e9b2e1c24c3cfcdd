"""What follows when training has met a damaged picture. `Agenda` has by then had the run saved."""

from __future__ import annotations

import logging
from typing import Any

from tf_gen.errors import DamagedPicturesError
from tf_gen.inference.data import Data
from tf_gen.session.loop import Loop
from tf_gen.training.context import Run

log = logging.getLogger(__name__)


def _name_all(run: Run, reader: Data[Any], step: int) -> None:
    """The run remembers them, so that they keep their places in the order even if they are deleted."""
    try:
        reader.check_every_picture()
    except DamagedPicturesError as error:
        record = run.folder.read_record()
        known = dict.fromkeys([*run.config.damaged_pictures, *error.paths])
        record["settings"] = {**record.get("settings", {}), "damaged_pictures": list(known)}
        run.folder.write_record(record)
        raise DamagedPicturesError(
            f"{error} The run is saved at step {step}, and resumes with that flag or once the files are "
            "mended or deleted."
        ) from None


def report_damage(run: Run, reader: Data[Any], loop: Loop) -> None:
    found = [fault for faults in run.cluster.collect(run.training.data.faults[:]) for fault in faults]
    if found and loop.halted and not run.config.skip_damaged:
        run.cluster.from_chief(lambda: _name_all(run, reader, loop.step))
    for fault in dict.fromkeys(found):
        log.warning("%s Another picture took its place.", fault)
