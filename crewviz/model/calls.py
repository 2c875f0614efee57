"""One request to a model, cut into segments by where each word came from."""

from __future__ import annotations

import json
from dataclasses import astuple, dataclass
from datetime import datetime
from typing import Any, Literal

from crewviz.model.outline import NodeId

SegmentKind = Literal[
    "agent",
    "task",
    "context",
    "schema",
    "memory",
    "knowledge",
    "callback",
    "state",
    "tools",
    "tool_result",
    "history",
    "feedback",
    "framing",
    "unknown",
]
SegmentPart = Literal[
    "description",
    "expected_output",
    "crew_plan",
    "context_header",
    "divider",
    "memory_tool",
    "coworker_tool",
    "chain",
]
CONTEXT_FRAMING: tuple[SegmentPart, ...] = ("context_header", "divider")
Purpose = Literal[
    "task",
    "tool_round",
    "retry",
    "delegation",
    "memory",
    "knowledge",
    "planning",
    "guardrail",
    "conversion",
    "routing",
    "other",
]
OWN_WORK: tuple[Purpose, ...] = ("task", "tool_round", "retry")
"""The purposes of the calls in which a task's own agent works on it."""
IN_CONVERSATION: tuple[Purpose, ...] = (*OWN_WORK, "delegation", "conversion")
"""The purposes of the calls that lead to a task's answer. The rest are CrewAI's hidden calls, or a tool's own."""


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of a request with one origin. Equal segments are one shared object, which keeps big runs small."""

    kind: SegmentKind
    source: NodeId | None
    """The graph node that wrote the text: set on `context`; on `memory`, `callback` and `state` if a task did.

    It is also set on `history` that the provider keeps from an earlier call, whose `part` is `chain`.
    """
    label: str
    """For readers only: code goes by `kind` and `part`."""
    text: str
    tokens: int
    message: int | None
    """The index of its message, or None for what is sent beside the text: schemas and tool-call arguments."""
    resent: bool = False
    """True when the previous call of the same conversation already sent it."""
    part: SegmentPart | None = None
    """What it is within its kind, where that makes a difference to an analysis."""
    via: str | None = None
    """For `state`, what carried it: a field, as `state.draft`; `argument draft`; or `a variable`."""


@dataclass(frozen=True, slots=True)
class Envelope:
    """A message without its text."""

    role: str
    extra: str = ""
    """Its other keys (`tool_calls`, `tool_call_id`, `name`) as a JSON object, or empty."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The provider's own count. Cache reads and writes are part of the input, and reasoning is part of the output."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True, slots=True, repr=False)
class Call:
    """One request to a model and its reply. Its `segments`, joined, are exactly its `messages`."""

    task: int | None
    """None for a call that belongs to the crew as a whole, such as crew planning."""
    purpose: Purpose
    model: str
    envelopes: tuple[Envelope, ...]
    segments: tuple[Segment, ...]
    reply: str = ""
    output_tokens: int = 0
    usage: Usage | None = None
    agent: str = ""
    """The role of the agent at work, if any."""
    error: str | None = None
    """Why no reply came."""
    started: datetime | None = None
    seconds: float | None = None
    """With `started`, set only in a recording. It is None until the call ends."""
    provider: str = ""
    """Who serves the model, such as `anthropic` or `ollama`. Empty when that is not known."""
    service_tier: str | None = None
    """Such as `priority` or `flex`, where the request or its reply named one."""
    cache_breakpoints: tuple[int, ...] = ()
    """The messages after which the provider is asked to cache everything so far, tool schemas included."""
    client_retries: int = 0
    """How often the provider's client sent the request again by itself."""
    reply_usages: tuple[Usage, ...] = ()
    """Where that brought several billed replies, the usage of each. `usage` is their sum."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The messages as sent. One that holds only tool calls has `""` as its content."""
        texts: list[list[str]] = [[] for _ in self.envelopes]
        for segment in self.segments:
            if segment.message is not None:
                texts[segment.message].append(segment.text)
        return [
            {"role": envelope.role, "content": "".join(parts), **json.loads(envelope.extra or "{}")}
            for envelope, parts in zip(self.envelopes, texts, strict=True)
        ]

    @property
    def input_tokens(self) -> int:
        return sum(segment.tokens for segment in self.segments)

    @property
    def is_own_work(self) -> bool:
        """Whether the task's own agent made the call, for the task itself: a first prompt, a tool round or a retry."""
        return self.purpose in OWN_WORK

    @property
    def is_tool_work(self) -> bool:
        """Whether the call comes from using a tool: the round after a result, or a coworker's call."""
        return self.purpose in ("tool_round", "delegation")

    @property
    def may_answer(self) -> bool:
        """Whether the call's reply can become the task's answer."""
        return self.is_own_work or self.purpose == "conversion"

    @property
    def may_hold_context(self) -> bool:
        """Whether CrewAI puts the task's context into a call of this purpose."""
        return self.is_own_work or self.purpose == "knowledge"

    @property
    def may_quote_answer(self) -> bool:
        """Whether the prompt can hold the task's own answer, as that of a guardrail or memory call does."""
        return self.purpose not in ("task", "delegation", "routing", "other")

    @property
    def billed(self) -> Usage:
        """The billed usage: the provider's count, or else crewviz's. A call that failed with no count is free."""
        return self.usage or (Usage(self.input_tokens, self.output_tokens) if self.error is None else Usage(0, 0))

    def __repr__(self) -> str:
        return f"<Call task={self.task} {self.purpose}: {self.input_tokens:,} in, {self.output_tokens:,} out>"
