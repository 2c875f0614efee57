"""The record of one run of a crew or a Flow, rehearsed or real. Every analysis and picture reads only this."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from crewviz.model.calls import Call
from crewviz.model.fingerprint import ToolFingerprint
from crewviz.model.flow import CutLoop, FlowOutline, KickoffKind, LeftOver, StateWrite, Step
from crewviz.model.outline import CrewOutline, Function, NodeId, TaskOutline
from crewviz.model.price import Embeddings, ModelFacts
from crewviz.model.trial import TrialRecord

RunStatus = Literal["running", "completed", "failed", "interrupted"]
TaskStatus = Literal["not_run", "running", "completed", "skipped", "failed"]
TaskField = Literal["description", "expected_output"]
Gap = Literal[
    "model names",
    "usage",
    "answers",
    "tool schemas",
    "output schemas",
    "whole texts",
    "hidden calls",
    "other calls",
    "some calls",
    "some tasks",
    "ending",
    "inputs",
    "steps",
    "routes",
    "state",
]


@dataclass(frozen=True, slots=True)
class Imported:
    """Where a run that crewviz did not record came from, and what a recording would have that this source lacks."""

    source: str
    """In words, such as "OpenInference spans"."""
    lacks: tuple[Gap, ...] = ()


@dataclass(frozen=True, slots=True)
class Invocation:
    """One moment at which CrewAI called one of the user's functions, or would have."""

    function: Function
    ran: bool = True
    before: str | None = None
    """The output's text going in. For a condition, the text that it tested."""
    after: str | None = None
    """The output's text coming out. It differs from `before` only when the change travels."""
    passed: bool | None = None
    """A guardrail's or a condition's verdict."""
    feedback: str | None = None
    """A failed guardrail's message. The retry gets it in place of the upstream context."""
    ignored_return: str | None = None
    """A callback's return value, as text, when it was not None. CrewAI drops it."""
    object_edited: bool = False
    """Whether it changed `.pydantic` or `.json_dict`, neither of which travels."""
    error: str | None = None
    returned_none: bool = False
    """Set for a kickoff hook, whose result CrewAI goes on with."""


@dataclass(frozen=True, slots=True)
class TextEdit:
    """A task's own text, changed while the crew ran."""

    task: int
    field: TaskField
    before: str
    after: str
    function: Function | None = None
    """None when the editor was not seen: a tool or an event listener, say."""
    source: int | None = None
    """The task whose function made the edit. None for a kickoff hook."""


@dataclass(frozen=True, slots=True)
class MemoryRecord:
    """One text in CrewAI's memory, and the task that saved it."""

    text: str
    writer: int | None = None
    """The task that saved it. None when it predates this run, or a kickoff hook saved it."""
    earlier_run: bool = False
    scope: str = "/"


@dataclass(frozen=True, slots=True)
class Recall:
    """A memory record that reached one of a task's prompts."""

    record: int
    """Its index in `Trace.memory`."""
    score: float


@dataclass(frozen=True, slots=True)
class Stored:
    """Text that one of the user's stores kept from earlier runs. Only a real run is told it."""

    store: Literal["knowledge", "memory", "persist"]
    place: str = ""
    example: str = ""
    """A passage of knowledge that is in no current source, or the id of a Flow's stored state."""


@dataclass(frozen=True, slots=True)
class ToolUse:
    """How a task is assumed to use its tools: so many calls, one after another, each with a result of this size."""

    calls: int = 0
    result_tokens: int = 200


@dataclass(frozen=True, slots=True, repr=False)
class TaskRun:
    """What happened to one task in a run: its status, its calls and its output."""

    name: str
    status: TaskStatus = "not_run"
    output: str | None = None
    """The text passed on, after guardrails and callbacks. Empty when skipped; None when it did not finish."""
    calls: tuple[Call, ...] = ()
    typed_output: str | None = None
    """The `repr` of the object that Python code gets: `.pydantic` or `.json_dict`."""
    invocations: tuple[Invocation, ...] = ()
    recalls: tuple[Recall, ...] = ()
    error: str | None = None
    tool_use: ToolUse | None = None
    """What a rehearsal assumed. None for a task with no tools, with tool calls in its script, or in a recording."""
    step: int | None = None
    """In a Flow, its step's index in `Trace.steps`."""
    kickoff: int = 0
    """Its kickoff's index in `Trace.kickoffs`."""

    @property
    def first_prompt(self) -> Call | None:
        """The call that first puts the task to its agent. Memory, knowledge and planning calls may precede it."""
        return next((call for call in self.calls if call.purpose == "task"), None)

    @property
    def accepted_answer(self) -> str | None:
        """The model's answer that no guardrail rejected, before any guardrail or callback changed it."""
        handed = [each for each in self.invocations if each.before is not None and each.function.kind != "condition"]
        last_rejection = max(
            (index for index, invocation in enumerate(handed) if invocation.passed is False), default=-1
        )
        return next((invocation.before for invocation in handed[last_rejection + 1 :]), self.output)

    @property
    def input_tokens(self) -> int:
        return sum(call.input_tokens for call in self.calls)

    @property
    def output_tokens(self) -> int:
        return sum(call.output_tokens for call in self.calls)

    @property
    def billed_input_tokens(self) -> int:
        return sum(call.billed.input_tokens for call in self.calls)

    def __repr__(self) -> str:
        return f"<Task {self.name!r} {self.status}: {self.input_tokens:,} in, {self.output_tokens:,} out>"


@dataclass(frozen=True, slots=True, repr=False)
class Kickoff:
    """One kickoff of a crew. In a Flow, a lone `Agent.kickoff` or `LLM.call` is one too, with a single task.

    Its outline numbers tasks as `crew.tasks` does. Everything that happened refers to tasks by their positions in the
    whole run, which for a plain crew are the same.
    """

    outline: CrewOutline
    tasks: tuple[TaskRun, ...]
    """One for each task of the outline, whether it ran or not."""
    kind: KickoffKind = "crew"
    first_task: int = 0
    step: int | None = None
    """In a Flow, the index of the step that made it."""
    inputs: dict[str, Any] = field(default_factory=dict)
    missing_inputs: tuple[str, ...] = ()
    """Placeholders that no input filled, once the kickoff hooks had their turn. A rehearsal stands in for them."""
    unseen_inputs: tuple[str, ...] = ()
    """Other unfilled placeholders, which the project's own kickoff may fill: loading it did not show."""
    crew_calls: tuple[Call, ...] = ()
    """Calls that belong to no task."""
    hook_invocations: tuple[Invocation, ...] = ()
    edits: tuple[TextEdit, ...] = ()
    hook_inputs: dict[str, Any] = field(default_factory=dict)
    """The placeholders' values that kickoff hooks added or changed."""
    tools: tuple[ToolFingerprint, ...] = ()

    @property
    def positions(self) -> range:
        """The positions of its tasks in the whole run."""
        return range(self.first_task, self.first_task + len(self.outline.tasks))

    @property
    def calls(self) -> tuple[Call, ...]:
        return (*self.crew_calls, *(call for task in self.tasks for call in task.calls))


@dataclass(frozen=True, repr=False)
class Trace:
    """A whole run: the one kickoff of a crew, or every kickoff that a Flow's steps made.

    `outline`, `tasks` and the properties after them join the kickoffs end to end, for whatever shows the whole run.
    """

    kickoffs: tuple[Kickoff, ...]
    origin: Literal["rehearsal", "recording"] = "rehearsal"
    status: RunStatus = "completed"
    error: str | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    """As given to the kickoff, reduced to JSON values."""
    memory: tuple[MemoryRecord, ...] = ()
    """Records carried over from an earlier rehearsal, written in this run, or recalled in it."""
    models: tuple[ModelFacts, ...] = ()
    notes: tuple[str, ...] = ()
    """What was switched off, stood in for or assumed, one sentence each."""
    is_partial: bool = False
    """Whether part of a real run is missing: stand-in tools hide some of each request, a loop was cut, or an
    import's source lacks it.
    """
    context_header_tokens: int = 0
    """The size of the sentence that introduces the context; `divider_tokens` is that of the line between outputs."""
    divider_tokens: int = 0
    crewai_version: str = ""
    version_caveat: str | None = None
    """Set when the project asks for another CrewAI than this one. It is among the notes too."""
    id: str | None = None
    started: datetime | None = None
    """With `id`, set only in a recording: a rehearsal is the same every time."""
    flows: tuple[FlowOutline, ...] = ()
    """The Flow that was run, then any nested in it. Empty for a crew, as are the three fields after it."""
    steps: tuple[Step, ...] = ()
    """In starting order."""
    state_writes: tuple[StateWrite, ...] = ()
    cut_loops: tuple[CutLoop, ...] = ()
    left_over: tuple[LeftOver, ...] = ()
    """Also set for a crew that a Flow kicked off."""
    embeddings: tuple[Embeddings, ...] = ()
    options: dict[str, Any] = field(default_factory=dict, compare=False)
    """A rehearsal's options by name, or nothing in an older file. One that is set by task is a list of pairs.

    `inputs` lists only names. `outputs` is "recording" for a replay of one, and "scripted" for all else but sizes.
    """
    stored: tuple[Stored, ...] = ()
    state_defaults: dict[str, Any] = field(default_factory=dict)
    """In a rehearsal of a Flow, the plain values that its state had before the inputs."""
    imported: Imported | None = None
    """Set for a real run that something else recorded. Its `origin` is "recording" too."""
    scripted: tuple[int, ...] = field(default=(), compare=False)
    """In a rehearsal, the tasks whose answers are not filler: the user wrote them, or a replayed run gave them."""
    trial: TrialRecord | None = field(default=None, compare=False)
    """The trial that was made on this run, or on runs of which it was the typical one."""

    @property
    def kind(self) -> Literal["rehearsal", "recording", "import"]:
        """What a reader is told that the run is."""
        return "import" if self.imported else self.origin

    @property
    def replays_a_recording(self) -> bool:
        return self.options.get("outputs") == "recording"

    @cached_property
    def outline(self) -> CrewOutline:
        """The crew's outline. For a Flow, one that lists the tasks and agents of all its kickoffs."""
        return _joined_outline(self.flows[0].name, self.kickoffs) if self.flows else self.kickoffs[0].outline

    @cached_property
    def tasks(self) -> tuple[TaskRun, ...]:
        return tuple(task for kickoff in self.kickoffs for task in kickoff.tasks)

    @property
    def crew_calls(self) -> tuple[Call, ...]:
        return tuple(call for kickoff in self.kickoffs for call in kickoff.crew_calls)

    @property
    def hook_invocations(self) -> tuple[Invocation, ...]:
        return tuple(each for kickoff in self.kickoffs for each in kickoff.hook_invocations)

    @property
    def edits(self) -> tuple[TextEdit, ...]:
        return tuple(edit for kickoff in self.kickoffs for edit in kickoff.edits)

    @property
    def missing_inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for kickoff in self.kickoffs for name in kickoff.missing_inputs))

    def kickoff_of(self, position: int) -> Kickoff:
        """Return the kickoff that the task at this position belongs to."""
        return self.kickoffs[self.tasks[position].kickoff]

    @property
    def calls(self) -> tuple[Call, ...]:
        """The crew's own calls, then each task's in the order that they were made."""
        return (*self.crew_calls, *(call for task in self.tasks for call in task.calls))

    @property
    def input_tokens(self) -> int:
        return sum(call.input_tokens for call in self.calls)

    @property
    def output_tokens(self) -> int:
        return sum(call.output_tokens for call in self.calls)

    @property
    def billed_input_tokens(self) -> int:
        return sum(call.billed.input_tokens for call in self.calls)

    def model_facts(self, name: str) -> ModelFacts:
        """Return what was known of the named model, or a blank record for an unknown one."""
        return next((facts for facts in self.models if facts.name == name), ModelFacts(name))


def node_in_flow(node: NodeId, first_task: int) -> NodeId:
    """Return the id that a crew's task has in a Flow's run. Each crew numbers its outside tasks from 1."""
    return node + first_task if isinstance(node, int) else f"{node}@{first_task}"


def _joined_outline(name: str, kickoffs: tuple[Kickoff, ...]) -> CrewOutline:
    """Build one outline that lists the tasks and agents of all a Flow's kickoffs, renumbered end to end."""
    tasks: list[TaskOutline] = []
    first_agent = 0
    for kickoff in kickoffs:
        tasks += (
            replace(
                task,
                agent=None if task.agent is None else task.agent + first_agent,
                context=tuple(node_in_flow(node, kickoff.first_task) for node in task.context),
                crew_start=kickoff.first_task,
                is_in_managed_crew=kickoff.outline.process == "hierarchical",
                placeholders=task.placeholders if kickoff.kind == "crew" else (),
            )
            for task in kickoff.outline.tasks
        )
        first_agent += len(kickoff.outline.agents)
    crews = [kickoff.outline for kickoff in kickoffs]
    return CrewOutline(
        name=name,
        tasks=tuple(tasks),
        # An agent that is alone in its crew has no one to delegate to.
        agents=tuple(
            agent if crew.agents[1:] else replace(agent, delegates=False) for crew in crews for agent in crew.agents
        ),
        outside=tuple(
            replace(task, id=str(node_in_flow(task.id, kickoff.first_task)))
            for kickoff in kickoffs
            for task in kickoff.outline.outside
        ),
        memory=any(crew.memory for crew in crews),
        knowledge=any(crew.knowledge for crew in crews),
        planning=any(crew.planning for crew in crews),
        functions=tuple({function: None for crew in crews for function in crew.functions}),
    )
