"""Records a network as nodes, each of which needs only the current row or pixel of its inputs.

All memory is explicit: a convolution becomes a node that reads `down(x)` and `right(x)` beside x.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass

from tf_gen.compat import Tensor, tf
from tf_gen.nn.causal import Reach, convolve, crop_spread, spread
from tf_gen.nn.layers import project


class Kind(enum.Enum):
    POINTWISE = "works on a row [N,1,W,C] or on a pixel [N,C]"
    ROW = "needs a whole row of its inputs"
    DOWN = "its input's previous row"
    RIGHT = "its input's previous pixel"
    DRAWN = "the image being made; its input is set last, and closes the loop"


@dataclass(frozen=True)
class Position:
    """In pixels of the full image. `column` is None while a whole row is computed."""

    row: Tensor
    column: Tensor | None


@dataclass(eq=False)
class Node:
    kind: Kind
    inputs: tuple[Node, ...]
    # Called with the position and the values of the inputs.
    function: Callable[..., Tensor] | None
    shape: tuple[None, int, int, int]
    # The node has a value on every `scale`-th row and column of the image.
    scale: int
    # Whether it depends on the row that is being drawn.
    current: bool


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
        self.nodes.append(Node(kind, inputs, function, shape, scale, current))
        return self.nodes[-1]

    def drawn(self, channels: int) -> Node:
        """The image, or some of its channels. `define` must say how it is drawn."""
        return self._add(Kind.DRAWN, (), lambda _, value: value, channels, scale=1)

    def define(self, drawn: Node, value: Node) -> None:
        drawn.inputs = (value,)

    def map(self, function: Callable[..., Tensor], *maps: Node, channels: int = 0) -> Node:
        return self._add(Kind.POINTWISE, maps, lambda _, *values: function(*values), channels)

    def given(self, tensor: Tensor) -> Node:
        _, height, width, channels = tensor.shape
        if (height, width) == (1, 1):
            node = self._add(Kind.ROW, (), lambda _: tensor, channels, scale=1)
            node.shape = (None, 1, 1, channels)
            return node
        scale = self.height // height
        return self._add(Kind.ROW, (), lambda at: tensor[:, at.row // scale, None], channels, scale)

    def down(self, x: Node) -> Node:
        return self._add(Kind.DOWN, (x,))

    def right(self, x: Node) -> Node:
        return self._add(Kind.RIGHT, (x,))

    def _conv_rows(self, x: Node, kernel: Tensor, bias: Tensor, reach: Reach, stride: int) -> Node:
        rows = [x]
        while len(rows) < kernel.shape[0]:
            rows.insert(0, self.down(rows[0]))

        def function(_: Position, *values: Tensor) -> Tensor:
            return tf.nn.bias_add(convolve(tf.concat(values, axis=1), kernel, reach, stride, 0), bias)

        return self._add(Kind.ROW, tuple(rows), function, kernel.shape[-1], x.scale * stride)

    def conv(self, x: Node, kernel: Tensor, bias: Tensor, reach: Reach, stride: int = 1) -> Node:
        if not x.current or reach is Reach.CENTRED:
            return self._conv_rows(x, kernel, bias, reach, stride)
        # The taps on earlier rows take one product a row; only the last row of taps is left for each pixel.
        above = self._conv_rows(self.down(x), kernel[:-1], bias, reach, stride)
        taps = [x]
        while len(taps) < kernel.shape[1]:
            taps.insert(0, self.right(taps[0]))
        matrix = tf.reshape(kernel[-1], [-1, kernel.shape[-1]])

        def function(_: Position, from_above: Tensor, *values: Tensor) -> Tensor:
            return from_above + project(tf.concat(values, axis=-1), matrix)

        return self._add(Kind.POINTWISE, (above, *taps), function)

    def upsample(self, x: Node, kernel: Tensor, bias: Tensor, reach: Reach) -> Node:
        scale, channels = x.scale // 2, kernel.shape[2]
        if not x.current or reach is Reach.CENTRED:

            def row(at: Position, coarse: Tensor) -> Tensor:
                taps = tf.gather(kernel, at.row // scale % 2)[None]
                return tf.nn.bias_add(crop_spread(spread(coarse, taps), taps.shape[:2], reach)[:, :1], bias)

            return self._add(Kind.ROW, (x,), row, channels, scale)

        # On odd rows the coarse pixel was computed a row ago.
        earlier = self._add(Kind.DOWN, (x,), scale=scale)
        widened = self._add(Kind.ROW, (earlier,), lambda _, coarse: tf.repeat(coarse, 2, axis=2))
        matrices = tf.reshape(tf.transpose(kernel, [0, 1, 3, 2]), [4, x.shape[-1], channels])

        def pixel(at: Position, from_above: Tensor, coarse: Tensor) -> Tensor:
            assert at.column is not None
            odd_row, odd_column = at.row // scale % 2, at.column // scale % 2
            source = tf.where_v2(tf.equal(odd_row, 1), from_above, coarse)
            return tf.nn.bias_add(project(source, tf.gather(matrices, 2 * odd_row + odd_column)), bias)

        return self._add(Kind.POINTWISE, (widened, x), pixel, channels)
