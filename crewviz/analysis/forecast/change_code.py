"""Writes a change out for pasting: as Python, as `tasks.yaml` and as `crew.jsonc`."""

from __future__ import annotations

import json
import keyword
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from crewviz.analysis.context_rule import can_isolate
from crewviz.model.change import PlannedTask
from crewviz.model.errors import InputError
from crewviz.model.outline import CrewOutline, NodeId

Language = Literal["python", "yaml", "jsonc"]

_NAMES_IN_USE = ("crew", "Task", "NOT_SPECIFIED", "crewviz")
_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


def change_code(outline: CrewOutline, plan: Sequence[PlannedTask], language: Language) -> str:
    """Return the planned change as Python, YAML or JSONC for the user to paste."""
    writers = {"python": _python_lines, "yaml": _yaml_lines, "jsonc": _jsonc_lines}
    if not isinstance(language, str) or language not in writers:
        raise InputError(f'language must be "python", "yaml" or "jsonc"; got {language!r:.60}.')
    comment = "//" if language == "jsonc" else "#"
    has_code = any(task.rewired or (language == "python" and _is_resized(task)) for task in plan)
    lines = list(writers[language](outline, plan)) if has_code else []
    lines += [
        f"{comment} Ask {_literal(task.outline.name)} for about {round(task.answer_tokens * 0.75):,} words "
        f"({task.answer_tokens:,} tokens) in its expected_output."
        + f" End it with {size_mark(task.answer_tokens)}, which a rehearsal obeys."
        * (language != "python")
        for task in plan
        if task.original is not None and task.answer_tokens is not None
    ]
    if any(task.changes_tool_use for task in plan):
        lines.append(f"{comment} The model decides on its tool calls. Cap them with the agent's max_iter.")
    return "\n".join(lines or [f"{comment} Nothing is changed."]) + "\n"


def _is_resized(task: PlannedTask) -> bool:
    """Return whether the change gives an existing task's answer a new size."""
    return task.original is not None and bool(task.answer_tokens)


def _edit_location_comment(task: PlannedTask, comment: str) -> Iterator[str]:
    """Yield a comment that names the line to edit, for a rewired task of a project on disk."""
    if task.rewired and (place := task.outline.context_place):
        yield f"{comment} {_literal(task.outline.name)}: edit {_literal(place.line)[1:-1]}"


def _python_override_comment(task: PlannedTask, listed: Sequence[str], comment: str) -> Iterator[str]:
    """Yield a warning comment if Python sets the task's context, so that a configuration file cannot rewire it."""
    if task.rewired and (place := task.outline.context_place) and place.in_python:
        wanted = f"Write context={_literal(list(listed)).replace(chr(34), '')}"
        cure = "Delete its context=" if task.outline.context_mode == "all_prior" else wanted
        yield f"{comment} Python sets this task's context, so an edit to this file is ignored. {cure} there."


def _python_lines(outline: CrewOutline, plan: Sequence[PlannedTask]) -> Iterator[str]:
    """Yield the lines of Python that apply the change to a variable named `crew`."""
    names = _variables(outline, plan)
    changed = [(position, task) for position, task in enumerate(plan) if task.rewired]
    imports = ""
    if any(task.original is None for _, task in changed):
        imports += "from crewai import Task\n"
    unset = "NOT_SPECIFIED" if can_isolate(plan[0].outline.context_rule) else "None"
    if unset != "None" and any(task.outline.context_mode == "all_prior" for _, task in changed):
        imports += "from crewai.utilities.constants import NOT_SPECIFIED\n"
    if imports:
        yield imports
    if summaries := [task.outline.name for _, task in changed if task.original is None]:
        yield "# This line makes the code safe to run twice."
        yield f"crew.tasks = [task for task in crew.tasks if task.name not in {_literal(summaries)}]"
    used = _mentioned(plan)
    for position, task in enumerate(plan):
        if position in used and task.original is not None:
            yield f"{names[position]} = crew.tasks[{task.original - outline.tasks[task.original].crew_start}]"
    for outside in outline.outside:
        if outside.id in used:
            holder = next(place for place, task in enumerate(outline.tasks) if outside.id in task.context)
            place = outline.tasks[holder].context.index(outside.id)
            yield f"{names[outside.id]} = crew.tasks[{holder - outline.tasks[holder].crew_start}].context[{place}]"
    yield ""
    for position, task in enumerate(plan):
        if _is_resized(task):
            yield f"{names[position]}.{SIZE_ATTRIBUTE} = {task.answer_tokens}  # Only a rehearsal reads this."
    for position, task in changed:
        yield from _edit_location_comment(task, "#")
        listed = f"[{', '.join(names[node] for node in task.outline.context)}]"
        if task.original is not None:
            yield f"{names[position]}.context = {unset if task.outline.context_mode == 'all_prior' else listed}"
            continue
        yield f"{names[position]} = Task("
        for key, value in _text_fields(task).items():
            yield f"    {key}={_literal(value)},"
        yield f"    agent={names[_lender(plan, task)]}.agent,"
        yield f"    context={listed},"
        yield ")"
        yield f"crew.tasks.insert({position - task.outline.crew_start}, {names[position]})"


def _yaml_lines(outline: CrewOutline, plan: Sequence[PlannedTask]) -> Iterator[str]:
    """Yield the lines that apply the change in `tasks.yaml`."""
    yield "# In tasks.yaml. Keep each task's other keys. A context= in the task's Python wins over this file."
    keys = {node: _yaml_scalar(key) for node, key in _config_keys(outline, plan).items()}
    for position, task in enumerate(plan):
        listed = [keys[node] for node in task.outline.context]
        elsewhere = list(_python_override_comment(task, listed, "#"))
        yield from (*_edit_location_comment(task, "#"), *elsewhere)
        if not task.rewired or elsewhere:
            continue
        if task.outline.context_mode == "all_prior":
            yield f"# Delete the context key of {keys[position]}."
            continue
        if task.original is None:
            # CrewAI resolves names in the file's order and runs tasks in their methods' order, so both matter.
            yield f"# New. Put it right after {keys[position - 1]}, with the agent of {keys[_lender(plan, task)]}."
            yield f"# In the @CrewBase class, put this right after the method of {keys[position - 1]}:"
            yield "#     @task"
            yield f"#     def {keys[position]}(self) -> Task:"
            yield f"#         return Task(config=self.tasks_config[{_literal(task.outline.name)}])"
        yield f"{keys[position]}:"
        if task.original is None:
            yield f"  description: {_literal(task.outline.description)}"
            yield f"  expected_output: {_literal(task.outline.expected_output)}"
        yield f"  context: [{', '.join(listed)}]"


def _jsonc_lines(outline: CrewOutline, plan: Sequence[PlannedTask]) -> Iterator[str]:
    """Yield the lines that apply the change in `crew.jsonc`."""
    yield '// In the "tasks" of crew.jsonc. Keep each task\'s other keys.'
    keys = _config_keys(outline, plan)
    mentioned = _mentioned(plan)
    for position, task in enumerate(plan):
        if position in mentioned and not task.outline.named:
            yield f'// Add "name": {_literal(keys[position])} to the task {_literal(task.outline.name)}.'
    for position, task in enumerate(plan):
        listed = [keys[node] for node in task.outline.context]
        elsewhere = list(_python_override_comment(task, listed, "//"))
        yield from (*_edit_location_comment(task, "//"), *elsewhere)
        if not task.rewired or elsewhere:
            continue
        if task.outline.context_mode == "all_prior":
            yield f'// Delete the "context" key of {_literal(keys[position])}.'
        elif task.original is None:
            yield f"// New. Put it right after {_literal(keys[position - 1])}."
            yield f'// Copy the "agent" key of {_literal(keys[_lender(plan, task)])}.'
            fields = {**_text_fields(task), "context": listed}
            yield "{\n" + ",\n".join(f'  "{key}": {_literal(value)}' for key, value in fields.items()) + "\n},"
        else:
            yield f'{{ "name": {_literal(keys[position])}, "context": {_literal(listed)} }},'


def _mentioned(plan: Sequence[PlannedTask]) -> set[NodeId]:
    """Return the tasks that the generated code has to refer to."""
    changed = [(position, task) for position, task in enumerate(plan) if task.rewired]
    lenders = {_lender(plan, task) for _, task in changed if task.original is None}
    resized = {position for position, task in enumerate(plan) if _is_resized(task)}
    return {node for position, task in changed for node in (position, *task.outline.context)} | lenders | resized


def _lender(plan: Sequence[PlannedTask], summary: PlannedTask) -> int:
    """Return the position in the plan of the task whose agent does this summary task."""
    return next(position for position, task in enumerate(plan) if task.original == summary.lender)


def _text_fields(task: PlannedTask) -> dict[str, str]:
    """Return a task's name, description and expected output, by argument name."""
    outline = task.outline
    return {"name": outline.name, "description": outline.description, "expected_output": outline.expected_output}


def _literal(value: object) -> str:
    """Return a literal that Python, YAML and JSON all read, on one line so that it is safe in a comment too."""
    literal = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", literal)


def _yaml_scalar(key: str) -> str:
    """Return a task's key as YAML, quoted where YAML would misread it."""
    return key if key.isidentifier() and key.lower() not in _YAML_WORDS else _literal(key)


def _config_keys(outline: CrewOutline, plan: Sequence[PlannedTask]) -> dict[NodeId, str]:
    """Return each task's key in a configuration file: its name, or its variable's name if it has none."""
    named = {position: task.outline.name for position, task in enumerate(plan) if task.outline.named}
    return {
        node: named.get(node, name) if isinstance(node, int) else name
        for node, name in _variables(outline, plan).items()
    }


def _variables(outline: CrewOutline, plan: Sequence[PlannedTask]) -> dict[NodeId, str]:
    """Return a distinct, valid Python variable name for each task."""
    wanted: dict[NodeId, str] = {
        position: task.outline.name if task.outline.named else f"task_{(task.original or 0) + 1}"
        for position, task in enumerate(plan)
    }
    wanted.update({task.id: task.name for task in outline.outside})
    taken = set(_NAMES_IN_USE)
    variables = {}
    for node, name in wanted.items():
        variable = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:40]
        if not variable.isidentifier() or keyword.iskeyword(variable):
            variable = f"task_{variable}".rstrip("_")
        while variable in taken:
            variable += "_"
        taken.add(variable)
        variables[node] = variable
    return variables


# It changes no prompt. Pydantic lets a model have an undeclared attribute only under such a name.
SIZE_ATTRIBUTE = "_rehearsed_tokens"
_MARK = re.compile(r"\(about ([1-9]\d{0,5}) tokens\)")


def size_mark(tokens: int) -> str:
    """Return the words that, in an expected output, tell a rehearsal how long to make the answer."""
    return f"(about {tokens} tokens)"


def marked_size(task: object) -> int | None:
    """Return the answer size that pasted code gave a live `Task`, by attribute or by size mark, or None."""
    if type(size := getattr(task, SIZE_ATTRIBUTE, None)) is int and 0 < size < 10**6:
        return size
    return int(found[1]) if (found := _MARK.search(getattr(task, "expected_output", None) or "")) else None
