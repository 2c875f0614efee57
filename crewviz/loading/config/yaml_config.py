"""Checks `agents.yaml` and `tasks.yaml`, finds the lines of their keys, and builds a crew from them alone."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NoReturn

import yaml
from crewai import Agent, Crew, Task
from pydantic import ValidationError

from crewviz.analysis.wording import did_you_mean, listed
from crewviz.loading.attempt import Attempt, BuiltTask
from crewviz.loading.failures import describe_error, yaml_message
from crewviz.loading.stand_ins.tools import stand_in_tool
from crewviz.loading.text_files import read_text
from crewviz.model.errors import LoadError
from crewviz.model.outline import ContextPlace

# Keys that name a method of a @CrewBase class.
_PYTHON_KEYS = ("output_json", "output_pydantic", "callback", "callbacks", "step_callback", "cache_handler")


@dataclass(frozen=True)
class YamlConfig:
    """A YAML file of named entries, and the line of each entry and of each of its keys."""

    name: str
    entries: dict[Any, Any]
    lines: dict[tuple[str, ...], int]

    @classmethod
    def read(cls, attempt: Attempt, file: Path) -> YamlConfig:
        return cls.parse(attempt.project.place(file), read_text(file))

    @classmethod
    def parse(cls, name: str, text: str) -> YamlConfig:
        """Parse the YAML text of the file called `name`, or raise `LoadError` with the line of the mistake."""
        try:
            entries, tree = yaml.safe_load(text), yaml.compose(text, yaml.SafeLoader)
        except yaml.YAMLError as error:
            raise LoadError(yaml_message(error, name, text)) from error
        lines: dict[tuple[str, ...], int] = {}
        for entry, body in _mapping_items(tree):
            lines[entry.value,] = entry.start_mark.line + 1
            lines.update({(entry.value, key.value): key.start_mark.line + 1 for key, _ in _mapping_items(body)})
        if entries is not None and not isinstance(entries, dict):
            raise LoadError(f"{name}:1: expected entries by name. Start each with `its_name:` and indent its keys.")
        return cls(name, entries or {}, lines)

    def place(self, entry: object, key: str = "") -> str:
        """Return the `file:line` of an entry's key, or of the entry itself if it lacks that key."""
        return f"{self.name}:{self.lines.get((str(entry), key)) or self.lines.get((str(entry),), 1)}"

    def refuse(self, entry: object, key: str, message: str) -> NoReturn:
        """Raise `LoadError` with this message, at the line of an entry's key."""
        raise LoadError(f"{self.place(entry, key)}: {message}")

    def check_shape(self) -> None:
        """Raise `LoadError` if an entry is not a mapping of keys."""
        for entry, body in self.entries.items():
            if not isinstance(body, dict):
                self.refuse(entry, "", f"`{entry}` has no keys of its own. Indent each entry's keys under its name.")

    def check_names(self, key: str, known: Iterable[str], kind: str) -> None:
        """Raise `LoadError` if any entry's `key` has a name that is not `known`. `kind` says what it should name."""
        known = list(known)
        for entry, body in self.entries.items():
            value = body.get(key) or []
            for name in value if isinstance(value, list) else [value]:
                if name not in known:
                    self.refuse(
                        entry,
                        key,
                        f"the `{key}` of `{entry}` names `{name}`, and there is no such {kind}. "
                        f"{did_you_mean(name, known)}Choose from: {listed(known)}.",
                    )

    def check_context(self, order: list[str], kind: str) -> None:
        """Raise `LoadError` if a `context` is no list, names a task that is not in `order`, or forms a loop."""
        for entry, body in self.entries.items():
            if message := _context_shape_message(body.get("context")):
                self.refuse(entry, "context", message)
        self.check_names("context", order, kind)
        graph = {entry: body.get("context") or [] for entry, body in self.entries.items()}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            loop = error.args[1]
            first = min(loop, key=order.index)
            self.refuse(first, "context", f"the contexts form a loop ({' -> '.join(loop)}). List earlier tasks only.")

    def refuse_later_context(self, order: list[str]) -> None:
        """Raise `LoadError` if a task's `context` names a task that does not come before it in `order`."""
        for position, entry in enumerate(order):
            for name in self.entries.get(entry, {}).get("context") or []:
                if name in order[position:]:
                    self.refuse(
                        entry,
                        "context",
                        f"the `context` of `{entry}` names `{name}`, which comes later. Move `{name}` before it.",
                    )


_parse_cached = lru_cache(maxsize=16)(YamlConfig.parse)


def _mapping_items(node: Any) -> list[tuple[Any, Any]]:
    """Return the (key, value) nodes of a YAML mapping node, or none for any other node."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]


def _context_shape_message(context: object) -> str | None:
    """Return what is wrong with a YAML `context` value, or None if it is empty or a proper list."""
    if not context or (isinstance(context, list) and context not in (["None"], [None])):
        return None
    if isinstance(context, list) or str(context).strip().lower() in ("none", "nil", "nothing"):
        return "YAML reads `context: None` as the name of a task. For no context, write `context: []`."
    if isinstance(context, str) and re.fullmatch(r"[\w-]+(, *[\w-]+)*", context.strip()):
        return f"`context` must be a list of task names. Write `context: [{context.strip()}]`."
    return "`context` must be a list of task names, as in `context: [first_task]`. Other text belongs in `description`."


def locate_key(attempt: Attempt, body: dict[str, Any], key: str) -> str | None:
    """Return the `file:line` of a key of a `config=` dict, by finding its entry in the YAML files opened so far.

    If the entry lacks the key, return the entry's own line.
    """
    texts = {text: body.get(text) for text in ("description", "expected_output", "role", "goal")}
    for file in reversed(dict.fromkeys(attempt.yaml_files)) if any(texts.values()) else ():
        try:
            config = _parse_cached(attempt.project.place(file), read_text(file))
        except LoadError:
            continue
        entries = {entry: written for entry, written in config.entries.items() if isinstance(written, dict)}
        alike = [entry for entry, written in entries.items() if all(written.get(text) == texts[text] for text in texts)]
        if alike:
            return config.place(next((entry for entry in alike if key in entries[entry]), alike[0]), key)
    return None


def refuse_invalid_config(attempt: Attempt, arguments: dict[str, Any], error: ValidationError) -> None:
    """Raise `LoadError` at the YAML line if the value that a constructor refused came from `config=`."""
    location, config = error.errors()[0]["loc"], arguments.get("config")
    key = str(location[0]) if location else ""
    if isinstance(config, dict) and key not in arguments and (place := locate_key(attempt, config, key)):
        raise LoadError(f"{place}: {describe_error(error).rstrip('.')}. Correct that entry and load again.") from error


def refuse_unresolved_context(attempt: Attempt, config: dict[str, Any]) -> None:
    """Raise `LoadError` if a task's `config` still has names, and not tasks, in its `context`.

    That happens when a project reads its YAML itself, as only @CrewBase looks the names up.
    """
    context = config.get("context")
    if context and (isinstance(context, str) or (isinstance(context, list) and isinstance(context[0], str))):
        message = _context_shape_message(context) or (
            "only @CrewBase looks up the names in `context`. Pass the tasks in Python: `Task(context=[...])`."
        )
        raise LoadError(f"{locate_key(attempt, config, 'context') or attempt.where()}: {message}")


def refuse_future_context(attempt: Attempt, tasks: object) -> None:
    """Raise `LoadError` if one of a crew's `Task` objects has a later one in its `context`.

    CrewAI refuses this too, but by quoting both descriptions in full.
    """
    tasks = [task for task in tasks if isinstance(task, Task)] if isinstance(tasks, list) else []
    for position, task in enumerate(tasks):
        for later, other in enumerate(tasks[position + 1 :], start=position + 1):
            if isinstance(task.context, list) and any(each is other for each in task.context):
                written = {"description": task.description, "expected_output": task.expected_output, "context": []}
                first, second = task.name or f"task {position + 1}", other.name or f"task {later + 1}"
                raise LoadError(
                    f"{locate_key(attempt, written, 'context') or attempt.where()}: the `context` of `{first}` names "
                    f"`{second}`, which comes later. Move `{second}` before it: under @CrewBase, tasks run in the "
                    "order of their methods."
                )


def build_from_yaml(attempt: Attempt, agents_file: Path, tasks_file: Path) -> Crew:
    """Build a sequential crew from the two YAML files alone, with the tasks in the order written."""
    agents, tasks = YamlConfig.read(attempt, agents_file), YamlConfig.read(attempt, tasks_file)
    for config in (agents, tasks):
        if not config.entries:
            raise LoadError(f"{config.name}:1: the file has no entries. Add at least one.")
        config.check_shape()
    order = list(tasks.entries)
    tasks.check_context(order, "task")
    tasks.refuse_later_context(order)
    tasks.check_names("agent", agents.entries, f"agent in {agents.name}")
    attempt.note("The crew was built from its YAML alone: a sequential process, with the tasks in the order written.")

    built_agents = {name: _build_entry(attempt, Agent, agents, name) for name in agents.entries}
    built_tasks: dict[str, Task] = {}
    for name, body in tasks.entries.items():
        links: dict[str, Any] = {"name": body.get("name") or str(name)}
        if not body.get("agent") and len(built_agents) > 1:
            attempt.stand_in(
                f"the agent of {name}",
                f"The task {name} ({tasks.place(name)}) names no agent, so the first agent stands in.",
            )
        links["agent"] = built_agents[body.get("agent") or next(iter(built_agents))]
        if "context" in body:
            links["context"] = [built_tasks[each] for each in body["context"] or []]
        built_tasks[name] = _build_entry(attempt, Task, tasks, name, **links)
    return Crew(agents=list(built_agents.values()), tasks=list(built_tasks.values()))


def _build_entry(attempt: Attempt, kind: Any, config: YamlConfig, name: str, /, **links: Any) -> Any:
    """Construct an `Agent` or `Task` from one YAML entry, leaving out or standing in for what names Python code."""
    body = {key: value for key, value in config.entries[name].items() if key not in links}
    for key in _PYTHON_KEYS:
        if body.pop(key, None):
            attempt.stand_in(
                f"the {key} of {name}", f"`{key}` at {config.place(name, key)} names Python code, and was left out."
            )
    if tools := body.get("tools"):
        names = tools if isinstance(tools, list) else [tools]
        body["tools"] = [stand_in_tool(str(tool), reason="YAML gives only its name") for tool in names]
    try:
        return kind(config=body, **links)
    except ValidationError as error:
        config.refuse(name, "", f"{describe_error(error).rstrip('.')}. Each top-level name must be one agent or task.")


def context_places(attempt: Attempt, crew: Crew) -> tuple[tuple[Task, ContextPlace], ...]:
    """Return each task with the line of YAML, JSON or Python where its `context` is written, or would be."""
    tasks = list(filter(None, (attempt.built_tasks.get(id(task)) for task in crew.tasks)))
    places, unpacking = [], _lines_that_unpack(attempt, tasks)
    for built in tasks:
        unpacked = locate_key(attempt, built.arguments, "context") if built.python_line in unpacking else None
        in_file = built.config_line or unpacked or locate_key(attempt, built.config, "context")
        python_decides = (built.has_context_argument and not unpacked) or built.task.context is not built.first_context
        if built.python_line and (python_decides or not in_file):
            places.append((built.task, ContextPlace(built.python_line, in_python=True)))
        elif in_file:
            places.append((built.task, ContextPlace(in_file, in_python=False)))
    return tuple(places)


def _lines_that_unpack(attempt: Attempt, tasks: list[BuiltTask]) -> set[str | None]:
    """Return the lines of Python that build several tasks from YAML entries, and pass an entry's `context` on.

    Such a line is `Task(**options)` in a loop, after the names under `context` were swapped for their tasks.
    """
    lines = [built.python_line for built in tasks]
    return {
        built.python_line
        for built in tasks
        if built.has_context_argument
        and lines.count(built.python_line) > 1
        and locate_key(attempt, built.arguments, "context") != locate_key(attempt, built.arguments, "")
    }
