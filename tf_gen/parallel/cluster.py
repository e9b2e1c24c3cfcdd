"""The processes of one job: alone, under Horovod, or under mpi4py. Every rank makes the same calls."""

from __future__ import annotations

import io
import itertools
import logging
import os
import pickle
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError, UserError
from tf_gen.optim.packing import Packing
from tf_gen.parallel import driver
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.launcher import Launch, find_launch, prepare_mpi

log = logging.getLogger(__name__)
T = TypeVar("T")

_ONE_MPI = (
    "install one MPI only (the `mpi` extra brings its own mpirun; srun needs an MPI built for Slurm, "
    "and perhaps --mpi=pmix)"
)


class Cluster:
    """One process alone, and the base of the others."""

    name = "alone"
    rank, size = 0, 1
    # Among the ranks that share this host and see the same GPUs.
    local_rank, local_size = 0, 1
    # When this rank entered the collective that it is in, by `time.monotonic`.
    waiting_since: float | None = None

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark a call that cannot return until every rank has made it."""
        self.waiting_since = time.monotonic()
        try:
            yield
        finally:
            self.waiting_since = None

    def sum(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Sum each float32 tensor over the ranks, in the graph."""
        return list(tensors)

    def collect(self, value: T) -> list[T]:
        """Every rank's value, in rank order."""
        return [value]

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        return value

    def abort(self, status: int) -> NoReturn:
        """End the whole job, although the other ranks may be waiting in a collective."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    def from_chief(self, compute: Callable[[], T]) -> T:
        """Only rank 0 computes. Its result, or its user's mistake, reaches every rank."""
        if self.size == 1:
            return compute()
        result: Any = None
        if self.is_chief:
            try:
                result = compute()
            except UserError as error:
                result = error
        result = self.broadcast(result)
        if isinstance(result, UserError):
            raise result
        return result

    def chief_first(self, compute: Callable[[], T]) -> T:
        """Every rank computes, after rank 0: so a download happens once, and a mistake is reported once."""
        own: list[T] = []
        self.from_chief(lambda: own.append(compute()))
        return own[0] if own else compute()

    def map_shares(
        self, count: int, compute: Callable[[np.ndarray], Mapping[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """Deal the indices 0..count-1 out to the ranks, and join their per-index results in order."""
        share = np.array_split(np.arange(count), self.size)[self.rank]
        results = [part for part in self.collect(dict(compute(share)) if len(share) else {}) if part]
        return {name: np.concatenate([part[name] for part in results]) for name in results[0]}

    def apart(self) -> Cluster:
        """This rank as a job of its own, which still has only its share of the host."""
        alone = Cluster()
        alone.local_rank, alone.local_size = self.local_rank, self.local_size
        return alone

    def _find_neighbours(self) -> None:
        hosts = self.collect((socket.gethostname(), driver.identities()))
        self.local_rank = hosts[: self.rank].count(hosts[self.rank])
        self.local_size = hosts.count(hosts[self.rank])


class MpiCluster(Cluster):
    name = "mpi4py"

    def __init__(self) -> None:
        try:
            import mpi4py

            mpi4py.rc(initialize=False, finalize=True)
            from mpi4py import MPI
            from mpi4py.util import pkl5
        except (ImportError, RuntimeError) as error:
            raise SettingError(
                f"mpi4py found no MPI library ({str(error).splitlines()[0]}). Install the launcher's own "
                "MPI, or install the `mpi` extra and use the mpirun that comes with it."
            ) from error
        # MPICH would abort as it starts, with no word of why.
        if "OMPI_COMM_WORLD_SIZE" in os.environ and "MPICH" in MPI.Get_library_version():
            raise SettingError(f"The launcher is Open MPI's, but mpi4py loaded MPICH: {_ONE_MPI}.")
        if not MPI.Is_initialized():
            MPI.Init_thread()
        self._world = pkl5.Intracomm(MPI.COMM_WORLD)  # pkl5 lifts the 2 GB limit on messages
        self.rank, self.size = self._world.rank, self._world.size

    def sum(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        def reduce(flat: np.ndarray) -> np.ndarray:
            total = np.empty_like(flat)
            self._world.Allreduce(flat, total)
            return total

        # One flat call: MPI needs every rank to make its calls in the same order.
        packing = Packing(tensors, bucket_size=sys.maxsize)
        (flat,) = packing.pack(tensors)
        total = tf.py_func(reduce, [flat], tf.float32)
        total.set_shape(flat.shape)
        return packing.unpack([total])

    def collect(self, value: T) -> list[T]:
        with self.waiting():
            return self._world.allgather(value)

    def broadcast(self, value: T) -> T:
        with self.waiting():
            return self._world.bcast(value)

    def abort(self, status: int) -> NoReturn:
        sys.stdout.flush()
        sys.stderr.flush()
        self._world.Abort(status)


class HorovodCluster(Cluster):
    name = "horovod"
    _CHUNK = 1 << 28  # Horovod counts elements in 32 bits

    def __init__(self) -> None:
        try:
            import horovod.tensorflow as hvd
        except (ImportError, tf.errors.NotFoundError) as error:
            raise SettingError(
                f"Horovod does not load ({str(error).splitlines()[0]}). Run `install_horovod` in this "
                "environment, which must hold one MPI only."
            ) from error
        # Horovod announces a deadlock whenever rank 0 works alone for a minute. The commands watch for hangs.
        if not any(name.startswith("HOROVOD_STALL_") for name in os.environ):
            os.environ["HOROVOD_STALL_CHECK_DISABLE"] = "1"
        hvd.init()
        self._hvd, self._names = hvd, itertools.count()
        self.rank, self.size = hvd.rank(), hvd.size()
        with tf.Graph().as_default():
            self._bytes = tf.placeholder(tf.uint8, [None])
            self._gathered = hvd.allgather(self._bytes, name="tf_gen_collect")
            self._from_chief = hvd.broadcast(self._bytes, 0, name="tf_gen_broadcast")
            config = tf.ConfigProto(device_count={"GPU": 0}, use_per_session_threads=True)
            self._session = tf.Session(config=config)

    def sum(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        # Ranks match operations by name, and rank 0 builds some that the others do not.
        with tf.name_scope(f"tf_gen_sum_{next(self._names)}/"):
            return self._hvd.grouped_allreduce(list(tensors), op=self._hvd.Sum)

    def _exchange(self, collective: Tensor, own: np.ndarray) -> np.ndarray:
        with self.waiting():
            return self._session.run(collective, {self._bytes: own})

    def collect(self, value: T) -> list[T]:
        own = np.frombuffer(pickle.dumps(value), np.uint8)
        stream = io.BytesIO(self._exchange(self._gathered, own).tobytes())
        return [pickle.load(stream) for _ in range(self.size)]

    def broadcast(self, value: T) -> T:
        message = np.frombuffer(pickle.dumps(value if self.is_chief else None), np.uint8)
        length = self.collect(len(message))[0]
        if not self.is_chief:
            message = np.empty(length, np.uint8)
        chunks = [message[start : start + self._CHUNK] for start in range(0, length, self._CHUNK)]
        received = [self._exchange(self._from_chief, chunk) for chunk in chunks]
        return value if self.is_chief else pickle.loads(np.concatenate(received).data)

    def abort(self, status: int) -> NoReturn:
        # When a task merely exits, srun kills the others and reports their status in place of this one.
        with suppress(ImportError, RuntimeError):
            import mpi4py

            mpi4py.rc(initialize=False)
            from mpi4py import MPI

            if MPI.Is_initialized():
                sys.stdout.flush()
                MPI.COMM_WORLD.Abort(status)
        super().abort(status)


def _size_mismatch(launch: Launch, cluster: Cluster) -> SettingError:
    if cluster.name == "horovod":
        remedy = (
            "Horovod was built without this MPI: start it with horovodrun, or run `install_horovod` again"
        )
    elif launch.by_horovodrun:
        remedy = "horovodrun used Gloo, which mpi4py cannot join: drop --cluster mpi4py, or use mpirun"
    else:
        remedy = f"mpi4py loaded another MPI than the launcher's: {_ONE_MPI}"
    seen = f"{launch.launcher} started {launch.size} processes, but {cluster.name} sees {cluster.size}"
    return SettingError(f"{seen}. {remedy}.")


def join_cluster(choice: str = "auto") -> Cluster:
    """Join the other ranks, and claim this one's GPUs. `choice` is auto, alone, horovod or mpi4py."""
    cluster = _join(choice)
    Devices.find(cluster.local_rank, cluster.local_size)
    if not tf.config.list_physical_devices("GPU") and driver.expects_gpus() and not cluster.local_rank:
        log.warning(
            "%s has an NVIDIA driver but no usable GPU, so this runs on the CPU: %s.",
            socket.gethostname(),
            driver.advice(tf.test.is_built_with_cuda()),
        )
    if not cluster.local_rank and (mismatch := driver.cudnn_mismatch()):
        log.warning("On %s, %s", socket.gethostname(), mismatch)
    return cluster


def _join(choice: str) -> Cluster:
    launch = find_launch()
    if choice == "auto" and launch and launch.size > 1:
        choice = "horovod" if launch.by_horovodrun else "mpi4py"
    elif choice == "auto":
        choice = "alone"
    if choice == "alone":
        if launch and launch.size > 1:
            log.warning(
                "--cluster alone: each of the %d processes does the whole work by itself.", launch.size
            )
        return Cluster()
    prepare_mpi()
    cluster = HorovodCluster() if choice == "horovod" else MpiCluster()
    if launch and launch.size != cluster.size:
        raise _size_mismatch(launch, cluster)
    cluster._find_neighbours()
    return cluster
