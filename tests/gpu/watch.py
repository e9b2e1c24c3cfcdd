"""Runs real commands on the stand-in driver, and writes down what TensorFlow did with its GPUs.

    python -m tests.gpu.watch REPORT [--steps_only] 'train_glow --preset tiny' 'tf_gen sample runs/glow' ...

Each process writes REPORT.<rank>.json, with an entry for each command. That holds the GPUs opened and their
memory; and for the last evaluation of each step or batch, the operations run on each device and the copies
from a GPU to the host. With --steps_only a trainer draws no samples and scores no images at its end.
"""

import collections
import ctypes
import functools
import json
import re
import shlex
import sys
import threading
import traceback
from pathlib import Path

from tests.gpu.stand_in import DRIVER
from tf_gen.cli import subcommands, train
from tf_gen.cli.startup import start_tensorflow
from tf_gen.parallel.launcher import find_launch

MOST_GPUS = 16


def counter(name, size=1):
    return (ctypes.c_long * size).in_dll(ctypes.CDLL(DRIVER), f"stand_in_{name}")


def mebibytes_by_opened_gpu():
    opened, taken = counter("opened", MOST_GPUS), counter("bytes", MOST_GPUS)
    return {gpu: taken[gpu] >> 20 for gpu in range(MOST_GPUS) if opened[gpu]}


def short(device):
    return device.rpartition("device:")[2]


def operations_by_device(trace):
    """The trace also has the operations within called functions, such as the traced blocks."""
    found = collections.defaultdict(collections.Counter)
    for device in trace.step_stats.dev_stats:
        for node in device.node_stats:
            if kind := re.search(r"= (\w+)\(", node.timeline_label):
                found[short(device.device)][kind[1]] += 1
    return found


def tower_sums(trace):
    """The devices on which the towers' gradients are added up."""
    nodes = (node for graph in trace.partition_graphs for node in graph.node)
    return sorted({short(x.device) for x in nodes if "sum_of_towers" in x.name and x.op.startswith("Add")})


def kind_of_work():
    callers = {(Path(x.filename).name, x.name) for x in traceback.extract_stack()}
    return (
        "update"
        if ("towers.py", "run") in callers
        else "batch"
        if ("runner.py", "run_batch") in callers
        else None
    )


def watch_sessions(records):
    from tf_gen.compat import tf

    run, one_at_a_time = tf.Session.run, threading.Lock()

    def traced(session, fetches, feed_dict=None, **keywords):
        if (kind := kind_of_work()) is None:
            return run(session, fetches, feed_dict, **keywords)
        options = tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE, output_partition_graphs=True)
        with one_at_a_time:
            trace, before = tf.RunMetadata(), counter("copies_to_host")[0]
            result = run(session, fetches, feed_dict, options, trace)
            records[id(session), str(fetches)] = {
                "kind": kind,
                "operations": operations_by_device(trace),
                "copies": counter("copies_to_host")[0] - before,
                "sums": tower_sums(trace),
            }
        return result

    tf.Session.run = traced


def main(report, *commands):
    launch, records, entries = find_launch(), {}, []
    # A rank must claim its GPUs by the trainer's own doing, so TensorFlow is only started here.
    start_tensorflow()
    watch_sessions(records)
    if commands[0] == "--steps_only":
        from tf_gen.training import trainer

        trainer.train, commands = functools.partial(trainer.train, concludes=False), commands[1:]
    for program, *arguments in map(shlex.split, commands):
        status = subcommands.main(arguments) if program == "tf_gen" else train.main(arguments, program)
        entries.append(
            {"status": status, "mebibytes": mebibytes_by_opened_gpu(), "graphs": [*records.values()]}
        )
        records.clear()
        Path(f"{report}.{launch.rank if launch else 0}.json").write_text(json.dumps(entries))


if __name__ == "__main__":
    main(*sys.argv[1:])
