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
from crewviz.loading.find.syntax import gives_up, lines_of
from crewviz.loading.stand_ins.placeholders import Inherited, Placeholder


def stand_ins_behind(error: BaseException, attempt: Attempt) -> list[str]:
    """Those in the error's text, or among the values that were refused or that the failing statement read."""
    if isinstance(error, TypeError) and re.search(r"\(\) (missing|got an unexpected|takes) ", str(error)):
        return []  # A call that does not fit its function fails whatever it is given.
    if isinstance(error, ValidationError):
        # A rule about the whole object has no location, and every field as its input.
        values = [each["input"] for each in error.errors() if each["loc"] and each["type"] != "missing"]
    else:
        values = [str(error), *_values_read(error, attempt)]
    text = " ".join(map(_as_text, values)).lower()
    heirs = [_base_of(type(value)) for value in values if isinstance(value, Inherited)]
    packages = [format(value) for value in values if isinstance(value, Placeholder)]
    texts = [blank for lowered, blank in list(attempt.blanks.items()) if lowered in text]
    return list(dict.fromkeys([*texts, *heirs] or packages))


def _base_of(kind: type) -> str:
    base = next(each for each in kind.__mro__ if Inherited in each.__bases__)
    return f"for the base of {kind.__name__} ({base.__name__})"


def _as_text(value: object) -> str:
    return format(value) if isinstance(value, str | PurePath) else ""


def _values_read(error: BaseException, attempt: Attempt) -> Iterator[object]:
    frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_projects(each[0], attempt)]
    for frame, line in frames[-1:]:
        variables = {**frame.f_globals, **frame.f_locals}
        tree = attempt.project.sources[frame.f_code.co_filename].parse()
        for part in _deciding_parts(tree, line):
            yield from (variables.get(node.id) for node in ast.walk(part) if isinstance(node, ast.Name))


def _is_projects(frame: FrameType, attempt: Attempt) -> bool:
    return frame.f_code.co_filename in attempt.project.sources


def _deciding_parts(tree: ast.Module, line: int) -> list[ast.AST]:
    """The statement on the line and, if it only raises or exits, the test of the `if` round it."""
    *outer, statement = (node for node in ast.walk(tree) if isinstance(node, ast.stmt) and line in lines_of(node))
    if hasattr(statement, "body"):
        return [node for node in ast.iter_child_nodes(statement) if not isinstance(node, ast.stmt)]
    tests = [node.test for node in outer[-1:] if isinstance(node, ast.If) and any(map(gives_up, ast.walk(statement)))]
    return [statement, *tests]
