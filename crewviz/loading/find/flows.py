"""Finds the Flows at a path: classes, and declarations in YAML. Nothing is run here."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from pathlib import Path

from crewviz.loading.find.crew_locations import CrewLocation
from crewviz.loading.find.plan import Definition
from crewviz.loading.find.survey import Survey
from crewviz.loading.find.syntax import last_name, lines_of, top_level

_SCHEMA = re.compile(r"""["']?schema["']?\s*:\s*["']?crewai\.flow/""")
_CREWAI_TABLE = re.compile(r"^\[tool\.crewai\]\s*$(.*?)(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_SETTING = re.compile(r"""^(\w+)\s*=\s*["'](.*?)["']""", re.MULTILINE)


def flow_classes(survey: Survey) -> list[Definition]:
    """Return the Flow subclasses in the surveyed files, leaving out those that are the base of another class."""
    classes = [
        (
            python_file,
            filename,
            node,
            {
                last_name(getattr(base, "value", base) if isinstance(base, ast.Subscript) else base)
                for base in node.bases
            },
        )
        for python_file in survey.python_files
        for filename, tree in zip(python_file.filenames, python_file.trees, strict=True)
        for node in top_level(tree)
        if isinstance(node, ast.ClassDef)
    ]
    kinds = {alias for python_file in survey.python_files for alias in python_file.spellings("Flow")}
    while more := {node.name for *_, node, bases in classes if bases & kinds} - kinds:
        kinds |= more
    used = {base for *_, bases in classes for base in bases}
    return [
        Definition(
            node.name, python_file.file, CrewLocation(node.name, filename, lines_of(node), node, node.name, "__init__")
        )
        for python_file, filename, node, bases in classes
        if bases & kinds and node.name not in used
    ]


def crewai_settings(path: Path) -> dict[str, str]:
    """Return the text settings in the `[tool.crewai]` table of a project folder or its pyproject.toml."""
    file = path if path.name == "pyproject.toml" else path / "pyproject.toml"
    table = _CREWAI_TABLE.search(_text_or_empty(file))
    return dict(_SETTING.findall(table[1])) if table else {}


def declaration_at(path: Path) -> Path | None:
    """Return the YAML file of the declarative Flow that the path is or holds, if there is one."""
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        return path if _SCHEMA.search(_text_or_empty(path)) else None
    settings = crewai_settings(path)
    if settings.get("type") == "flow" and "definition" in settings:
        return (path if path.is_dir() else path.parent) / settings["definition"]
    return next(
        (file for file in (path / "flow.yaml", path / "flow.yml") if _SCHEMA.search(_text_or_empty(file))), None
    )


def _text_or_empty(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8", errors="replace")
    return ""
