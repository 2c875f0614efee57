"""Reads Python files and notebook cells as plain Python source, without IPython's magics."""

from __future__ import annotations

import ast
import builtins
import json
import os
import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from crewviz.loading.find.syntax import exits_or_raises
from crewviz.loading.text_files import read_text
from crewviz.model.errors import LoadError

_CELL_MAGIC = re.compile(r"\s*%%(\w+).*")
# These magics only wrap Python. Skipping `%time crew.kickoff()` would carry on past the kickoff.
_WRAPPERS = ("time", "timeit", "capture", "prun")
_WRAPPING_MAGIC = re.compile(rf"(\s*(?:\w+ *= *)?)%(?:{'|'.join(_WRAPPERS)}) +(?:-\w *\d* +)*")
_MAGIC = re.compile(r"(\s*)(?:(\w+ *= *)?[%!]|\?|[\w.]+\?+\s*$|(?:pip3?|conda|uv|cd|ls|cat|mkdir) +[\w./~-])")
_WRITEFILE = re.compile(r"\s*%%(?:writefile|file) +(?P<append>(?:-a|--append) +)?(?P<name>\S.*?) *(?:\n|$)")
_RUNS_A_SCRIPT = re.compile(r"\s*[%!].*?\b(?:python[\d.]*|run) .*?([\w.-]+\.py)\b")
RUN_SAVED = "__crewviz_run__"
"""The name of the function that replaces a command that runs a script which the notebook itself has written."""


@dataclass(frozen=True)
class Source:
    """A file or one cell. `filename` is what tracebacks call it."""

    filename: str
    text: str
    is_cell: bool = False
    saved_as: Path | None = None
    """For a `%%writefile` cell, whose text is that of the whole file once the cell has run."""

    def parse(self) -> ast.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(self.text, self.filename)

    def unbound_names(self) -> list[str]:
        """Return the names that this source uses and never defines, which a star import must have supplied."""
        used: set[str] = set()
        bound = set(dir(builtins))
        for node in ast.walk(self.parse()):
            if isinstance(node, ast.Name):
                (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
            elif isinstance(node, ast.alias):
                bound.add((node.asname or node.name).partition(".")[0])
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                bound.add(node.name)
        return sorted(name for name in used - bound if not name.startswith("_"))

    @cached_property
    def _try_statements(self) -> list[ast.Try]:
        return [node for node in ast.walk(self.parse()) if isinstance(node, ast.Try)]

    def handles(self, error: type[Exception], line: int) -> bool:
        """Return whether the line is in a `try` that catches this error and carries on, as an optional import does."""
        for block in self._try_statements:
            if block.body[0].lineno <= line <= (block.body[-1].end_lineno or line):
                for handler in block.handlers:
                    if _is_fallback_for(handler, error, block) and not any(map(exits_or_raises, ast.walk(handler))):
                        return True
        return False


def _is_fallback_for(handler: ast.ExceptHandler, error: type[Exception], block: ast.Try) -> bool:
    """Return whether an `except` clause is meant as a way round this error, and does more than report it."""
    names = {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)} if handler.type else set()
    # A `try` round a whole program is there to report a failure, not to offer another way.
    only_prints = all(isinstance(statement, ast.Expr) for statement in handler.body)
    kinds = {kind.__name__ for kind in error.__mro__}
    # A handler for any error is meant for this one only if the `try` does nothing but import.
    if issubclass(error, ImportError) and all(map(_is_import_or_flag, block.body)):
        names = names or {"BaseException"}
    else:
        kinds -= {"Exception", "BaseException"}
    return bool(names & kinds) and not only_prints and not _imports_from_crewai(block)


def _is_import_or_flag(statement: ast.stmt) -> bool:
    """Return whether the statement is an import, or assigns a constant or a name, as in `HAS_X = True`."""
    is_flag = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant | ast.Name)
    return is_flag or isinstance(statement, ast.Import | ast.ImportFrom)


def _imports_from_crewai(block: ast.Try) -> bool:
    """Return whether a `try` block imports from crewai, in which case its fallback leads to no crew."""
    return any(isinstance(node, ast.ImportFrom) and node.module == "crewai" for node in block.body)


def read_source(file: Path) -> list[Source]:
    """Read a Python file as one `Source`, or a notebook as one for each code cell."""
    text = read_text(file)
    if file.suffix.lower() != ".ipynb":
        return [Source(str(file), text)]
    try:
        cells = list(enumerate(json.loads(text)["cells"], start=1))
        code = [
            (number, "".join(cell["source"]).replace("\r\n", "\n"))
            for number, cell in cells
            if cell["cell_type"] == "code"
        ]
    except json.JSONDecodeError as error:
        raise LoadError(
            f"{file}:{error.lineno}: the notebook is not valid JSON ({error.msg}). Restore it, or save it again."
        ) from error
    except (KeyError, TypeError) as error:
        raise LoadError(f"{file}: this is not a notebook with cells. Open it in Jupyter and save it again.") from error
    sources: list[Source] = []
    saved: dict[Path, str] = {}
    for number, text in code:
        if writing := _WRITEFILE.match(text):
            target = Path(os.path.normpath(file.parent / writing["name"].strip("\"'")))
            before = saved.get(target, "") if writing["append"] else ""
            if writing["append"] and target not in saved and target.is_file():
                before = read_text(target)
            saved[target] = before + text[writing.end() :].removesuffix("\n") + "\n"
            sources.append(Source(str(target), saved[target], saved_as=target))
        else:
            sources.append(_cell_source(f"{file}, cell {number}", text, saved))
    return sources


def _cell_source(filename: str, text: str, saved: Collection[Path]) -> Source:
    """Return a notebook cell as plain Python, without its magics. `saved` has the files that earlier cells wrote.

    Only lines that Python rejects are touched, so text in a prompt is safe.
    """
    if magic := _CELL_MAGIC.match(text):
        text = "\n" * magic[0].count("\n") + text[magic.end() :] if magic[1] in _WRAPPERS else ""
    first = next((line for line in text.split("\n") if line.strip()), "")
    lines = [line.removeprefix(first[: len(first) - len(first.lstrip())]) for line in text.split("\n")]
    while True:
        source = Source(filename, "\n".join(lines), is_cell=True)
        try:
            source.parse()
        except SyntaxError as error:
            if _drop_magic(lines, (error.lineno or 1) - 1, saved):
                continue
        return source


def _drop_magic(lines: list[str], position: int, saved: Collection[Path]) -> bool:
    """Rewrite the line at `position` as Python if it is a magic or shell command. Return whether it was one."""
    line = lines[position] if position < len(lines) else ""
    if wrapping := _WRAPPING_MAGIC.match(line):
        lines[position] = wrapping[1] + line[wrapping.end() :]
        return True
    if magic := _MAGIC.match(line):
        running = _RUNS_A_SCRIPT.match(line)
        if running and (script := next((path for path in saved if path.name == running[1]), None)):
            lines[position] = f"{magic[1]}{RUN_SAVED}({str(script)!r})"
        else:
            lines[position] = magic[1] + (f"{magic[2]}get_ipython().output()" if magic[2] else "pass")
        while line.endswith("\\") and (position := position + 1) < len(lines):
            line, lines[position] = lines[position], ""
    return magic is not None
