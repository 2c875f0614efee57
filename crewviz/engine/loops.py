"""Tells the user's loops that work through something from those that may never end, by reading their source."""

from __future__ import annotations

import ast
import inspect
import linecache
import textwrap
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import FunctionType

from crewviz.engine.stacks import in_library

Loop = ast.While | ast.For | ast.AsyncFor
_ENDLESS_ITERATORS = ("count", "cycle", "repeat")
_CHANGES_OF_SIZE = ("pop", "popleft", "append", "add", "remove")


def running_loops() -> list[Loop]:
    """Return the loops in the user's source that the calling code is inside."""
    lines = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    return [
        loop
        for filename, line in lines
        if not in_library(filename)
        for loop in _loops_in("".join(linecache.getlines(filename)))
        if loop.lineno <= line <= (loop.end_lineno or line)
    ]


def awaiting_loops(function: FunctionType | None) -> list[Loop]:
    """Return the loops of a coroutine that contain an `await`, and so are on no stack while it waits."""
    with suppress(OSError, TypeError):
        loops = _loops_in(textwrap.dedent(inspect.getsource(function.__code__))) if function else []
        return [loop for loop in loops if any(isinstance(node, ast.Await) for node in ast.walk(loop))]
    return []


@lru_cache(maxsize=64)
def _loops_in(source: str) -> list[Loop]:
    with suppress(SyntaxError, ValueError):
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, Loop)]
    return []


@lru_cache(maxsize=256)
def may_never_end(loop: Loop) -> bool:
    """Return whether a loop has no exit that depends on something which it counts or uses up."""
    if isinstance(loop, ast.While):
        tests = [loop.test]
    elif isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func).rpartition(".")[2] in _ENDLESS_ITERATORS:
        tests = []
    else:
        return False
    exits = (node for node in ast.walk(loop) if isinstance(node, ast.If))
    tests += [
        each.test for each in exits if any(isinstance(one, ast.Break | ast.Return | ast.Raise) for one in each.body)
    ]
    return set(_counted_in(loop)).isdisjoint(name for test in tests for name in _tested_in(test))


def _tested_in(test: ast.AST) -> Iterator[str]:
    """Yield the source of each value that a test compares or measures, and not what it only passes to a function."""
    match test:
        case ast.Name() | ast.Attribute() | ast.Subscript():
            yield ast.unparse(test)
        case ast.Call(func=ast.Name(id="len"), args=[measured]) | ast.Call(func=ast.Attribute(value=measured), args=[]):
            yield ast.unparse(measured)
        case ast.BoolOp() | ast.UnaryOp() | ast.BinOp() | ast.Compare():
            for part in ast.iter_child_nodes(test):
                yield from _tested_in(part)


def _counted_in(loop: Loop) -> Iterator[str]:
    """Yield the source of each counter that a loop steps, and each collection that it grows or shrinks."""
    for node in ast.walk(loop):
        match node:
            case ast.AugAssign(value=ast.Constant(value=int())):
                yield ast.unparse(node.target)
            case ast.Call(func=ast.Attribute(attr=method, value=holder)) if method in _CHANGES_OF_SIZE:
                yield ast.unparse(holder)
