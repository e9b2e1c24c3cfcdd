"""Towers: one copy of the graph per device, run again for the towers beyond the devices.

Towers are numbered over all ranks, and everything that a tower draws depends on that number alone.
So 8 GPUs, 2 ranks of 4 towers, and one CPU running 8 times all compute the same update.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.nn.fast.xla import compiled
from tf_gen.nn.moving import Observation, move_in_order, recording
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.style import styled
from tf_gen.optim.packing import Packing
from tf_gen.optim.watching import watching
from tf_gen.parallel.cluster import Cluster

T = TypeVar("T")
Arrays = dict[str, np.ndarray]
# (draw number, global tower) to that tower's inputs. Pure: it runs ahead, in another thread.
Batches = Callable[[int, int], Mapping[str, np.ndarray]]


class Executor(Protocol):
    def execute(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any: ...


@dataclass(frozen=True)
class Tower:
    """What a family builds one tower from."""

    inputs: Mapping[str, Tensor]
    random: Randomness


@dataclass(frozen=True)
class Terms:
    """What one tower gives an update: float32 gradients, and values to report."""

    gradients: Sequence[Tensor]
    values: Mapping[str, Tensor]


@dataclass(frozen=True)
class Built(Generic[T]):
    device: str
    inputs: Mapping[str, Tensor]
    result: T
    observations: list[Observation]


class Towers:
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
        # Each optimiser's latest rate and gradient norm.
        self.watched: dict[str, float] = {}
        # The first device's inputs, once it is built.
        self.inputs: Mapping[str, Tensor] = {}
        # If this is a list, each update appends its values and its summed gradients.
        self.record: list[tuple[Arrays, list[np.ndarray]]] | None = None

    def describe(self) -> str:
        text = f"{self.count} tower{'s' * (self.count > 1)} on {', '.join(self.devices)}"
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

    def build(self, inputs: Sequence[Mapping[str, Tensor]], build: Callable[[Tower], T]) -> list[Built[T]]:
        """Call `build` on each device. It must share its variables between calls, as a template does."""
        built, self.inputs = [], inputs[0]
        for index, (device, own) in enumerate(zip(self.devices, inputs)):
            with self.on(device), tf.name_scope(f"tower_{index}"), recording() as observations:
                built.append(Built(device, own, build(Tower(own, Randomness(own["_key"]))), observations))
        return built

    def take(self, session: Executor, built: Sequence[Built[Any]]) -> list[Arrays]:
        """Consume one draw on the host, to look at it or to give it to several updates."""
        taken: list[Arrays] = []
        while len(taken) < self.count:
            taken += session.execute([dict(tower.inputs) for tower in built[: self.count - len(taken)]])
        self.draw += 1
        return taken


class Update:
    """One update of the variables from one global batch: all gradients and reads first, then the writes."""

    def __init__(
        self,
        towers: Towers,
        built: Sequence[Built[T]],
        terms: Callable[[T], Terms],
        apply: Callable[[list[Tensor]], Operation],
        *,
        divisor: float = 1,
    ) -> None:
        """`apply` gets the gradients summed over all towers of all ranks, over `divisor`.

        The observations of every tower (see `nn.moving`) are applied just before it.
        """
        self._towers, self._built = towers, built
        per_tower = []
        for tower in built:
            with towers.on(tower.device):
                own = terms(tower.result)
                tensors = [*own.gradients, *own.values.values(), *self._in_own_row(tower)]
                # The sums over towers stay outside, since XLA cannot compile a collective.
                per_tower.append(compiled(tensors) if towers.jit else tensors)
        # What the first device's tower gives: its gradients, and then the rest.
        self.first_terms = per_tower[0]
        with tf.device(towers.devices[0]):
            totals, done = self._sum(per_tower)
            gradient_count, value_count = len(own.gradients), len(own.values)
            gradients, rest = totals[:gradient_count], totals[gradient_count:]
            self._gradients = gradients
            self._values = {name: total / towers.total for name, total in zip(own.values, rest)}
            if divisor != 1:
                gradients = [gradient * (1 / divisor) for gradient in gradients]
            with tf.control_dependencies([tf.group(*totals, *done)]):
                moved = self._move(built[0].observations, rest[value_count:])
            with tf.control_dependencies([moved]), watching() as watched:
                self._finish = tf.group(moved, apply(gradients))
            self._watched_names, self._watched = list(watched), tf.stack(list(watched.values()))

    def _in_own_row(self, tower: Built[Any]) -> list[Tensor]:
        """Each observation in its tower's row of zeros, so that the sum over towers gathers them."""
        if not tower.observations:
            return []
        row = tf.one_hot(tower.inputs["_tower"], self._towers.total)
        values = [observation.value for observation in tower.observations]
        return [tf.reshape(row, [-1] + [1] * len(value.shape)) * value for value in values]

    @staticmethod
    def _move(observations: Sequence[Observation], gathered: Sequence[Tensor]) -> Operation:
        by_variable: dict[Any, tuple[Observation, list[Tensor]]] = {}
        for observation, values in zip(observations, gathered):
            by_variable.setdefault(observation.variable.ref(), (observation, []))[1].append(values)
        return tf.group(*(move_in_order(o.variable, values, o.decay) for o, values in by_variable.values()))

    def _sum(self, per_tower: list[list[Tensor]]) -> tuple[list[Tensor], list[Operation]]:
        """The sums, and what else the last run must do."""
        towers = self._towers
        if towers.total == 1:
            return per_tower[0], []
        packing, packed = Packing(per_tower[0]), []
        for tower, tensors in zip(self._built, per_tower):
            with tf.device(tower.device):
                packed.append(packing.pack(tensors))

        def of_first(count: int) -> list[Tensor]:
            with tf.name_scope("sum_of_towers"):
                return [functools.reduce(tf.add, bucket) for bucket in zip(*packed[:count])]

        last, done = of_first(towers.count - (towers.rounds - 1) * len(packed)), []
        if towers.rounds > 1:
            sums = packing.variables("accumulated", local=True)
            additions = [s.assign_add(x, read_value=False) for s, x in zip(sums, of_first(len(packed)))]
            self._accumulate = tf.group(*additions)
            last = [accumulated + x for accumulated, x in zip(sums, last)]
            done = [s.assign(tf.zeros_like(x, optimize=False), read_value=False) for s, x in zip(sums, last)]
        return packing.unpack(towers.cluster.sum(last)), done

    def run(
        self,
        session: Executor,
        feed_dict: Mapping[Any, Any] | None = None,
        taken: Sequence[Arrays] | None = None,
    ) -> dict[str, float]:
        """Update from the next draw, or from one that `Towers.take` gave. Returns the means of the values."""
        width, record = len(self._built), self._towers.record
        for start in range(0, self._towers.count, width):
            active = self._built[: self._towers.count - start]
            feed, dequeued = dict(feed_dict or {}), [tower.inputs["_key"] for tower in active]
            for tower, arrays in zip(active, (taken or [])[start:]):
                feed.update({tower.inputs[name]: array for name, array in arrays.items()})
            if start + width < self._towers.count:
                session.execute([self._accumulate, dequeued], feed)
            else:
                wanted = [self._values, self._watched, [] if record is None else self._gradients]
                with self._towers.cluster.waiting():
                    values, watched, gradients, *_ = session.execute([*wanted, self._finish, dequeued], feed)
                self._towers.watched.update(zip(self._watched_names, map(float, watched)))
        if record is not None:
            record.append((values, gradients))
        self._towers.draw += taken is None
        return {name: float(value) for name, value in values.items()}
