"""Runs recorded nodes in raster order, as two nested loops in the graph.

For each row: first the nodes that need only earlier rows, then the pixels one by one, then the nodes that
need the finished row. A node at a coarser scale is computed on its own rows and columns and held between.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from graphlib import CycleError
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, dataflow_loops, keep_on_host, tf
from tf_gen.nn.graphs import in_dependency_order, reachable
from tf_gen.nn.raster.recorder import Kind, Node, Position, Recorder
from tf_gen.nn.style import current_style

Values = dict[Node, Any]


def _ordered(nodes: Sequence[Node], delay: Kind) -> list[Node]:
    """Order the nodes nearly as they were recorded, which keeps the nodes of one scale together."""
    own = set(nodes)
    try:
        return in_dependency_order(
            nodes, lambda node: (x for x in node.inputs if x in own and node.kind is not delay)
        )
    except CycleError:
        raise ValueError("The network is not causal: a pixel depends on itself.") from None


class _Stage:
    """Nodes that are evaluated together, in runs of one scale."""

    def __init__(self, nodes: Sequence[Node], delay: Kind) -> None:
        self.nodes = _ordered(nodes, delay)
        self.runs = [list(run) for _, run in itertools.groupby(self.nodes, key=lambda node: node.scale)]

    def crossing(self) -> set[Node]:
        """The nodes that are read outside their own run, and so have to be held while it is idle."""
        run_of = {node: run for run in self.runs for node in run}
        return {x for node in self.nodes for x in node.inputs if run_of.get(x) is not run_of[node]}

    def evaluate(
        self, at: Sequence[Tensor], held: Values, compute: Callable[[Node, Values], Tensor]
    ) -> Values:
        """`at` is a row, or a row and a column. Gives the new value of each node of `held`."""
        values = dict(held)
        for run in self.runs:
            kept = [node for node in run if node in held]

            def work(run: list[Node] = run, kept: list[Node] = kept) -> list[Tensor]:
                fresh = dict(values)
                for node in run:
                    fresh[node] = compute(node, fresh)
                return [fresh[node] for node in kept]

            if kept:
                values.update(zip(kept, _when_due(at, run[0].scale, work, [held[x] for x in kept])))
        return values


def _when_due(
    at: Sequence[Tensor], scale: int, work: Callable[[], list[Any]], otherwise: list[Any]
) -> list[Any]:
    if scale == 1:
        return work()
    # TensorFlow does this arithmetic on the host, so the branch never waits for a GPU.
    is_due = tf.equal(functools.reduce(tf.add, (index % scale for index in at)), 0)
    values = tf.cond(is_due, work, lambda: otherwise, strict=True)
    keep_on_host(is_due)
    return values


def _picker(index: Tensor) -> Callable[[Tensor], Tensor]:
    """Take one pixel of any row. Unlike a gather, it shares the row's memory and launches nothing."""
    bounds = {"begin": tf.stack([index]), "end": tf.stack([index + 1]), "strides": tf.constant([1])}

    def pick(row: Tensor) -> Tensor:
        pixel = tf.raw_ops.StridedSlice(input=row, shrink_axis_mask=1, **bounds)
        pixel.set_shape(row.shape[1:])
        return pixel

    return pick


def _extended(memory: Tensor, pixels: Tensor, index: Tensor) -> Tensor:
    """An attention's memory [N,pixels,C], with its piece number `index`. XLA needs its full size throughout."""
    if not current_style().compiled:
        return tf.concat([memory, pixels], axis=1)
    size, step = memory.shape[1], pixels.shape[1]
    is_new = tf.equal(np.arange(size, dtype=np.int32)[:, None] // step, index)
    return tf.where_v2(is_new, tf.tile(pixels, [1, size // step, 1]), memory)


class _Sweep:
    def __init__(self, recorder: Recorder, outputs: Sequence[Node], batch: Tensor) -> None:
        self.recorder, self.batch = recorder, batch
        live = set(reachable(outputs, lambda node: node.inputs))
        nodes = [node for node in recorder.nodes if node in live]
        drawn = [node for node in nodes if node.kind is Kind.DRAWN]
        per_pixel = set(reachable(drawn, lambda node: (x for x in node.inputs if x.current)))
        if any(node.kind is Kind.ROW for node in per_pixel):
            raise ValueError("The network is not causal: a pixel depends on those to its right.")
        self.before = _Stage([x for x in nodes if not x.current], Kind.DOWN)
        self.pixels = _Stage([x for x in nodes if x in per_pixel], Kind.RIGHT)
        self.after = _Stage([x for x in nodes if x.current and x not in per_pixel], Kind.DOWN)
        rows = {*outputs, *self.before.crossing(), *self.after.crossing()}
        rows |= {x for node in per_pixel for x in node.inputs if x not in per_pixel}
        rows |= {node.inputs[0] for node in nodes if node.kind is Kind.DOWN}
        self.held_rows = [x for x in nodes if x in rows]
        self.collected = [x for x in self.pixels.nodes if x in rows]
        read_late = {node.inputs[0] for node in per_pixel if node.kind is Kind.RIGHT}
        pixels = {*self.collected, *self.pixels.crossing(), *read_late}
        self.held_pixels = [x for x in self.pixels.nodes if x in pixels]
        self.carried = [x for x in self.held_pixels if x.scale > 1 or x in read_late]

    def _shape(self, node: Node, row: bool) -> tuple[int | None, ...]:
        """The shape that a node's values keep. The first None is the batch, and a second one grows from 0."""
        _, height, width, channels = node.source.shape
        if not node.grows:
            return (width, None, channels) if row else (None, channels)
        size = width * (height if node.source.kind is Kind.ALL_ROWS else 1)
        return None, size if current_style().compiled else None, channels

    def blanks(self, nodes: Sequence[Node], row: bool) -> list[tuple[Tensor, Sequence[int | None]]]:
        """Each node's value before its first row or pixel, with its shape."""

        @functools.cache
        def zeros(shape: tuple[int | None, ...]) -> Tensor:
            sizes = [size or 0 for size in shape]
            sizes[shape.index(None)] = self.batch
            return tf.zeros(sizes)

        return [(zeros(shape), shape) for shape in (self._shape(node, row) for node in nodes)]

    def row(self, row: Tensor, previous: Values) -> Values:
        def compute(node: Node, values: Values) -> Tensor:
            if node.kind is Kind.DOWN:
                return previous[node.inputs[0]]
            inputs = [values[x] for x in node.inputs]
            if node.kind is Kind.RIGHT:
                return tf.pad(inputs[0][:-1], [[1, 0], [0, 0], [0, 0]])
            if node.kind is Kind.ALL_ROWS:
                return _extended(previous[node], tf.transpose(inputs[0], [1, 0, 2]), row)
            assert node.function is not None
            value = node.function(Position(row, None), *inputs)
            if not inputs and current_style().compiled:  # a given map may be one for all images
                return tf.broadcast_to(value, [node.shape[2], self.batch, node.shape[3]])
            return value

        rows = self.before.evaluate([row], previous, compute)
        rows.update(self._draw_row(row, rows))
        return self.after.evaluate([row], rows, compute)

    def _draw_row(self, row: Tensor, rows: Values) -> Values:
        inside, scales = set(self.pixels.nodes), sorted({node.scale for node in self.pixels.nodes})

        def pixel(column: Tensor, carried: list[Tensor]) -> tuple[list[Tensor], list[tuple[Tensor, Tensor]]]:
            previous = dict.fromkeys(self.held_pixels) | dict(zip(self.carried, carried))
            index = {scale: column // scale for scale in scales}
            pick = {scale: _picker(index[scale]) for scale in scales}

            def read(x: Node, values: Values) -> Tensor:
                if x in inside:
                    return values[x]
                if x.grows:
                    return rows[x]
                return rows[x][0] if x.shape[2] == 1 else pick[x.scale](rows[x])

            def compute(node: Node, values: Values) -> Tensor:
                if node.kind is Kind.RIGHT:
                    return previous[node.inputs[0]]
                inputs = [read(x, values) for x in node.inputs]
                if node.kind is Kind.THIS_ROW:
                    return _extended(previous[node], inputs[0][:, None], column)
                assert node.function is not None
                return node.function(Position(row, column), *inputs)

            values = self.pixels.evaluate([row, column], previous, compute)
            # A held value is put in its place again, which copies nothing.
            return [values[x] for x in self.carried], [(index[x.scale], values[x]) for x in self.collected]

        blanks = self.blanks(self.carried, row=False)
        lists = _repeat(self.recorder.width, pixel, blanks, [x.shape[2] for x in self.collected])
        drawn: Values = {}
        for scale, run in itertools.groupby(zip(self.collected, lists), key=lambda pair: pair[0].scale):
            filled = dict(run)

            def stack(filled: Values = filled) -> list[Tensor]:
                return [_stacked(items, [x.shape[2], None, x.shape[3]]) for x, items in filled.items()]

            drawn.update(zip(filled, _when_due([row], scale, stack, [rows[x] for x in filled])))
        return drawn


def _stacked(items: Tensor, shape: Sequence[int | None]) -> Tensor:
    stacked = tf.raw_ops.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)
    stacked.set_shape(shape)
    return stacked


def _repeat(
    count: int,
    body: Callable[[Tensor, list[Tensor]], tuple[list[Tensor], list[tuple[Tensor, Tensor]]]],
    blanks: Sequence[tuple[Tensor, Sequence[int | None]]],
    sizes: Sequence[int],
) -> list[Tensor]:
    """A loop that fills lists of the given sizes. `body` gives its next state, and (place, item) for each."""

    def step(index: Tensor, state: list[Tensor], lists: list[Tensor]) -> tuple[Tensor, list, list]:
        state, entries = body(index, state)
        for value, (_, shape) in zip(state, blanks):
            value.set_shape(shape)
        put = tf.raw_ops.TensorListSetItem
        return (
            index + 1,
            state,
            [put(input_handle=x, index=i, item=item) for x, (i, item) in zip(lists, entries)],
        )

    reserve = tf.raw_ops.TensorListReserve
    empty = [reserve(element_shape=-1, num_elements=size, element_dtype=tf.float32) for size in sizes]
    start = (tf.constant(0), [blank for blank, _ in blanks], empty)
    shapes = (tf.TensorShape([]), [tf.TensorShape(shape) for _, shape in blanks], [x.shape for x in empty])
    return tf.while_loop(
        lambda i, *_: i < count, step, start, shapes, parallel_iterations=1, back_prop=False
    )[2]


def generate(recorder: Recorder, outputs: Sequence[Node], batch: Tensor) -> list[Tensor]:
    """Draw `batch` images. Gives the whole [N,H,W,C] map of each of `outputs`, which are full-size nodes."""
    sweep = _Sweep(recorder, outputs, batch)

    def row(index: Tensor, held: list[Tensor]) -> tuple[list[Tensor], list[tuple[Tensor, Tensor]]]:
        values = sweep.row(index, dict(zip(sweep.held_rows, held)))
        return [values[x] for x in sweep.held_rows], [(index, values[x]) for x in outputs]

    def all_rows() -> list[Tensor]:
        blanks = sweep.blanks(sweep.held_rows, row=True)
        lists = _repeat(recorder.height, row, blanks, [recorder.height] * len(outputs))
        maps = (_stacked(items, [*x.shape[1:3], None, x.shape[3]]) for x, items in zip(outputs, lists))
        return [tf.transpose(whole, [2, 0, 1, 3]) for whole in maps]

    if current_style().compiled:
        return tf.function(all_rows, jit_compile=True, autograph=False)()
    with dataflow_loops():
        return all_rows()
