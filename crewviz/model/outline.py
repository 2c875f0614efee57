"""What a crew declares, read without running it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

NodeId = int | str
"""A task's position in `crew.tasks`, or the id of a context task from outside the crew."""

ContextMode = Literal["all_prior", "explicit", "none"]
ContextRule = Literal["0.80", "0.102", "0.120", "1.14.5"]
"""A rule for what a task gets when it lists no context, named by the first CrewAI that followed it."""
FunctionKind = Literal[
    "callback", "task_callback", "step_callback", "guardrail", "condition", "before_kickoff", "after_kickoff"
]
READS_TASK_OUTPUTS = re.compile(r"\btasks_output\b|\.output\b")
"""Finds code that takes a task's answer straight from the task or the crew's result."""
_LONGEST_MADE_UP_NAME = 28


@dataclass(frozen=True, slots=True)
class Function:
    """One of the user's functions that CrewAI calls, or a guardrail written as a sentence."""

    kind: FunctionKind
    name: str
    source: str | None = None
    """The code, or the guardrail's sentence. None when Python cannot find it."""
    expects: str | None = None
    """The annotation of its argument, as text."""
    judged_by_model: bool = False
    returns_nothing: bool = False
    """For a kickoff hook, whether its code can only return None."""
    is_async: bool = False


@dataclass(frozen=True, slots=True)
class ModelField:
    """One field of a task's output model."""

    name: str
    type: str
    description: str = ""


@dataclass(frozen=True, slots=True)
class OutputModel:
    """The pydantic model that a task must answer in, and the `Task` argument that set it."""

    name: str
    argument: Literal["output_pydantic", "output_json", "response_model"]
    fields: tuple[ModelField, ...] = ()


@dataclass(frozen=True, slots=True)
class AgentOutline:
    """What an agent declares."""

    role: str
    model: str = ""
    llm_object: int = 0
    """Agents that share one LLM object share this number."""
    listed: bool = True
    """False for a manager, and for a task's agent that is missing from `crew.agents`."""
    memory: bool = False
    knowledge: bool = False
    planning: bool = False
    delegates: bool = False
    placeholders: tuple[str, ...] = ()
    text: str = ""
    """Its goal and backstory as written, before inputs are filled in."""
    tools: tuple[str, ...] = ()
    max_iter: int = 25
    """After so many tool rounds CrewAI makes it answer."""
    has_step_callback: bool = False
    """Its own, or the crew's."""
    has_own_server: bool = False
    """Whether its model is given an address."""
    other_models: tuple[str, ...] = ()
    """Those that CrewAI may choose for a task in place of `model`."""
    has_custom_model: bool = False
    """Whether its model is of a class of the user's own."""
    templates: tuple[str, ...] = ()
    """Which of `system_template`, `prompt_template` and `response_template` it sets."""


@dataclass(frozen=True, slots=True)
class ContextPlace:
    """Where to edit a task's `context`, in a project on disk."""

    line: str
    """As `file:line`."""
    in_python: bool
    """Whether Python has the last word, so that an edit to a configuration file would be ignored."""


@dataclass(frozen=True, slots=True)
class TaskOutline:
    """What a task declares."""

    name: str
    """`Task.name`, or the first words of the description when `named` is false."""
    named: bool = True
    description: str = ""
    """As written, before inputs are filled in; so is `expected_output`."""
    expected_output: str = ""
    agent: int | None = None
    """The index in `CrewOutline.agents` of the agent that gets the prompt: the manager, in a hierarchical crew."""
    context_mode: ContextMode = "all_prior"
    context: tuple[NodeId, ...] = ()
    """The listed tasks, in order and with duplicates, when the mode is `explicit`."""
    context_is_none: bool = False
    """Whether the mode `none` was written as `None`, not as `[]`."""
    is_async: bool = False
    conditional: bool = False
    output_model: OutputModel | None = None
    output_file: str | None = None
    human_input: bool = False
    memory: bool = False
    tools: tuple[str, ...] = ()
    functions: tuple[Function, ...] = ()
    """Its condition, guardrails and callbacks (the crew's `task_callback` too), in the order of calling."""
    placeholders: tuple[str, ...] = ()
    context_rule: ContextRule = "1.14.5"
    crew_start: int = 0
    """In a Flow's run, the position of its crew's first task. No context comes from before that."""
    is_in_managed_crew: bool = False
    """In a Flow's run, whether its crew is hierarchical. Ask `CrewOutline.has_manager`."""
    assignee: str | None = None
    """In a hierarchical crew, the role of the agent that the task names."""
    context_place: ContextPlace | None = None
    context_is_inferred: bool = False
    """In an import, whether `context_mode` and `context` are only what would explain the task's prompt."""

    @property
    def wiring(self) -> Literal["explicit", "implicit", "inferred"]:
        """What a reader is told of the edges that bring the task its context."""
        return "inferred" if self.context_is_inferred else "explicit" if self.context_mode == "explicit" else "implicit"


def name_from_description(description: str) -> str:
    """Return the first words of a description, as the name of a task that has none."""
    text = " ".join(description[:1000].split())
    if len(text) <= _LONGEST_MADE_UP_NAME:
        return text or "unnamed"
    words, space, cut_word = text[:_LONGEST_MADE_UP_NAME].rpartition(" ")
    # A key that is cut in two could no longer be recognised and hidden.
    return (words if space else re.sub(r"[\w+/-]+$", "", cut_word, flags=re.ASCII)).rstrip(".,;:") + "…"


@dataclass(frozen=True, slots=True)
class OutsideTask:
    """A task that is listed as context but is not in the crew."""

    id: str
    name: str
    has_output: bool = False


@dataclass(frozen=True, slots=True)
class MisspeltContext:
    """A key in a task's configuration file that looks like `context`, and so was ignored."""

    task: int
    key: str
    place: str


@dataclass(frozen=True, slots=True)
class DroppedArgument:
    """An argument that a project gives to `Agent`, `Task` or `Crew`, and that the class does not know."""

    owner: str
    name: str
    place: str
    task: int | None = None
    known_to: tuple[str, ...] = ()
    """CrewAI's classes that do have such an argument."""
    nearest: str = ""
    """The owner's argument that is spelt most like it, if one is close."""


@dataclass(frozen=True, slots=True)
class CrewOutline:
    """What a crew declares: its tasks, its agents and its settings."""

    name: str
    tasks: tuple[TaskOutline, ...]
    agents: tuple[AgentOutline, ...] = ()
    outside: tuple[OutsideTask, ...] = ()
    process: Literal["sequential", "hierarchical"] = "sequential"
    memory: bool = False
    memory_scope: str | None = None
    """The root scope of the crew's memory. Every unnamed crew gets `/crew/crew`."""
    knowledge: bool = False
    planning: bool = False
    functions: tuple[Function, ...] = ()
    """Kickoff hooks and step callbacks."""
    misspelt_context: tuple[MisspeltContext, ...] = ()
    left_to_openai: tuple[str, ...] = ()
    """The parts of memory and knowledge that were given no provider, in words."""
    dropped_arguments: tuple[DroppedArgument, ...] = ()
    reads_task_outputs: bool = False
    """Whether the project's code may take an earlier task's answer for itself."""
    memory_shares_model: bool = False
    """Whether each kickoff gives the crew's memory the model of its first agent."""

    def node_name(self, node: NodeId) -> str:
        """Return the name of a task, whether in the crew or outside."""
        if isinstance(node, int):
            return self.tasks[node].name
        return next(task.name for task in self.outside if task.id == node)

    def has_manager(self, position: int) -> bool:
        """Return whether this task's crew is hierarchical."""
        return self.process == "hierarchical" or self.tasks[position].is_in_managed_crew

    def role_of(self, position: int) -> str:
        """Return the role of the agent that gets this task's prompt, or "" if the task has no agent."""
        agent = self.tasks[position].agent
        return "" if agent is None else self.agents[agent].role

    @property
    def placeholders(self) -> tuple[str, ...]:
        """Every `{name}` that the inputs must fill, in order of appearance."""
        holders: tuple[TaskOutline | AgentOutline, ...] = (*self.tasks, *self.agents)
        return tuple(dict.fromkeys(name for holder in holders for name in holder.placeholders))
