"""What is written down during a kickoff: a list of events, in the order that they happened.

It is plain data, which knows nothing of segments and holds no live object, so it can be attributed in another process.
It may hold secrets, which are hidden before it is attributed or written to a journal. A journal stores
each event under the names of its class and its fields, so those names are part of the file format.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from crewviz.model.calls import Purpose, Usage
from crewviz.model.fingerprint import ToolFingerprint
from crewviz.model.flow_capture import FlowEvent
from crewviz.model.outline import CrewOutline, Function, NodeId
from crewviz.model.price import Embeddings, ModelFacts
from crewviz.model.trace import Invocation, MemoryRecord, RunStatus, Stored, TaskField, TaskStatus, ToolUse

Text = tuple[str, ...]
"""A text in stretches to be joined. Prompts that hold the same output share its stretch, which keeps big runs small."""
TextCause = Literal["inputs", "planner", "agent", "function", "unseen"]


@dataclass(frozen=True, slots=True, eq=False)
class Wording:
    """The installed CrewAI's own words."""

    templates: dict[str, str]
    """Its translation file, by section and name, as in `slices.role_playing`."""
    constants: tuple[str, ...]
    """The strings in the functions that build prompts without that file."""
    divider: str


class Message(NamedTuple):
    """One message of a request, as it was captured."""

    role: str
    text: Text
    name: str | None = None
    """The tool whose result it is."""
    extra: str = ""
    """Its other keys, as a JSON object."""
    tool_calls: tuple[str, ...] = ()
    attachments: tuple[str, ...] = ()
    """The types of its parts that are not text."""


class AgentTexts(NamedTuple):
    """What an agent can bring to a prompt, whatever its task."""

    role: str
    goal: str
    backstory: str
    system_template: str = ""
    prompt_template: str = ""
    response_template: str = ""
    skills: str = ""
    date: str = ""
    tools: tuple[str, ...] = ()
    """The ways in which a prompt may mention its tools."""


class ActingAgent(NamedTuple):
    """The agent that makes a call, as it stands then."""

    texts: AgentTexts
    tool_names: str = ""
    tool_list: str = ""
    """With `tool_names`, what CrewAI puts in place of `{tools}` and `{tool_names}`."""
    memory_tools: tuple[str, ...] = ()
    coworker_tools: tuple[str, ...] = ()
    """With `memory_tools`, the names of the tools that are CrewAI's own."""
    own_knowledge: str = ""
    crew_knowledge: str = ""
    plans: bool = False
    most_steps: int = 0
    knowledge_tools: tuple[str, ...] = ()
    knowledge: str = ""
    """What was found in knowledge, where it is not known whose."""


class Assignment(NamedTuple):
    """The task that a call is about. It may be one that CrewAI made up, for a coworker or a planner."""

    description: str
    expected_output: str
    is_crews_own: bool
    schema: str = ""
    statement: str = ""
    """What `Task.prompt()` returned."""
    trigger_payload: str = ""
    advice: str = ""
    """What `crewai train` appended."""
    recollection: str = ""
    """What the memory of an older CrewAI appended, which is not told apart by record."""


class Upstream(NamedTuple):
    """An output that CrewAI gathered as context."""

    text: str
    source: NodeId | None
    is_stale: bool = False
    """Whether it is left from an earlier kickoff."""


class KickoffStarted(NamedTuple):
    """The first event of a kickoff, with what the crew declares and was given."""

    outline: CrewOutline
    wording: Wording
    task_texts: tuple[tuple[str, str], ...]
    """Each task's description and expected output, as they stand."""
    inputs: dict[str, Any]
    crewai_version: str
    is_rehearsal: bool
    is_partial: bool = False
    id: str | None = None
    time: datetime | None = None


class KickoffEnded(NamedTuple):
    """The last event of a kickoff."""

    status: RunStatus
    error: str | None = None


class Noted(NamedTuple):
    """A sentence for the run's notes."""

    sentence: str


class VersionDiffers(NamedTuple):
    """The project asks for another CrewAI than the one that ran it."""

    caveat: str


class SecretsSeen(NamedTuple):
    """Secrets that were found in the crew's settings or environment, to be hidden wherever they appear."""

    values: tuple[str, ...]


class ModelSeen(NamedTuple):
    """A model that the run uses, on first meeting it."""

    facts: ModelFacts


class InputsMissing(NamedTuple):
    """The placeholders that no input filled. `unseen` are those that the project's own kickoff may fill."""

    names: tuple[str, ...]
    unseen: tuple[str, ...] = ()


class InputsSupplied(NamedTuple):
    """The placeholders' values that kickoff hooks added or changed."""

    inputs: dict[str, Any]


class ToolsSeen(NamedTuple):
    """The fingerprints of the crew's tools, which are complete only at the kickoff's end."""

    tools: tuple[ToolFingerprint, ...]


class TextChanged(NamedTuple):
    """A change to a task's description or expected output."""

    task: int
    field: TaskField
    text: str
    cause: TextCause
    function: Function | None = None
    owner: int | None = None
    """The task whose function it is. None for a kickoff hook."""
    fillings: tuple[tuple[str, str], ...] = ()
    """For the cause `inputs`: each placeholder, and its text."""


class ContextGathered(NamedTuple):
    """The upstream outputs that CrewAI gathered as a task's context."""

    task: int
    outputs: tuple[Upstream, ...]


class TaskChanged(NamedTuple):
    """A task's new status, with its output or error."""

    task: int
    status: TaskStatus
    output: str | None = None
    typed_output: str | None = None
    error: str | None = None


class ConversationStarted(NamedTuple):
    """An agent begins one attempt at one task."""

    number: int
    task: int | None
    context: Text
    kind: Literal["own", "delegated", "other"]
    """`own` when it is the crew's task itself."""


class ToolUseAssumed(NamedTuple):
    """The tool use that a rehearsal assumes for a task."""

    task: int
    use: ToolUse


class Remembered(NamedTuple):
    """A memory record, on first meeting it. Records are numbered in this order."""

    record: MemoryRecord


class Recalled(NamedTuple):
    """A memory record that was recalled for a conversation, with the text that stands for it in the prompt."""

    conversation: int
    record: int
    text: str
    score: float


class CallStarted(NamedTuple):
    """The start of a call, with its messages and the texts that they could have been built from."""

    number: int
    task: int | None
    model: str
    messages: tuple[Message, ...]
    tools: tuple[tuple[str, str], ...] = ()
    """Each tool's name and schema."""
    response_schema: str = ""
    activity: Purpose | None = None
    """What CrewAI was busy with, such as memory or planning. None while an agent does its own work."""
    conversation: int | None = None
    names_its_task: bool = False
    """Whether the request named the conversation's task."""
    carried_over: int = 0
    """How many of its messages are left from the agent's earlier tasks."""
    outer: int | None = None
    """The call of a model that only wraps this one."""
    agent: ActingAgent | None = None
    assignment: Assignment | None = None
    crew_agents: tuple[AgentTexts, ...] = ()
    crew_tools: tuple[str, ...] = ()
    """With `crew_agents`: those of this call's task, or of every task for a call of the crew as a whole."""
    time: datetime | None = None
    provider: str = ""
    cache_breakpoints: tuple[int, ...] = ()


class RequestSent(NamedTuple):
    """The request that the provider's client sent for a call. If the client asks again, the last one counts."""

    call: int
    messages: tuple[Message, ...]
    tools: tuple[tuple[str, str], ...]
    schemas: tuple[tuple[str, str], ...]
    """How each schema for the answer is sent, and its text."""
    cache_breakpoints: tuple[int, ...] = ()
    instructions: str = ""
    """The model's own, which its client puts first."""
    previous_response: str | None = None
    """A response whose whole conversation the provider puts before these messages."""


class MessagesEdited(NamedTuple):
    """A hook changed a call's messages after the call had begun."""

    call: int
    messages: tuple[Message, ...]


class CallEnded(NamedTuple):
    """The end of a call, with its reply or error."""

    call: int
    reply: str = ""
    printed: str = ""
    """The reply as `str` gives it, which for a pydantic object is not its JSON."""
    usages: tuple[Usage, ...] = ()
    """One for each reply that the provider billed."""
    error: str | None = None
    seconds: float | None = None
    service_tier: str | None = None
    response_id: str | None = None
    """Set when a later request may name it as its previous response."""
    client_retries: int = 0


class Embedded(NamedTuple):
    """A request to an embedding model."""

    request: Embeddings


class StoreSeen(NamedTuple):
    """One of the user's stores holds text from earlier runs."""

    stored: Stored


class AnswerSeen(NamedTuple):
    """A form that a task's answer took on its way through the guardrails."""

    task: int
    text: str


class Invoked(NamedTuple):
    """An invocation of one of the user's functions. `task` is None for a kickoff hook."""

    task: int | None
    invocation: Invocation


class GuardrailApplied(NamedTuple):
    """The output's text after a passing guardrail, whose return value CrewAI applies only after the verdict."""

    task: int
    text: str


Event = (
    KickoffStarted
    | KickoffEnded
    | Noted
    | VersionDiffers
    | SecretsSeen
    | ModelSeen
    | InputsMissing
    | InputsSupplied
    | ToolsSeen
    | TextChanged
    | ContextGathered
    | TaskChanged
    | ConversationStarted
    | ToolUseAssumed
    | Remembered
    | Recalled
    | CallStarted
    | MessagesEdited
    | RequestSent
    | CallEnded
    | Embedded
    | StoreSeen
    | AnswerSeen
    | Invoked
    | GuardrailApplied
    | FlowEvent
)
