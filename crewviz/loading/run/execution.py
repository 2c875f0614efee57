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

from crewviz.loading.attempt import Stop, current_attempt
from crewviz.loading.find.sources import RUN_SAVED, Source, read_source
from crewviz.loading.project import Project
from crewviz.loading.stand_ins.values import StandInResult

_CHECK = "__crewviz_check__"
_SKIP = "__crewviz_skip__"
_KEEP = "__crewviz_keep__"


def run_file(project: Project, file: Path, module: ModuleType) -> None:
    """Run a Python file or a notebook in a module's namespace."""
    vars(module)[RUN_SAVED] = partial(_run_saved_script, project, module)
    for source in read_source(file):
        if source.saved_as:
            source.saved_as.parent.mkdir(parents=True, exist_ok=True)
            source.saved_as.write_text(source.text, encoding="utf-8")
            importlib.invalidate_caches()
        else:
            project.sources[source.filename] = source
            _execute(source, vars(module))


def _run_saved_script(project: Project, notebook: ModuleType, filename: str) -> None:
    """Run a script that a notebook wrote, in the notebook's own namespace, as `%run` would."""
    notebook.__file__ = filename
    try:
        run_file(project, Path(filename), notebook)
    except SystemExit as exit_:
        if exit_.code:
            raise
    finally:
        del notebook.__file__


def _execute(source: Source, namespace: dict[str, Any]) -> None:
    """Add the stop checks and other hooks to a file's or cell's syntax tree, then run it in `namespace`."""
    tree = source.parse()
    wanted = attempt.wanted if (attempt := current_attempt()) else None
    if wanted and wanted.filename == source.filename:
        _CollectFunctions(wanted.inner_lines).visit(tree)
    _make_skippable(tree.body)
    _StopChecks().visit(tree)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if source.is_cell else 0
    code = compile(ast.fix_missing_locations(tree), source.filename, "exec", flags=flags, dont_inherit=True)
    namespace.update({_CHECK: _check_for_stop, _SKIP: _skip_if_refused, _KEEP: _collect_function})
    result = eval(code, namespace)
    if code.co_flags & inspect.CO_COROUTINE:
        asyncio.run(result)


def _check_for_stop() -> None:
    """Unwind the project's code if the load has stopped or ended. Otherwise record an error that it is handling."""
    if attempt := current_attempt():
        if attempt.ended:
            raise SystemExit  # In a thread that outlived the load. This ends it without a traceback.
        if attempt.stop_point:
            raise Stop
        if (error := sys.exc_info()[1]) and error is not attempt.callers_error:
            attempt.swallowed = error


def _collect_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add an inner function or lambda to the attempt's `inner_functions`, and return it unchanged."""
    if attempt := current_attempt():
        attempt.inner_functions.append(function)
    return function


def _skip_if_refused(*assigned: str) -> bool:
    """Return whether to skip a failed top-level statement, which is so if a refusal caused its error.

    The globals that it would have `assigned` get stand-ins.
    """
    attempt, error = current_attempt(), sys.exc_info()[1]
    if attempt is None or not attempt.refusal_behind(error):
        return False
    attempt.swallowed = error
    frame = sys._getframe(1)
    sentence = f"The statement at {attempt.where()} could not finish without what was refused, and was skipped."
    if assigned:
        attempt.stand_in(f"the result of {attempt.where()}", f"{sentence} Its result is a stand-in.")
        frame.f_globals.update({name: StandInResult(name, attempt.project) for name in assigned})
    else:
        attempt.note(sentence)
    return True


def _parse_statement(code: str, like: ast.AST) -> ast.stmt:
    """Parse one statement, and give it the line numbers of the node `like`."""
    statement = ast.parse(code).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, like)
    return statement


class _StopChecks(ast.NodeTransformer):
    """A transformer that adds a stop check to each `except` and `finally`, and after each statement with a call."""

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        for block in (*(handler.body for handler in node.handlers), node.finalbody):
            if block:
                block.insert(0, _parse_statement(f"{_CHECK}()", block[0]))
        return node

    def _then_check(self, node: ast.stmt) -> list[ast.AST]:
        calls = any(isinstance(each, ast.Call | ast.Await) for each in ast.walk(node))
        return [self.generic_visit(node), *([_parse_statement(f"{_CHECK}()", node)] if calls else [])]

    visit_Expr = visit_Assign = visit_AnnAssign = visit_With = visit_AsyncWith = _then_check


class _CollectFunctions(ast.NodeTransformer):
    """A transformer that passes the inner functions and lambdas on given lines to the attempt as they are defined.

    Nothing outside can name them, and they may have to be called to build the crew.
    """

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
    """Wrap each top-level statement that makes a call in a `try`, which skips it if it fails on a refusal."""
    for position, statement in enumerate(block):
        if isinstance(statement, ast.If):
            _make_skippable(statement.body)
            _make_skippable(statement.orelse)
        elif isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.With):
            nodes = list(ast.walk(statement))
            if any(isinstance(node, ast.Call) for node in nodes):
                names = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
                wrapper = _parse_statement(
                    f"try: pass\nexcept (Exception, SystemExit):\n if not {_SKIP}(*{names!r}): raise", statement
                )
                assert isinstance(wrapper, ast.Try)
                wrapper.body = [statement]
                block[position] = wrapper
