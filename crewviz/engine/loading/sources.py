"""Python files and notebook cells, as syntax trees."""

from __future__ import annotations

import ast
import builtins
import json
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from crewviz.engine.loading.texts import read_text
from crewviz.model.errors import LoadError

# These magics only wrap Python. Skipping `%time crew.kickoff()` would carry on past the kickoff.
_WRAPPING_CELL_MAGIC = re.compile(r"\A(\s*)%%(?:time|timeit|capture|prun)\b.*")
_WRAPPING_LINE_MAGIC = re.compile(r"^([ \t]*(?:\w+ *= *)?)%(?:time|timeit|prun) +(?:-\w *\d* +)*", re.MULTILINE)
_BARE_COMMAND = re.compile(r"^([ \t]*)(?=(?:pip3?|conda|uv) +\w|(?:cd|ls) +[\w./~-])", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A file or one cell. `filename` is what tracebacks call it."""

    filename: str
    text: str
    is_cell: bool = False

    def parse(self) -> ast.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(self.text, self.filename)

    def unbound_names(self) -> list[str]:
        """The names that are used here and defined nowhere here: what a star import must have brought."""
        used, bound = set(), set(dir(builtins))
        for node in ast.walk(self.parse()):
            if isinstance(node, ast.Name):
                (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
            elif isinstance(node, ast.alias):
                bound.add((node.asname or node.name).partition(".")[0])
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                bound.add(node.name)
        return sorted(name for name in used - bound if not name.startswith("_"))

    @cached_property
    def _tries(self) -> list[ast.Try]:
        return [node for node in ast.walk(self.parse()) if isinstance(node, ast.Try)]

    def copes_with(self, error: type[Exception], line: int) -> bool:
        """Whether the line is in a `try` that names this error and carries on, as an optional import does."""
        for block in self._tries:
            if block.body[0].lineno <= line <= (block.body[-1].end_lineno or line):
                for handler in block.handlers:
                    if _catches(handler, error, block) and not any(map(_gives_up, ast.walk(handler))):
                        return True
        return False


def _catches(handler: ast.ExceptHandler, error: type[Exception], block: ast.Try) -> bool:
    names = {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)} if handler.type else set()
    # A `try` round a whole program is there to report a failure, not to offer another way.
    only_prints = all(isinstance(statement, ast.Expr) for statement in handler.body)
    kinds = {kind.__name__ for kind in error.__mro__} - {"Exception", "BaseException"}
    return bool(names & kinds) and not only_prints and not _mentions_crewai(block)


def _mentions_crewai(block: ast.Try) -> bool:
    """`try: import crewai, other` guards the crew itself, so the way round it leads to no crew."""
    return any(isinstance(node, ast.ImportFrom) and node.module == "crewai" for node in block.body)


def _gives_up(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func).rpartition(".")[2] in ("exit", "quit", "stop", "check_call", "system", "run")
    return isinstance(node, ast.Raise)


def read_source(file: Path) -> list[Source]:
    """A Python file as one source, or a notebook as one for each code cell."""
    text = read_text(file)
    if file.suffix.lower() != ".ipynb":
        return [Source(str(file), text)]
    try:
        cells = list(enumerate(json.loads(text)["cells"], start=1))
        code = [(number, "".join(cell["source"])) for number, cell in cells if cell["cell_type"] == "code"]
    except json.JSONDecodeError as error:
        raise LoadError(
            f"{file}:{error.lineno}: the notebook is not valid JSON ({error.msg}). Restore it, or save it again."
        ) from error
    except (KeyError, TypeError) as error:
        raise LoadError(f"{file}: this is not a notebook with cells. Open it in Jupyter and save it again.") from error
    return [_cell(f"{file}, cell {number}", text) for number, text in code]


def _cell(filename: str, text: str) -> Source:
    source = Source(filename, text.replace("\r\n", "\n"), is_cell=True)
    try:
        source.parse()
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager  # Slow to import, and seldom needed.

        text = _WRAPPING_LINE_MAGIC.sub(r"\1", _WRAPPING_CELL_MAGIC.sub(r"\1", source.text))
        text = _BARE_COMMAND.sub(r"\1%", text)
        blank_lines = "\n" * text[: len(text) - len(text.lstrip())].count("\n")  # IPython drops them.
        python: str = TransformerManager().transform_cell(text)  # type: ignore[no-untyped-call]
        return Source(filename, blank_lines + python, is_cell=True)
    return source
