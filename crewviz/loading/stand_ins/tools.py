"""Tools that stand in for ones from a missing package, or for ones that cannot be built offline."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from crewai.tools import BaseTool, tool

from crewviz.loading.attempt import current_attempt
from crewviz.model.errors import LoadError


class StandInTool(BaseTool):
    """A tool with a name and description for the prompt, which raises if it is run."""

    def _run(self) -> str:
        raise LoadError(f"The tool {self.name} is a stand-in and cannot run. Install what it needs and load again.")


def stand_in_tool(name: str, description: object = None, reason: str = "") -> BaseTool:
    """Return a `StandInTool` with this name, and note that token counts are floors. `reason` goes in the note."""
    if attempt := current_attempt():
        attempt.is_partial = True
        attempt.stand_in(
            f"tool {name}",
            f"The tool {name} is a stand-in{reason and f' ({reason})'}. The real one sends a longer description "
            "or schema, so token counts are lower bounds.",
        )
    return StandInTool(name=name, description=description if type(description) is str else "A stand-in.")


def tool_decorator(*args: Any, **options: Any) -> Any:
    """Act as a missing package's `@tool`: make a CrewAI tool from the function's name, docstring and arguments."""

    def decorate(function: Callable[..., Any]) -> Any:
        name = args[0] if args and isinstance(args[0], str) else function.__name__
        try:
            return tool(name)(function)
        except Exception:  # CrewAI wants a docstring and a signature that it can read; others ask for less.
            return stand_in_tool(name, options.get("description") or function.__doc__)

    return decorate(args[0]) if args and callable(args[0]) else decorate


def stand_in_for_class(tool_class: Any, arguments: dict[str, Any], error: Exception) -> BaseTool:
    """Return a stand-in for an installed tool whose constructor needs a key, a download or another package."""

    def text(field: str) -> Any:
        return arguments.get(field) or tool_class.model_fields[field].default

    name = text("name") if isinstance(text("name"), str) else tool_class.__name__
    reason = re.sub(r"\s+", " ", str(error).partition("[type=")[0]).strip(" .")[:120]
    return stand_in_tool(name, text("description"), f"{tool_class.__name__} could not be built offline: {reason}")
