"""`crew.jsonc` projects. CrewAI's own loader builds them; this adds stand-in tools and line numbers."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crewai import Crew, Task

from crewviz.analysis.wording import did_you_mean
from crewviz.engine import compat
from crewviz.loading.attempt import Attempt
from crewviz.loading.explanations import explain
from crewviz.loading.failures import causes
from crewviz.loading.stand_ins.tools import stand_in_tool
from crewviz.loading.texts import read_text
from crewviz.model.errors import LoadError


def adapt_json_loader(attempt: Attempt) -> None:
    if compat.JSON_PROJECTS:
        attempt.intercept(compat.RESOLVE_TOOLS, _resolve_or_stand_in)
        attempt.intercept(compat.READ_JSONC, lambda attempt, real, file: _read(attempt, Path(file)))


def _resolve_or_stand_in(
    attempt: Attempt, resolve: Callable[..., Any], definitions: Any, *args: Any, **kwargs: Any
) -> Any:
    if not isinstance(definitions, list):
        return resolve(definitions, *args, **kwargs)
    tools = []
    for definition in definitions:
        try:
            tools += resolve([definition], *args, **kwargs)
        except compat.JSON_ERROR.get():
            name = definition.get("tool_type") if isinstance(definition, dict) else definition
            if not isinstance(name, str) or not _is_third_party(attempt, name):
                raise
            tools.append(stand_in_tool(re.split("[:.]", name)[-1], reason="no installed package offers it"))
    return tools


def _is_third_party(attempt: Attempt, name: str) -> bool:
    return not name.startswith("custom:") and not (":" in name and attempt.project.provides(re.split("[:.]", name)[0]))


def _read(attempt: Attempt, file: Path) -> Any:
    text = read_text(file)
    try:
        return json.loads(compat.JSONC_AS_JSON.get()(text))
    except json.JSONDecodeError as error:
        raise LoadError(
            f"{attempt.project.place(file, error.lineno)}: this is not valid JSON ({error.msg}). "
            "Look for a missing comma, quote or bracket on that line or the one before."
        ) from error


def build_from_json(attempt: Attempt, file: Path) -> tuple[Crew, dict[str, Any]]:
    if not compat.JSON_PROJECTS:
        raise LoadError(f"{compat.JSON_PROJECTS.complaint()} {compat.REMEDY}")
    try:
        crew, inputs = compat.LOAD_JSON_CREW.get()(file)
    except (compat.JSON_ERROR.get(), FileNotFoundError) as error:
        raise _located(attempt, file, error) from error
    if not isinstance(inputs or {}, dict):
        place = attempt.project.place(file, _line(read_text(file), "inputs", None))
        raise LoadError(f'{place}: `inputs` must be an object. Write it as {{"topic": "..."}}.')
    return crew, dict(inputs or {})


def _located(attempt: Attempt, crew_file: Path, error: Exception) -> LoadError:
    """CrewAI's message starts with a file and names what is wrong in it. Find that line."""
    from_python = explain(error, attempt)
    if any(isinstance(cause, LoadError) for cause in causes(error)) or re.match(r"[^:]*\.py:\d", str(from_python)):
        return from_python
    message = str(error).split("\n    For further information")[0]
    named = re.match(r"(.+?\.jsonc?):? (.*)", message, re.DOTALL)
    file, problem = (Path(named[1]), named[2]) if named and Path(named[1]).is_file() else (crew_file, message)
    problem = " ".join(re.sub(r"\[type=.*", "", problem).split()).rstrip(".")
    task = re.match(r"tasks\[(\d+)\]", problem)
    culprit = re.search(r"field\(s\)[^:]*: (\w+)|'([^']+)'|validation errors? for \w+ (\w+)", problem)
    word = next(filter(None, culprit.groups())) if culprit else ""
    text = read_text(file)
    tasks = _read(attempt, file).get("tasks") if task else []
    if "context reference" in problem:
        earlier = [str(each.get("name")) for each in tasks[: int(task[1])]] if task else []
        cure = f"{did_you_mean(word, earlier)}A `context` lists the `name`s of earlier tasks."
    elif "field(s)" in problem:
        cure = f"{did_you_mean(word, Task.model_fields if task else ())}Correct or remove that key."
    elif word == "context":
        cure = 'Write `"context": ["a_task"]`, or `[]` for none.'
    else:
        cure = "Correct that entry and load again."
    place = attempt.project.place(file, _line(text, word, int(task[1]) if task else None))
    return LoadError(f"{place}: {problem}. {cure}")


def _line(text: str, word: str, task: int | None) -> int:
    """The line of a quoted word, looked for in the given task if there is one."""
    text = str(compat.BLANK_COMMENTS.get()(text))  # It keeps the line breaks.
    start, end = 0, len(text)
    tasks = re.search(r'"tasks"\s*:\s*\[', text)
    if task is not None and tasks:
        depth, seen = 0, -1
        for token in re.compile(r'"(?:\\.|[^"\\])*"|[{}]').finditer(text, tasks.end()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if token[0] == "{" and depth == 1:
                seen, start = seen + 1, token.start()
            elif token[0] == "}" and depth == 0 and seen == task:
                end = token.end()
                break
    return text.count("\n", 0, max(text.find(f'"{word}"', start, end), start)) + 1
