"""Towers: one copy of the graph per device, run again for the towers beyond the devices.

Towers are numbered over all ranks, and everything that a tower draws depends on that number alone.
So 8 GPUs, 2 ranks of 4 towers, and one CPU running 8 times all compute the same update.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.nn.fast.xla import compiled
from tf_gen.nn.moving import Observation, apply_observations, recording
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.style import styled
from tf_gen.optim.optimizer import watching
from tf_gen.optim.packing import Packing
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.queues import queue_runner

T = TypeVar("T")
Arrays = dict[str, np.ndarray]
# (draw number, global tower) to that tower's inputs. Pure: it runs ahead, in another thread.
Batches = Callable[[int, int], Mapping[str, np.ndarray]]


class Executor(Protocol):
    def execute(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any: ...


@dataclass(frozen=True)
class Tower:
    """The input tensors and the source of noise of one tower."""

    inputs: Mapping[str, Tensor]
    random: Randomness


@dataclass(frozen=True)
class Terms:
    """One tower's float32 gradients, and the scalars to log."""

    gradients: Sequence[Tensor]
    values: Mapping[str, Tensor]


@dataclass(frozen=True)
class Built(Generic[T]):
    """One device's part of the graph: its inputs, its result, and its batch statistics."""

    device: str
    inputs: Mapping[str, Tensor]
    result: T
    observations: list[Observation]


class Towers:
    """How many towers this process runs, on which devices, and which batch comes next."""

    def __init__(
        self, count: int, devices: Sequence[str], cluster: Cluster, seed: int, jit: bool = False
    ) -> None:
        """`count` is the number of towers in this process."""
        self.count, self.cluster, self.seed, self.jit = count, cluster, seed, jit
        self.devices = list(devices[:count])
        self.total, self.first = count * cluster.size, count * cluster.rank
        self.rounds = -(-count // len(self.devices))
        # The number of global batches consumed so far.
        self.draw = 0
        # Each optimizer's latest rate and gradient norm.
        self.watched: dict[str, float] = {}
        # What `queue_runner_inputs` and `build_towers` were given and made.
        self.batches: Batches
        self.built: list[Built[Any]] = []
        # If this is a list, each update appends its values and its summed gradients.
        self.record: list[tuple[Arrays, list[np.ndarray]]] | None = None

    @property
    def first_device(self) -> str:
        """The device that holds the variables and sums the gradients: /gpu:0, where there is a GPU."""
        return self.devices[0]

    @property
    def inputs(self) -> Mapping[str, Tensor]:
        """The input tensors of the first device."""
        return self.built[0].inputs

    def describe(self) -> str:
        text = f"{self.count} {'tower' if self.count == 1 else 'towers'} on {', '.join(self.devices)}"
        if self.rounds > 1:
            text += f", as {self.rounds} runs that accumulate gradients"
        if self.cluster.size > 1:
            text += f", in each of {self.cluster.size} ranks ({self.cluster.name}): {self.total} in all"
        return text

    def element(self, batches: Batches, draw: int, tower: int) -> Arrays:
        key = np.random.SeedSequence([self.seed, draw, tower]).generate_state(1, np.uint64)[0]
        return {**batches(draw, tower), "_key": np.array(key).view(np.int64), "_tower": np.array(tower)}

    def elements(self, batches: Batches, device: int) -> Iterator[Arrays]:
        """One device's inputs in the order it needs them, from the draw that is next at the first call."""
        for draw in itertools.count(self.draw):
            for local in range(device, self.count, len(self.devices)):
                yield self.element(batches, draw, self.first + local)

    @contextmanager
    def on(self, device: str) -> Iterator[None]:
        """Build a tower's own operations."""
        with tf.device(device), styled(compiled=self.jit):
            yield

    def take(self, session: Executor) -> list[Arrays]:
        """Consume one draw on the host, to look at it or to give it to several updates."""
        taken: list[Arrays] = []
        while len(taken) < self.count:
            taken += session.execute([dict(tower.inputs) for tower in self.built[: self.count - len(taken)]])
        self.draw += 1
        return taken


def queue_runner_inputs(batches: Batches, towers: Towers) -> list[dict[str, Tensor]]:
    """The input tensors of each device, fed by a queue runner."""
    towers.batches, like = batches, towers.element(batches, 0, 0)
    return [queue_runner(towers.elements(batches, device), like) for device in range(len(towers.devices))]


def build_towers(
    towers: Towers, inputs: Sequence[Mapping[str, Tensor]], build: Callable[[Tower], T]
) -> list[Built[T]]:
    """Call `build` on each device. It must share its variables between calls, as a template does."""
    towers.built = []
    for index, (device, own) in enumerate(zip(towers.devices, inputs)):
        with towers.on(device), tf.name_scope(f"tower_{index}"), recording() as observations:
            towers.built.append(Built(device, own, build(Tower(own, Randomness(own["_key"]))), observations))
    return towers.built


def add_in_order(per_tower: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """The sum over towers of each tensor. Adding in tower order makes the rounding the same in every run."""
    with tf.name_scope("sum_of_towers"):
        return [functools.reduce(tf.add, tensors) for tensors in zip(*per_tower)]


@dataclass
class Sums:
    """The gradients summed, and the logged values averaged, over all towers of all ranks."""

    gradients: list[Tensor]
    values: dict[str, Tensor]
    # This is done when every tower has read the weights, and the batch statistics have been applied.
    done: Operation
    # With more towers than devices, every run but the last adds its terms to accumulators.
    accumulate: Operation | None
    # The first device's gradients and other terms, before any sum.
    first_terms: list[Tensor]
    # Each optimizer's rate and gradient norm.
    watched: dict[str, Tensor] = field(default_factory=dict)

    @contextmanager
    def ready(self) -> Iterator[None]:
        """Build the writes of the update. No weight then changes while a tower can still read it."""
        with tf.control_dependencies([self.done]), watching() as self.watched:
            yield


def sum_over_towers(
    towers: Towers,
    outputs: Sequence[Built[T]],
    terms: Callable[[T], Terms] | None = None,
    divisor: float = 1,
) -> Sums:
    """Sum the towers' gradients on the current device, then over the ranks, and divide them by `divisor`.

    Each tower's result is its `Terms`, or else `terms` makes them from it.
    """
    per_tower = []
    for tower in outputs:
        with towers.on(tower.device):
            own = terms(tower.result) if terms else cast(Terms, tower.result)
            tensors = [*own.gradients, *own.values.values(), *_observations_in_rows(tower, towers.total)]
            # The sums over towers stay outside, since XLA cannot compile a collective.
            per_tower.append(compiled(tensors) if towers.jit else tensors)
    totals, accumulate, resets = _totals(towers, per_tower)
    remaining = iter(totals)
    gradients = [next(remaining) for _ in own.gradients]
    values = {name: next(remaining) / towers.total for name in own.values}
    if divisor != 1:
        gradients = [gradient * (1 / divisor) for gradient in gradients]
    with tf.control_dependencies([tf.group(*totals, *resets)]):
        done = apply_observations(outputs[0].observations, list(remaining))
    return Sums(gradients, values, done, accumulate, per_tower[0])


def _observations_in_rows(tower: Built[Any], total: int) -> list[Tensor]:
    """Each batch statistic in its tower's row of zeros, so that the sum over towers gathers them."""
    if not tower.observations:
        return []
    row = tf.one_hot(tower.inputs["_tower"], total)
    return [tf.reshape(row, [-1] + [1] * len(x.value.shape)) * x.value for x in tower.observations]


def _totals(
    towers: Towers, per_tower: list[list[Tensor]]
) -> tuple[list[Tensor], Operation | None, list[Operation]]:
    """The sums over all towers and ranks, the op that accumulates one run, and those that clear it again."""
    if towers.total == 1:
        return per_tower[0], None, []
    packing, packed = Packing(per_tower[0]), []
    for device, tensors in zip(towers.devices, per_tower):
        with tf.device(device):
            packed.append(packing.pack(tensors))
    in_last_run = towers.count - (towers.rounds - 1) * len(packed)
    totals, accumulate, resets = add_in_order(packed[:in_last_run]), None, []
    if towers.rounds > 1:
        sums = packing.variables("accumulated", local=True)
        accumulate = tf.group(
            *(s.assign_add(x, read_value=False) for s, x in zip(sums, add_in_order(packed)))
        )
        totals = [accumulated + x for accumulated, x in zip(sums, totals)]
        resets = [s.assign(tf.zeros_like(x, optimize=False), read_value=False) for s, x in zip(sums, totals)]
    return packing.unpack(towers.cluster.sum(totals)), accumulate, resets


class Update:
    """Runs `train_op` on one global batch: once, after a run for each further set of towers."""

    def __init__(self, towers: Towers, sums: Sums, train_op: Operation) -> None:
        assert sums.watched, "The optimizer's update must be built inside `sums.ready()`."
        self._towers, self.sums, self.train_op = towers, sums, train_op
        with tf.device(towers.first_device):
            self._watched = tf.stack(list(sums.watched.values()))

    def run(
        self,
        session: Executor,
        feed_dict: Mapping[Any, Any] | None = None,
        taken: Sequence[Arrays] | None = None,
    ) -> dict[str, float]:
        """Update from the next draw, or from one that `Towers.take` gave. Returns the means of the values."""
        towers, sums, width = self._towers, self.sums, len(self._towers.devices)
        for start in range(0, towers.count, width):
            active = towers.built[: towers.count - start]
            feed, dequeued = dict(feed_dict or {}), [tower.inputs["_key"] for tower in active]
            for tower, arrays in zip(active, (taken or [])[start:]):
                feed.update({tower.inputs[name]: array for name, array in arrays.items()})
            if start + width < towers.count:
                session.execute([sums.accumulate, dequeued], feed)
        wanted = [sums.values, self._watched, [] if towers.record is None else sums.gradients]
        with towers.cluster.waiting():
            values, watched, gradients, *_ = session.execute([*wanted, self.train_op, dequeued], feed)
        towers.watched.update(zip(sums.watched, map(float, watched)))
        if towers.record is not None:
            towers.record.append((values, gradients))
        if taken is None:
            towers.draw += 1
        return {name: float(value) for name, value in values.items()}
