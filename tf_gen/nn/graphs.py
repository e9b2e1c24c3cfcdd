"""Walking a graph, and cutting a piece out of one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError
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


def in_dependency_order(starts: Iterable[T], needs: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they need, each after its needs, and otherwise in the order given."""
    done = dict[T, None]()
    for start in starts:
        path = {start: iter(needs(start))}
        while path:
            need = next((x for x in next(reversed(path.values())) if x not in done), None)
            if need is None:
                done[path.popitem()[0]] = None
            elif need in path:
                raise CycleError(need)
            else:
                path[need] = iter(needs(need))
    return list(done)


def ancestors(tensors: Iterable[Tensor]) -> set[Operation]:
    """The operations whose values the tensors depend on, their own among them."""
    return set(reachable((x.op for x in tensors), lambda operation: (x.op for x in operation.inputs)))


def _called(nodes: Iterable[Any]) -> list[str]:
    return [x.func.name for node in nodes for x in node.attr.values() if x.func.name]


def between(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[Tensor]]:
    """The piece of a graph between some of its tensors, as a function that copies it into another graph.

    The copy has no devices of its own.
    """
    cuts, given = {x.name: f"given_{index}" for index, x in enumerate(inputs)}, {x.op for x in inputs}
    graph = outputs[0].graph
    piece = tf.GraphDef(versions=graph.graph_def_versions)
    for x in inputs:
        # The import leaves these unused in the copy, and older XLA refuses even an unused placeholder.
        stand_in = piece.node.add(name=cuts[x.name], op="Const").attr
        stand_in["dtype"].type = stand_in["value"].tensor.dtype = x.dtype.as_datatype_enum

    def awaited(operation: Operation) -> list[Operation]:
        return [x for x in operation.control_inputs if x not in given and not x.op_def.is_stateful]

    for operation in reachable(
        (x.op for x in outputs if x.name not in cuts),
        lambda op: [*(x.op for x in op.inputs if x.name not in cuts), *awaited(op)],
    ):
        piece.node.append(operation.node_def)
        node = piece.node[-1]
        node.device = ""
        node.attr.pop("_class", None)  # a colocation, perhaps with what is cut off
        node.input[:] = [cuts.get(x.name, x.name) for x in operation.inputs]
        node.input.extend(f"^{x.name}" for x in awaited(operation))
    if called := _called(piece.node):
        library = {x.signature.name: x for x in graph.as_graph_def().library.function}
        piece.library.function.extend(
            library[x] for x in reachable(called, lambda x: _called(library[x].node_def))
        )
    names = [f"{cuts[x.name]}:0" if x.name in cuts else x.name for x in outputs]

    def copy(*given: Tensor) -> list[Tensor]:
        return tf.import_graph_def(piece, {f"given_{i}:0": x for i, x in enumerate(given)}, names, name="")

    return copy
