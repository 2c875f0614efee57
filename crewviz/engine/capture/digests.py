"""Digests of the user's functions and plain values, which are the same in any process, folder or Python."""

from __future__ import annotations

import ast
import dis
import enum
import hashlib
import linecache
import os
import re
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path, PurePath
from types import CodeType
from typing import Any, NamedTuple

from crewviz.analysis.secret_rules import is_secret_name, secrets_among
from crewviz.engine.capture.secret_search import secrets_in_environment

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_WITHOUT_EFFECT = ("annotation", "returns", "type_comment", "kind")
_MOST_VALUES, _LONGEST_SEARCHED, _DEEPEST = 5000, 20_000, 12
_MOST_TYPED_DIGITS = 12
_MASK = "?"
# Unlike `Path.is_dir`, it takes any text without raising.
_is_folder = os.path.isdir
_PATH = re.compile(r"(?<![\w.])/*(/[\w.-]+)(?:/[^\s/]+)*/(?=[^\s/])|\b[A-Z]:\\(?:[^\s\\]+\\)*")
_RANDOM = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{8,}|\btmp\w{8}\b")
_STAND_IN = re.compile(r"<(argument \d+|\w+ stand-in|\w+(\.\w+)+)>")
_DATE_FORMS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%B %d, %Y", "%d %B %Y")


def digest(text: str) -> str:
    """Return a short hash of a text."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


class Code(NamedTuple):
    """A function's digest, and the names through which it reaches other code and values."""

    digest: str
    basis: str
    """Empty for source. For bytecode it names the Python, since no other can be compared with it."""
    globals: tuple[str, ...]
    attributes: frozenset[str]
    file: str
    modules: tuple[str, ...]
    """Those that it imports when it is called."""

    def imports(self) -> Iterator[tuple[str, str]]:
        """Yield the name and digest of each of the project's modules that the function imports when it is called."""
        for module in self.modules:
            files = (folder.joinpath(*module.split(".")).with_suffix(".py") for folder in Path(self.file).parents)
            if (file := next(filter(os.path.isfile, files), None)) and (tree := _syntax_of(str(file))):
                yield module, digest(_spelt(tree))


def read_code(code: CodeType) -> Code:
    """Return a function's digest, to which comments, docstrings, annotations and layout make no difference."""
    return _read_code(code, code.co_filename)


@lru_cache(maxsize=1024)
def _read_code(code: CodeType, file: str) -> Code:
    """Read a function's source once, since its file may be edited while the old code stays in memory."""
    instructions = list(_instructions(code))
    tree = _syntax_of(file)
    nodes = [node for node in ast.walk(tree) if isinstance(node, _Function) and _is_at(node, code)] if tree else []
    inside = [each for node in nodes for each in ast.walk(node)]
    modules = [alias.name for each in inside if isinstance(each, ast.Import) for alias in each.names]
    for each in inside:
        if isinstance(each, ast.ImportFrom):
            modules += [".".join(filter(None, [each.module, name])) for name in ("", *(one.name for one in each.names))]
    if nodes:
        text = _spelt([[code.co_varnames[: code.co_argcount], node.body] for node in nodes])
    else:
        text = repr([(each.opname, _constant(each.argval)) for each in instructions if each.opname != "NOP"])
    return Code(
        digest(text),
        "" if nodes else " as bytecode {}.{}".format(*sys.version_info),
        tuple(dict.fromkeys(each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))),
        frozenset(each.argval for each in instructions if each.opname.endswith(("_ATTR", "LOAD_METHOD"))),
        file,
        tuple(filter(None, modules)),
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of a function and of the functions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _constant(value: object) -> object:
    """Return an instruction's argument in a form whose `repr` is the same in every process."""
    return sorted(map(repr, value)) if isinstance(value, frozenset) else getattr(value, "co_name", value)


def _syntax_of(file: str) -> ast.Module | None:
    """Return the syntax of a file or a notebook's cell as it stands now, or None if it cannot be read."""
    linecache.checkcache(file)
    return _parse("".join(linecache.getlines(file)))


@lru_cache(maxsize=16)
def _parse(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def _is_at(node: _Function, code: CodeType) -> bool:
    """Return whether a function's syntax has the name and first line of this code."""
    first_line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return (getattr(node, "name", "<lambda>"), first_line) == (code.co_name, code.co_firstlineno)


def _spelt(node: object) -> str:
    """Spell out syntax without docstrings and empty fields. `ast.dump` differs from one Python to the next."""
    if isinstance(node, list):
        kept = (each for each in node if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)))
        return f"[{','.join(map(_spelt, kept))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = ((name, value) for name, value in ast.iter_fields(node) if name not in _WITHOUT_EFFECT)
    spelt = (f"{name}={_spelt(value)}" for name, value in fields if value is not None and value != [])
    return f"{type(node).__name__}({','.join(spelt)})"


class _Unsteady(Exception):
    """The value is no plain data, is a secret, or may differ between two runs of the same code."""


def value_digest(name: str, value: object) -> str | None:
    """Return the digest of a setting, or None if it is no plain data, is a secret, or is bound to a day or a folder."""
    if is_secret_name(name):
        return None
    try:
        return digest(ascii(_Plain().of(name, value, 0)))
    except _Unsteady:
        return None


class _Plain:
    """A reducer of one setting to lists of plain values, with times, random ids and folders masked."""

    def __init__(self) -> None:
        self._left = _MOST_VALUES
        self._secrets = secrets_in_environment()

    def of(self, name: str, value: Any, depth: int) -> object:
        kind, self._left = type(value), self._left - 1
        if self._left < 0 or depth > _DEEPEST:
            raise _Unsteady
        if value is None or kind is bool:
            return value
        if kind in (int, float):
            is_a_time = any(10**digits < value < 4 * 10**digits for digits in (9, 12, 18))
            return _MASK if is_a_time or (kind is float and len(repr(value)) > _MOST_TYPED_DIGITS) else value
        if issubclass(kind, enum.Enum):
            return value.name
        if kind is re.Pattern:
            return value.pattern, value.flags
        if kind in (str, date) or issubclass(kind, PurePath):
            return self._text(name, str(value))
        if issubclass(kind, dict):
            return [
                (self.of(name, key, depth + 1), self.of(str(key), item, depth + 1))
                for key, item in list(dict.items(value))
                if not (isinstance(key, str) and is_secret_name(key))
            ]
        if kind in (list, tuple, set, frozenset):
            items = [self.of(name, item, depth + 1) for item in list(value)]
            return items if kind in (list, tuple) else sorted(map(ascii, items))
        raise _Unsteady

    def _text(self, name: str, text: str) -> str:
        if any(secret in text for secret in self._secrets):
            raise _Unsteady
        if len(text) > _LONGEST_SEARCHED:
            return text
        if any(secrets_among({name: text})) or _STAND_IN.search(text):
            raise _Unsteady
        if (whole := PurePath(text)).is_absolute() and _is_folder(PurePath(*whole.parts[:2])):
            if _is_folder(text):
                raise _Unsteady  # It may be the project's own folder, under any name.
            text = whole.name
        text = _PATH.sub(lambda path: "" if not path[1] or _is_folder(path[1]) else path[0], text)
        if any(day in text for day in _spellings_around(date.today())):
            raise _Unsteady
        return _RANDOM.sub(_MASK, text)


@lru_cache(maxsize=1)
def _spellings_around(today: date) -> tuple[str, ...]:
    """Return the usual spellings of yesterday, today and tomorrow."""
    return tuple((today + timedelta(days)).strftime(form) for days in (-1, 0, 1) for form in _DATE_FORMS)
