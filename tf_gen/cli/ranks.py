"""Starting TensorFlow in a command that may be one of several ranks."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tf_gen.cli.command import INTERRUPTED, MISTAKE
from tf_gen.cli.memory import explaining_memory
from tf_gen.cli.mistakes import report_mistake
from tf_gen.cli.quiet import start_tensorflow
from tf_gen.cli.watchdog import watching_for_hangs
from tf_gen.errors import SettingError, UserError
from tf_gen.parallel.launcher import end_with_horovodrun, find_launch

if TYPE_CHECKING:
    from tf_gen.parallel.cluster import Cluster


@contextmanager
def ranks(
    program: str, kind: str, settings: Collection[str] = ("batch_size",), or_alone: bool = False
) -> Iterator[Cluster]:
    """Give this process's cluster. An exception within ends all of its ranks.

    `kind` is the value of --cluster, and `settings` are the names of the command's own flags. With
    `or_alone`, processes that cannot find one another go on singly.
    """
    if (launch := find_launch()) and launch.by_horovodrun:
        end_with_horovodrun()
    start_tensorflow()
    from tf_gen.parallel.cluster import join_cluster
    from tf_gen.parallel.devices import Devices

    Devices.find()  # a user's own family has started TensorFlow without claiming this rank's GPUs
    try:
        cluster = join_cluster(kind)
    except SettingError as error:
        if not (or_alone and kind == "auto"):
            raise
        logging.getLogger(__name__).warning("%s", error)
        cluster = join_cluster("alone")
    if not cluster.is_chief:
        logging.getLogger("tf_gen").setLevel(logging.ERROR)
    try:
        with watching_for_hangs(cluster), explaining_memory(settings):
            yield cluster
    except BaseException as error:
        if cluster.size == 1:
            raise
        # The other ranks may be waiting in a collective, so returning would hang the job.
        if isinstance(error, UserError | OSError):
            report_mistake(program, error)
            cluster.abort(MISTAKE)
        if isinstance(error, KeyboardInterrupt):
            cluster.abort(INTERRUPTED)
        traceback.print_exc()
        cluster.abort(1)
