"""Writes the events of a kickoff's calls: their conversations, what memory recalled for them, and their replies."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import NamedTuple

from crewviz.importing.attributes import parsed, texts_in
from crewviz.importing.crew_tasks import Request, is_filled_from
from crewviz.importing.prompts import AFTER_CONTEXT, CLOSING, KNOWLEDGE, MEMORIES, Statement
from crewviz.model import capture
from crewviz.model.price import ModelFacts
from crewviz.model.trace import MemoryRecord

COWORKER_TOOLS = ("delegate_work_to_coworker", "ask_question_to_coworker")
MEMORY_TOOLS = ("search_memory", "save_to_memory")
_MEMORY_BLOCK = re.compile(
    rf"{MEMORIES}(?:Relevant memories:\n)?(.*?)(?=\n\nIMPORTANT: The memories above|{KNOWLEDGE}|{CLOSING.pattern}|\Z)",
    re.DOTALL,
)
_RECALLED = re.compile(r"- \(score=(\d\.\d+)\) (.*?)((?:\n  [^\n]*)*)(?=\n- \(score=|\Z)", re.DOTALL)
_AFTER_MEMORIES = re.compile(rf"{KNOWLEDGE}.*?(?={CLOSING.pattern}|\Z)", re.DOTALL)
_PLANNED_TASK = re.compile(
    r'"task_description": (?P<description>(?:(?!\n {16}").)*)\n {16}"task_expected_output": (?:(?!\n {16}").)*'
    r'\n {16}"agent": (?P<role>(?:(?!\n {16}").)*)\n {16}"agent_goal": (?P<goal>(?:(?!\n {16}").)*)'
    r'\n {16}"task_tools": (?P<task_tools>[^\n]*)\n {16}"agent_tools": (?P<agent_tools>[^\n]*)',
    re.DOTALL,
)


class _Conversation(NamedTuple):
    """An agent's attempt at a task, with the texts that its prompts are built from."""

    number: int | None = None
    assignment: capture.Assignment | None = None
    agent: capture.ActingAgent | None = None


class CallWriter:
    """A writer of the events for one kickoff's calls, which must be given to it in order."""

    def __init__(self, *, sees_saves: bool) -> None:
        """`sees_saves` is whether the trace has the calls in which memory is given its facts."""
        self._sees_saves = sees_saves
        self._numbers = itertools.count()
        self._records: list[MemoryRecord] = []

    def events(
        self, requests: Sequence[Request], task: int | None, context: str = "", *, is_lone: bool = False
    ) -> Iterator[capture.Event]:
        """Yield the events of a task's calls, or of the crew's own. `context` is that of the task's first prompt."""
        # The task's own conversation is under "", and a coworker's under what the coworker was asked.
        conversations: dict[str, _Conversation] = {}
        worker = next((request.prompt.agent for request in requests if request.is_own_work), None)
        current = _Conversation(agent=worker and capture.ActingAgent(worker))
        for request in requests:
            prompt, statement = request.prompt, request.prompt.statement
            is_delegated = statement is not None and statement.is_for_a_coworker
            is_work = not prompt.activity and (
                request.is_own_work or is_delegated or (is_lone and not request.is_in_a_tool)
            )
            # The call that words a search of knowledge is given the task's whole prompt.
            if is_work or (prompt.activity == "knowledge" and statement):
                key = statement.description if statement and is_delegated else ""
                if key not in conversations or (statement and not prompt.replies):
                    given, after = _split_context(statement, "" if is_delegated else context)
                    agent = _acting_agent(prompt.agent, prompt.tool_names, after) if prompt.agent else current.agent
                    recalls = list(self._recalls(number := next(self._numbers), after))
                    yield capture.ConversationStarted(number, task, (given,), "delegated" if is_delegated else "own")
                    yield from recalls
                    conversations[key] = _Conversation(
                        number, _assignment(statement, after, is_recalled=bool(recalls)), agent
                    )
                current = conversations[key]
            yield capture.ModelSeen(ModelFacts(request.exchange.model, provider=request.exchange.provider))
            yield (started := _started(next(self._numbers), task, request, current, is_work=is_work))
            yield _ended(started.number, request)
            yield from self._saves(request, task)

    def _saves(self, request: Request, task: int | None) -> Iterator[capture.Event]:
        """Yield a memory record for each fact that this call's reply gives to memory."""
        replies = [request.reply] if request.prompt.activity == "memory" else []
        calls = request.exchange.reply.tool_calls if request.exchange.reply else ()
        replies += (call[len("save_to_memory(") : -1] for call in calls if call.startswith("save_to_memory("))
        for value in (each for each in map(_parsed, replies) if isinstance(each, dict)):
            for text in texts_in(value.get("memories") or value.get("contents")):
                yield from self._remember(MemoryRecord(text, task))

    def _remember(self, record: MemoryRecord) -> Iterator[capture.Event]:
        if record not in self._records:
            self._records.append(record)
            yield capture.Remembered(record)

    def _recalls(self, conversation: int, after_context: str) -> Iterator[capture.Event]:
        """Yield the memory records that a prompt holds. None if the trace cannot show who saved them."""
        block = _MEMORY_BLOCK.search(after_context) if self._sees_saves else None
        taken: set[int] = set()
        for found in _RECALLED.finditer(block[1] if block else ""):
            if not (numbers := self._saved_as(found)):
                yield from self._remember(MemoryRecord(found[2], earlier_run=True))
                numbers = self._saved_as(found)
            # Two tasks may have saved the same words.
            taken.add(number := min(numbers, key=taken.__contains__))
            yield capture.Recalled(conversation, number, found[0], float(found[1]))

    def _saved_as(self, recalled: re.Match[str]) -> list[int]:
        """Return the records that a recalled text can be. CrewAI fills in `{tools}` last, even inside a memory."""
        texts = [record.text for record in self._records]
        exact = [at for at, text in enumerate(texts) if text in (recalled[2], recalled[2] + recalled[3])]
        return exact or [at for at, text in enumerate(texts) if "{tool" in text and is_filled_from(recalled[2], text)]


def _started(
    number: int, task: int | None, request: Request, conversation: _Conversation, *, is_work: bool
) -> capture.CallStarted:
    prompt, exchange = request.prompt, request.exchange
    agent, assignment = conversation.agent, conversation.assignment
    if prompt.agent and not is_work:
        agent = _acting_agent(prompt.agent, prompt.tool_names, "")
    if not is_work and prompt.activity in (None, "planning"):
        assignment = _assignment(prompt.statement, "", is_recalled=False)
        assignment = assignment and assignment._replace(is_crews_own=False)
    summary = planners_summary(request)
    return capture.CallStarted(
        number=number,
        task=task,
        model=exchange.model,
        provider=exchange.provider,
        messages=exchange.messages,
        tools=exchange.tools,
        response_schema=exchange.response_schema,
        activity=prompt.activity or (None if is_work else "other"),
        conversation=conversation.number,
        names_its_task=is_work,
        carried_over=prompt.opening,
        agent=agent and agent._replace(plans=prompt.follows_a_plan or prompt.activity == "planning"),
        assignment=assignment,
        crew_agents=tuple(capture.AgentTexts(each["role"], each["goal"], "") for each in summary),
        crew_tools=tuple(
            each[name] for each in summary for name in ("task_tools", "agent_tools") if "name=" in each[name]
        ),
        time=moment(request.span.start),
        cache_breakpoints=exchange.cache_breakpoints,
    )


def planners_summary(request: Request) -> list[re.Match[str]]:
    """Return what the crew's planner is told of each task, or nothing for any other call."""
    statement = request.prompt.statement if request.prompt.activity == "planning" else None
    return list(_PLANNED_TASK.finditer(statement.description)) if statement else []


def _parsed(text: str) -> object:
    try:
        return parsed(text)
    except RecursionError:
        return None


def moment(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, timezone.utc) if seconds else None


def _split_context(statement: Statement | None, known: str) -> tuple[str, str]:
    """Return a prompt's context, and what follows it."""
    if statement is None or not statement.has_context:
        return "", statement.rest if statement else ""
    if known and statement.rest.startswith(known.rstrip()):
        return known, statement.rest[len(known) :]
    mark = AFTER_CONTEXT.search(statement.rest, rejection.end() if (rejection := statement.rejection) else 0)
    end = mark.start() if mark else len(statement.rest)
    return statement.rest[:end], statement.rest[end:]


def _assignment(statement: Statement | None, after_context: str, *, is_recalled: bool) -> capture.Assignment | None:
    if statement is None:
        return None
    block = None if is_recalled else _MEMORY_BLOCK.search(after_context)
    return capture.Assignment(
        statement.description,
        statement.expected_output,
        is_crews_own=not statement.is_for_a_coworker,
        schema=statement.schema,
        recollection=block[1] if block else "",
    )


def _acting_agent(texts: capture.AgentTexts, tool_names: str, after_context: str) -> capture.ActingAgent:
    memories = _MEMORY_BLOCK.search(after_context)
    knowledge = _AFTER_MEMORIES.search(after_context, memories.end() if memories else 0)
    return capture.ActingAgent(
        texts,
        # These texts come from the prompt itself, so nothing in them is left to fill in.
        tool_names=tool_names or "{tool_names}",
        tool_list="".join(texts.tools) or "{tools}",
        memory_tools=MEMORY_TOOLS,
        coworker_tools=COWORKER_TOOLS,
        knowledge=knowledge[0] if knowledge else "",
    )


def _ended(call: int, request: Request) -> capture.CallEnded:
    span, exchange = request.span, request.exchange
    value = _parsed(request.reply) if request.reply.lstrip().startswith("{") else None
    return capture.CallEnded(
        call,
        reply=request.reply,
        printed=json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str) if value else "",
        usages=(exchange.usage,) if exchange.usage else (),
        error=span.error,
        seconds=round(span.end - span.start, 6) if span.start and span.end >= span.start else None,
        service_tier=exchange.service_tier,
    )
