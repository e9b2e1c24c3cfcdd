"""Reads which libraries' names a file uses, without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator


def _imported(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """For each import of a statement, give the full name, the local name, and what that stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            root = alias.name.partition(".")[0]
            yield alias.name, alias.asname or root, alias.name if alias.asname else root
    elif isinstance(node, ast.ImportFrom) and not node.level:
        for alias in node.names:
            name = f"{node.module}.{alias.name}".removesuffix(".*")
            yield name, alias.asname or alias.name, name


def _dotted(node: ast.AST, meanings: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute):
        parent = _dotted(node.value, meanings)
        return parent and f"{parent}.{node.attr}"
    return meanings.get(node.id) if isinstance(node, ast.Name) else None


def used_names(tree: ast.AST) -> Iterator[tuple[str, int]]:
    """Each full name that is imported, or read from an import, and its line."""
    nodes = list(ast.walk(tree))
    meanings = {local: meaning for node in nodes for _, local, meaning in _imported(node)}
    for node in nodes:
        # As in `slim = tf.contrib.slim`.
        if isinstance(node, ast.Assign) and (meaning := _dotted(node.value, meanings)):
            meanings |= {target.id: meaning for target in node.targets if isinstance(target, ast.Name)}
    reads = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)]
    inner = {node.value for node in reads}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((name, node.lineno) for name, _, _ in _imported(node))
    for node in reads:
        if node not in inner and (name := _dotted(node, meanings)):
            yield name, node.lineno
