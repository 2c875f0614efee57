"""Lets a stand-in choose from a dict, as in `MODES[input("Which mode?")]`, once the load has failed without."""

from __future__ import annotations

import ast
from typing import Any

from crewviz.loading.attempt import Attempt, current

TABLE = "__crewviz_table__"


def table(container: Any) -> Any:
    """What the project's code looks a computed key up in."""
    attempt = current() if type(container) is dict and container else None
    return _Table(attempt, container) if attempt else container


class _Table:
    def __init__(self, attempt: Attempt, entries: dict[Any, Any]) -> None:
        self._attempt, self._entries = attempt, entries

    def _key(self, key: Any) -> Any:
        attempt = self._attempt
        if key in self._entries or not isinstance(key, str) or key.lower() not in attempt.blanks:
            return key
        attempt.missed_lookup = True
        if not attempt.chooses_keys:
            return key
        first = next(iter(self._entries))
        attempt.stand_in(
            f"the key at {attempt.where()}",
            f"The stand-in {key} is no key of the dict at {attempt.where()}, so the first was taken: {first!r}.",
        )
        return first

    def __getitem__(self, key: Any) -> Any:
        return self._entries[self._key(key)]

    def __contains__(self, key: Any) -> bool:
        return self._key(key) in self._entries

    def get(self, key: Any) -> Any:
        return self._entries.get(self._key(key))


class WatchLookups(ast.NodeTransformer):
    """Puts `table` round the `a` of `a[key]`, `a.get(key)` and `key in a`."""

    def _watched(self, container: ast.expr, key: ast.expr) -> ast.expr:
        if isinstance(key, ast.Constant | ast.Slice | ast.Tuple | ast.Starred):
            return container
        return ast.copy_location(ast.Call(ast.Name(TABLE, ast.Load()), [container], []), container)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = self._watched(node.value, node.slice)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(func=ast.Attribute(attr="get") as method, args=[key], keywords=[]):
                method.value = self._watched(method.value, key)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn):
            node.comparators = [self._watched(node.comparators[0], node.left)]
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Annotations are left as written, because libraries read them back as text."""
        kept = {name: getattr(node, name) for name in ("annotation", "returns") if hasattr(node, name)}
        for name in kept:
            setattr(node, name, None)
        super().generic_visit(node)
        for name, annotation in kept.items():
            setattr(node, name, annotation)
        return node
