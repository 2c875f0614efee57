"""Which tasks can call tools, what a caller assumes of them, and which calls a run shows."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import NamedTuple, SupportsIndex

from crewviz.analysis.wording import quote
from crewviz.model.calls import Call, Segment
from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_ANSWER_CHARS
from crewviz.model.outline import CrewOutline

DELEGATION_TOOL = "delegate_work_to_coworker"
SCRIPTED_DELEGATION = ("Do part {} of this task.", "All that you need is in the request.")
"""With the coworker's role, what an assumed delegation says."""

# Filler takes under ten characters a token.
_RANGES = {"tool_calls": (0, 1000), "tool_result_tokens": (1, MAX_ANSWER_CHARS // 10)}
_NATIVE_REQUEST = re.compile(r"^([\w.-]+)\((\{.*?\}|)\)$(?=\n[\w.-]+\(|\Z)", re.MULTILINE | re.DOTALL)
_WRITTEN_REQUEST = re.compile(r"Action\s*:\s*(.*?)\s*Action\s*Input\s*:\s*(.*)", re.DOTALL)
_LISTED_TOOL = re.compile(r"Tool Name: ([^\n(]+).*?(?=Tool Name: |\n\nIMPORTANT|\n\nUse the|\Z)", re.DOTALL)
PREVIEW = re.compile(
    r"was stored as temporary artifact .*? is estimated at (?P<tokens>\d{1,8}) tokens .*?:\n---\n(?P<text>.*?)"
    r"(\n\[Preview truncated[^\n]*)?\n---\n\nUse `",
    re.DOTALL,
)
"""What CrewAI sends in place of a result that is over a quarter of the window."""


class ToolRequest(NamedTuple):
    """A model's request to call one tool."""

    name: str
    arguments: str
    """As the model wrote them."""

    def as_native(self) -> str:
        """Return the request as crewviz writes a native tool call: `name(arguments)`."""
        return f"{self.name}({self.arguments})"

    def as_written(self) -> str:
        """Return the request as a model writes it when tools are offered as text."""
        return f"Thought: I need a tool.\nAction: {self.name}\nAction Input: {self.arguments}"


def plain_tool_name(name: str) -> str:
    """Return a tool's name in lower case with underscores, so that different spellings compare equal."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


def without_tools(listed: str, is_dropped: Callable[[str], bool]) -> str:
    """Return a prompt's list of tools without some of them. `is_dropped` is given each one's plain name."""
    return _LISTED_TOOL.sub(lambda tool: "" if is_dropped(plain_tool_name(tool[1])) else tool[0], listed)


def is_coworker_tool(plain_name: str) -> bool:
    """Return whether this is one of the two tools by which an agent delegates."""
    return plain_name.endswith("_to_coworker")


def scripted_delegation(coworker: str, number: int) -> ToolRequest:
    """Return the tool request with which a rehearsal delegates to this coworker for the `number`th time."""
    task, context = SCRIPTED_DELEGATION
    arguments = {"task": task.format(number), "context": context, "coworker": coworker}
    return ToolRequest(DELEGATION_TOOL, json.dumps(arguments, ensure_ascii=False))


def requests_in(call: Call) -> list[ToolRequest]:
    """Return the tool calls that a call's reply asks for."""
    if has_native_tools(call):
        found = _NATIVE_REQUEST.findall(call.reply) if _NATIVE_REQUEST.match(call.reply) else []
    else:
        found = _WRITTEN_REQUEST.findall(call.reply) if any(each.kind == "tools" for each in call.segments) else []
    return [ToolRequest(*request) for request in found]


def tool_results(calls: Iterable[Call]) -> Iterator[tuple[ToolRequest, Segment]]:
    """Yield each tool result in a task's calls once, with the request that it answers."""
    pending: dict[str, list[ToolRequest]] = {}
    for call in (each for each in calls if each.is_own_work or each.is_tool_work):
        results = [each for each in call.segments if each.kind == "tool_result" and not each.resent]
        if asked := pending.get(call.agent):
            yield from zip(chain(asked, repeat(asked[-1])), results, strict=False)
        pending[call.agent] = requests_in(call)


class HeavyResult(NamedTuple):
    """A task's largest tool result, and how many of its calls sent it."""

    request: ToolRequest
    tokens: int
    times_sent: int
    call: int
    """The index of the first of those calls."""


def largest_result(calls: Sequence[Call]) -> HeavyResult | None:
    """Return the largest tool result in a task's calls, or None if there is none."""
    if (largest := max(tool_results(calls), key=lambda pair: pair[1].tokens, default=None)) is None:
        return None
    request, result = largest
    holders = [
        number
        for number, call in enumerate(calls)
        if any(
            (each.kind, each.tokens, each.text) == (result.kind, result.tokens, result.text) for each in call.segments
        )
    ]
    return HeavyResult(request, result.tokens, len(holders), holders[0])


def has_native_tools(call: Call) -> bool:
    """Return whether the call offers tools as schemas, and not as text in a message."""
    return any(segment.kind == "tools" and segment.message is None for segment in call.segments)


def delegates(outline: CrewOutline, position: int) -> bool:
    """Return whether the task's tool calls are delegations. A manager's always are."""
    task = outline.tasks[position]
    if task.agent is None or len(outline.agents) < 2:
        return False
    return outline.has_manager(position) or (outline.agents[task.agent].delegates and not task.tools)


def uses_tools(outline: CrewOutline, position: int) -> bool:
    """Return whether the task has tools or coworkers. Memory's tools do not count, since it recalls without them."""
    return bool(outline.tasks[position].tools) or delegates(outline, position)


def read_tool_setting(
    argument: str, given: object, outline: CrewOutline, find: Callable[[object], int]
) -> dict[int, int]:
    """Read `tool_calls` or `tool_result_tokens`: a number for every task that uses tools, or a dict by task."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        number = checked_setting(argument, given)
        return {position: number for position in range(len(outline.tasks)) if uses_tools(outline, position)}
    numbers: dict[int, int] = {}
    for task, value in given.items():
        position, number = find(task), checked_setting(argument, value)
        name = quote(outline.tasks[position].name)
        if position in numbers:
            raise InputError(f"{argument} names {name} twice. Keep one of the two.")
        if number and not uses_tools(outline, position):
            raise InputError(
                f"{argument} names {name}, which has no tools or coworkers. Give it some, or leave it out."
            )
        numbers[position] = number
    return numbers


def checked_setting(argument: str, value: object) -> int:
    """Check that one value of `tool_calls` or `tool_result_tokens` is in range, and return it."""
    least, most = _RANGES[argument]
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or not least <= operator.index(value) <= most:
        raise InputError(
            f"{argument} is {value!r:.60}. Give a whole number from {least} to {most:,}, "
            "or a dict of them by task, such as {'research': 4}."
        )
    return operator.index(value)
