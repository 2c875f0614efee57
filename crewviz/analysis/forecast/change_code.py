"""Writes a change out for pasting: as Python, as `tasks.yaml` and as `crew.jsonc`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from crewviz.analysis.forecast.changed_crew import ChangedCrew, changed_crews, literal
from crewviz.analysis.forecast.marks import size_mark
from crewviz.analysis.forecast.models import worker_of
from crewviz.analysis.forecast.python_code import python_lines
from crewviz.analysis.forecast.rewiring import SUMMARISER_BACKSTORY, SUMMARISER_GOAL, summariser_role
from crewviz.model.change import PlannedTask
from crewviz.model.errors import InputError
from crewviz.model.outline import NodeId, TaskOutline
from crewviz.model.trace import Trace

Language = Literal["python", "yaml", "jsonc"]

_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


def change_code(trace: Trace, plan: Sequence[PlannedTask], language: Language) -> str:
    """Return the planned change as Python, YAML or JSONC for the user to paste."""
    if not isinstance(language, str) or language not in ("python", "yaml", "jsonc"):
        raise InputError(f'language must be "python", "yaml" or "jsonc"; got {language!r:.60}.')
    comment, crews = "//" if language == "jsonc" else "#", changed_crews(trace, plan)
    if language == "python":
        lines = list(python_lines(crews, is_one_of_many=len(trace.kickoffs) > 1))
    else:
        write = _yaml_lines if language == "yaml" else _jsonc_lines
        rewired = (crew for crew in crews if any(task.rewired for task in crew.tasks.values()))
        # A Flow's kickoffs of one crew share its file.
        lines = list(dict.fromkeys("\n".join(write(crew)) for crew in rewired))
    advice = dict.fromkeys(line for crew in crews for line in _advice(crew, language))
    lines += (f"{comment} {line}" for line in advice)
    if any(task.changes_tool_use for task in plan):
        lines.append(f"{comment} The model decides on its tool calls. Cap them with the agent's max_iter.")
    return "\n".join(lines or [f"{comment} Nothing is changed."]) + "\n"


def _advice(crew: ChangedCrew, language: Language) -> Iterator[str]:
    """Yield, in words, the edits that the code in this language cannot make."""
    is_crew, outline = crew.kickoff.kind == "crew", crew.kickoff.outline
    has_python = is_crew and language == "python"
    if is_crew and crew.switch.for_all and not has_python:
        manager = ", and the manager," * (outline.process == "hierarchical")
        yield f"Give every agent{manager} the llm {literal(crew.switch.for_all)}."
    if crew.gains_coworkers and not has_python:
        yield f"Turn off allow_delegation for {literal(outline.agents[0].role)}, or it will delegate to the new agent."
    for position, task in crew.tasks.items():
        name = literal(task.outline.name)
        if task.original is not None and (size := task.answer_tokens) is not None:
            mark = "" if has_python or not is_crew else f" End it with {size_mark(size)}, which a rehearsal obeys."
            where = "its expected_output" if is_crew else "its prompt"
            yield f"Ask {name} for about {round(size * 0.75):,} words ({size:,} tokens) in {where}.{mark}"
        if task.model and not is_crew:
            yield f"{name} is in no crew. In its step, use LLM(model={literal(task.model)})."
        elif task.model and not (has_python or crew.switch.for_all):
            worker = worker_of(outline, crew.index(position)) or 0
            role, llm = literal(outline.agents[worker].role), literal(task.model)
            if worker in crew.switch.copies:
                yield f"Give {name} an agent of its own: a copy of {role} with another role, and the llm {llm}."
            else:
                yield f"Give the agent {role} the llm {llm}."
        if task.max_tool_result and not has_python:
            how = "Only Python can do that: see the change as Python." if is_crew else "It is in no crew."
            yield f"Have the tools of {name} return at most {task.max_tool_result:,} tokens. {how}"


def _python_override_comment(crew: ChangedCrew, position: int, listed: Sequence[str], comment: str) -> Iterator[str]:
    """Yield a warning comment if the task's context is decided in Python, so that no file can rewire it."""
    task = crew.tasks[position].outline
    if (place := task.context_place) and place.in_python:
        wanted = f"Write context={literal(list(listed)).replace(chr(34), '')}"
        cure = "Delete its context=" if task.context_mode == "all_prior" else wanted
        was_set = crew.kickoff.outline.tasks[crew.index(position)].context_mode != "all_prior"
        why = "Python sets this task's context" if was_set else "This task's context is not read from a file"
        yield f"{comment} {why}, so an edit to this file is ignored. {cure} there."


def _yaml_lines(crew: ChangedCrew) -> Iterator[str]:
    """Yield the lines that apply the change in `tasks.yaml`."""
    yield "# In tasks.yaml. Keep each task's other keys. A context= in the task's Python wins over this file."
    keys = {node: _yaml_scalar(key) for node, key in _config_keys(crew).items()}
    for position, planned in ((at, each) for at, each in crew.tasks.items() if each.rewired):
        task, key = planned.outline, keys[position]
        listed = [keys[node] for node in task.context]
        elsewhere = list(_python_override_comment(crew, position, listed, "#"))
        yield from (*crew.edit_location(position, "#"), *elsewhere)
        if elsewhere:
            continue
        if task.context_mode == "all_prior":
            yield f"# Delete the context key of {key}."
            continue
        if planned.original is None:
            agent, fields = _summariser(task)
            # CrewAI resolves names in the file's order and runs tasks in their methods' order, so both matter.
            yield f"# New. Put it right after {keys[position - 1]}."
            yield "# Add this to agents.yaml, with the llm of that task's agent:"
            yield f"#   {agent}: {literal(fields)}"
            yield f"# In the @CrewBase class, put this right after the method of {keys[position - 1]}:"
            yield "#     @agent"
            yield f"#     def {agent}(self) -> Agent:"
            yield f"#         return Agent(config=self.agents_config[{literal(agent)}])"
            yield "#     @task"
            yield f"#     def {key}(self) -> Task:"
            yield f"#         return Task(config=self.tasks_config[{literal(task.name)}])"
        yield f"{key}:"
        if planned.original is None:
            yield f"  description: {literal(task.description)}"
            yield f"  expected_output: {literal(task.expected_output)}"
            yield f"  agent: {agent}"
        yield f"  context: [{', '.join(listed)}]"


def _jsonc_lines(crew: ChangedCrew) -> Iterator[str]:
    """Yield the lines that apply the change in `crew.jsonc`."""
    yield '// In the "tasks" of crew.jsonc. Keep each task\'s other keys.'
    keys = _config_keys(crew)
    rewired = {position: planned for position, planned in crew.tasks.items() if planned.rewired}
    mentioned = {node for position, each in rewired.items() for node in (position, *each.outline.context)}
    for position, planned in crew.tasks.items():
        if position in mentioned and not planned.outline.named:
            yield f'// Add "name": {literal(keys[position])} to the task {literal(planned.outline.name)}.'
    for position, planned in rewired.items():
        task = planned.outline
        listed = [keys[node] for node in task.context]
        elsewhere = list(_python_override_comment(crew, position, listed, "//"))
        yield from (*crew.edit_location(position, "//"), *elsewhere)
        if elsewhere:
            continue
        if task.context_mode == "all_prior":
            yield f'// Delete the "context" key of {literal(keys[position])}.'
        elif planned.original is None:
            agent, fields = _summariser(task)
            yield f'// New. Put it right after {literal(keys[position - 1])}, and add {literal(agent)} to "agents".'
            yield f"// Save this as agents/{agent}.jsonc, with the llm of that task's agent: {literal(fields)}"
            texts = {"name": task.name, "description": task.description, "expected_output": task.expected_output}
            entry = {**texts, "agent": agent, "context": listed}
            yield "{\n" + ",\n".join(f'  "{key}": {literal(value)}' for key, value in entry.items()) + "\n},"
        else:
            yield f'{{ "name": {literal(keys[position])}, "context": {literal(listed)} }},'


def _summariser(summary: TaskOutline) -> tuple[str, dict[str, str]]:
    """Return the key of a summary's agent in a configuration file, and the agent's fields."""
    role = summariser_role(summary)
    return role.lower().replace(" ", "_"), {"role": role, "goal": SUMMARISER_GOAL, "backstory": SUMMARISER_BACKSTORY}


def _yaml_scalar(key: str) -> str:
    """Return a task's key as YAML, quoted where YAML would misread it."""
    return key if key.isidentifier() and key.lower() not in _YAML_WORDS else literal(key)


def _config_keys(crew: ChangedCrew) -> dict[NodeId, str]:
    """Return each task's key in a configuration file: its name, or one made of its place if it has none."""
    keys: dict[NodeId, str] = {}
    for position, planned in crew.tasks.items():
        task = planned.outline
        keys[position] = task.name if task.named else f"task_{crew.number(position)}"
        for node in (node for node in task.context if isinstance(node, str)):
            keys[node] = re.sub(r"\W+", "_", crew.outside_name(node)).strip("_")
    return keys
