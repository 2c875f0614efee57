"""Runs the user's source with small additions, which do nothing outside a load.

A bare `except:`, a `finally:` or a second thread would carry on past the stop at the first kickoff, so the code asks
whether the load has stopped in each handler and after each call. And a top-level statement that dies of a refused
connection is skipped, not fatal. Inner functions are handed over.
"""

from __future__ import annotations

import ast
import asyncio
import importlib
import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from crewviz.loading.attempt import Stop, current
from crewviz.loading.find.sources import RUN_SAVED, Source, read_source
from crewviz.loading.project import Project
from crewviz.loading.stand_ins.placeholders import PlaceholderText

_CHECK = "__crewviz_check__"
_SKIP = "__crewviz_skip__"
_KEEP = "__crewviz_keep__"


def run_file(project: Project, file: Path, module: ModuleType) -> None:
    """Run a Python file or a notebook in a module's namespace."""
    vars(module)[RUN_SAVED] = partial(_run_saved, project, module)
    for source in read_source(file):
        if source.saved_as:
            source.saved_as.parent.mkdir(parents=True, exist_ok=True)
            source.saved_as.write_text(source.text, encoding="utf-8")
            importlib.invalidate_caches()
        else:
            project.sources[source.filename] = source
            _execute(source, vars(module))


def _run_saved(project: Project, notebook: ModuleType, filename: str) -> None:
    """In the notebook's own namespace, as `%run` would leave its names there."""
    notebook.__file__ = filename
    try:
        run_file(project, Path(filename), notebook)
    except SystemExit as exit_:
        if exit_.code:
            raise
    finally:
        del notebook.__file__


def _execute(source: Source, namespace: dict[str, Any]) -> None:
    tree = source.parse()
    wanted = attempt.wanted if (attempt := current()) else None
    if wanted and wanted.filename == source.filename:
        _KeepFunctions(wanted.inner_lines).visit(tree)
    _make_skippable(tree.body)
    _StopChecks().visit(tree)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if source.is_cell else 0
    code = compile(ast.fix_missing_locations(tree), source.filename, "exec", flags=flags, dont_inherit=True)
    namespace.update({_CHECK: _check, _SKIP: _skip, _KEEP: _keep})
    result = eval(code, namespace)
    if code.co_flags & inspect.CO_COROUTINE:
        asyncio.run(result)


def _check() -> None:
    if attempt := current():
        if attempt.ended:
            raise SystemExit  # In a thread that outlived the load. This ends it without a traceback.
        if attempt.halt:
            raise Stop
        if (error := sys.exc_info()[1]) and error is not attempt.callers_error:
            attempt.swallowed = error


def _keep(function: Callable[..., Any]) -> Callable[..., Any]:
    if attempt := current():
        attempt.inner_functions.append(function)
    return function


def _skip(*assigned: str) -> bool:
    """Whether to carry on after the error being handled. The names that it left unassigned get stand-ins."""
    attempt, error = current(), sys.exc_info()[1]
    if attempt is None or not attempt.refusal_behind(error):
        return False
    attempt.swallowed = error
    frame = sys._getframe(1)
    sentence = f"The statement at {attempt.where()} could not finish without what was refused, and was skipped."
    if assigned:
        attempt.stand_in(f"the result of {attempt.where()}", f"{sentence} Its result is a stand-in.")
        frame.f_globals.update({name: PlaceholderText(name, attempt.project) for name in assigned})
    else:
        attempt.note(sentence)
    return True


def _statement(code: str, like: ast.AST) -> ast.stmt:
    statement = ast.parse(code).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, like)
    return statement


class _StopChecks(ast.NodeTransformer):
    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        for block in (*(handler.body for handler in node.handlers), node.finalbody):
            if block:
                block.insert(0, _statement(f"{_CHECK}()", block[0]))
        return node

    def _then_check(self, node: ast.stmt) -> list[ast.AST]:
        calls = any(isinstance(each, ast.Call | ast.Await) for each in ast.walk(node))
        return [self.generic_visit(node), *([_statement(f"{_CHECK}()", node)] if calls else [])]

    visit_Expr = visit_Assign = visit_AnnAssign = visit_With = visit_AsyncWith = _then_check


class _KeepFunctions(ast.NodeTransformer):
    """Nothing outside can name an inner function or a lambda, so these are handed over as they are defined."""

    def __init__(self, lines: frozenset[int]) -> None:
        self._lines = lines

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.generic_visit(node)
        return ast.Call(ast.Name(_KEEP, ast.Load()), [node], []) if node.lineno in self._lines else node

    def _decorate(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if node.lineno in self._lines:
            node.decorator_list.append(ast.copy_location(ast.Name(_KEEP, ast.Load()), node))
        return self.generic_visit(node)

    visit_FunctionDef = visit_AsyncFunctionDef = _decorate


def _make_skippable(block: list[ast.stmt]) -> None:
    for position, statement in enumerate(block):
        if isinstance(statement, ast.If):
            _make_skippable(statement.body)
            _make_skippable(statement.orelse)
        elif isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.With):
            nodes = list(ast.walk(statement))
            if any(isinstance(node, ast.Call) for node in nodes):
                names = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
                wrapper = _statement(
                    f"try: pass\nexcept (Exception, SystemExit):\n if not {_SKIP}(*{names!r}): raise", statement
                )
                assert isinstance(wrapper, ast.Try)
                wrapper.body = [statement]
                block[position] = wrapper
