"""CrewAI's fixed wording, read from the installed package's files without importing it."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from crewviz.model.capture import Wording

DIVIDER = "\n\n----------\n\n"
_WORDING_FUNCTIONS = {
    "task.py": ("prompt",),
    "tasks/llm_guardrail.py": ("_validate_output",),
    "utilities/planning_handler.py": ("_create_planner_task", "_create_tasks_summary"),
    "agents/agent_builder/base_agent_executor.py": ("_save_to_memory",),
    "tools/memory_tools.py": ("_run",),
}
_PHRASES = ("Relevant memories:\n", "System: ")


@cache
def installed_wording() -> Wording:
    """Return the templates of CrewAI's translation file, and the phrases that its code puts in prompts."""
    templates: dict[str, str] = {}
    phrases = list(_PHRASES)
    with suppress(PackageNotFoundError, OSError):  # Its wording is then of unknown origin, and all else holds.
        package = Path(str(distribution("crewai").locate_file("crewai")))
        for section, texts in json.loads((package / "translations/en.json").read_bytes()).items():
            templates |= {f"{section}.{name}": text for name, text in texts.items() if isinstance(text, str)}
        phrases += (text for file, names in _WORDING_FUNCTIONS.items() for text in _phrases_in(package / file, names))
    return Wording(templates, tuple(phrases), DIVIDER)


def _phrases_in(file: Path, functions: tuple[str, ...]) -> Iterator[str]:
    """Yield the string constants of these functions that could be prose. Not every version has each file."""
    nodes = ast.walk(ast.parse(file.read_bytes())) if file.exists() else ()
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef) and node.name in functions):
        for node in ast.walk(function):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and {" ", "\n"} & set(node.value):
                yield node.value
