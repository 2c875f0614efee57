"""Finds the stand-ins that an error really involved, so that no other is blamed."""

from __future__ import annotations

import ast
import re
import traceback
from collections.abc import Iterator
from pathlib import PurePath
from types import FrameType

from pydantic import ValidationError

from crewviz.loading.attempt import Attempt
from crewviz.loading.find.syntax import exits_or_raises, lines_of
from crewviz.loading.stand_ins.values import StandIn, StandInBase


def stand_ins_behind(error: BaseException, attempt: Attempt) -> list[str]:
    """Return the names of the stand-ins that an error involved.

    They are those in the error's text, or among the values that were refused or that the failing statement read.
    """
    if isinstance(error, TypeError) and re.search(r"\(\) (missing|got an unexpected|takes) ", str(error)):
        return []  # A call that does not fit its function fails whatever it is given.
    if isinstance(error, ValidationError):
        # A rule about the whole object has no location, and every field as its input.
        values = [each["input"] for each in error.errors() if each["loc"] and each["type"] != "missing"]
    else:
        values = [str(error), *_values_read(error, attempt)]
    text = " ".join(map(_as_text, values)).lower()
    heirs = [_describe_base(type(value)) for value in values if isinstance(value, StandInBase)]
    packages = [format(value) for value in values if isinstance(value, StandIn)]
    texts = [shown for lowered, shown in list(attempt.stand_in_texts.items()) if lowered in text]
    return list(dict.fromkeys([*texts, *heirs] or packages))


def _describe_base(kind: type) -> str:
    """Return a phrase that names the stand-in base class that `kind` derives from."""
    base = next(each for each in kind.__mro__ if StandInBase in each.__bases__)
    return f"for the base of {kind.__name__} ({base.__name__})"


def _as_text(value: object) -> str:
    """Return a string or path as text, and "" for any other value."""
    return format(value) if isinstance(value, str | PurePath) else ""


def _values_read(error: BaseException, attempt: Attempt) -> Iterator[object]:
    """Yield the values of the variables that the project's failing statement reads."""
    frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_project_frame(each[0], attempt)]
    for frame, line in frames[-1:]:
        variables = {**frame.f_globals, **frame.f_locals}
        tree = attempt.project.sources[frame.f_code.co_filename].parse()
        for part in _nodes_that_failed(tree, line):
            yield from (variables.get(node.id) for node in ast.walk(part) if isinstance(node, ast.Name))


def _is_project_frame(frame: FrameType, attempt: Attempt) -> bool:
    return frame.f_code.co_filename in attempt.project.sources


def _nodes_that_failed(tree: ast.Module, line: int) -> list[ast.AST]:
    """Return the syntax nodes of the statement on `line` and, if it raises or exits, the test of the enclosing `if`."""
    *outer, statement = (node for node in ast.walk(tree) if isinstance(node, ast.stmt) and line in lines_of(node))
    if hasattr(statement, "body"):
        return [node for node in ast.iter_child_nodes(statement) if not isinstance(node, ast.stmt)]
    tests = [
        node.test for node in outer[-1:] if isinstance(node, ast.If) and any(map(exits_or_raises, ast.walk(statement)))
    ]
    return [statement, *tests]
