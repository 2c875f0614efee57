"""The size of each call and task of a run, which is what costs and forecasts are worked out from."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crewviz.model.calls import Purpose, Usage
from crewviz.model.outline import NodeId
from crewviz.model.trace import ToolUse, Trace


@dataclass(frozen=True, slots=True)
class Prefix:
    """The start of a request, which the provider is asked to cache."""

    key: Hashable
    """Equal for two requests that start alike."""
    tokens: int
    holds_context: bool = False
    is_whole: bool = False
    """Whether it is all of the request, and so grows with whatever is added to it."""


class TokenRatio(NamedTuple):
    """A model's own tokens for each one that crewviz counts."""

    input: float
    output: float


@dataclass(frozen=True, slots=True)
class CallSize:
    """The token sizes of one call, and how they would respond to a change of context or answer."""

    model: str
    input_tokens: int
    output_tokens: int
    usage: Usage | None = None
    """The provider's count; in a forecast, scaled with the change."""
    failed: bool = False
    carries_context: bool = False
    """Whether the task's context is in this call, or would be if the task had any."""
    context_tokens: int = 0
    """The part of `input_tokens` that is context, with its header and dividers."""
    answers: bool = False
    """Whether the reply is the task's answer."""
    answer_copies: int = 0
    """How often the prompt quotes the task's own answer, as a judging or remembering call does."""
    provider: str = ""
    service_tier: str | None = None
    prefixes: tuple[Prefix, ...] = ()
    look_back: tuple[Hashable, ...] = ()
    """The keys of the shorter starts that the provider also looks for in its cache."""
    client_retries: int = 0
    reply_usages: tuple[Usage, ...] = ()
    resent_tokens: int = 0
    """What the call before it in the same conversation had sent already."""
    in_rounds: bool = False
    """Whether it belongs to the task's first attempt: its first prompt, a tool round or a coworker's call."""
    by_coworker: bool = False
    """Whether it is a coworker's call, or one that memory or knowledge makes for a coworker."""
    purpose: Purpose = "task"
    saves_fact: bool = False
    """Whether it is the call that memory makes for one fact of the task's answer."""

    @property
    def replies(self) -> tuple[Usage, ...]:
        """The provider's count for each billed reply. The size of each request decides its rates."""
        return (self.reply_usages or (self.usage,)) if self.usage else ()

    @property
    def billed(self) -> Usage:
        """The billed usage: the provider's count, or else crewviz's. A call that failed with no count is free."""
        return self.usage or (Usage(0, 0) if self.failed else Usage(self.input_tokens, self.output_tokens))


@dataclass(frozen=True, slots=True)
class ToolRounds:
    """How a task used its tools, and what one round adds to its conversation beside the result."""

    use: ToolUse
    is_assumed: bool
    most: int
    """The agent's `max_iter`."""
    request_tokens: int
    """The model's reply that asks for a tool."""
    wording_tokens: int = 0
    reminder_tokens: int = 0
    """Where tools are offered as text, CrewAI lists them again after every third result."""
    coworker: CallSize | None = None
    """For a task that delegates: the call that each delegation makes."""
    coworker_keeps: int | None = None
    """Where a coworker sends its earlier conversations again: the part of that call which it keeps."""
    coworker_searches: bool = False
    """Whether a coworker first makes a call to search knowledge."""
    caches_each_round: bool = False
    """Whether a request that asks for caching has a breakpoint at its very end."""


@dataclass(frozen=True, slots=True)
class ContextItem:
    """The source and size of one upstream output inside a prompt."""

    source: NodeId
    tokens: int


@dataclass(frozen=True, slots=True, repr=False)
class TaskSize:
    """The token sizes of one task, as measured or forecast."""

    name: str
    original: int | None
    """Its position in the run that was measured. None for an inserted summary task."""
    calls: tuple[CallSize, ...] = ()
    prompt_tokens: int = 0
    """The size of its first prompt."""
    context: tuple[ContextItem, ...] = ()
    """The upstream outputs in that prompt, by their positions among these tasks."""
    answer_tokens: int = 0
    """The size of the model's final answer."""
    passed_tokens: int | None = None
    """The size of what it passes on, after guardrails and callbacks. None when it was skipped or did not finish."""
    skipped: bool = False
    rewritten: bool = False
    """Whether a guardrail or callback replaced the answer, rather than adding to it."""
    tools: ToolRounds | None = None
    """None when it is offered neither tools nor coworkers."""
    continues: int | None = None
    """The task whose conversation its prompts hold too, as on some older versions of CrewAI."""

    @property
    def leaves_tools_idle(self) -> bool:
        """Whether the task has tools, and is merely assumed to call none."""
        return self.tools is not None and self.tools.is_assumed and not self.tools.use.calls

    @property
    def finished(self) -> bool:
        return self.skipped or self.passed_tokens is not None

    @property
    def input_tokens(self) -> int:
        return sum(call.input_tokens for call in self.calls)

    @property
    def output_tokens(self) -> int:
        return sum(call.output_tokens for call in self.calls)

    @property
    def billed(self) -> Usage:
        return _billed(self.calls)

    @property
    def context_tokens(self) -> int:
        """The part of `input_tokens` that is context, counted each time that it is sent."""
        return sum(call.context_tokens for call in self.calls)

    def __repr__(self) -> str:
        return f"<Task {self.name[:40]!r}: {self.input_tokens:,} in, {self.output_tokens:,} out>"


@dataclass(frozen=True, slots=True, repr=False)
class RunSize:
    """The token sizes of a whole run, as measured or forecast."""

    trace: Trace
    """The run that was measured, for its models and whatever else a forecast leaves as it is."""
    tasks: tuple[TaskSize, ...]
    crew_calls: tuple[CallSize, ...] = ()
    is_forecast: bool = False
    leftovers: dict[NodeId, int] = field(default_factory=dict)
    """Outputs that predate the run but reach a task that lists them: an outside task's, or a skipped task's."""
    token_ratios: dict[str, TokenRatio] = field(default_factory=dict)
    """For each model whose counts are estimates, the ratio that its recorded calls showed."""

    @property
    def basis(self) -> Literal["rehearsal", "recording", "forecast"]:
        return "forecast" if self.is_forecast else self.trace.origin

    @property
    def billed(self) -> Usage:
        """The tokens that belong beside the cost: the provider's, where it gave them."""
        return _billed(self.calls)

    @property
    def leaves_tools_idle(self) -> bool:
        return any(task.leaves_tools_idle for task in self.tasks)

    @property
    def is_floor(self) -> bool:
        """Whether a real run would cost more: part of it is missing, or no tool call was assumed."""
        return self.trace.is_partial or self.leaves_tools_idle

    @property
    def calls(self) -> tuple[CallSize, ...]:
        return (*self.crew_calls, *(call for task in self.tasks for call in task.calls))

    @property
    def input_tokens(self) -> int:
        return sum(call.input_tokens for call in self.calls)

    @property
    def output_tokens(self) -> int:
        return sum(call.output_tokens for call in self.calls)


def _billed(calls: tuple[CallSize, ...]) -> Usage:
    """Add up the billed input and output tokens of these calls."""
    usages = [call.billed for call in calls]
    return Usage(sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages))
