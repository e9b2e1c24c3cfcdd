"""Records a network as nodes, each of which needs only the current row or pixel of its inputs.

All memory is explicit: a convolution becomes a node that reads `down(x)` and `right(x)` beside x.
A pixel is [N,C]. A row is [W,N,C], so that any run of its pixels is a matrix without being copied.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.nn.attention import attention_weights, last_pixels
from tf_gen.nn.causal import Reach
from tf_gen.nn.fast import winograd
from tf_gen.nn.fast.blocks import block
from tf_gen.nn.fast.products import project
from tf_gen.nn.style import current_style, styled

_TILE = 4
# The maps are dense matrices, so their cost for each pixel grows with the width.
_WIDTHS = range(2 * _TILE, 64 + 1, _TILE)


def slide(row: Tensor, taps: Sequence[Tensor], bias: Tensor, reach: Reach, stride: int = 1) -> Tensor:
    width, _, channels = row.shape
    padded = tf.pad(row, [reach.padding(len(taps)), (0, 0), (0, 0)])
    windows = (
        tf.reshape(padded[start : start + width : stride], [-1, channels]) for start in range(len(taps))
    )
    total = functools.reduce(tf.add, map(project, windows, taps))
    return tf.reshape(tf.nn.bias_add(total, bias), [width // stride, -1, bias.shape[0]])


@dataclass(frozen=True)
class Tiled:
    """A convolution of whole rows in Winograd's form, four pixels from five or six products.

    Each row is mapped once, and then serves every row of the kernel in turn.
    """

    taps: int
    reach: Reach
    width: int

    @staticmethod
    def suits(kernel: Tensor, stride: int, width: int) -> bool:
        style, (_, taps, *channels) = current_style(), kernel.shape
        fits = taps in (2, 3) and stride == 1 and width in _WIDTHS
        return style.products and not style.bfloat16 and fits and min(channels) >= winograd.CHANNELS

    @property
    def _form(self) -> winograd.Form:
        return winograd.form(_TILE, self.taps)

    @property
    def mapped_width(self) -> int:
        return (_TILE + self.taps - 1) * self.width // _TILE

    def map_kernel(self, kernel: Tensor) -> Tensor:
        by_column = winograd.mapped(self._form.of_taps, tf.transpose(kernel, [1, 0, 2, 3]))
        return tf.reshape(by_column, [-1, kernel.shape[0] * kernel.shape[2], kernel.shape[3]])

    def map_row(self, row: Tensor) -> Tensor:
        """One product pads the row, cuts it into tiles and maps them. The tiles are the faster axis."""
        starts = np.arange(0, self.width, _TILE) - self.reach.padding(self.taps)[0]
        under = np.add.outer(np.arange(_TILE + self.taps - 1), starts)[..., None] == np.arange(self.width)
        matrix = np.tensordot(self._form.of_inputs, under, 1).reshape(-1, self.width)
        return tf.reshape(winograd.mapped(matrix, row), [self.mapped_width, -1, row.shape[-1]])

    def convolve(self, rows: Sequence[Tensor], kernel: Tensor, bias: Tensor) -> Tensor:
        """`rows` are those under the kernel, from the top. They and the kernel are mapped."""
        count, inputs, outputs = kernel.shape
        factors = tf.split(tf.reshape(tf.concat(rows, -1), [-1, inputs]), count)
        products = [tf.matmul(x, matrix) for x, matrix in zip(factors, tf.unstack(kernel))]
        products[1] = tf.nn.bias_add(products[1], bias)  # every output takes this one once
        tiles = np.eye(self.width // _TILE, dtype=np.float32)
        matrix = np.einsum("op,ab->aopb", self._form.of_products, tiles).reshape(self.width, -1)
        return tf.reshape(winograd.mapped(matrix, tf.concat(products, 0)), [self.width, -1, outputs])


class Kind(enum.Enum):
    POINTWISE = "works on a row or on a pixel"
    ROW = "needs a whole row of its inputs"
    DOWN = "its input's previous row"
    RIGHT = "its input's previous pixel"
    ALL_ROWS = "every pixel of its input up to the end of this row, [N,pixels,C]"
    THIS_ROW = "the pixels of its input from the start of this row up to this one, [N,pixels,C]"
    DRAWN = "the image being made; its input is set last, and closes the loop"


@dataclass(frozen=True)
class Position:
    """In pixels of the full image. `column` is None while a whole row is computed."""

    row: Tensor
    column: Tensor


def _call(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """One operation in the loop, which takes far less time to build than the function's own would."""
    with styled(traced=True):
        return block(function, *arguments, differentiable=False)


def _operator(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Node, Any], Node]:
    def apply(node: Node, other: Any) -> Node:
        if isinstance(other, Node):
            return node.recorder.map(function, node, other, channels=max(node.shape[-1], other.shape[-1]))
        return node.recorder.map(lambda x: function(x, other), node)

    return apply


@dataclass(eq=False, repr=False)
class Node:
    """A feature map. Arithmetic takes another node, a number, or a tensor with one value per channel."""

    recorder: Recorder
    kind: Kind
    inputs: tuple[Node, ...]
    # Called with the position and the values of the inputs.
    function: Callable[..., Tensor] | None
    shape: tuple[None, int, int, int]
    # The node has a value on every `scale`-th row and column of the image.
    scale: int
    # Whether it depends on the row that is being drawn.
    current: bool

    __add__ = __radd__ = _operator(operator.add)
    __mul__ = __rmul__ = _operator(operator.mul)
    __sub__, __rsub__ = _operator(operator.sub), _operator(lambda x, other: other - x)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        raise TypeError(
            "The cached sampler cannot follow this function of a feature map. Apply it with `ops.map`."
        )

    @property
    def source(self) -> Node:
        """The node whose value this one has: a delay passes on its input's."""
        return self.inputs[0].source if self.kind in (Kind.DOWN, Kind.RIGHT) else self

    @property
    def grows(self) -> bool:
        return self.source.kind in (Kind.ALL_ROWS, Kind.THIS_ROW)


class Recorder:
    """`CausalOps` on nodes."""

    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.nodes: list[Node] = []

    def _add(
        self,
        kind: Kind,
        inputs: tuple[Node, ...],
        function: Callable[..., Tensor] | None = None,
        channels: int = 0,
        scale: int = 0,
    ) -> Node:
        scale = scale or inputs[0].scale
        shape = (None, self.height // scale, self.width // scale, channels or inputs[0].shape[-1])
        current = kind is Kind.DRAWN or (kind is not Kind.DOWN and any(x.current for x in inputs))
        self.nodes.append(Node(self, kind, inputs, function, shape, scale, current))
        return self.nodes[-1]

    def drawn(self, channels: int) -> Node:
        """The image, or some of its channels. `define` must say how it is drawn."""
        return self._add(Kind.DRAWN, (), lambda _, value: value, channels, scale=1)

    def define(self, drawn: Node, value: Node) -> None:
        drawn.inputs = (value,)

    def map(self, function: Callable[..., Tensor], *maps: Node, channels: int = 0) -> Node:
        scale = max(x.scale for x in maps)  # a map for all pixels alike has the finest
        return self._add(Kind.POINTWISE, maps, lambda _, *values: function(*values), channels, scale)

    def given(self, tensor: Tensor) -> Node:
        _, height, width, channels = tensor.shape
        rows = tf.transpose(tensor, [1, 2, 0, 3])
        if (height, width) == (1, 1):
            node = self._add(Kind.ROW, (), lambda _: rows[0], channels, scale=1)
            node.shape = (None, 1, 1, channels)
            return node
        scale = self.height // height
        return self._add(Kind.ROW, (), lambda at: rows[at.row // scale], channels, scale)

    def down(self, x: Node) -> Node:
        return self._add(Kind.DOWN, (x,))

    def right(self, x: Node) -> Node:
        return self._add(Kind.RIGHT, (x,))

    def _rows_above(self, x: Node, count: int) -> tuple[Node, ...]:
        """The last `count` rows of x, from the top."""
        return (*self._rows_above(self.down(x), count - 1), x) if count > 1 else (x,)

    def _conv_rows(self, x: Node, kernel: Tensor, bias: Tensor, reach: Reach, stride: int) -> Node:
        if Tiled.suits(kernel, stride, x.shape[2]):
            return self._conv_tiles(x, kernel, bias, Tiled(kernel.shape[1], reach, x.shape[2]))
        taps = [tf.reshape(column, [-1, kernel.shape[-1]]) for column in tf.unstack(kernel, axis=1)]

        def function(_: Position, *values: Tensor) -> Tensor:
            return slide(tf.concat(values, axis=-1) if values[1:] else values[0], taps, bias, reach, stride)

        rows = self._rows_above(x, kernel.shape[0])
        return self._add(Kind.ROW, rows, function, kernel.shape[-1], x.scale * stride)

    def _conv_tiles(self, x: Node, kernel: Tensor, bias: Tensor, tiled: Tiled) -> Node:
        mapped = self._add(Kind.ROW, (x,), lambda _, row: _call(Tiled.map_row, tiled, row))
        mapped.shape = (None, x.shape[1], tiled.mapped_width, x.shape[3])
        matrices = _call(Tiled.map_kernel, tiled, kernel)

        def function(_: Position, *values: Tensor) -> Tensor:
            return _call(Tiled.convolve, tiled, values, matrices, bias)

        return self._add(Kind.ROW, self._rows_above(mapped, kernel.shape[0]), function, kernel.shape[-1])

    def conv(self, x: Node, kernel: Tensor, bias: Tensor, reach: Reach, stride: int = 1) -> Node:
        if not x.current or reach is Reach.CENTRED:
            return self._conv_rows(x, kernel, bias, reach, stride)
        # The taps on earlier rows take one product a row; only the last row of taps is left for each pixel.
        above = self._conv_rows(self.down(x), kernel[:-1], bias, reach, stride)
        *earlier, own = tf.unstack(kernel[-1])
        # The taps on earlier pixels need not wait for this one, so another core can multiply them meanwhile.
        total, left = above, x
        for matrix in reversed(earlier):
            left = self.right(left)
            total = self._plus_product(total, left, matrix)
        return self._plus_product(total, x, own)

    def _plus_product(self, total: Node, x: Node, matrix: Tensor) -> Node:
        return self._add(Kind.POINTWISE, (total, x), lambda _, so_far, value: project(value, matrix) + so_far)

    def upsample(self, x: Node, kernel: Tensor, bias: Tensor, reach: Reach) -> Node:
        scale, channels, matrices = x.scale // 2, kernel.shape[2], tf.transpose(kernel, [0, 1, 3, 2])
        if not x.current or reach is Reach.CENTRED:

            def row(at: Position, coarse: Tensor) -> Tensor:
                spaced = tf.stack([coarse, tf.zeros_like(coarse)], axis=1)
                taps = tf.unstack(matrices[at.row // scale % 2])[::-1]
                return slide(tf.reshape(spaced, [2 * x.shape[2], -1, x.shape[3]]), taps, bias, reach)

            return self._add(Kind.ROW, (x,), row, channels, scale)

        # On odd rows the coarse pixel was computed a row ago.
        earlier = self._add(Kind.DOWN, (x,), scale=scale)
        widened = self._add(
            Kind.ROW, (earlier,), lambda _, coarse: tf.gather(coarse, np.arange(2 * x.shape[2]) // 2)
        )
        by_parity = tf.reshape(matrices, [4, x.shape[-1], channels])

        def pixel(at: Position, from_above: Tensor, coarse: Tensor) -> Tensor:
            odd_row, odd_column = at.row // scale % 2, at.column // scale % 2
            source = tf.where_v2(tf.equal(odd_row, 1), from_above, coarse)
            return tf.nn.bias_add(tf.matmul(source, by_parity[2 * odd_row + odd_column]), bias)

        return self._add(Kind.POINTWISE, (widened, x), pixel, channels)

    def _cell_maximum(self, x: Node) -> Node:
        """Give a 2x2 cell's maximum at its last pixel."""

        def along(axis: str) -> Callable[..., Tensor]:
            def function(at: Position, own: Tensor, before: Tensor) -> Tensor:
                return tf.where_v2(tf.equal(getattr(at, axis) % 2, 1), tf.maximum(own, before), own)

            return function

        columns = self._add(Kind.POINTWISE, (x, self.down(x)), along("row"))
        return self._add(Kind.POINTWISE, (columns, self.right(columns)), along("column"))

    def attend(self, query: Node, key: Node, value: Node, pooling: int = 1) -> Node:
        if pooling > 1:
            key, value = self._cell_maximum(key), self._cell_maximum(value)
        # Every pixel has an entry, but only the last of each cell is ever visible.
        ends_cell = np.isin(
            np.arange(self.height * self.width), last_pixels(self.height, self.width, pooling)
        )
        visible = tf.constant(ends_cell, tf.float32)
        above = [self.down(self._add(Kind.ALL_ROWS, (x,))) for x in (key, value)]
        left = [self.right(self._add(Kind.THIS_ROW, (x,))) for x in (key, value)]

        def function(at: Position, asked: Tensor, *memories: Tensor) -> Tensor:
            keys, values, split = memories[0::2], memories[1::2], at.row * self.width
            scores = tf.concat([tf.matmul(asked[:, None], part, transpose_b=True) for part in keys], axis=-1)
            if keys[0].shape[1] is None:
                seen = visible[: split + at.column]
            else:  # the memories have their full size, and are blank from this pixel on
                own_row = tf.reshape(visible, [self.height, self.width])[at.row]
                filled = [tf.range(visible.shape[0]) < split, tf.range(self.width) < at.column]
                seen = tf.concat([visible, own_row], 0) * tf.cast(tf.concat(filled, 0), tf.float32)
                split = keys[0].shape[1]
            weights = attention_weights(scores, seen, query.shape[-1])
            return (tf.matmul(weights[..., :split], values[0]) + tf.matmul(weights[..., split:], values[1]))[
                :, 0
            ]

        return self._add(Kind.POINTWISE, (query, *above, *left), function, value.shape[-1])
