"""The things that a scripted model can do in one turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_ANSWER_CHARS

# Filler takes under ten characters a token.
MOST_TOKENS = MAX_ANSWER_CHARS // 10


@dataclass(frozen=True)
class ToolCall:
    """A scripted turn in which the model calls a tool.

    `result` is what the tool is taken to return, as text or as a size in tokens. The real tool runs only with
    `run_tools=True`, or in a real kickoff.

    >>> turns = [crewviz.ToolCall("lookup", {"query": "tides"}, result=800), "High at noon."]
    >>> [call.purpose for call in crewviz.rehearse(crew, outputs={"research": turns}).task("research").calls]
    ['task', 'tool_round']
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    result: str | int = 200


@dataclass(frozen=True)
class Delegate:
    """A scripted turn in which a manager, or an agent with `allow_delegation`, hands work to a coworker.

    `coworker` is a role. `answer` is the coworker's, as text or as a size in tokens; filler if left out.

    >>> crew.process, crew.manager_llm = "hierarchical", "gpt-4o"
    >>> turns = [crewviz.Delegate("Guide", "Draft the report"), "The report."]
    >>> [call.purpose for call in crewviz.rehearse(crew, outputs={"draft": turns}).task("draft").calls]
    ['task', 'delegation', 'tool_round']
    """

    coworker: str
    task: str
    context: str = ""
    answer: str | int | None = None


Answer = str | int | BaseModel | dict[str, Any]
Turn = Answer | ToolCall | Delegate


def as_turns(scripted: object, task_name: str) -> Sequence[Turn]:
    """Return what the user scripted for a task as a list of turns. Raises `InputError` for one that is invalid."""
    turns: list[Any] = list(scripted) if isinstance(scripted, list | tuple) else [scripted]
    where = f"The scripted answer for {task_name!r}"
    if not turns:
        raise InputError(f"{where} is an empty list. Give at least one turn, or leave the task out to get filler.")
    for turn in turns:
        if isinstance(turn, ToolCall) and not isinstance(turn.arguments, Mapping):
            raise InputError(f"{where} calls {turn.name!r} with {turn.arguments!r}. Give the arguments as a dict.")
        if isinstance(turn, ToolCall):
            check_text_or_size(turn.result, f"The result of {turn.name!r}")
        elif isinstance(turn, Delegate):
            check_text_or_size("" if turn.answer is None else turn.answer, f"The answer of {turn.coworker!r}")
        elif isinstance(turn, str | int) and not isinstance(turn, bool):
            check_text_or_size(turn, where)
        elif not isinstance(turn, BaseModel | dict):
            raise InputError(
                f"{where} is of type {type(turn).__name__}. Give text, a size in tokens, a pydantic instance, "
                "or a list of these with ToolCall and Delegate turns."
            )
    return turns


def check_text_or_size(value: object, what: str) -> None:
    """Raise `InputError`, naming `what`, unless the value is text or a token count within the limits."""
    if isinstance(value, str):
        if len(value) > MAX_ANSWER_CHARS:
            raise InputError(f"{what} has {len(value):,} characters. Shorten it to at most {MAX_ANSWER_CHARS:,}.")
    else:
        check_size(value, what)


def check_size(value: object, what: str) -> None:
    """Raise `InputError`, naming `what`, unless the value is a whole number of tokens within the limit."""
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MOST_TOKENS:
        raise InputError(f"{what} is {value!r}. Give a whole number of tokens from 1 to {MOST_TOKENS:,}.")
