"""Opens `crew.jsonc` projects through CrewAI's own loader, adding stand-in tools and line numbers."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crewai import Crew, Task

from crewviz.analysis.wording import did_you_mean, listing
from crewviz.engine import compat
from crewviz.loading.attempt import Attempt
from crewviz.loading.explanations import explain
from crewviz.loading.stand_ins.tools import stand_in_tool
from crewviz.loading.text_files import read_text
from crewviz.model.errors import LoadError

# A string, a comment, or a bracket or comma.
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|//[^\n]*|/\*.*?\*/|[][{},]', re.DOTALL)


def adapt_json_loader(attempt: Attempt) -> None:
    """Patch CrewAI's JSON loader for this attempt, to stand in for missing tools and locate syntax errors."""
    if compat.JSON_PROJECTS:
        attempt.intercept(compat.RESOLVE_TOOLS, _resolve_or_stand_in)
        attempt.intercept(compat.READ_JSONC, lambda attempt, real, file: _read_jsonc(attempt, Path(file)))


def _resolve_or_stand_in(
    attempt: Attempt, resolve: Callable[..., Any], definitions: Any, *args: Any, **kwargs: Any
) -> Any:
    """Resolve a JSON crew's tool definitions, with a stand-in for each that no installed package offers."""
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
    """Return whether a tool's name in a JSON crew refers to a package, and not to the project's own code."""
    return not name.startswith("custom:") and not (":" in name and attempt.project.provides(re.split("[:.]", name)[0]))


def _read_jsonc(attempt: Attempt, file: Path) -> Any:
    """Parse a JSON file that may have comments, or raise `LoadError` with the line of the mistake."""
    text = read_text(file)
    try:
        return json.loads(compat.JSONC_AS_JSON.get()(text))
    except json.JSONDecodeError as error:
        raise LoadError(
            f"{attempt.project.place(file, error.lineno)}: this is not valid JSON ({error.msg}). "
            "Look for a missing comma, quote or bracket on that line or the one before."
        ) from error


def build_from_json(attempt: Attempt, file: Path) -> tuple[Crew, dict[str, Any]]:
    """Build the crew that a `crew.jsonc` file defines, and return it with the file's inputs."""
    if not compat.JSON_PROJECTS:
        raise LoadError(f"{compat.JSON_PROJECTS.complaint()} {compat.REMEDY}")
    try:
        crew, inputs = compat.LOAD_JSON_CREW.get()(file)
    except (compat.JSON_ERROR.get(), FileNotFoundError) as error:
        raise _locate_error(attempt, file, error) from error
    if not isinstance(inputs or {}, dict):
        place = attempt.project.place(file, _line_of_word(read_text(file), ["inputs"], None))
        raise LoadError(f'{place}: `inputs` must be an object. Write it as {{"topic": "..."}}.')
    text = read_text(file)
    for position, task in enumerate(crew.tasks):
        if built := attempt.built_tasks.get(id(task)):
            built.config_line = attempt.project.place(file, _line_of_word(text, ["context"], position))
    return crew, dict(inputs or {})


def _locate_error(attempt: Attempt, crew_file: Path, error: Exception) -> LoadError:
    """Turn an error from CrewAI's JSON loader into a `LoadError` with the file, the line and a fix."""
    from_python = explain(error, attempt)
    if any(isinstance(cause, LoadError) for cause in attempt.causes(error)) or re.match(
        r"[^:]*\.py:\d", str(from_python)
    ):
        return from_python
    message = str(error).split("\n    For further information")[0]
    named = re.match(r"(.+?\.jsonc?):? (.*)", message, re.DOTALL)
    file, problem = (Path(named[1]), named[2]) if named and Path(named[1]).is_file() else (crew_file, message)
    problem = " ".join(re.sub(r"\[type=.*", "", problem).split()).rstrip(".")
    culprit = re.search(r"field\(s\)[^:]*: (\w+)|'([^']+)'|validation errors? for \w+ (\w+)", problem)
    word = next(filter(None, culprit.groups())) if culprit else ""
    content = _read_jsonc(attempt, file)
    tasks = content.get("tasks") if isinstance(content, dict) else None
    tasks = [each if isinstance(each, dict) else {} for each in tasks] if isinstance(tasks, list) else []
    task = _task_in_message(problem, tasks)
    if "context reference" in problem:
        earlier = [str(each.get("name")) for each in tasks[:task]]
        cure = f"{did_you_mean(word, earlier)}A `context` lists the `name`s of earlier tasks."
    elif "field(s)" in problem:
        known = [] if task is None else [key for key in Task.model_fields if key != word]
        cure = f"{did_you_mean(word, known)}Correct or remove that key."
    elif word == "context":
        cure = 'Write `"context": ["a_task"]`, or `[]` for none.'
    elif "is not a class" in problem and (packages := [each for each in attempt.stand_ins if "package " in each]):
        cure = f"If it comes from the missing {listing(packages)}, install that and load again."
    else:
        cure = "Correct that entry and load again."
    # With no key or value to go by, the first that the message mentions, as in "tool definitions must be...".
    keys = tasks[task] if task is not None else content if isinstance(content, dict) else {}
    mentioned = [key for each in re.findall(r"\w+", problem) for key in (each, f"{each}s") if key in keys]
    words = ["context"] if "context reference" in problem else [word, *mentioned]
    return LoadError(f"{attempt.project.place(file, _line_of_word(read_text(file), words, task))}: {problem}. {cure}")


def _task_in_message(problem: str, tasks: list[dict[str, Any]]) -> int | None:
    """Return the position of the task that CrewAI's message refers to, by its index or its quoted description."""
    if numbered := re.match(r"tasks\[(\d+)\]", problem):
        return int(numbered[1])
    descriptions = [" ".join(str(task.get("description") or "").split()).rstrip(".") for task in tasks]
    quoted = [(problem.find(text), -len(text), position) for position, text in enumerate(descriptions) if text]
    return min((each for each in quoted if each[0] >= 0), default=(0, 0, None))[2]


def _line_of_word(text: str, words: list[str], task: int | None) -> int:
    """Return the line of the first of these words that stands in quotes, within the given task if there is one."""
    tokens = [token for token in _TOKEN.finditer(text) if not token[0].startswith("/")]
    if task is not None:
        tokens = _tokens_of_task(tokens, task) or tokens
    found = next((token for word in words for token in tokens if token[0] == f'"{word}"'), None)
    return text.count("\n", 0, (found or tokens[0]).start()) + 1 if tokens else 1


def _tokens_of_task(tokens: list[re.Match[str]], task: int) -> list[re.Match[str]]:
    """Return the JSON tokens of the entry at this position in the top-level `tasks` list."""
    entries: list[list[re.Match[str]]] = [[]]
    depth, in_tasks = 0, False
    for token in tokens:
        if depth == 1 and token[0] != "[":
            in_tasks = token[0] == '"tasks"'
        elif in_tasks and depth == 2 and token[0] == ",":
            entries.append([])
        elif in_tasks and depth >= 2:
            entries[-1].append(token)
        depth += (token[0] in "{[") - (token[0] in "}]")
    return entries[task] if task < len(entries) else []
