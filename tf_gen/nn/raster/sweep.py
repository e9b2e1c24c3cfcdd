"""Runs recorded nodes in raster order, as two nested loops in the graph.

For each row: first the nodes that need only earlier rows, then the pixels one by one, then the nodes that
need the finished row. A node at a coarser scale is computed on its own rows and columns and held between.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.nn.raster.recorder import Kind, Node, Position, Recorder

Values = dict[Node, Any]


def _in_dependency_order(nodes: Sequence[Node], delay: Kind) -> list[Node]:
    """As close to the recorded order as possible, which keeps the nodes of one scale together."""
    waiting, ordered = set(nodes), []
    for root in nodes:
        stack = [root]
        while stack:
            node = stack[-1]
            needed = [x for x in node.inputs if x in waiting and node.kind is not delay]
            if needed:
                if needed[0] in stack:
                    raise ValueError("The network is not causal: a pixel depends on itself.")
                stack.append(needed[0])
            elif stack.pop() in waiting:
                waiting.remove(node)
                ordered.append(node)
    return ordered


def _ancestors(roots: Iterable[Node], follow: Callable[[Node], bool]) -> set[Node]:
    found, stack = set(), list(roots)
    while stack:
        node = stack.pop()
        if node not in found and follow(node):
            found.add(node)
            stack.extend(node.inputs)
    return found


def _stored(node: Node) -> Node:
    """The node whose shape this one's value has: a delay passes on its input's."""
    return node.inputs[0] if node.kind is Kind.DOWN else node


class _Stage:
    """Nodes that are evaluated together, in runs of one scale."""

    def __init__(self, nodes: Sequence[Node], delay: Kind) -> None:
        self.nodes = _in_dependency_order(nodes, delay)
        self.runs = [list(run) for _, run in itertools.groupby(self.nodes, key=lambda node: node.scale)]

    def crossing(self) -> set[Node]:
        """The nodes that are read outside their own run, and so have to be held while it is idle."""
        run_of = {node: run for run in self.runs for node in run}
        return {x for node in self.nodes for x in node.inputs if run_of.get(x) is not run_of[node]}

    def evaluate(self, index: Tensor, held: Values, compute: Callable[[Node, Values], Tensor]) -> Values:
        """`index` is divisible by the scales that are due. Gives the new value of each node of `held`."""
        values = dict(held)
        for run in self.runs:
            kept = [node for node in run if node in held]

            def work(run: list[Node] = run, kept: list[Node] = kept) -> list[Tensor]:
                fresh = dict(values)
                for node in run:
                    fresh[node] = compute(node, fresh)
                return [fresh[node] for node in kept]

            if kept:
                values.update(zip(kept, _when_due(index, run[0].scale, work, [held[x] for x in kept])))
        return values


def _when_due(index: Tensor, scale: int, work: Callable[[], list[Any]], otherwise: list[Any]) -> list[Any]:
    if scale == 1:
        return work()
    return tf.cond(tf.equal(index % scale, 0), work, lambda: otherwise, strict=True)


class _Sweep:
    def __init__(self, recorder: Recorder, outputs: Sequence[Node], batch: Tensor) -> None:
        self.recorder, self.batch = recorder, batch
        live = _ancestors(outputs, lambda _: True)
        nodes = [node for node in recorder.nodes if node in live]
        per_pixel = _ancestors((x for x in nodes if x.kind is Kind.DRAWN), lambda x: x.current)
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
        pixels = {*self.collected, *self.pixels.crossing()}
        pixels |= {node.inputs[0] for node in per_pixel if node.kind is Kind.RIGHT}
        self.held_pixels = [x for x in self.pixels.nodes if x in pixels]
        self.delayed = [x for x in self.held_pixels if x.scale > 1 or x in self._read_late()]

    def _read_late(self) -> set[Node]:
        return {node.inputs[0] for node in self.pixels.nodes if node.kind is Kind.RIGHT}

    def blank_row(self, node: Node) -> Tensor:
        return tf.zeros([self.batch, 1, *_stored(node).shape[2:]])

    def row(self, row: Tensor, previous: Values) -> Values:
        def compute(node: Node, values: Values) -> Tensor:
            if node.kind is Kind.DOWN:
                return previous[node.inputs[0]]
            if node.kind is Kind.RIGHT:
                return tf.pad(values[node.inputs[0]][:, :, :-1], [[0, 0], [0, 0], [1, 0], [0, 0]])
            assert node.function is not None
            return node.function(Position(row, None), *(values[x] for x in node.inputs))

        rows = self.before.evaluate(row, previous, compute)
        rows.update(self._draw_row(row, rows))
        return self.after.evaluate(row, rows, compute)

    def _draw_row(self, row: Tensor, rows: Values) -> Values:
        inside = set(self.pixels.nodes)
        from_rows = dict.fromkeys(x for node in self.pixels.nodes for x in node.inputs if x not in inside)
        # With the columns first, a pixel is one contiguous slice.
        columns = {x: tf.transpose(rows[x][:, 0], [1, 0, 2]) for x in from_rows}

        def pixel(column: Tensor, delayed: list[Tensor], arrays: list[Any]) -> tuple[Tensor, list, list]:
            previous = dict.fromkeys(self.held_pixels) | dict(zip(self.delayed, delayed))

            def read(x: Node, values: Values) -> Tensor:
                if x in inside:
                    return values[x]
                return columns[x][0 if x.shape[2] == 1 else column if x.scale == 1 else column // x.scale]

            def compute(node: Node, values: Values) -> Tensor:
                if node.kind is Kind.RIGHT:
                    return previous[node.inputs[0]]
                assert node.function is not None
                return node.function(Position(row, column), *(read(x, values) for x in node.inputs))

            values = self.pixels.evaluate(tf.bitwise.bitwise_or(row, column), previous, compute)
            index = {scale: column // scale for scale in sorted({x.scale for x in self.collected})}
            # A held value is written again in its place, which copies nothing.
            arrays = [array.write(index[x.scale], values[x]) for x, array in zip(self.collected, arrays)]
            return column + 1, [values[x] for x in self.delayed], arrays

        blanks = [tf.zeros([self.batch, x.shape[-1]]) for x in self.delayed]
        arrays = [_array(x.shape[2], [None, x.shape[-1]]) for x in self.collected]
        arrays = _repeat(self.recorder.width, pixel, blanks, arrays)
        drawn: Values = {}
        for scale, run in itertools.groupby(zip(self.collected, arrays), key=lambda pair: pair[0].scale):
            filled = dict(run)

            def stack(filled: Values = filled) -> list[Tensor]:
                return [_stacked(array, x.shape[2:])[:, None] for x, array in filled.items()]

            drawn.update(zip(filled, _when_due(row, scale, stack, [rows[x] for x in filled])))
        return drawn


def _array(size: int, element_shape: Sequence[int | None]) -> Any:
    return tf.TensorArray(tf.float32, size, element_shape=element_shape)


def _stacked(array: Any, shape: Sequence[int]) -> Tensor:
    """The array's elements along axis 1. `shape` is the result's, without the batch."""
    stacked = array.stack()
    stacked.set_shape([shape[0], None, *shape[1:]])
    return tf.transpose(stacked, [1, 0, *range(2, len(stacked.shape))])


def _repeat(count: int, body: Callable[..., Any], state: list[Tensor], arrays: list[Any]) -> list[Any]:
    """Loop over `body(index, state, arrays)`, and return the arrays."""
    shapes = [tf.TensorShape([None, *x.shape[1:]]) for x in state]
    invariants = (tf.TensorShape([]), shapes, [tf.TensorShape(None)] * len(arrays))
    start = (tf.constant(0), state, arrays)
    return tf.while_loop(lambda i, *_: i < count, body, start, invariants, parallel_iterations=1)[2]


def generate(recorder: Recorder, outputs: Sequence[Node], batch: Tensor) -> list[Tensor]:
    """Draw `batch` images. Gives the whole [N,H,W,C] map of each of `outputs`, which are full-size nodes."""
    sweep = _Sweep(recorder, outputs, batch)

    def row(index: Tensor, held: list[Tensor], arrays: list[Any]) -> tuple[Tensor, list, list]:
        values = sweep.row(index, dict(zip(sweep.held_rows, held)))
        arrays = [array.write(index, values[x][:, 0]) for x, array in zip(outputs, arrays)]
        return index + 1, [values[x] for x in sweep.held_rows], arrays

    blanks = [sweep.blank_row(x) for x in sweep.held_rows]
    arrays = [_array(recorder.height, [None, *x.shape[2:]]) for x in outputs]
    arrays = _repeat(recorder.height, row, blanks, arrays)
    return [_stacked(array, x.shape[1:]) for x, array in zip(outputs, arrays)]
