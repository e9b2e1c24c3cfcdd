"""Walking a graph, and cutting a piece out of one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tf_gen.compat import Operation, Tensor, tf

T = TypeVar("T")


def table(graph: Any, purpose: str) -> dict[Any, Any]:
    """A dictionary that lives as long as the graph."""
    # A collection whose key is no string is never exported.
    collection = graph.get_collection_ref(("tf_gen", purpose))
    if not collection:
        collection.append({})
    return collection[0]


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they lead to, once each, in an order that is the same in every run."""
    found, stack = dict[T, None](), list(starts)
    while stack:
        if (item := stack.pop()) not in found:
            found[item] = None
            stack.extend(neighbours(item))
    return list(found)


def ancestors(tensors: Iterable[Tensor]) -> set[Operation]:
    """The operations whose values the tensors depend on, their own among them."""
    return set(reachable((x.op for x in tensors), lambda operation: (x.op for x in operation.inputs)))


def between(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[Tensor]]:
    """The piece of a graph between some of its tensors, as a function that copies it into another graph."""
    cuts = {x.name: f"given_{index}" for index, x in enumerate(inputs)}
    graph = outputs[0].graph
    piece = tf.GraphDef(versions=graph.graph_def_versions)
    for x in inputs:
        piece.node.add(name=cuts[x.name], op="Placeholder").attr["dtype"].type = x.dtype.as_datatype_enum
    for operation in reachable(
        (x.op for x in outputs if x.name not in cuts),
        lambda op: [*(x.op for x in op.inputs if x.name not in cuts), *op.control_inputs],
    ):
        piece.node.append(operation.node_def)
        piece.node[-1].attr.pop("_class", None)  # a colocation, perhaps with what is cut off
        piece.node[-1].input[: len(operation.inputs)] = [cuts.get(x.name, x.name) for x in operation.inputs]
    names = [f"{cuts[x.name]}:0" if x.name in cuts else x.name for x in outputs]

    def copy(*given: Tensor) -> list[Tensor]:
        return tf.import_graph_def(piece, {f"given_{i}:0": x for i, x in enumerate(given)}, names, name="")

    return copy
