"""Helpers that query Python syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A crew's ways to start, and the position of `inputs` among each one's arguments.
CREW_KICKOFFS = {
    "kickoff": 0,
    "kickoff_async": 0,
    "akickoff": 0,
    "kickoff_for_each": 0,
    "kickoff_for_each_async": 0,
    "akickoff_for_each": 0,
    "train": 2,
    "test": 2,
    "replay": 1,
}
# `train`, `test` and `replay` are too common as names to be a sign of a crew.
KICKOFFS = frozenset(name for name in CREW_KICKOFFS if "kickoff" in name)


def top_level(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that run with the file, in order. Functions and classes are yielded, but not entered."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Function | ast.ClassDef):
            yield from top_level(child)


def last_name(node: ast.AST) -> str:
    """Return the name of a variable node, the last part of an attribute node, or "" for any other node."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def names_in(node: ast.AST) -> set[str]:
    """Return every variable and attribute name under the node."""
    return set(map(last_name, ast.walk(node))) - {""}


def calls_to(names: Collection[str], node: ast.AST) -> list[ast.Call]:
    """Return the calls of these names under the node, ordered by their end: `Crew(...)` before its `.kickoff()`."""
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call) and last_name(each.func) in names)
    return sorted(calls, key=lambda call: (call.end_lineno, call.end_col_offset))


def is_decorated(node: Function, name: str) -> bool:
    """Return whether the function has a decorator of this name, with or without arguments."""
    return any(last_name(each.func if isinstance(each, ast.Call) else each) == name for each in node.decorator_list)


def methods_of(node: ast.ClassDef) -> list[Function]:
    return [each for each in node.body if isinstance(each, Function)]


def lines_of(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def exits_or_raises(node: ast.AST) -> bool:
    """Return whether the node is a `raise`, or a call that seems to exit or to run a command such as an install."""
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).rpartition(".")[2] in ("exit", "quit", "stop", "check_call", "system", "run")
    return isinstance(node, ast.Raise)
