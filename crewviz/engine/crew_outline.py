"""Reads what a crew declares. Nothing is run and nothing is changed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, Literal, get_args

from crewai import Crew, Process
from crewai.tasks.conditional_task import ConditionalTask

from crewviz.analysis import versions
from crewviz.analysis.context_rule import rule_of
from crewviz.engine import compat
from crewviz.engine.crewai_version import crewai_is, require_crewai
from crewviz.engine.crewai_wording import read_templates
from crewviz.engine.crews import agents_of, load_facts, outside_tasks
from crewviz.engine.user_functions import describe, is_users
from crewviz.model.outline import (
    AgentOutline,
    ContextMode,
    CrewOutline,
    Function,
    ModelField,
    NodeId,
    OutputModel,
    OutsideTask,
    TaskOutline,
    name_from_description,
)

_ModelArgument = Literal["response_model", "output_pydantic", "output_json"]
_MODEL_ARGUMENTS: tuple[_ModelArgument, ...] = get_args(_ModelArgument)
_Context = tuple[ContextMode, tuple[NodeId, ...]]
_TEMPLATES = ("system_template", "prompt_template", "response_template")
# For the versions that fill inputs in with `str.format`, where a doubled brace is a plain one.
_FORMAT_FIELD = re.compile(r"(?<!\{)\{([A-Za-z_]\w*)\}")


class TaskNodes:
    """A map from `Task` objects to graph nodes, by identity, since equal tasks are still different tasks."""

    def __init__(self, crew: Crew) -> None:
        self.positions: dict[int, list[int]] = {}
        for position, task in enumerate(crew.tasks):
            self.positions.setdefault(id(task), []).append(position)
        self.outside_tasks = outside_tasks(crew)
        self.outside = {id(task): f"outside-{number}" for number, task in enumerate(self.outside_tasks, 1)}

    def of(self, task: object, reader: int) -> NodeId | None:
        """Return the node that `task` is to the task at position `reader`, or None if it has none.

        For a task that the crew lists twice, that is its latest position before the reader.
        """
        if positions := self.positions.get(id(task)):
            return max((position for position in positions if position < reader), default=positions[0])
        return self.outside.get(id(task))


def read_outline(crew: Crew, nodes: TaskNodes | None = None) -> CrewOutline:
    """Return the outline of a crew's tasks, agents and settings, without running it."""
    nodes = nodes or TaskNodes(crew)
    members = agents_of(crew)
    llm_numbers: dict[int, int] = {}
    listed = {id(agent) for agent in crew.agents}
    agents = [_agent_outline(crew, agent, id(agent) in listed, llm_numbers) for agent in members]
    number_of = {id(agent): number for number, agent in enumerate(members)}

    hierarchical = crew.process == Process.hierarchical
    if hierarchical and crew.manager_agent is None:
        role = read_templates(crew.prompt_file).get("hierarchical_manager_agent.role", "the manager")
        number_of[id(None)] = len(agents)
        llm_object = llm_numbers.setdefault(id(crew.manager_llm), len(llm_numbers))
        agents.append(AgentOutline(role, model_name(crew.manager_llm), llm_object, listed=False, delegates=True))

    tasks, remembers = [], has_memory(crew)
    for position, task in enumerate(crew.tasks):
        acting_agent = crew.manager_agent if hierarchical else task.agent
        context = _read_context(task, position, nodes)
        tasks.append(
            _task_outline(crew, task, acting_agent, number_of.get(id(acting_agent)), context, crew_remembers=remembers)
        )
    return CrewOutline(
        name=crew.name or "crew",
        tasks=tuple(tasks),
        agents=tuple(agents),
        outside=tuple(
            OutsideTask(nodes.outside[id(task)], task_name(task), task.output is not None)
            for task in nodes.outside_tasks
        ),
        process="hierarchical" if hierarchical else "sequential",
        memory=remembers,
        memory_scope=memory_scope(crew),
        memory_shares_model=memory_shares_model(crew),
        knowledge=has_knowledge(crew),
        planning=bool(crew.planning),
        functions=tuple(_crew_functions(crew, members)),
        misspelt_context=load_facts(crew).misspelt_context,
        left_to_openai=tuple(dict.fromkeys(_openai_defaults(crew, members))),
        dropped_arguments=load_facts(crew).dropped_arguments,
        reads_task_outputs=load_facts(crew).reads_task_outputs,
    )


def _openai_defaults(crew: Crew, agents: list[Any]) -> Iterator[str]:
    """Yield a phrase for each embedder or model of memory and knowledge that is unset, and so defaults to OpenAI."""
    if any("embedder at" in each for each in load_facts(crew).stand_ins):
        return
    for holder in (crew, *agents):
        has_embedder = bool(vars(holder).get("embedder") or vars(crew).get("embedder"))
        memory: Any = vars(holder).get("memory")
        memory = compat.SCOPED_MEMORY.of(memory) or memory
        given = getattr(memory, "model_fields_set", None)
        if given is not None and hasattr(memory, "embedder"):
            yield from ["memory's embedder"] * (memory.embedder is None)
            yield from ["memory's model"] * ("llm" not in given)
        elif holder is crew and memory is True and not has_embedder:
            yield "memory's embedder"
        if vars(holder).get("knowledge_sources") and not has_embedder:
            yield "the embedder for knowledge"


def has_memory(crew: Crew) -> bool:
    if compat.CREW_MEMORY:
        return compat.CREW_MEMORY.of(crew) is not None
    return bool(crew.memory) or any(name.of(crew) for name in compat.OLD_MEMORIES if name)


def memory_shares_model(crew: Crew) -> bool:
    """Return whether a kickoff builds the crew's memory anew, with the model of its first agent."""
    return crew.memory is True and bool(crew.agents) and crewai_is(versions.CURRENT) and crew.chat_llm is None


def has_knowledge(holder: Any) -> bool:
    """Return whether a crew or an agent has knowledge of its own."""
    return bool(vars(holder).get("knowledge") or vars(holder).get("knowledge_sources"))


def leaves_context_unset(task: Any) -> bool:
    """Return whether this CrewAI takes the task's `context` as unset, and so gives it every earlier output."""
    if crewai_is(versions.EMPTY_CONTEXT_ISOLATES):
        return task.context is compat.UNSET_CONTEXT.get()
    return not task.context


def memory_scope(crew: Crew) -> str | None:
    """Return the path under which a kickoff will save the crew's memories, or None.

    With `memory=True` a kickoff builds the memory anew, under the name that the crew has by then.
    """
    if crew.memory is True and (scope_name := compat.SCOPE_NAME.get()):
        return f"/crew/{scope_name(crew.name or 'crew')}"
    memory = compat.CREW_MEMORY.of(crew)
    return getattr(memory, "root_scope", None) or getattr(memory, "root_path", None)


def model_name(llm: Any) -> str:
    return str(getattr(llm, "model", llm) or "")


def task_name(task: Any) -> str:
    """Return a task's name, or the start of its description if it has none."""
    return str(task.name) if task.name else name_from_description(_as_written(task, "description"))


def output_model_of(task: Any) -> Any:
    """Return the pydantic class that a task's answer must fit, or None."""
    return next((model for name in _MODEL_ARGUMENTS if (model := getattr(task, name, None))), None)


def placeholders_of(holder: Any, *, as_written: bool = True) -> tuple[str, ...]:
    """Return the `{names}` in a task's or an agent's text: as first written, or as the text stands now."""
    fields = (
        ("role", "goal", "backstory") if "role" in vars(holder) else ("description", "expected_output", "output_file")
    )
    texts = (_as_written(holder, field) if as_written else getattr(holder, field) or "" for field in fields)
    pattern = compat.PLACEHOLDER_PATTERN.get(_FORMAT_FIELD)
    return tuple(dict.fromkeys(name for text in texts for name in pattern.findall(text)))


def crew_placeholders(crew: Crew, *, as_written: bool = True) -> tuple[str, ...]:
    """Return the distinct `{names}` in the text of every task and listed agent."""
    holders = (*crew.tasks, *crew.agents)
    return tuple(dict.fromkeys(name for holder in holders for name in placeholders_of(holder, as_written=as_written)))


def missing_inputs(crew: Crew, inputs: dict[str, Any] | None) -> tuple[str, ...]:
    """Return the crew's placeholders that a kickoff with these inputs would have no value for.

    With no inputs CrewAI leaves every text as it stands, perhaps as an earlier kickoff filled it in.
    """
    if not inputs and not crew_placeholders(crew, as_written=False):
        return ()
    return tuple(name for name in crew_placeholders(crew) if name not in (inputs or {}))


def _as_written(holder: Any, field: str) -> str:
    """Return a text field of a task or agent as the user wrote it, with its placeholders.

    A kickoff overwrites these texts with the inputs filled in, and keeps the templates aside.
    """
    return compat.AS_WRITTEN[field].of(holder) or getattr(holder, field) or ""


def _agent_outline(crew: Crew, agent: Any, listed: bool, llm_numbers: dict[int, int]) -> AgentOutline:
    """Return an agent's outline. `llm_numbers` numbers the distinct model objects, and gains this agent's."""
    return AgentOutline(
        role=_as_written(agent, "role").strip(),
        model=model_name(agent.llm),
        llm_object=llm_numbers.setdefault(id(agent.llm), len(llm_numbers)),
        listed=listed,
        memory=bool(getattr(agent, "memory", None)),
        knowledge=has_knowledge(agent),
        planning=bool(getattr(agent, "planning_enabled", False)) and crewai_is(versions.AGENT_PLANS_IN_STEPS),
        delegates=bool(agent.allow_delegation),
        placeholders=placeholders_of(agent),
        text=f"{_as_written(agent, 'goal')}\n{_as_written(agent, 'backstory')}",
        tools=tuple(tool.name for tool in agent.tools or ()),
        max_iter=max(0, agent.max_iter or 0),
        has_step_callback=bool(getattr(agent, "step_callback", None) or (listed and crew.step_callback)),
        has_own_server=bool(getattr(agent.llm, "base_url", None) or getattr(agent.llm, "api_base", None)),
        other_models=tuple(model_name(choice.llm) for choice in (getattr(agent, "llm_choices", None) or ())[1:]),
        has_custom_model=not type(agent.llm).__module__.startswith(("crewai.", "crewviz.", "builtins")),
        templates=tuple(name for name in _TEMPLATES if getattr(agent, name, None)),
    )


def _read_context(task: Any, position: int, nodes: TaskNodes) -> _Context:
    """Return a task's context mode, and the nodes that it lists if the mode is explicit."""
    if leaves_context_unset(task):
        return "all_prior", ()
    if not task.context or not isinstance(task.context, list):
        return "none", ()
    return "explicit", tuple(node for other in task.context if (node := nodes.of(other, position)) is not None)


def _task_outline(
    crew: Crew, task: Any, acting_agent: Any, agent: int | None, context: _Context, *, crew_remembers: bool
) -> TaskOutline:
    """Return a task's outline. `acting_agent` does the task: the task's own agent, or the manager."""
    return TaskOutline(
        name=task_name(task),
        named=bool(task.name),
        description=_as_written(task, "description"),
        expected_output=_as_written(task, "expected_output"),
        agent=agent,
        context_mode=context[0],
        context=context[1],
        context_is_none=task.context is None and context[0] == "none",
        is_async=bool(task.async_execution),
        conditional=isinstance(task, ConditionalTask),
        output_model=_output_model(task),
        output_file=_as_written(task, "output_file") or None,
        human_input=bool(task.human_input),
        memory=crew_remembers or bool(getattr(acting_agent, "memory", None)),
        tools=tuple(tool.name for tool in task.tools or getattr(acting_agent, "tools", None) or ()),
        functions=tuple(_task_functions(crew, task)),
        placeholders=placeholders_of(task),
        context_rule=rule_of(require_crewai()),
        assignee=None if task.agent is None or task.agent is acting_agent else _as_written(task.agent, "role").strip(),
        context_place=next((place for each, place in load_facts(crew).context_places if each is task), None),
    )


def _output_model(task: Any) -> OutputModel | None:
    for argument in _MODEL_ARGUMENTS:
        if model := getattr(task, argument, None):
            fields = (
                ModelField(name, _type_name(field.annotation), field.description or "")
                for name, field in model.model_fields.items()
            )
            return OutputModel(model.__name__, argument, tuple(fields))
    return None


def _type_name(annotation: Any) -> str:
    """Return a type annotation as text, without module names."""
    text = annotation.__name__ if isinstance(annotation, type) and not get_args(annotation) else str(annotation)
    return re.sub(r"(?:[A-Za-z_]\w*\.|<locals>\.)+(?=[A-Za-z_])", "", text)


def condition_of(task: Any) -> Function:
    """Describe the function that decides whether a conditional task runs."""
    return describe(task.condition or task.should_execute, "condition")


def _task_functions(crew: Crew, task: Any) -> Iterator[Function]:
    """Describe a task's condition, guardrails and callbacks, in the order that they run."""
    if isinstance(task, ConditionalTask):
        yield condition_of(task)
    for guardrail in (*(compat.GUARDRAILS.of(task) or ()), compat.GUARDRAIL.of(task)):
        if guardrail:
            yield describe(guardrail, "guardrail")
    own, crews = vars(task)["callback"], vars(crew)["task_callback"]
    # A kickoff copies the crew's task_callback into every task that has no callback.
    if own and own != crews:
        yield describe(own, "callback")
    if crews:
        yield describe(crews, "task_callback")


def _crew_functions(crew: Crew, agents: list[Any]) -> Iterator[Function]:
    """Describe the crew's kickoff hooks, and the step callbacks of the crew and its agents."""
    yield from (
        describe(hook, "before_kickoff") for hook in vars(crew).get("before_kickoff_callbacks", ()) if is_users(hook)
    )
    step_callbacks = (getattr(holder, "step_callback", None) for holder in (crew, *agents))
    yield from dict.fromkeys(describe(callback, "step_callback") for callback in step_callbacks if callback)
    yield from (
        describe(hook, "after_kickoff") for hook in vars(crew).get("after_kickoff_callbacks", ()) if is_users(hook)
    )
